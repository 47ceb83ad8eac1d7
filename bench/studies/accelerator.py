"""How many models a second this device trains, as the number of members grows."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jdbn
from bench import torch_rbm
from bench.harness import RESULTS, Row, figure, installed, peak_memory, seconds, study, timed
from bench.studies.cd import LARGE, RATE, SMALL, seeded

CD = jdbn.CD(epochs=50, batch_size=32, learning_rate=RATE)
KEY = jax.random.key(0)
TORCH_PRECISIONS = {"float32": "highest", "tensorfloat32": "high"}  # by the names that JAX uses


@study
def accelerator(
    quick: bool,
    rows: int = 1024,
    features: int = 8,
    widths: tuple[int, ...] = (16, 16),
    members: tuple[int, ...] = (1, 8, 64),
    dtype: str = "float32",
    plot: str = str(RESULTS / "accelerator.png"),
) -> Iterator[Row]:
    """Models a second on JAX's default device, for CD-1 and for whole fits, beside the peers.

    CD trains an RBM as wide as the first layer for 50 epochs. Peak memory is the highest so far.
    """
    jax.config.update("jax_enable_x64", dtype == "float64")
    rows, members = (64, (2,)) if quick else (rows, members)
    x = np.random.default_rng(0).uniform(size=(rows, features)).astype(dtype)
    y = np.sin(6 * x[:, 0]) + 4 * x[:, -1] * x.mean(1)
    config, limit = jdbn.DBN(hidden=widths), matmul_rate(dtype, quick)
    print(f"{jax.devices()[0].device_kind}: {limit / 1e9:,.0f} GFLOP/s in a large {dtype} product")

    def member(key: Any, v: Any) -> Any:
        return jdbn.rbm.train(key, jdbn.rbm.init(key, features, widths[0], dtype=dtype), v, CD)

    works: dict[str, Callable[[int], Any]] = {
        "CD, jdbn": lambda n: jdbn.parallel.map(member, jax.random.split(KEY, n), x),
        "fit, jdbn": lambda n: jdbn.sweep(KEY, x, y, config, n, progress=False).scores,
    }
    if installed("torch"):
        trainer = cache(partial(torch_cd, x, widths[0]))  # so that only a first call captures
        works["CD, PyTorch"] = lambda n: trainer(n)()
    if installed("sklearn"):
        works["fit, scikit-learn MLP"] = partial(sklearn_fit, x, y, widths)

    curves: dict[str, list[float]] = {name: [] for name in sorted(works)}
    for name, curve in curves.items():
        for count in members[:1] if "scikit" in name else members:  # it trains one at a time
            first, warm = timed(partial(works[name], count), quick)
            curve.append(count / warm)
            flops = 10 * rows * features * widths[0] * CD.epochs * curve[-1]
            yield {
                "Work": name,
                "Members": count,
                "Models a second": figure(curve[-1]),
                "First call": seconds(first),
                "Share of matmul rate": f"{flops / limit:.1%}" if name.startswith("CD") else "",
                "Peak memory": f"{peak_memory() / 1e9:.2f} GB" if "jdbn" in name else "",
            }
    if installed("matplotlib"):
        draw(members, curves, Path(plot))


@study
def accelerator_cd(quick: bool, seeds: int = 1024, shapes: int = 3) -> Iterator[Row]:
    """Time CD-1 on JAX's default device against PyTorch, which on a GPU replays a CUDA graph.

    The works are those of the `cd` study: many small RBMs by `vmap`, and one large one. Both
    libraries start from a table on the device, draw their own weights, and multiply at the same
    precision. jdbn runs under `jit`, and its time includes its reconstruction errors.
    """
    small, large = seeded(SMALL[:shapes], seeds), LARGE[:shapes]
    runs = [(work, "float32") for work in small + large] + [(w, "tensorfloat32") for w in large]
    has_torch = not quick and installed("torch")
    time = partial(timed, quick=quick, duration=0.3, pause=0.0)
    for work, precision in [(SMALL[0]._replace(epochs=2, seeds=2), "float32")] if quick else runs:
        v, train, key = work.table(), work.train, KEY
        if work.seeds > 1:
            train, key = jax.vmap(train, (0, None)), jax.random.split(KEY, work.seeds)
        with jax.default_matmul_precision(precision):
            first, warm = time(partial(jax.jit(train), key, jax.device_put(v)))
        row = {"Work": str(work), "Products": precision, "First call": seconds(first)}
        row["Warm"] = seconds(warm)
        if has_torch:
            import torch

            torch.set_float32_matmul_precision(TORCH_PRECISIONS[precision])
            peer = time(work.torch(v, torch_device())).warm
            torch.set_float32_matmul_precision("highest")
            row[f"PyTorch, {torch_device()}"] = seconds(peer)
            row["Ratio"] = f"{figure(peer / warm)}x"
        yield row


def matmul_rate(dtype: str, quick: bool) -> float:
    """Floating-point operations a second in one large product."""
    size = 256 if quick else 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(KEY, (size, size), dtype)
    return 2 * size**3 / timed(lambda: matrix @ matrix, quick).warm


def torch_device() -> str:
    """A GPU if PyTorch has one, or else the CPU."""
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def torch_cd(v: np.ndarray, hidden: int, members: int) -> Callable[[], Any]:
    """The PyTorch peer, in float32."""
    settings = CD.epochs, CD.batch_size, RATE
    return torch_rbm.trainer(v, hidden, members, *settings, torch_device())


def sklearn_fit(x: np.ndarray, y: np.ndarray, widths: tuple[int, ...], members: int) -> Any:
    """The MLP peer, on the CPU."""
    from bench.peers import mlp

    return [mlp(seed, hidden_layer_sizes=widths).fit(x, y) for seed in range(members)]


def draw(members: tuple[int, ...], curves: dict[str, list[float]], path: Path) -> None:
    """Plot each work's rate against the number of members."""
    from matplotlib.figure import Figure

    picture = Figure(figsize=(6, 4), layout="constrained")
    axes = picture.subplots()
    for name, curve in curves.items():
        style = {"color": "C0" if "CD" in name else "C1", "ls": "-" if "jdbn" in name else "--"}
        axes.loglog(members, np.resize(curve, len(members)), marker="o", label=name, **style)
    axes.set(xlabel="members", ylabel="models a second", title=jax.devices()[0].device_kind)
    picture.legend(loc="outside lower center", ncols=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.savefig(path, dpi=150)
    print(f"plot: {path}")
