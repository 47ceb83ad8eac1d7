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
        return f"{self.rows} x {self.visible} to {self.hidden}" + (
            f", {self.seeds} seeds" if self.seeds > 1 else ""
        )

    def table(self) -> np.ndarray:
        """Random bits."""
        shape = self.rows, self.visible
        return (np.random.default_rng(0).random(shape, np.float32) < 0.3).astype(np.float32)

    def train(self, key: jax.Array, v: Any) -> Any:
        """What a user writes to train one RBM."""
        config = jdbn.CD(epochs=self.epochs, batch_size=self.batch_size, learning_rate=RATE)
        return jdbn.rbm.train(key, jdbn.rbm.init(key, self.visible, self.hidden), v, config)


SMALL, LARGE = Work(1024, 8, 32, 32, 50), Work(12_800, 784, 500, 128, 1)
WORKS = SMALL, SMALL._replace(seeds=64), LARGE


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
        sizes = work.hidden, work.seeds, work.epochs, work.batch_size
        found["torch"] = partial(torch_rbm.train, v, *sizes, RATE)
    return found


@study
def cd(quick: bool, works: tuple[int, ...] = (0, 1, 2)) -> Iterator[Row]:
    """Time CD-1 against the faster of scikit-learn's `BernoulliRBM` and plain PyTorch.

    All start from a float32 NumPy table and draw their own weights. The small RBM takes 50 epochs
    of batch 32, and the large one an epoch of batch 128. jdbn's time includes its input checks
    and reconstruction errors.
    """
    for work in (
        [SMALL._replace(epochs=2, seeds=n) for n in (1, 2)]
        if quick
        else (WORKS[index] for index in works)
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
    for work in [SMALL._replace(epochs=1)] if quick else (SMALL, LARGE._replace(rows=6400)):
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
