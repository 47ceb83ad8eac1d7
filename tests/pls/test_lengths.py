"""A new number of rows compiles nothing within its size class, and padding changes no result."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jdbn import pls

rng = np.random.default_rng(0)
X = rng.normal(size=(128, 5)) + 3
Y = X[:, :1] + rng.normal(size=(128, 1))


def everything(x, y, weights):
    model = pls.fit(x, y, 3, weights=weights)
    folds = 4, len(x), np.arange(len(x)) % 3
    return (
        model,
        pls.nipals(x, y, 3, weights=weights),
        pls.predict(model, x, 2),
        pls.scores(model, x),
        pls.errors(model, x, y, weights=weights),
        [pls.cross_validate(x, y, 3, folds=some, weights=weights) for some in folds],
    )


@pytest.mark.parametrize("kind", [np.asarray, jax.device_put])
def test_new_lengths_compile_nothing(caplog, kind):
    everything(kind(X[:70]), kind(Y[:70]), None)
    with jax.log_compiles():
        jax.jit(lambda x: x + 1)(1)  # so that the test fails if JAX's message changes
        for rows, weights in (65, None), (101, kind(np.arange(101.0))), (128, None):
            everything(kind(X[:rows]), kind(Y[:rows]), weights)
    assert sum(text.startswith("Compiling") for text in caplog.messages) == 1


def test_results_are_those_of_the_exact_shapes():
    results = (jax.tree.leaves(f(X[:70], Y[:70], None)) for f in (everything, jax.jit(everything)))
    for padded, exact in zip(*results, strict=True):
        assert isinstance(padded, jax.Array)
        assert_allclose(padded, exact, atol=1e-4, strict=True)


def test_cross_validation_has_reverse_derivatives():
    slope = jax.grad(lambda k: pls.cross_validate(X, k * Y, 1, folds=2).rmse[1])(1.0)
    assert_allclose(slope, pls.cross_validate(X, Y, 1, folds=2).rmse[1], rtol=1e-4)
