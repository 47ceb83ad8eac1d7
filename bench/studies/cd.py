"""The speed of contrastive divergence, against scikit-learn and PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jdbn
import jdbn.parallel
from bench import torch_rbm
from bench.harness import Row, figure, installed, seconds, study, timed

RATE = 0.1


class Work(NamedTuple):
    """One CD-1 run, for each of `seeds` RBMs."""

    rows: int
    visible: int
    hidden: int
    batch_size: int
    epochs: int
    seeds: int = 1

    def __str__(self) -> str:
        seeds = f", {self.seeds} seeds" if self.seeds > 1 else ""
        return f"{self.rows} x {self.visible} to {self.hidden}, batch {self.batch_size}{seeds}"

    def table(self) -> np.ndarray:
        """Random bits."""
        shape = self.rows, self.visible
        return (np.random.default_rng(0).random(shape, np.float32) < 0.3).astype(np.float32)

    def train(self, key: jax.Array, v: Any) -> Any:
        """What a user writes to train one RBM."""
        config = jdbn.CD(epochs=self.epochs, batch_size=self.batch_size, learning_rate=RATE)
        return jdbn.rbm.train(key, jdbn.rbm.init(key, self.visible, self.hidden), v, config)

    def torch(self, v: np.ndarray, device: str = "cpu") -> Callable[[], Any]:
        """The same run in the PyTorch peer."""
        sizes = self.hidden, self.seeds, self.epochs, self.batch_size
        return torch_rbm.trainer(v, *sizes, RATE, device)


# After each round shape come two with every size changed by up to 20 %, and none a multiple of 8.
SMALL = Work(1024, 8, 32, 32, 50), Work(1121, 9, 30, 35, 50), Work(901, 7, 37, 27, 50)
LARGE = (
    Work(12_800, 784, 500, 128, 1),
    Work(14_001, 709, 563, 141, 1),
    Work(11_003, 901, 437, 109, 1),
)


def seeded(works: tuple[Work, ...], seeds: int) -> tuple[Work, ...]:
    """The same shapes, each for this many RBMs."""
    return tuple(work._replace(seeds=seeds) for work in works)


WORKS = SMALL, seeded(SMALL, 64), LARGE


def ours(work: Work, v: np.ndarray) -> dict[str, Callable[[], Any]]:
    """Each way to call jdbn."""
    key, member = jax.random.key(0), partial(work.train, v=v)
    if work.seeds == 1:
        return {"rbm.train": partial(member, key)}
    keys = jax.random.split(key, work.seeds)
    return {
        "jax.vmap": partial(jax.vmap(member), keys),
        "parallel.map": partial(jdbn.parallel.map, member, keys),
        "parallel.map, batch=32": partial(jdbn.parallel.map, member, keys, batch=32),
    }


def peers(work: Work, v: np.ndarray, quick: bool) -> dict[str, Callable[[], Any]]:
    """Each peer that is installed. A quick run leaves out PyTorch, which is slow to import."""
    found = {}
    if work.seeds == 1 and installed("sklearn"):
        from sklearn.neural_network import BernoulliRBM

        sizes = {"batch_size": work.batch_size, "n_iter": work.epochs}
        found["sklearn"] = partial(BernoulliRBM(work.hidden, learning_rate=RATE, **sizes).fit, v)
    if not quick and installed("torch"):
        found["torch"] = work.torch(v)
    return found


@study
def cd(quick: bool, works: tuple[int, ...] = (0, 1, 2), shapes: int = 3) -> Iterator[Row]:
    """Time CD-1 against the faster of scikit-learn's `BernoulliRBM` and plain PyTorch.

    All start from a float32 NumPy table and draw their own weights. The small RBM takes 50 epochs,
    and the large one 1. Each is timed at a round shape and at two odd ones: read the worst ratio.
    jdbn's time includes its input checks and reconstruction errors.
    """
    for work in (
        [SMALL[0]._replace(epochs=2, seeds=n) for n in (1, 2)]
        if quick
        else (work for index in works for work in WORKS[index][:shapes])
    ):
        v = work.table()
        rivals = {name: timed(call, quick).warm for name, call in peers(work, v, quick).items()}
        for name, call in ours(work, v).items():
            first, warm = timed(call, quick)
            yield {
                "rows x visible to hidden": str(work),
                "call": name,
                "first call": seconds(first),
                "warm": seconds(warm),
                **{peer: seconds(time) for peer, time in rivals.items()},
                **({"ratio": f"{figure(min(rivals.values()) / warm)}x"} if rivals else {}),
            }


@study
def cd_growth(quick: bool) -> Iterator[Row]:
    """Time `rbm.train` at ten times the rows, with the working memory that XLA reserves."""
    key = jax.random.key(0)
    for work in (
        [SMALL[0]._replace(epochs=1)] if quick else (SMALL[0], LARGE[0]._replace(rows=6400))
    ):
        tables = [work._replace(rows=rows).table() for rows in (work.rows, 10 * work.rows)]
        few, many = (timed(partial(work.train, key, v), quick).warm for v in tables)
        compiled = (jax.jit(work.train).lower(key, v).compile().memory_analysis() for v in tables)
        yield {
            "rows x visible to hidden": str(work),
            "time": seconds(few),
            "at 10x rows": seconds(many),
            "growth": f"{figure(many / few)}x",
            "working MB": " to ".join(figure(c.temp_size_in_bytes / 1e6) for c in compiled),
        }
