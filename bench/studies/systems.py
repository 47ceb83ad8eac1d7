"""Each published system on its source's tasks, beside itself without its trick and the default."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np

import jdbn
from bench.harness import Row, figure, rmse, spread, study
from bench.studies.search import digits, tested
from jdbn import datasets, recipes

Make = Callable[..., Any]
Task = Callable[[Make, int], tuple[float, Any]]
"""The test error and the model, for a recipe and a seed."""

# Loaded once, so that the median time leaves loading out.
lorenz, credit, gaps = map(cache, (datasets.lorenz, datasets.credit, datasets.cats))


def table(load: Callable[[int], datasets.Split], **settings: Any) -> Task:
    """A task on the rows that `load` gives for a seed."""
    return lambda make, seed: tested(seed, make(**settings), load(seed))[:2]


def series(load: Callable[[], datasets.Series], window: Any = None, **lags: int) -> Task:
    """One step ahead on the last quarter of the calendar. `window` is a shorter decomposition."""
    load = cache(load)

    def run(make: Make, seed: int) -> tuple[float, Any]:
        u, y = load()[:2]
        cut, config = len(y) * 3 // 4, make()
        narx = replace(config if isinstance(config, jdbn.NARX) else jdbn.NARX(config), **lags)
        narx = replace(narx, decompose=narx.decompose and (window or narx.decompose))
        model, _ = jdbn.fit(jax.random.key(seed), u if u is None else u[:cut], y[:cut], narx)
        errors = (np.asarray(jdbn.series.one_step(model, u, y)) - y)[cut:]
        return float(np.sqrt(np.nanmean(errors**2))), model

    return run


def cats(make: Make, seed: int) -> tuple[float, Any]:
    """RMSE on the 100 hidden values, with each gap forecast from its left side by 20 lags."""
    y, hidden = gaps()
    model, _ = jdbn.fit(jax.random.key(seed), None, y, jdbn.NARX(make(), y_lags=20))
    runs = [jdbn.series.forecast(model, block[:-20], 20) for block in np.split(y, 5)]
    return rmse(np.concatenate(runs), hidden), model


# A gap spoils every window that touches it, so one year of days needs a short one.
SHORT = jdbn.emd.MEEMD(window=32, modes=2, order=4)
TASKS: dict[str, Task] = {
    "plant": table(datasets.plant),
    "Lorenz": table(lambda _: lorenz()),
    "concrete": table(datasets.concrete),
    "digits": table(digits, classes=10),
    "credit": table(lambda _: credit(), classes=2),
    "phosphorus": series(datasets.phosphorus, SHORT, y_lags=2, u_lags=1, delay=0),
    "ammonia": series(datasets.ammonia, y_lags=2, u_lags=1, delay=0),
    "CO2": series(datasets.co2, y_lags=24),
    "wind": series(datasets.wind, y_lags=7, u_lags=1, delay=1),
    "CATS": cats,
    "Beijing": series(datasets.pm25_beijing, y_lags=6, u_lags=2, delay=1),
    "Hangzhou": series(datasets.pm25_hangzhou, y_lags=7, u_lags=1, delay=1),
}

CONTROLS: dict[str, Make] = {
    "default": jdbn.DBN,
    "no CD": partial(recipes.bp_dbn, pretrain=jdbn.CD(learning_rate=0.0)),
    "no MEEMD": partial(recipes.meemd_dbn_sa, decompose=None),
    "unweighted": partial(recipes.weighted_error_dbn, depth_rule=jdbn.search.ReconstructionError()),
    "LM": partial(recipes.bp_network, finetune=jdbn.LM(steps=30)),
}
SYSTEMS = {  # what each is compared with, and on which tasks
    "plsr_dbn": ("bp_dbn", ("plant", "Lorenz", "phosphorus", "digits")),
    "bp_dbn": ("no CD", ("plant", "Lorenz", "phosphorus", "digits")),
    "meemd_dbn_sa": ("no MEEMD", ("CO2", "phosphorus")),
    "ics_mvc_dbn": ("bp_dbn", ("phosphorus", "concrete", "Beijing", "Hangzhou")),
    "lwda_dbn": ("bp_dbn", ("CO2", "wind")),
    "vsp_dr_dbn": ("bp_dbn", ("Lorenz", "CATS", "wind", "Beijing", "Hangzhou")),
    "edbn_ampso": ("bp_dbn", ("Lorenz", "ammonia", "plant")),
    "greedy_dbn": ("bp_dbn", ("digits",)),
    "weighted_error_dbn": ("unweighted", ("digits",)),
    "bp_network": ("LM", ("credit",)),
    "regularised_rbf": ("generalised_rbf", ("plant", "concrete")),
    "generalised_rbf": ("regularised_rbf", ("plant", "concrete")),
}


def weights(model: Any) -> int:
    """The weights, biases and centres that are not zero, over every network in `model`."""
    kinds = jdbn.Network, jdbn.rbf.RBFNetwork
    nodes = jax.tree.leaves(model, is_leaf=lambda node: isinstance(node, kinds))
    parts = [(n.params, getattr(n, "centres", ())) for n in nodes if isinstance(n, kinds)]
    return sum(map(np.count_nonzero, jax.tree.leaves(parts)))


@cache
def measure(name: str, task: str, seeds: int) -> np.ndarray:
    """The test errors, sizes and processor seconds of a recipe or a control, (3, seeds)."""

    def once(seed: int) -> tuple[float, int, float]:
        start = time.process_time()
        error, model = TASKS[task](CONTROLS.get(name) or getattr(recipes, name), seed)
        return error, weights(model), time.process_time() - start

    return np.transpose([once(seed) for seed in range(seeds)])


@study
def systems(quick: bool, names: tuple[str, ...] = tuple(SYSTEMS)) -> Iterator[Row]:
    """Test RMSE, or per cent wrong, of each recipe, its control and `DBN()`, over 5 seeds.

    Sizes and processor times are medians, in that order, so the times leave out compilation.
    """
    for name in ("plsr_dbn",) if quick else names:
        control, tasks = SYSTEMS[name]
        for task in tasks[: 1 if quick else None]:
            runs = [measure(n, task, 1 if quick else 5) for n in (name, control, "default")]
            errors = [spread(run[0]) for run in runs]
            _, sizes, times = np.median(runs, 2).T
            yield {
                "Recipe": f"`{name}`",
                "Task": task,
                "Error": errors[0],
                "Control": control if control in CONTROLS else f"`{control}`",
                "Its error": errors[1],
                "Default's error": errors[2],
                "Weights": " / ".join(f"{size:.0f}" for size in sizes),
                "Core-seconds": " / ".join(figure(float(f"{t:.2g}")) for t in times),
            }
