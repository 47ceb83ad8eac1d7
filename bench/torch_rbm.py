"""The PyTorch peer: the CD-1 of `jdbn.rbm.train`, written plainly."""

from collections.abc import Callable
from typing import Any

_WARM_UPS = 3  # runs before a capture, so that cuBLAS and the allocator are set up outside it


def trainer(
    v: Any,
    hidden: int,
    members: int,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    device: str = "cpu",
) -> Callable[[], tuple[Any, Any, Any]]:
    """A function that trains `members` Bernoulli RBMs, each with its own start and shuffles.

    On a CPU it is eager. On a GPU an epoch is captured here as a CUDA graph, which each call
    replays. A call starts afresh, and returns `w` (members, visible, hidden), `a` (members, 1,
    visible) and `b` (members, 1, hidden) once the device has finished.
    """
    import torch

    v = torch.as_tensor(v, dtype=torch.float32, device=device)
    rows, visible = v.shape
    # One member takes plain matrices, whose products are cheaper than a batch of one.
    lead, affine = ((), torch.addmm) if members == 1 else ((members,), torch.baddbmm)
    accumulate = torch.Tensor.addmm_ if members == 1 else torch.Tensor.baddbmm_
    # Inference mode saves eager overhead. A graph has none, and its replay updates the generator's
    # state in place, which an inference tensor would forbid.
    mode = torch.no_grad if v.is_cuda else torch.inference_mode
    with mode():
        # A graph keeps its tensors' addresses, so these three are only ever changed in place.
        w = v.new_zeros(*lead, visible, hidden)
        a, b = v.new_zeros(*lead, 1, visible), v.new_zeros(*lead, 1, hidden)

    def sample(mean: Any) -> Any:
        return torch.rand_like(mean).lt_(mean)

    def epoch() -> None:
        order = torch.rand(*lead, rows, device=device).argsort()
        for batch in order.split(batch_size, -1):
            v0 = v.index_select(0, batch.flatten()).view(*batch.shape, visible)
            h0 = affine(b, v0, w).sigmoid_()
            v1 = sample(affine(a, sample(h0), w.mT).sigmoid_())
            h1 = affine(b, v1, w).sigmoid_()
            rate = learning_rate / batch.shape[-1]
            accumulate(w, v0.mT, h0, alpha=rate)
            accumulate(w, v1.mT, h1, alpha=-rate)
            a.add_((v0 - v1).sum(-2, keepdim=True), alpha=rate)
            b.add_((h0 - h1).sum(-2, keepdim=True), alpha=rate)

    run_epoch = _captured(epoch) if v.is_cuda else epoch

    def train() -> tuple[Any, Any, Any]:
        with mode():
            w.normal_(0, 0.01)
            a.zero_()
            b.zero_()
            for _ in range(epochs):
                run_epoch()
            results = tuple(x.reshape(members, *x.shape[-2:]).clone() for x in (w, a, b))
        if v.is_cuda:  # this also keeps `v` alive: the graph holds only its address
            torch.cuda.synchronize()
        return results

    return train


def _captured(work: Callable[[], None]) -> Callable[[], None]:
    """The replay of `work` as a CUDA graph. Each replay draws new random numbers."""
    import torch

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UPS):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    # JAX's threads share the process, and their CUDA calls must not abort the capture.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        work()
    return graph.replay
