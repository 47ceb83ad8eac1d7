"""The search that chose the recipes' rates and scales, with the same budget for each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import jax
import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

import jdbn
from bench.harness import Row, figure, rmse, study
from bench.studies.search import digits
from bench.studies.systems import maker
from jdbn import datasets
from jdbn.datasets import Split

DRAWS = 24
ROWS, COLUMNS = 1000, 10  # every generated table has this shape, so a system compiles once
VALUES = {
    "rate": (0.003, 0.005, 0.01, 0.02, 0.03, 0.05),  # Adam's
    "decay": (0.0, 1e-7, 1e-6, 1e-5),
    "gain": (0.5, 1.0, 1.5, 2.0, 3.0, 4.0),
    "bias": (0.0, 0.5, 1.0),
    "CD rate": (0.001, 0.003, 0.01, 0.03),
    "own": (0.1, 0.2, 0.4),  # a dropout, a noise, half a virtual row's weight, or LM's penalty
}
SGD_FACTOR = 10  # steepest descent needs about this many times Adam's rate
CLASSIFIERS = "plsr_dbn", "wide `bp_dbn`", "bp_dbn", "no CD"  # tuned once more, on the digits
OTHERS = "lwda_dbn", "vsp_dr_dbn", "edbn_ampso", "bp_network", "LM"
FEW_ROWS = 400  # each generated table is fitted whole, and on so many of its rows


@cache
def generated() -> list[Split]:
    """Five regressions, none with rows that a study tests on."""
    rng = np.random.default_rng(100)
    x = rng.normal(size=(2 * ROWS, 8))
    a, b = (x @ np.linalg.qr(rng.normal(size=(8, 2)))[0]).T
    noise = rng.normal(size=2 * ROWS)
    tables = [
        make_friedman1(2 * ROWS, noise=1, random_state=100),
        (x, np.sin(1.5 * a) + np.tanh(a * b) + 0.1 * noise),
        (x, a + 0.5 * np.abs(b) + 0.5 * noise),
        datasets.plant(100, train=2 * ROWS)[:2],
        datasets.lorenz((2, -3, 20), train=2 * ROWS)[:2],
    ]
    padded = [(np.pad(x, ((0, 0), (0, COLUMNS - x.shape[1]))), y) for x, y in tables]
    return [Split(x[:ROWS], y[:ROWS], x[ROWS:], y[ROWS:]) for x, y in padded]


@cache
def inner_digits() -> list[Split]:
    """Two splits of the training rows of the digits' first split."""
    parts = (train_test_split(*digits(0)[:2], random_state=seed) for seed in range(2))
    return [Split(x, y, x_held, y_held) for x, x_held, y, y_held in parts]


def draws() -> list[dict[str, float]]:
    """A Latin hypercube over `VALUES`."""
    rng = np.random.default_rng(0)
    columns = [rng.permutation(np.resize(values, DRAWS)).tolist() for values in VALUES.values()]
    return [dict(zip(VALUES, row, strict=True)) for row in zip(*columns, strict=True)]


def drawn(config: Any, draw: dict[str, float]) -> jdbn.DBN:
    """The network in `config`, with each value of `draw` that it has a use for."""
    config = getattr(config, "config", config)
    cd, tuner, own = config.pretrain, config.finetune, draw["own"]
    if isinstance(tuner, jdbn.Backprop):
        rate = draw["rate"] * (SGD_FACTOR if tuner.optimizer.__name__ == "sgd" else 1)
        tuner = replace(tuner, learning_rate=rate, weight_decay=draw["decay"])
    elif isinstance(tuner, jdbn.LM):
        tuner = replace(tuner, penalty=own)
    if cd is not None and cd.learning_rate:
        cd = replace(cd, learning_rate=draw["CD rate"], dropout=cd.dropout and own)
    if isinstance(config.units, jdbn.rbm.Continuous):
        units = replace(config.units, noise=own)
        config = replace(config, visible=units, units=units)
    initial = replace(config.initial, gain=draw["gain"], bias=draw["bias"])
    augment = config.augment and replace(config.augment, weight=2 * own)
    return replace(config, pretrain=cd, finetune=tuner, initial=initial, augment=augment)


def errors(config: jdbn.DBN) -> list[float]:
    """The held-out error on each table, or infinity where training diverged."""

    def error(seed: int, split: Split, rows: int) -> float:
        x, y, x_held, y_held = split
        try:
            model, _ = jdbn.fit(
                jax.random.key(seed), x, y, config, weights=np.arange(len(y)) < rows
            )
        except jdbn.FitError:
            return np.inf
        predicted = np.asarray(jdbn.predict(model, x_held))
        return float(np.mean(predicted != y_held)) if config.classes else rmse(predicted, y_held)

    if config.classes:
        return [error(seed, split, len(split.y_train)) for seed, split in enumerate(inner_digits())]
    tables = product(generated(), (ROWS, FEW_ROWS))
    return [error(seed, *table) for seed, table in enumerate(tables)]


@study
def tuning(quick: bool, names: tuple[str, ...] = CLASSIFIERS + OTHERS) -> Iterator[Row]:
    """For each system, the one of 24 shared draws with the least geometric mean of its errors."""
    tried = draws()[: 2 if quick else None]
    for name in ("bp_network",) if quick else names:
        for classes in (None, 10) if name in CLASSIFIERS else (None,):
            table = [errors(drawn(maker(name)(classes=classes), draw)) for draw in tried]
            means = np.exp(np.log(table).mean(1))
            found = {"Mean error": figure(means.min()), "Median draw's": figure(np.median(means))}
            yield {"System": name, "Classes": classes or "", **tried[means.argmin()], **found}
