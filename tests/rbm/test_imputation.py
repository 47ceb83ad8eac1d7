import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jdbn import rbm

KEY = jax.random.key(0)
COPIES = 2048


def conditional(states, p, row):
    """The distribution `p` of `states`, given the entries of `row` that are not NaN."""
    p = p * (np.isnan(row) | (states == row)).all(1)
    return p / p.sum()


@pytest.mark.parametrize("units", [rbm.Bernoulli(), rbm.Gaussian()])
def test_an_rbm_fills_in_the_enumerated_conditional_mean(tiny, truth, units):
    params = tiny(2, scale=0.7, units=units)
    exact, rows = truth(params), np.array([[1, np.nan], [np.nan, 0], [np.nan, np.nan], [0, 1]])
    filled = np.asarray(rbm.impute(KEY, params, rows, steps=40_000))
    expected = [conditional(exact.v, exact.p, row) @ exact.v for row in rows]
    assert_allclose(filled, expected, atol=0.04)
    assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])


def test_a_stack_draws_from_its_enumerated_conditional(belief, frequencies):
    """The recognition weights are unrelated to the model, so only an exact chain can pass."""
    rows = np.array([[1, np.nan, np.nan], [np.nan, 0, np.nan], [np.nan, np.nan, 1], [0, np.nan, 1]])
    labels = np.array([-1, 0, 2, 1])
    v, each = np.repeat(rows, COPIES, 0), np.repeat(labels, COPIES)
    draws = np.asarray(rbm.impute(KEY, belief.stack, v, labels=each, steps=200, mean=False))
    for row, label, found in zip(rows, labels, np.split(draws, 4), strict=True):
        p = belief.joint.sum(1) if label < 0 else belief.joint[:, label]
        assert_allclose(frequencies(found), conditional(belief.v, p, row), atol=0.03)


def test_the_mean_of_a_stack_maps_over_keys_and_takes_one_row(belief):
    row = np.array([np.nan, 1, np.nan])
    fill = jax.jit(jax.vmap(lambda key: rbm.impute(key, belief.stack, row, steps=2000)))
    expected = conditional(belief.v, belief.joint.sum(1), row) @ belief.v
    assert_allclose(np.mean(np.asarray(fill(jax.random.split(KEY, 32))), 0), expected, atol=0.01)


@pytest.mark.parametrize(
    ("row", "message"),
    [([np.inf, np.nan, 0], "infinity"), ([255, np.nan, 0], "rescale"), ([0, np.nan], "3 units")],
)
def test_bad_input_names_its_cause(belief, row, message):
    with pytest.raises(ValueError, match=message):
        rbm.impute(KEY, belief.stack, row)
