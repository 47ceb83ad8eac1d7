"""How soon `LM` and `Backprop` reach a given error, against scikit-learn and PyTorch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import optax
from threadpoolctl import threadpool_limits

import jdbn
from bench import peers
from bench.harness import Row, clock, figure, installed, rmse, seconds, study, timed
from bench.studies.mnist import STACK
from jdbn.datasets import Split

SEEDS, REPEATS = 5, 3


def ours(seed: int, x: Any, y: Any, tuner: Any, initial: jdbn.FanIn) -> Any:
    """A whole `fit` of the peers' network: two tanh layers of 16, from a random start."""
    plain = {"skip": False, "gate": False, "robust": False}
    tanh = {"units": jdbn.rbm.Continuous(gain=2.0), "initial": initial}
    config = jdbn.DBN(pretrain=None, finetune=tuner, **plain, **tanh)
    return partial(jdbn.predict, jdbn.fit(jax.random.key(seed), x, y, config, validation=False)[0])


def lm(seed: int, x: Any, y: Any, steps: int) -> Any:
    tuner = jdbn.LM(steps=steps, penalty=0.0, evidence=False)  # the peers' penalties are nearly nil
    return ours(seed, x, y, tuner, jdbn.FanIn(0.75))


@cache  # a new factory would be compiled anew
def nadam(momentum: float) -> Any:
    return partial(optax.nadam, b1=momentum, b2=0.99)


def backprop(
    seed: int, x: Any, y: Any, steps: int, batch: int, rate: float, momentum: float
) -> Any:
    tuner = jdbn.Backprop(nadam(momentum), rate, epochs=steps, batch_size=batch, anneal=0.999)
    return ours(seed, x, y, tuner, jdbn.FanIn(1.0, 0.3))


def sklearn_lbfgs(seed: int, x: Any, y: Any, steps: int) -> Any:
    return peers.mlp(seed, max_iter=steps).fit(x, y).predict


def sklearn_adam(seed: int, x: Any, y: Any, steps: int, batch: int, rate: float) -> Any:
    settings = {"batch_size": batch, "learning_rate_init": rate, "n_iter_no_change": steps}
    return peers.mlp(seed, solver="adam", max_iter=steps, **settings).fit(x, y).predict


def torch_lbfgs(seed: int, x: Any, y: Any, steps: int, history: int) -> Any:
    from bench import torch_mlp

    return torch_mlp.regress(seed, x, y, torch_mlp.lbfgs, steps, history)


def torch_adam(seed: int, x: Any, y: Any, steps: int, batch: int, rate: float) -> Any:
    from bench import torch_mlp

    return torch_mlp.regress(seed, x, y, torch_mlp.adam, steps, batch, rate)


def standardised(name: str) -> tuple[Split, float]:
    """Float32 training rows, with their last sixth held out as the test; and y's deviation."""
    x, y, _, _ = getattr(jdbn.datasets, name)()
    cut = len(y) * 5 // 6
    a, b = (((v - v[:cut].mean(0)) / v[:cut].std(0)).astype(np.float32) for v in (x, y))
    return Split(a[:cut], b[:cut], a[cut:], b[cut:]), y[:cut].std()


TASKS = ("plant", 0.03), ("plant", 0.01), ("concrete", 6.0)
# For each task, the steps and then the settings: the fastest found that reach its error, if any.
OURS = {
    "`LM`": (lm, [(7,), (10,), (6,)]),
    "`Backprop`": (backprop, [(36, 60, 0.05, 0.95), (186, 60, 0.03, 0.98), (7, 32, 0.08, 0.8)]),
}
SKLEARN = {
    "scikit-learn, L-BFGS": (sklearn_lbfgs, [(160,), (540,), (38,)]),
    "scikit-learn, Adam": (sklearn_adam, [(100, 200, 0.03), None, (38, 200, 0.03)]),
}
TORCH = {
    "PyTorch, L-BFGS": (torch_lbfgs, [(176, 30), (620, 30), (50, 10)]),
    "PyTorch, Adam": (torch_adam, [(116, 128, 0.1), None, (133, 1000, 0.1)]),
}


def measure(trainer: Any, settings: Any, split: Split, quick: bool) -> tuple[float, float]:
    """The medians over the seeds of the held-out RMSE and of the warm time."""

    def error(seed: int) -> float:
        predict = trainer(seed, split.x_train, split.y_train, *settings)
        return rmse(predict(split.x_test), split.y_test)

    seeds = [0] if quick else [*range(SEEDS)] * REPEATS
    with threadpool_limits(1):  # at this size a second thread only slows BLAS
        error(0)
        runs = [clock(partial(error, seed)) for seed in seeds]
    return tuple(np.median(runs, 0))


@study
def trainers(quick: bool, tasks: tuple[int, ...] = (0, 1, 2)) -> Iterator[Row]:
    """Time to reach an RMSE on held-out training rows, with two tanh layers of 16 in float32.

    Each starts from random weights, with the fastest steps, batch size and rate that a search on
    those rows found. jdbn's search was the finer, and also chose the momentum and the initial
    scale. `LM` has no penalty, and `Backprop` uses `optax.nadam`. Figures are medians over 5 seeds
    of a warm fit and a prediction, with one BLAS thread. The ratio is to the fastest peer that
    reaches the error.
    """
    contenders = OURS | SKLEARN | (TORCH if not quick and installed("torch") else {})
    if quick:
        tasks, contenders = (0,), {"`Backprop`": OURS["`Backprop`"]} | SKLEARN
    for task in tasks:
        name, target = TASKS[task]
        split, deviation = standardised(name)
        results = {
            label: (settings[task][0], *measure(trainer, settings[task], split, quick))
            for label, (trainer, settings) in contenders.items()
            if settings[task]
        }
        reached = {label: t for label, (_, e, t) in results.items() if e * deviation <= target}
        best = min((t for label, t in reached.items() if label not in OURS), default=np.inf)
        for label, (steps, error, warm) in results.items():
            yield {
                "Task": f"{name} to {target:g}",
                "Trainer": label,
                "Steps or epochs": steps,
                "RMSE": figure(error * deviation),
                "Time": seconds(warm),
                "Ratio": f"{figure(best / warm)}x" if label in reached else "not reached",
            }


@study
def mnist_epoch(quick: bool) -> Iterator[Row]:
    """Time an epoch of Adam on a sigmoid 784-500-500-2000-10 network, in batches of 256.

    Each trains for 3 epochs on 12,800 rows. `Backprop` also judges 1,280 validation rows in each.
    """
    rows, hidden, epochs = (512, (32,), 1) if quick else (12_800, (500, 500, 2000), 3)
    x, y = (part[: rows + rows // 10] for part in jdbn.datasets.mnist()[:2])
    key, config = jax.random.key(0), replace(STACK, hidden=hidden, pretrain=None, classes=10)
    network = jdbn.fit(key, x[:512], y[:512], config)[0].network
    data = jdbn.DBN(classes=10).reader.read(x, y, validation=np.arange(len(x)) >= rows)
    tuner = jdbn.Backprop(epochs=epochs, batch_size=256)
    works = {"`Backprop`": partial(jax.jit(jdbn.Backprop.tune), tuner, key, network, data)}
    if installed("torch"):
        from bench import torch_mlp

        works["PyTorch"] = partial(
            torch_mlp.classify, x[:rows], y[:rows], hidden, epochs, 256, 1e-3
        )
    for label, work in works.items():
        yield {"Trainer": label, "Time an epoch": seconds(timed(work, quick).warm / epochs)}
