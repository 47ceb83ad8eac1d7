"""Each trick that the systems study finds idle, on a task built so that it should help."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.datasets import make_friedman1

import jdbn
from bench.harness import Row, rmse, spread, study
from bench.studies.systems import compared, maker
from jdbn import recipes

SEEDS, TEST_ROWS = 10, 1000
Task = Callable[[Any, int], float]
"""The test RMSE of a config, for a seed of the data and of the fit."""


def clusters(config: Any, seed: int, unlabelled: int) -> float:
    """60 labelled rows of 50 inputs, around 5 noisy prototypes that each have their own y."""
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=60 + TEST_ROWS + unlabelled)
    x = rng.normal(size=(5, 50))[y] + rng.normal(size=(len(y), 50))
    (x, x_test, extra), (y, y_test, _) = (np.split(v, [60, 60 + TEST_ROWS]) for v in (x, y))
    key, extra = jax.random.key(seed), extra if unlabelled else None
    model, _ = jdbn.fit(key, x, y.astype(float), config, unlabelled=extra)
    return rmse(jdbn.predict(model, x_test), y_test)


def friedman(config: Any, seed: int, inputs: int) -> float:
    """400 rows of Friedman's first function, which reads five of the inputs."""
    x, y = make_friedman1(400 + TEST_ROWS, inputs, noise=1, random_state=seed)
    model, _ = jdbn.fit(jax.random.key(seed), x[:400], y[:400], config)
    return rmse(jdbn.predict(model, x[400:]), y[400:])


def cases() -> dict[str, tuple[Task, Any, Any]]:
    """The task, the config with the trick, and its control.

    Tricks of pre-training are judged by 16 frozen features, since backpropagation would undo them.
    """
    frozen = recipes.bp_dbn(hidden=(16,), finetune=jdbn.FrozenPLSR())
    slow = replace(frozen, pretrain=jdbn.CD(learning_rate=1e-4))
    variable = replace(recipes.vsp_dr_dbn().pretrain, learning_rate=1e-4)
    many, none = partial(clusters, unlabelled=2000), partial(clusters, unlabelled=0)
    augmented = replace(frozen, pretrain=jdbn.CD(epochs=20), augment=jdbn.LWDA())
    return {
        "CD, with 2,000 unlabelled rows": (
            many,
            frozen,
            replace(frozen, pretrain=jdbn.CD(learning_rate=0.0)),
        ),
        "VSP-DR, from a rate that is too low": (many, replace(slow, pretrain=variable), slow),
        "LWDA, on 60 rows": (none, augmented, replace(augmented, augment=None)),
        "LWDA, against twice the epochs": (
            none,
            augmented,
            replace(frozen, pretrain=jdbn.CD(epochs=40)),
        ),
        "ICS-MVC, with 25 idle inputs": (
            partial(friedman, inputs=30),
            recipes.ics_mvc_dbn(),
            recipes.bp_dbn(),
        ),
        "Weighted error, on inputs that no RBM can compress": (
            partial(friedman, inputs=30),
            recipes.weighted_error_dbn(),
            maker("unweighted")(),
        ),
    }


@study
def tricks(quick: bool) -> Iterator[Row]:
    """Test RMSE with and without each trick over 10 seeds, and a paired test of their ratio.

    Each trick runs on a task built so that it should help. Those of pre-training get 60 labelled
    rows around 5 noisy prototypes, and 16 frozen features. The last two get 400 rows of Friedman's
    first function, with 30 inputs.
    """
    for name, (task, *configs) in list(cases().items())[: 1 if quick else None]:
        seeds = range(2 if quick else SEEDS)
        own, control = np.array([[task(config, seed) for seed in seeds] for config in configs])
        ratio = compared([own / control])[0]
        yield {"Trick": name, "Error": spread(own), "Without": spread(control), "Ratio": ratio}
