import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbn
from jdbn.learners import linear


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
