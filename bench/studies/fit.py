"""The speed of the default fit through each interface, and how its cost grows."""

import multiprocessing
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jdbn
from bench import peers
from bench.harness import Row, clock, figure, peak_memory, rmse, seconds, study, timed

KEY = jax.random.key(0)


@study
def fit(quick: bool, rows: int = 1000, hidden: tuple[int, ...] = (16, 16)) -> Iterator[Row]:
    """The default fit on the plant, beside scikit-learn's MLP on float64 and on float32 data.

    Warm times are for one model, and members of a sweep train on five sixths of the rows. Errors
    are the median test RMSE of the models that were timed. Rows beyond 1,000 come from a second
    trajectory.
    """
    x, y, x_test, y_test = jdbn.datasets.plant()
    more_x, more_y, _, _ = jdbn.datasets.plant(1)
    x, y = np.concatenate([x, more_x])[:rows], np.concatenate([y, more_y])[:rows]
    config, mlp = jdbn.DBN(hidden=hidden), partial(peers.mlp, hidden_layer_sizes=hidden)
    seeds, members = (1, 2) if quick else (5, 32)
    keys = jax.random.split(KEY, members)
    fastest = {}
    for dtype in ("float64", "float32"):
        data = x.astype(dtype), y.astype(dtype)
        runs = [clock(lambda s=s, d=data: mlp(s).fit(*d)) for s in range(seeds)]
        fastest[dtype] = float(np.median([time for _, time in runs]))
        error = np.median([rmse(model.predict(x_test), y_test) for model, _ in runs])
        yield {"Call": f"MLP, {dtype}", "RMSE": figure(error), "Warm": seconds(fastest[dtype])}

    def row(name: str, count: int, work: Callable[[], Any], errors: Callable[[Any], Any]) -> Row:
        jax.clear_caches()
        first, warm = timed(work, quick)
        ratios = " / ".join(figure(peer * count / warm) for peer in fastest.values())
        return {
            "Call": name,
            "RMSE": figure(float(np.median(errors(work())))),
            "Warm": seconds(warm / count),
            "Times faster (float64 / float32)": ratios,
            "First call": seconds(first),
        }

    def error(fitted: Any) -> float:
        return rmse(jdbn.predict(fitted[0], x_test), y_test)

    def each(fitted: Any) -> list[float]:
        predictions = jax.vmap(jdbn.predict, (0, None))(fitted[0], x_test)
        return [rmse(predicted, y_test) for predicted in predictions]

    yield row("`fit`", 1, lambda: jdbn.fit(KEY, x, y, config), error)
    if quick:
        return
    compiled, batched = jax.jit(jdbn.fit), jax.vmap(jdbn.fit, (0, None, None, None))
    yield row("`jit(fit)`", 1, lambda: compiled(KEY, x, y, config), error)
    yield row("`vmap(fit)`, 32 keys", members, lambda: batched(keys, x, y, config), each)
    yield row(
        "`sweep`, 32 seeds",
        members,
        lambda: jdbn.sweep(KEY, x, y, config, members),
        lambda result: result.evaluate(x_test, y_test),
    )
    yield row("`Ensemble` of 8", 8, lambda: jdbn.fit(KEY, x, y, jdbn.Ensemble(config)), error)
    model, _ = jdbn.fit(KEY, x, y, config)
    first, warm = timed(lambda: jdbn.predict(model, x_test[:1]))
    yield {"Call": "`predict`, one row", "Warm": seconds(warm), "First call": seconds(first)}


@study
def growth(quick: bool) -> Iterator[Row]:
    """Time and peak memory, each in a process of its own, with compilation left out of the time.

    The fits are on 20 inputs, with no early stop, so that each does all its sweeps.
    """
    sizes, members = ((1_000,), 4) if quick else ((10_000, 100_000, 1_000_000), 2_000)
    jobs = {f"`fit`, {rows:,} rows": (_large_fit, rows) for rows in sizes}
    jobs[f"`sweep`, {members:,} members of `DBN(hidden=(8,))` on the plant"] = _wide_sweep, members
    for name, (job, size) in list(jobs.items())[: 1 if quick else None]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            time, peak = pool.apply(job, (size,))
        yield {"Work": name, "Time": seconds(time), "Peak memory": f"{peak / 1e9:.2f} GB"}


def _large_fit(rows: int) -> tuple[float, int]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 20))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * rng.normal(size=rows)
    config = jdbn.DBN(finetune=jdbn.PLSR(patience=jdbn.PLSR().sweeps))
    compiled = jax.jit(jdbn.fit).lower(KEY, x, y, config).compile()
    return clock(lambda: compiled(KEY, x, y, config))[1], peak_memory()


def _wide_sweep(members: int) -> tuple[float, int]:
    x, y, _, _ = jdbn.datasets.plant()
    return jdbn.sweep(KEY, x, y, jdbn.DBN(hidden=(8,)), members).run_seconds, peak_memory()
