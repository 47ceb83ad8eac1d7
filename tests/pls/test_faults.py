"""Degenerate data, which must fit, and mistakes, which must be named."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jdbn import pls

both = pytest.mark.parametrize("fit", [pls.fit, pls.nipals])

A = np.arange(8.0)
B = np.array([1.0, 0, 0, 1, 1, 0, 1, 0])
Y = np.array([0.0, 2, 1, 5, 3, 4, 9, 6])
X = np.c_[A, B, A**2]


@both
@pytest.mark.parametrize(
    ("x", "coef"),
    [
        (np.c_[A, B, np.full(8, 0.1)], [1.0361, 1.5181, 0]),
        (np.c_[A, A, B], [0.5181, 0.5181, 1.5181]),
    ],
    ids=["constant", "repeated"],
)
def test_a_useless_column_gives_a_zero_component(fit, x, coef):
    model = fit(x, Y, 3)
    assert_allclose(model.coef, coef, rtol=1e-4)
    assert not model.x_weights[:, 2].any()
    assert model.converged.all()


@both
def test_a_target_unrelated_to_x_gives_zero_coefficients(fit):
    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    assert_array_equal(fit(corners, corners.prod(1), 2).coef, 0)


@both
def test_a_constant_target_is_exact_and_leaves_the_other_alone(fit):
    predicted = pls.predict(fit(X, np.c_[np.full(8, 0.7), Y], 3), X, components=2)
    assert_array_equal(predicted[:, 0], np.float32(0.7))
    assert_allclose(predicted[:, 1], pls.predict(fit(X, Y, 3), X, components=2), atol=1e-5)


@both
@pytest.mark.parametrize("factor", [1, 1e-6, 1e6, 1e-25, 1e25])
def test_the_intercept_survives_offsets_and_units(fit, factor):
    x = np.random.default_rng(0).normal(size=(8, 3)) * [1, 30, 0.1] + [5, -300, 2]
    model = fit(x * factor, (x @ [2, 0.03, -50] + 7) * factor, 3)
    assert_allclose(model.coef, [2, 0.03, -50], rtol=1e-4)
    assert_allclose(model.intercept, 7 * factor, rtol=1e-4)
    assert_array_equal(model.converged, [True] * 3)


def test_one_row_gives_its_own_target():
    model = pls.fit([[1, 2]], [3], 2, scale=True)
    assert pls.predict(model, [5, 5]) == 3
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model))


def test_outputs_are_shaped_like_y():
    flat, column = pls.fit(X.tolist(), pd.Series(Y), 3), pls.fit(X.astype(int), Y[:, None], 3)
    assert (flat.coef.shape, column.coef.shape) == ((3,), (3, 1))
    assert (pls.predict(flat, X).shape, pls.predict(column, X).shape) == ((8,), (8, 1))
    assert (pls.predict(flat, X[0]).shape, pls.scores(flat, X[0]).shape) == ((), (3,))
    assert_allclose(pls.predict(flat, X), X @ flat.coef + flat.intercept, atol=1e-5)


def test_a_data_frame_is_matched_by_column_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = pls.fit(frame, Y, 3)
    assert_array_equal(pls.predict(model, frame[["c", "a", "b"]]), pls.predict(model, X))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pls.fit(X, Y, 0), "components=0"),
        (lambda: pls.nipals(X, Y, 2.5), "components=2.5"),
        (lambda: pls.fit(X, Y[:5], 2), "8 rows but y has 5"),
        (lambda: pls.fit(X[:0], Y[:0], 2), "no rows"),
        (lambda: pls.fit(np.where(X == 9, np.nan, X), Y, 2), "NaN in row 3, column 2"),
        (lambda: pls.fit(X, Y, 2, weights=-B), "negative"),
        (lambda: pls.fit(X, Y, 2, weights=B[:3]), "each of the 8 rows"),
        (lambda: pls.fit(X + 1.7e9, Y, 2), "cannot resolve"),
        (lambda: pls.predict(pls.fit(X, Y, 3), X[:, :2]), "takes 3 inputs"),
        (lambda: pls.predict(pls.fit(X, Y, 3), X, 4), "the model has 3"),
        (lambda: pls.predict(pls.fit(X, Y, 3), X, -1), "at least 0"),
        (lambda: pls.errors(pls.fit(X, Y, 3), X, X), "1 targets"),
        (lambda: pls.cross_validate(X, Y, 2, folds=9), "fewer folds"),
        (lambda: pls.cross_validate(X, Y, 2, folds=B, weights=B), "two labels"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
