"""Permutation importance, against its expectation over all the pairs of rows."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn.data.schema import Schema
from jdbn.series.reading import SeriesSchema


@jdbn.pytree
class Plane(jdbn.Model):
    w: np.ndarray
    schema: Schema

    def predict(self, x):
        return x @ self.w


@jdbn.pytree
class Sign:
    def predict(self, x):
        return (x[:, 1] > 0).astype(int)

    def predict_proba(self, x):
        return jax.nn.one_hot(self.predict(x), 2)


KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(600, 3))
MODEL = Plane(np.array([1.0, 0, -3]), Schema(3, flat=True))
Y = X @ MODEL.w


def expected_rise(parts, y):
    """For a model that sums the columns of `parts`, with each row taking every row's part."""
    residual = parts.sum(1) - y
    swapped = [np.mean((residual - part + part[:, None]) ** 2) for part in parts.T]
    return np.sqrt(swapped) - np.sqrt(np.mean(residual**2))


@given(st.integers(0, 2**32 - 1), st.integers(520, 600))
def test_it_is_the_rise_in_rmse(seed, rows):
    rng = np.random.default_rng(seed)
    x, w = X[:rows] + 5, rng.normal(size=3) * [1, 0, 1]
    y = x @ w + 0.1 * rng.normal(size=rows)
    found = jdbn.importance(jax.random.key(seed), replace(MODEL, w=w), x, y)
    np.testing.assert_allclose(found, expected_rise(x * w, y), rtol=0.05, atol=2e-3)
    assert found[1] == 0


def test_for_classes_it_is_the_rise_in_error_rate():
    labels = X[:, 1] > 0
    wrong = 2 * labels.mean() * (1 - labels.mean())
    np.testing.assert_allclose(jdbn.importance(KEY, Sign(), X, labels), [0, wrong, 0], atol=0.03)


def test_the_levels_of_a_category_move_together():
    codes = np.arange(600) % 3
    frame = pd.DataFrame({"town": pd.Categorical(np.array([*"abc"])[codes]), "age": X[:, 0]})
    w = np.array([100.0, 101, 102, 2])  # were the levels parted, errors would be of a hundred
    model = Plane(w, Schema.of(frame, Y).with_levels(frame))
    parts = np.c_[w[codes], 2 * X[:, 0]]
    found = jdbn.importance(KEY, model, frame[["age", "town"]], parts.sum(1))
    np.testing.assert_allclose(found, expected_rise(parts, parts.sum(1)), rtol=0.05)


def test_padding_changes_nothing_and_shares_a_program(no_compilation):
    padded = jdbn.importance(KEY, MODEL, X, Y)
    with no_compilation():
        jdbn.importance(KEY, MODEL, X[:555], Y[:555])
    batch = replace(MODEL, w=np.stack([MODEL.w, 0 * MODEL.w]))
    exact = jax.jit(jax.vmap(jdbn.importance, (None, 0, None, None)))(KEY, batch, X, Y)
    np.testing.assert_allclose(exact, [padded, [0, 0, 0]], rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MODEL, X, Y, Y), "must be one key"),
        ((KEY, (MODEL, None), X, Y), r"fit returns \(model, info\)"),
        ((KEY, MODEL, X[:1], Y[:1]), "at least two"),
        ((KEY, MODEL, X, Y[:9]), "lengths must match"),
        ((KEY, Sign(), X, Y), "classes=2 takes whole numbers"),
        ((KEY, replace(MODEL, schema=SeriesSchema(3)), X, Y), "not of a series"),
    ],
)
def test_errors_name_the_remedy(arguments, message):
    with pytest.raises(ValueError, match=message):
        jdbn.importance(*arguments)
