"""The JAX contract: jit, vmap, derivatives and export."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jdbn import pls


def sample(rows, features=6, targets=2):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features)) * np.linspace(1, 3, features)
    return x, x[:, :targets] + rng.normal(size=(rows, targets))


def test_jit_and_vmap_agree_with_eager_on_padded_columns():
    x, y = sample(30)
    masks = np.array([np.arange(30) < 20, np.arange(30) >= 10], float)

    def tuned(weights):
        padded = jnp.pad(x, [(0, 0), (0, 2)])
        model = pls.fit(padded, y, 8, weights=weights)
        best = pls.errors(model, padded, y, weights=1 - weights).argmin()
        return pls.predict(model, padded, components=best)

    for weights, actual in zip(masks, jax.jit(jax.vmap(tuned))(masks), strict=True):
        model = pls.fit(x, y, 6, weights=weights)
        best = pls.errors(model, x, y, weights=1 - weights).argmin()
        assert_allclose(actual, pls.predict(model, x, best), atol=1e-4)


def test_tall_members_of_a_batch_leave_each_other_alone():
    x, y = sample(20_000, 8, 1)
    collinear = np.c_[x[:, :7], x[:, 6] + 1e-3 * y[:, 0]]
    models = jax.vmap(lambda x: pls.fit(x, y, 8))(np.stack([x, collinear, x * np.nan]))
    for coef, data in zip(models.coef, [x, collinear], strict=False):
        truth = np.linalg.lstsq(data - data.mean(0), y)[0]
        assert_allclose(coef, truth, atol=1e-3 * np.abs(truth).max())
    assert models.converged.all(1).tolist() == [True, True, False]


@pytest.mark.parametrize(("rows", "targets"), [(30, 1), (20_000, 2)])
@pytest.mark.slow
def test_derivatives_match_finite_differences(rows, targets, x64):
    x, y = sample(rows, targets=targets)
    rng = np.random.default_rng(1)
    point = x, y, rng.uniform(1, 2, rows)
    way = tuple(rng.normal(size=part.shape) for part in point)

    def loss(x, y, weights):
        model = pls.fit(x, y, 3, weights=weights, scale=True)
        return jnp.sin(model.coef).sum() + model.intercept.sum()

    ends = [loss(*(p + h * d for p, d in zip(point, way, strict=True))) for h in (1e-5, -1e-5)]
    slope = (ends[0] - ends[1]) / 2e-5
    assert_allclose(jax.jvp(loss, point, way)[1], slope, rtol=1e-6)
    gradients = jax.grad(loss, (0, 1, 2))(*point)
    assert_allclose(sum(map(np.vdot, gradients, way)), slope, rtol=1e-6)


def test_gradients_are_finite_on_degenerate_data():
    x, y = sample(30)
    x[:, 0], x[:, 1], x[0], y[:, 0] = 5, x[:, 2], np.nan, 1
    weights = np.minimum(np.arange(30.0), 1)

    def loss(x, y, weights):
        return (pls.fit(x, y, 9, weights=weights, scale=True).coef ** 2).sum()

    for gradient in jax.grad(loss, (0, 1, 2))(x, y, weights):
        assert 0 < np.abs(gradient).max() < 10


@pytest.mark.parametrize("function", [pls.nipals, pls.cross_validate])
def test_lowers_for_accelerators_at_full_precision_whatever_the_components(function):
    shapes = (
        jax.ShapeDtypeStruct((5000, 150), "float32"),
        jax.ShapeDtypeStruct((5000, 3), "float32"),
    )

    def lowered(components):
        leaves = jax.jit(lambda x, y: jax.tree.leaves(partial(function, x, y)(components)))
        return jax.export.export(leaves, platforms=["cuda", "tpu"])(*shapes).mlir_module()

    few, many = (re.findall("stablehlo.dot_general.*", lowered(k)) for k in (5, 50))
    assert len(few) == len(many) > 0
    assert all("HIGHEST" in product for product in few)
