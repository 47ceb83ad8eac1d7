"""The PyTorch peer: the CD-1 of `jdbn.rbm.train`, written plainly."""

from typing import Any


def train(
    v: Any,
    hidden: int,
    members: int,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    device: str = "cpu",
) -> tuple[Any, Any, Any]:
    """Train `members` Bernoulli RBMs on the rows of `v`, each with its own start and shuffles.

    Returns `w` (members, visible, hidden), `a` (members, 1, visible) and `b` (members, 1, hidden),
    once the device has finished.
    """
    import torch

    v = torch.as_tensor(v, dtype=torch.float32, device=device)
    rows, visible = v.shape
    # One member takes plain matrices, whose products are cheaper than a batch of one.
    lead, affine = ((), torch.addmm) if members == 1 else ((members,), torch.baddbmm)
    accumulate = torch.Tensor.addmm_ if members == 1 else torch.Tensor.baddbmm_

    def sample(mean: Any) -> Any:
        return torch.rand_like(mean).lt_(mean)

    with torch.inference_mode():
        w = 0.01 * torch.randn(*lead, visible, hidden, device=device)
        a, b = v.new_zeros(*lead, 1, visible), v.new_zeros(*lead, 1, hidden)
        for _ in range(epochs):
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
    if w.is_cuda:
        torch.cuda.synchronize()
    return w.view(members, visible, hidden), a.view(members, 1, -1), b.view(members, 1, -1)
