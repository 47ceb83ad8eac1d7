"""The default's median and worst error on awkward generated tables, beside three peers."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jax
import numpy as np
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

import jdbn
from bench import families, peers
from bench.families import Family, Table
from bench.harness import Row, rmse, study

GROUPS = {"development": families.DEVELOPMENT, "held-out": families.HELD_OUT}
_SCORED_FROM = 1000  # rows; with fewer, the held-out rows miss the rare events that set the error


def error(predicted: Any, test: Table) -> float:
    """RMSE, or the error rate."""
    return float(np.mean(predicted != test.y)) if test.y.dtype == bool else rmse(predicted, test.y)


def ours(family: Family, rows: int, seed: int) -> tuple[float, float]:
    """The default's test error, and its own `info.score`."""
    train, test = families.draw(family, rows, seed)
    config = jdbn.DBN(classes=2 if train.y.dtype == bool else None)
    model, info = jdbn.fit(jax.random.key(seed), train.x, train.y, config, weights=train.weights)
    return error(np.asarray(jdbn.predict(model, test.x)), test), float(info.score)


@cache
def theirs(family: Family, rows: int, seed: int) -> list[float]:
    """The test errors of ridge, the MLP and boosting."""
    train, test = families.draw(family, rows, seed)
    if np.ptp(train.y.astype(float)) == 0:  # scikit-learn refuses a single class
        return [error(train.y[0], test)] * 3
    errors = []
    for peer in peers.standard(seed, train.y.dtype == bool).values():
        piped = isinstance(peer, Pipeline)
        peer = peer if piped or train.y.ndim == 1 else MultiOutputRegressor(peer)
        name = f"{peer.steps[-1][0]}__sample_weight" if piped else "sample_weight"
        with threadpool_limits(1):  # on such small tables, threads only slow them down
            peer.fit(train.x, train.y, **{} if train.weights is None else {name: train.weights})
            errors.append(error(peer.predict(test.x), test))
    return errors


@study
def stress(
    quick: bool,
    groups: tuple[str, ...] = tuple(GROUPS),
    sizes: tuple[int, ...] = (30, 100, 300, 1000, 3000),
    seeds: int = 20,
) -> Iterator[Row]:
    """The default on 32 generated families, at 30 to 3,000 rows, over 20 seeds.

    At each size, it gives the default's median test error over the best median of ridge,
    scikit-learn's MLP and boosting. "Worst" is the highest ratio of any one run to ridge on the
    same rows. "Score" is the median `info.score` over the median test error, from 1,000 rows on.
    """
    sizes, seeds = ((300,), 1) if quick else (sizes, seeds)
    for group in groups[: 1 if quick else None]:
        for name, family in list(GROUPS[group].items())[: 1 if quick else None]:
            runs = [
                [(*ours(family, rows, seed), *theirs(family, rows, seed)) for seed in range(seeds)]
                for rows in sizes
            ]
            own, score, *others = np.median(runs, 1).T
            worst = np.max(np.array(runs)[..., 0] / np.array(runs)[..., 2])
            scored = (score / own)[np.array(sizes) >= _SCORED_FROM]
            ratios = zip(sizes, own / np.min(others, 0), strict=True)
            yield {
                "Group": group,
                "Family": name,
                **{f"{rows:,}": f"{ratio:.2f}" for rows, ratio in ratios},
                "Worst": f"{worst:.2f}",
                "Score": ", ".join(f"{ratio:.2f}" for ratio in scored),
            }
