"""Free-run simulation of measured systems: its error, and its speed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

import jdbn
from bench.harness import Row, clock, figure, rmse, seconds, spread, study, timed
from jdbn import DBN, LM, NARX, datasets, series
from jdbn.datasets import Split

_START = 50  # measured outputs that start a run, and are not scored


def free_run_error(model: Any, test: Split) -> float:
    """RMSE of the free run over a test record; infinite if it diverged."""
    try:
        run = series.simulate(model, test.x_test, test.y_test[:_START])
    except series.DivergenceError:
        return np.inf
    return rmse(run[_START:], test.y_test[_START:])


def compare(
    tests: dict[str, Split], narx: NARX, seeds: int, unit: float, quick: bool, **options: Any
) -> Iterator[Row]:
    """`narx`, the same with no training on free runs, and ARX, on each test record."""
    u, y, *_ = next(iter(tests.values()))
    configs = {
        "`NARX`": narx,
        "without `horizon`": replace(narx, horizon=None),
        "ARX": replace(narx, config=jdbn.Linear(), horizon=None),
    }
    if quick:  # one small shape for every study
        u, y, seeds = u[:500], y[:500], 1
        configs = {"`NARX`": NARX(jdbn.RBF(8), 2, 2, horizon=20, free_run=LM(steps=2))}
    for name, config in configs.items():
        fit = partial(jdbn.fit, x=u, y=y, config=config, **options if config is narx else {})
        count = 1 if name == "ARX" else seeds
        fits = [clock(partial(fit, jax.random.key(seed))) for seed in range(count)]
        errors = {
            label: spread(unit * free_run_error(model, test) for (model, _), _ in fits)
            for label, test in tests.items()
        }
        yield {"Model": name, **errors, "Fit": seconds(min(time for _, time in fits))}


@study
def silverbox(quick: bool) -> Iterator[Row]:
    """Free-run RMSE in mV on the Silverbox's three test records, over 5 seeds."""
    tests = {t: datasets.silverbox(t) for t in ("multisine", "arrow", "arrow_within_range")}
    network = DBN(hidden=(16,), robust=False, finetune=LM(steps=60))
    narx = NARX(network, y_lags=8, u_lags=9, horizon=100, free_run=LM(steps=20))
    return compare(tests, narx, 5, 1e3, quick)


@study
def tanks(quick: bool) -> Iterator[Row]:
    """Free-run RMSE in V on the cascaded tanks, over 5 seeds."""
    start = DBN(hidden=(8,), pretrain=None, finetune=None, gate=False, robust=False)
    tuner = LM(steps=60, penalty=400.0, evidence=False)
    narx = NARX(jdbn.Ensemble(start), y_lags=4, u_lags=4, horizon=1024, free_run=tuner)
    return compare({"test": datasets.tanks()}, narx, 5, 1, quick, validation=False)


@study
def wiener_hammerstein(quick: bool) -> Iterator[Row]:
    """Free-run RMSE in mV on the Wiener-Hammerstein circuit, over 3 seeds."""
    network = DBN(hidden=(12, 12), robust=False, finetune=LM(steps=40))
    narx = NARX(network, y_lags=12, u_lags=12, horizon=200, free_run=LM(steps=50))
    return compare({"test": datasets.wiener_hammerstein()}, narx, 3, 1e3, quick)


def numpy_loop(model: Any, u: np.ndarray, y_start: np.ndarray) -> Callable[[], np.ndarray]:
    """The free run of a default network with one input, as a tight loop of NumPy calls."""
    inner, lags = jax.device_get(model.model), model.lags
    *hidden, head = inner.network.params
    gain, centre = 1 / inner.inputs.scale, inner.inputs.centre
    top, skip = np.split(head.w[:, 0] * inner.targets.scale, [len(hidden[-1].b)])
    offset = (head.b * inner.targets.scale + inner.targets.centre)[0]
    u = np.float32(u)

    def run() -> np.ndarray:
        y, x = np.resize(np.float32(y_start), len(u)), np.empty_like(gain)
        for t in range(len(y_start), len(u)):
            x[: lags.y], x[lags.y :] = y[t - 1 : t - 1 - lags.y : -1], u[t : t - lags.u : -1]
            z = (x - centre) * gain
            a = 3 * np.arcsinh(z / 3)
            for layer in hidden:
                a = 1 / (1 + np.exp(-(a @ layer.w + layer.b)))
            y[t] = y[t - 1] + a @ top + z @ skip + offset
        return y

    return run


@study
def free_run(quick: bool) -> Iterator[Row]:
    """The time of a free run of the default network, with 8 and 9 lags, beside a NumPy loop."""
    u, y, *_ = datasets.silverbox()
    network = DBN(pretrain=None, finetune=None, gate=False) if quick else DBN()
    model, _ = jdbn.fit(jax.random.key(0), u[:5000], y[:5000], NARX(network, 8, 9))
    for steps in (400,) if quick else (400, 40_000):
        inputs, start = u[:steps, 0], y[:_START]
        loop = numpy_loop(model, inputs, start)
        peer, many = timed(loop, quick).warm, np.tile(inputs, (64, 1))
        mapped = jax.jit(jax.vmap(series.simulate, (None, 0, None)))
        calls = {
            "`simulate`": (partial(series.simulate, model, inputs, start), 1),
            "`jit`": (partial(jax.jit(series.simulate), model, inputs, start), 1),
            "`vmap`, each of 64": (partial(mapped, model, many, start), 64),
        }
        for name, (call, runs) in list(calls.items())[: 1 if quick else None]:
            first, warm = timed(call, quick)
            np.testing.assert_allclose(np.atleast_2d(call())[0], loop(), atol=1e-4)
            yield {
                "Steps": f"{steps:,}",
                "Call": name,
                "Warm": seconds(warm / runs),
                "NumPy": seconds(peer),
                "Times faster": figure(peer * runs / warm),
                "First call": seconds(first),
            }
