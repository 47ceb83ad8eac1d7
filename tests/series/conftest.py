from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbn
from jdbn.learners import linear
from jdbn.many.ensemble import EnsembleModel
from jdbn.parallel import Members


@jdbn.pytree
class Fitted:
    ok: jax.Array
    score: jax.Array
    weights: jax.Array
    validation: jax.Array


@jdbn.pytree
class Line:
    layer: jdbn.Layer

    def predict(self, x):
        return self.layer(x)


@jdbn.pytree
class Ridge:
    """A learner from outside the package that compiles in a moment, and tells what it saw."""

    def fit(self, key, data):
        model = Line(linear.ridge(data.x, data.y, data.refit_weights))
        score = data.score(model)
        return model, Fitted(jnp.isfinite(score), score, data.weights, data.validation)


@pytest.fixture(scope="session")
def ridge():
    return Ridge()


@pytest.fixture(scope="session")
def first_order():
    """300 steps of y(t) = 0.5 y(t-1) + u(t-1)."""
    u, y = np.random.default_rng(0).uniform(-1, 2, 300), np.zeros(300)
    for t in range(1, 300):
        y[t] = 0.5 * y[t - 1] + u[t - 1]
    return u, y


@pytest.fixture(scope="session")
def plant():
    """A plant with a delay for each input, poles at 0.8 and 0.5, and noise of 0.1, and its ARX."""
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=(4000, 2)), 0.1 * rng.normal(size=4000)
    for t in range(6, 4000):
        y[t] += 1.3 * y[t - 1] - 0.4 * y[t - 2] + u[t, 0] - 0.5 * u[t - 1, 0] + 2 * u[t - 5, 1]
    config = jdbn.NARX(jdbn.Linear(), y_lags=2, u_lags=2, delay=(0, 5))
    return u, y, jdbn.fit(jax.random.key(0), u, y, config)[0]


@pytest.fixture(scope="session")
def committee(plant):
    """An ensemble of the plant's model, a failed one, and one whose outputs are 1 higher."""
    model = plant[2]
    targets = model.model.targets
    members = [
        replace(model, model=replace(model.model, targets=replace(targets, centre=centre)))
        for centre in (targets.centre, targets.centre * np.nan, targets.centre + 1)
    ]
    stacked = Members.of(jax.tree.map(lambda *leaves: np.stack(leaves), *members))
    return EnsembleModel(stacked, np.float32([1, 0, 1]), model.schema, False)
