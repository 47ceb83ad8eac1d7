"""Test error on the benchmark systems, on concrete, and on data that favours a linear model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jdbn
from bench import peers
from bench.harness import Row, rmse, spread, study
from jdbn import datasets
from jdbn.datasets import Split

Method = Callable[[int, Split], Any]


def ours(config: Any) -> Method:
    """The test predictions of a jdbn learner."""

    def predictions(seed: int, split: Split) -> Any:
        model, _ = jdbn.fit(jax.random.key(seed), split.x_train, split.y_train, config)
        return jdbn.predict(model, split.x_test)

    return predictions


def theirs(make: Callable[[int], Any]) -> Method:
    """The test predictions of a scikit-learn estimator."""
    return lambda seed, split: make(seed).fit(split.x_train, split.y_train).predict(split.x_test)


def scaled_mlp(seed: int) -> Any:
    """The MLP peer, on standardised inputs and targets."""
    network = make_pipeline(StandardScaler(), peers.mlp(seed))
    return TransformedTargetRegressor(network, transformer=StandardScaler())


METHODS = {
    "`DBN()`": ours(jdbn.DBN()),
    "no pre-training": ours(jdbn.DBN(pretrain=None)),
    "`FrozenPLSR`": ours(jdbn.DBN(finetune=jdbn.FrozenPLSR())),
    "MLP": theirs(scaled_mlp),
    "boosting": theirs(peers.boosting),
    "ridge": theirs(peers.ridge),
}


def compare(name: str, runs: Sequence[Sequence[Split]], methods: dict[str, Method]) -> Row:
    """Each method's test RMSE: its mean over a run's splits, then its spread over the runs."""

    def error(method: Method, run: int) -> Any:
        first = run * len(runs[run])
        return np.mean([rmse(method(i, s), s.y_test) for i, s in enumerate(runs[run], first)])

    errors = {label: spread(error(m, r) for r in range(len(runs))) for label, m in methods.items()}
    return {"Data": name, **errors}


def _methods(quick: bool) -> dict[str, Method]:
    return {name: METHODS[name] for name in ("`DBN()`", "ridge")} if quick else METHODS


@study
def plant(quick: bool) -> Iterator[Row]:
    """Test RMSE on the second-order plant, over 9 seeds of its input and of the models."""
    runs = [[datasets.plant(seed)] for seed in range(1 if quick else 9)]
    yield compare("plant", runs, _methods(quick))


@study
def lorenz(quick: bool) -> Iterator[Row]:
    """One-step test RMSE on the Lorenz system, over 9 seeds."""
    yield compare("Lorenz", [[datasets.lorenz()]] * (1 if quick else 9), _methods(quick))


@study
def mackey_glass(quick: bool) -> Iterator[Row]:
    """Six-step test RMSE on the Mackey-Glass series, over 9 seeds."""
    runs = [[datasets.mackey_glass()]] * (1 if quick else 9)
    yield compare("Mackey-Glass", runs, _methods(quick))


@study
def concrete(quick: bool) -> Iterator[Row]:
    """Mean test RMSE over the 20 standard splits of the concrete data, over 5 seeds."""
    splits = [datasets.concrete(split) for split in range(1 if quick else 20)]
    yield compare("concrete", [splits] * (1 if quick else 5), _methods(quick))


@study
def nearly_linear(quick: bool) -> Iterator[Row]:
    """Test RMSE where ridge is hard to beat: the mean of 10 random 75/25 splits, over 5 seeds."""
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(80, 5)) @ rng.normal(size=(5, 400)) + rng.normal(size=(80, 400))
    tables = {
        "diabetes": load_diabetes(return_X_y=True),
        "pure noise, 400 x 10": (rng.normal(size=(400, 10)), rng.normal(size=400)),
        "wide, 80 x 400": (wide, wide[:, :10].sum(1) + rng.normal(size=80)),
    }
    methods = {name: METHODS[name] for name in ("`DBN()`", "ridge")}
    for name, (x, y) in list(tables.items())[: 1 if quick else None]:
        parts = [train_test_split(x, y, random_state=seed) for seed in range(1 if quick else 10)]
        splits = [Split(a, c, b, d) for a, b, c, d in parts]
        yield compare(name, [splits] * (1 if quick else 5), methods)
