"""Outliers and copies, against plain Python."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn.data import duplicates, outliers

pytestmark = pytest.mark.core

among, originals = jax.jit(outliers.among), jax.jit(duplicates.originals)
EVERY = np.ones(300, bool)


@given(st.integers(0, 2**31), st.integers(0, 5), st.sampled_from([2, 10, 1e6]))
def test_outliers_are_the_few_values_beyond_a_gap(seed, count, factor):
    rng = np.random.default_rng(seed)
    sizes = np.float32(rng.uniform(1, 1.5, 300))
    rows = rng.choice(300, count, replace=False)
    sizes[rows] *= factor
    expected = sorted(rows) if count <= 2 and factor > 5 else []
    assert np.flatnonzero(among(sizes[:, None])).tolist() == expected


def test_the_entries_of_a_sparse_column_are_not_outliers():
    sizes = np.zeros((300, 1), np.float32)
    sizes[:4, 0] = 1, 2, 3, 100
    assert not among(sizes).any()


def test_a_long_tail_is_rarely_an_outlier():
    assert among(np.random.default_rng(0).lognormal(size=(100, 2000))).any(0).mean() < 0.015


@given(st.integers(0, 2**31), st.integers(80, 2000))
def test_each_copy_points_to_the_first_used_row_like_it(seed, distinct):
    rng = np.random.default_rng(seed)
    table = np.float32(rng.normal(size=(distinct, 4)))[rng.integers(distinct, size=300)]
    used, first = rng.random(300) < 0.9, {}
    expected = [first.setdefault(row.tobytes(), i) if used[i] else i for i, row in enumerate(table)]
    np.testing.assert_array_equal(originals(table, used), expected)


@pytest.mark.parametrize("levels", [2, 5])
def test_rows_that_agree_by_chance_are_not_copies(levels):
    table = np.float32(np.random.default_rng(0).integers(levels, size=(300, 4)))
    np.testing.assert_array_equal(originals(table, EVERY), np.arange(300))


def test_the_cases_of_a_lookup_table_are_not_copies():
    rng = np.random.default_rng(0)
    table = np.float32(rng.normal(size=(10, 4)))[np.arange(300) % 10]
    np.testing.assert_array_equal(originals(table, EVERY), np.arange(300))


@pytest.mark.parametrize("folds", [None, 3])
def test_a_sweep_holds_out_all_the_copies_of_a_row_or_none(folds):
    x = np.repeat(np.random.default_rng(0).normal(size=(60, 2)), 3, 0)
    result = jdbn.sweep(jax.random.key(0), x, x[:, 0], jdbn.RBF(4), seeds=1, folds=folds)
    counts = result.held_out.reshape(-1, 60, 3).sum(2)
    assert set(counts.ravel()) == {0, 3}
