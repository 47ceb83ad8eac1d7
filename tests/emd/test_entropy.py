import math
from collections import Counter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jdbn.emd import permutation_entropy


def counted_entropy(x, order, delay):
    windows = np.lib.stride_tricks.sliding_window_view(x, (order - 1) * delay + 1)[:, ::delay]
    counts = Counter(map(tuple, np.argsort(windows, kind="stable")))
    shares = np.array(list(counts.values())) / len(windows)
    return -(shares * np.log(shares)).sum() / math.log(math.factorial(order))


@given(st.lists(st.integers(0, 5), min_size=40, max_size=40), st.sampled_from([(3, 2), (6, 1)]))
def test_matches_counting_the_patterns(x, pattern):
    expected = counted_entropy(np.array(x), *pattern)
    assert permutation_entropy(x, *pattern) == pytest.approx(expected, abs=1e-6)


def test_ramp_noise_and_nan_in_one_batch():
    x = np.stack([np.arange(5000.0), *np.random.default_rng(0).normal(size=(2, 5000))])
    x[2, 7] = np.nan
    entropies = jax.jit(lambda x: permutation_entropy(x, 3))(x)
    np.testing.assert_allclose(entropies, [0, 1, np.nan], atol=1e-3)


@pytest.mark.parametrize(
    ("order", "delay", "cause"),
    [(1, 1, "order=1"), (3, 0, "delay=0"), (10, 1, "too many"), (3, 10, "spans 21")],
)
def test_bad_patterns(order, delay, cause):
    with pytest.raises(ValueError, match=cause):
        permutation_entropy(np.arange(20), order, delay)
