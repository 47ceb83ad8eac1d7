"""Forecasts of real series, beside persistence, ridge and boosting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jdbn
from bench import peers
from bench.harness import Row, clock, figure, rmse, seconds, spread, study, timed
from jdbn import NARX, datasets, series

FORECASTERS = {
    "phosphorus": NARX(y_lags=2),
    "ammonia": NARX(y_lags=2),
    "co2": NARX(y_lags=24),
    "wind": NARX(y_lags=7, delay=1),
    "pm25_beijing": NARX(y_lags=6, u_lags=2, delay=1),
    "pm25_hangzhou": NARX(y_lags=7, delay=1),
    "debutanizer": NARX(y_lags=4, u_lags=4),
}


def lagged(u: Any, y: np.ndarray, narx: NARX) -> np.ndarray:
    """The lags that `narx` reads, for the peers: y's, latest first, and then u's."""
    u = np.zeros((len(y), 0)) if u is None else u.reshape(len(y), -1)
    shifts = [(y[:, None], k + 1) for k in range(narx.y_lags)]
    shifts += [(u, narx.delay + k) for k in range(narx.u_lags)]
    return np.hstack(
        [np.pad(a, ((k, 0), (0, 0)), constant_values=np.nan)[: len(y)] for a, k in shifts]
    )


@study
def real_series(quick: bool, names: tuple[str, ...] = tuple(FORECASTERS)) -> Iterator[Row]:
    """One-step test RMSE of the default on seven series, over 5 seeds.

    The first 75 % of the calendar trains. The peers predict the change from the last value.
    """
    for name in names[: 1 if quick else None]:
        (u, y, *_), narx = getattr(datasets, name)(), FORECASTERS[name]
        x, past = lagged(u, y, narx), np.arange(len(y)) < int(0.75 * len(y))
        whole = np.isfinite(x).all(1) & np.isfinite(y)
        train, test, change = whole & past, whole & ~past, y - x[:, 0]

        ours, boosting = [], []
        for seed in range(1 if quick else 5):
            model, _ = jdbn.fit(jax.random.key(seed), u if u is None else u[past], y[past], narx)
            ours.append(rmse(np.asarray(series.one_step(model, u, y))[test], y[test]))
            trees = peers.boosting(seed).fit(x[train], change[train])
            boosting.append(rmse(trees.predict(x[test]), change[test]))
        ridge = rmse(peers.ridge().fit(x[train], change[train]).predict(x[test]), change[test])
        yield {
            "Series": f"`{name}`",
            "`NARX`": spread(ours),
            "Persistence": figure(rmse(0, change[test])),
            "Ridge": figure(ridge),
            "Boosting": figure(float(np.median(boosting))),
            "To the better": f"{np.median(ours) / min(ridge, np.median(boosting)):.3f}",
        }


@study
def forecast_intervals(
    quick: bool, names: tuple[str, ...] = tuple(FORECASTERS), seeds: int = 3
) -> Iterator[Row]:
    """The per cent of test values within 90 % forecast intervals, 1 and 10 steps ahead.

    The default is fitted once on the first 75 % of the calendar. Forecasts start from up to 400
    evenly spaced rows of the rest, and each sees y only up to its start. Future inputs are given,
    so a start is left out if they or its lags have a gap.
    """
    for name in names[: 1 if quick else None]:
        (u, y, *_), narx = getattr(datasets, name)(), FORECASTERS[name]
        narx, first = narx.linear() if quick else narx, int(0.75 * len(y))
        x = np.isfinite(lagged(u, y, narx))
        inputs_known = x[:, narx.y_lags :].all(1)
        starts = [
            t for t in range(first, len(y) - 9) if x[t].all() and inputs_known[t : t + 10].all()
        ]
        starts = starts[:: -(-len(starts) // (5 if quick else 400))]
        actual = np.array([y[[t, t + 9]] for t in starts])

        covered = []
        for seed in range(1 if quick else seeds):
            key = jax.random.key(seed)
            model, _ = jdbn.fit(key, u if u is None else u[:first], y[:first], narx)
            ends = [
                series.forecast_interval(
                    jax.random.fold_in(key, t), model, y[:t], 10, u if u is None else u[: t + 10]
                )
                for t in starts
            ]
            low, high = np.array(ends)[:, :, [0, 9]].swapaxes(0, 1)
            covered.append(
                100 * ((low <= actual) & (actual <= high)).sum(0) / np.isfinite(actual).sum(0)
            )
        one, ten = np.transpose(covered)
        yield {
            "Series": f"`{name}`",
            "Starts": len(starts),
            "1 step": spread(one),
            "10 steps": spread(ten),
        }


@study
def stepping(quick: bool) -> Iterator[Row]:
    """The time of one `series.step` of the default network, with 4 lags of y and of 7 inputs."""
    u, y, *_ = datasets.debutanizer()
    narx = FORECASTERS["debutanizer"]
    model, _ = jdbn.fit(jax.random.key(0), u, y, narx.linear() if quick else narx)
    state, row = series.start(model, u[:10], y[:10]), jnp.asarray(u[10])
    step, rows = partial(series.step, model), jnp.asarray(u[:1000])
    calls = {
        "`jit`, closed over the model": (partial(jax.jit(step), state, row), 1),
        "`jit`, given the model": (partial(jax.jit(series.step), model, state, row), 1),
        "each of 1,000 in a `scan`": (
            partial(jax.jit(partial(jax.lax.scan, step)), state, rows),
            1000,
        ),
        "eager": (partial(step, state, row), 1),
    }
    for name, (call, steps) in calls.items():
        yield {"Call": name, "Step": seconds(timed(call, quick).warm / steps)}


@jax.jit
def _likeliest(model: Any, around: jax.Array) -> jax.Array:
    """The 20 values after the first 100 that give the least one-step errors, by Gauss-Newton."""

    def errors(gap: jax.Array) -> jax.Array:
        y = around.at[100:120].set(gap)
        return (series.one_step(model, None, y) - y)[100:]

    def step(_: int, gap: jax.Array) -> jax.Array:
        return gap - jnp.linalg.lstsq(jax.jacfwd(errors)(gap), errors(gap))[0]

    return jax.lax.fori_loop(0, 5, step, series.forecast(model, around[:100], 20))


@study
def cats(quick: bool) -> Iterator[Row]:
    """Mean squared error on the CATS gaps, over 5 seeds: E1 on all 100, E2 on the first 80.

    A sweep on the known values picks the lags. Each gap is filled with the values under which the
    model best predicts it and what follows, so the last, which nothing follows, is a forecast.
    """
    y, hidden = datasets.cats()
    time, known, starts = np.arange(len(y)), np.isfinite(y), np.flatnonzero(np.isnan(y))[::20]
    configs = [NARX(y_lags=lags) for lags in (5, 10, 20, 40, 80)]
    fills = []
    for key in jax.random.split(jax.random.key(0), 1 if quick else 5):
        if quick:
            config = NARX(jdbn.RBF(8))
        else:
            config = configs[jdbn.sweep(key, None, y, configs, folds=5).best_index()[0]]
        model, _ = jdbn.fit(key, None, y, config)
        fills.append(np.concatenate([_likeliest(model, y[t - 100 : t + 120]) for t in starts]))
    line = np.interp(time[~known], time[known], y[known])
    for name, values in {"`NARX`": fills, "straight line": [line]}.items():
        errors = (np.array(values) - hidden) ** 2
        yield {"Method": name, "E1": spread(errors.mean(1)), "E2": spread(errors[:, :80].mean(1))}


@study
def decomposed(quick: bool) -> Iterator[Row]:
    """A causal MEEMD forecaster on 1,000 points: the time to fit, and R² on the next 1,000."""
    signals = {
        "white noise": np.random.default_rng(0).normal(size=2000),
        "wind": datasets.wind().y[:2000],
    }
    plain = NARX(jdbn.RBF() if quick else jdbn.DBN(), y_lags=6)
    method = jdbn.emd.EMD(window=16, modes=1) if quick else jdbn.emd.MEEMD()
    configs = {"with MEEMD": replace(plain, decompose=method), "without": plain}
    for name, y in list(signals.items())[: 1 if quick else None]:
        row = {"Series": name}
        for label, config in list(configs.items())[: 1 if quick else None]:
            scores, times = [], []
            for key in jax.random.split(jax.random.key(0), 1 if quick else 5):
                (model, _), time = clock(lambda: jdbn.fit(key, None, y[:1000], config))  # noqa: B023
                error = rmse(series.one_step(model, None, y)[1000:], y[1000:])
                scores.append(1 - error**2 / y[1000:].var())
                times.append(time)
            row |= {f"R² {label}": spread(scores), f"Slowest fit {label}": seconds(max(times))}
        yield row
