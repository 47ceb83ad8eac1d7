"""A new length compiles nothing within its size class, and padding changes no result."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jdbn
from jdbn.core import sizes
from jdbn.sklearn import DBNRegressor

KEY = jax.random.key(0)
X = np.random.default_rng(0).uniform(-2, 2, (128, 2))
Y = X[:, 0] * X[:, 1] + 0.1 * np.random.default_rng(1).normal(size=128)
SMALL = jdbn.DBN(hidden=(6,), finetune=jdbn.PLSR(sweeps=8))
LEARNERS = {"dbn": SMALL, "rbf": jdbn.RBF(8), "ensemble": jdbn.Ensemble(jdbn.RBF(8), 2)}


@given(st.integers(2, 10**8))
def test_a_class_holds_its_rows_and_wastes_little(rows):
    padded = sizes.size_class(rows)
    assert rows <= padded == sizes.size_class(padded)
    assert padded <= (max(64, 2 * rows) if rows <= 1024 else 1.25 * rows)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_growing_table_compiles_once(name, no_compilation):
    def fit_and_predict(rows):
        model, _ = jdbn.fit(KEY, X[:rows], Y[:rows], LEARNERS[name])
        assert jdbn.predict(model, X[:rows]).shape == (rows,)

    fit_and_predict(70)
    with no_compilation():
        for rows in (71, 100, 128):
            fit_and_predict(rows)


@pytest.mark.parametrize("name", ["dbn", "rbf"])
@pytest.mark.slow
def test_padding_changes_no_fit(name, x64):
    padded = jdbn.fit(KEY, X[:70], Y[:70], LEARNERS[name], unlabelled=X[70:])
    unpadded = jax.jit(jdbn.fit)(KEY, X[:70], Y[:70], LEARNERS[name], unlabelled=X[70:])
    assert_allclose(padded[1].score, unpadded[1].score, rtol=1e-6)
    assert_allclose(jdbn.predict(padded[0], X), jdbn.predict(unpadded[0], X), atol=1e-6)


def test_a_sweep_compiles_once_and_reports_only_real_rows(no_compilation):
    jdbn.sweep(KEY, X[:70], Y[:70], jdbn.RBF(8))
    with no_compilation():
        result = jdbn.sweep(KEY, X[:90], Y[:90], jdbn.RBF(8))
    assert result.held_out.shape == (1, 90)
    held = result.held_out[0]
    errors = np.asarray(jdbn.predict(result.best(), X[:90][held])) - Y[:90][held]
    assert_allclose(result.scores.ravel(), np.sqrt(np.mean(errors**2)), rtol=1e-4)


def test_a_plug_in_sees_only_real_rows_and_no_value_outside_its_domain():
    @jdbn.pytree
    class Logarithm(jdbn.Model):
        rows: int

        def predict(self, x):
            return self.rows * jnp.log(x)

    @jdbn.pytree
    class Count(jdbn.Learner):
        def fit(self, key, data):
            return Logarithm(len(data.x)), jdbn.Info(data.ok, 0.0)

    x = np.arange(1.0, 8.0)
    model, _ = jdbn.fit(KEY, x, x, Count())
    with jax.debug_infs():
        assert_allclose(jdbn.predict(model, x), 7 * np.log(x), rtol=1e-6)


def test_a_fit_of_constants_works_inside_the_users_jit(x64):
    inside = jax.jit(lambda: jdbn.predict(jdbn.fit(KEY, X[:70], Y[:70], jdbn.RBF(8))[0], X[:5]))
    outside = jdbn.predict(jdbn.fit(KEY, X[:70], Y[:70], jdbn.RBF(8))[0], X[:5])
    assert_allclose(inside(), outside, atol=1e-6)


@pytest.mark.slow
def test_a_grid_of_widths_compiles_one_fit_and_gives_the_unpadded_models(no_compilation, x64):
    def fitted(hidden):
        return DBNRegressor(hidden, config=SMALL).fit(X[:70], Y[:70])

    fitted((32, 32))
    with no_compilation():
        small = fitted((6,))
    alone = DBNRegressor(config=SMALL).fit(X[:70], Y[:70])
    chex.assert_trees_all_equal_shapes((small.model_, small.info_), (alone.model_, alone.info_))
    assert_allclose(small.predict(X), alone.predict(X), atol=1e-6)
