"""Every recipe of a table against ridge, on Friedman's first problem."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV

from bench.harness import Row, rmse, spread, study
from bench.studies.search import tested
from jdbn import recipes
from jdbn.datasets import Split


@study
def friedman(quick: bool, seeds: int = 5) -> Iterator[Row]:
    """Each recipe's test RMSE over ridge's on Friedman's first problem, over 5 seeds.

    A seed draws 800 training rows and 1,000 test rows, with noise of one. `meemd_dbn_sa` is left
    out, since it takes only a series.
    """
    draws = [make_friedman1(1800, noise=1, random_state=s) for s in range(1 if quick else seeds)]
    splits = [Split(x[:800], y[:800], x[800:], y[800:]) for x, y in draws]
    ridge = np.array([rmse(RidgeCV().fit(*s[:2]).predict(s.x_test), s.y_test) for s in splits])
    names = [name for name in recipes.__all__ if name != "meemd_dbn_sa"]
    for name in names[: 1 if quick else None]:
        config = getattr(recipes, name)()
        errors = [tested(seed, config, split)[0] for seed, split in enumerate(splits)]
        yield {"Recipe": f"`{name}`", "RMSE": spread(errors), "Over ridge": spread(errors / ridge)}
