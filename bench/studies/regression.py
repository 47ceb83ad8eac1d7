"""Test error on the benchmark systems, on concrete, and on data that favours a linear model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import jdbn
from bench import peers
from bench.harness import Row, clock, figure, rmse, seconds, spread, study
from jdbn import datasets
from jdbn.datasets import Split

Method = Callable[[int, Split], Any]


def ours(config: Any, **options: Any) -> Method:
    """The test predictions of a jdbn learner."""

    def predictions(seed: int, split: Split) -> Any:
        model, _ = jdbn.fit(jax.random.key(seed), split.x_train, split.y_train, config, **options)
        return jdbn.predict(model, split.x_test)

    return predictions


def theirs(make: Callable[[int], Any]) -> Method:
    """The test predictions of a scikit-learn estimator."""
    return lambda seed, split: make(seed).fit(split.x_train, split.y_train).predict(split.x_test)


@jdbn.pytree
class OutputLayer:
    """Least squares for the output layer alone, on frozen features."""

    def tune(self, key: Any, network: jdbn.Network, data: jdbn.Data) -> tuple[jdbn.Network, Any]:
        """Fit the output layer by PLS, with as many components as it has inputs."""
        features = network.layer_inputs(data.x)[-1]
        line = jdbn.pls.fit(features, data.y, features.shape[1], weights=data.weights)
        network = network.with_head(jdbn.Layer(line.coef, line.intercept))
        score = data.error(network(data.x))
        return network, Verdict(jax.numpy.isfinite(score), score)


class Verdict(NamedTuple):
    """The least that a fine-tuner reports."""

    ok: Any
    score: Any


METHODS = {
    "`DBN()`": ours(jdbn.DBN()),
    "no pre-training": ours(jdbn.DBN(pretrain=None)),
    "`FrozenPLSR`": ours(jdbn.DBN(finetune=jdbn.FrozenPLSR())),
    "MLP": theirs(peers.scaled_mlp),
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
def concrete_ensemble(quick: bool) -> Iterator[Row]:
    """The concrete study for ensembles of 8, over 5 seeds.

    The `LM` member was chosen by nine folds of the first split's training rows. With no
    validation rows members are worse alone, but their errors differ more and so cancel.
    """
    splits = [datasets.concrete(split) for split in range(1 if quick else 20)]
    methods = {"`Ensemble()`": ours(jdbn.Ensemble())}
    if not quick:
        member = jdbn.DBN(finetune=jdbn.LM(steps=50, penalty=0.1))
        methods["`Ensemble` of `LM`, no validation"] = ours(jdbn.Ensemble(member), validation=False)
    yield compare("concrete", [splits] * (1 if quick else 5), methods)


@study
def lm_seeds(quick: bool) -> Iterator[Row]:
    """Test RMSE of `LM` over 50 seeds, with no gate.

    A fit has collapsed if its error is above 0.9 times ridge's.
    """
    method = ours(jdbn.DBN(finetune=jdbn.LM(), gate=False))
    splits = {"plant": datasets.plant(), "concrete, first split": datasets.concrete()}
    for name, split in list(splits.items())[: 1 if quick else None]:
        errors = np.array([rmse(method(s, split), split.y_test) for s in range(1 if quick else 50)])
        linear = rmse(METHODS["ridge"](0, split), split.y_test)
        collapsed = f"{np.sum(errors > 0.9 * linear)} of {len(errors)}"
        yield {
            "Data": name,
            "`LM`": spread(errors),
            "ridge": figure(linear),
            "Collapsed": collapsed,
        }


@study
def ablation(quick: bool) -> Iterator[Row]:
    """Test RMSE of each fine-tuner over 5 seeds, from 10 epochs of CD and from a random start.

    All rows but the last use the PLSR-DBN paper's plain network: here two layers of 16, with
    `skip`, `gate` and `robust` off. Concrete is its first split. Times are warm, for a fit and a
    prediction.
    """
    plain = jdbn.recipes.bp_dbn(initial=jdbn.FanIn())
    tuners = {
        "output layer alone": OutputLayer(),
        "`FrozenPLSR` (the paper's)": jdbn.FrozenPLSR(lower_components=64),
        "`Backprop`, SGD (its baseline)": jdbn.Backprop(optax.sgd, 0.1),
        "`Backprop`, Adam": jdbn.Backprop(learning_rate=0.01, anneal=0.99),
        "`LM`": jdbn.LM(),
        "`PLSR`": jdbn.PLSR(),
    }
    configs = {name: replace(plain, finetune=tuner) for name, tuner in tuners.items()}
    configs["`DBN()`"] = jdbn.DBN()
    splits = {"plant": datasets.plant(), "concrete": datasets.concrete()}
    for name, config in list(configs.items())[: 1 if quick else None]:
        row = {"Fine-tuner": name}
        for data, split in list(splits.items())[: 1 if quick else None]:
            # A rate of zero is the random start, and needs no compilation of its own.
            untrained = replace(config, pretrain=replace(config.pretrain, learning_rate=0.0))
            for start, method in {"CD": ours(config), "random": ours(untrained)}.items():
                runs = [clock(partial(method, seed, split)) for seed in range(5)]
                row[f"{data}, {start}"] = spread(rmse(p, split.y_test) for p, _ in runs)
                if start == "CD":
                    row[f"{data}, time"] = seconds(float(np.median([t for _, t in runs])))
        yield row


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
