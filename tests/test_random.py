import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jdbn import random

KEY = jax.random.key(0)
RARE = 1e-4  # the chance that a sound generator fails one check
SEEDS = jax.vmap(jax.random.key)(jnp.arange(2**16))


def folds(key, count):
    return jax.vmap(random.fold, (None, 0))(key, jnp.arange(count))


def first_draws(keys):
    return jax.vmap(lambda key: random.uniform(key, (4,)))(keys)


def assert_uniform(counts):
    assert RARE < stats.chisquare(np.ravel(counts)).pvalue < 1 - RARE


def assert_independent(first, second):
    assert_uniform(np.histogram2d(np.ravel(first), np.ravel(second), 16, [(0, 1)] * 2)[0])


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.uniform(KEY, (1024, 256)),
        lambda: random.uniform(KEY, (2**18,)).reshape(1024, 256),
        lambda: first_draws(SEEDS),
        lambda: first_draws(folds(KEY, 2**16)),
        lambda: first_draws(jax.vmap(random.fold, (0, None))(SEEDS, 0)),
        lambda: jax.vmap(lambda key: first_draws(folds(key, 256))[:, 0])(folds(KEY, 1024)),
    ],
    ids=["table", "vector", "seeds", "folds", "folded seeds", "folds of folds"],
)
def test_draws_are_uniform_and_independent_of_their_neighbours(draw):
    u = np.asarray(draw(), float)
    assert 0 < u.min() < u.max() < 1
    assert stats.kstest(u.ravel(), "uniform").pvalue > RARE
    assert_independent(u[::2], u[1::2])
    assert_independent(u[:, ::2], u[:, 1::2])
    assert_independent(u[::2, 1::2], u[1::2, ::2])


def test_every_pair_of_bits_is_fair_and_uncorrelated():
    words = np.asarray(random.bits(KEY, (512, 128))).reshape(-1, 1)
    signs = 2.0 * ((words >> np.arange(32)) & 1) - 1
    assert np.abs(signs.mean(0)).max() < 4.5 / 256
    assert np.abs(np.corrcoef(signs.T) - np.eye(32)).max() < 4.5 / 256


def test_normal_draws_are_normal_into_the_tails():
    z = np.asarray(random.normal(KEY, (1000, 1000)), float).ravel()
    assert stats.kstest(z, "norm").pvalue > RARE
    assert stats.binomtest(int((abs(z) > 3.5).sum()), z.size, 2 * stats.norm.sf(3.5)).pvalue > RARE


def test_folded_keys_are_distinct_and_order_matters():
    children = folds(KEY, 256)
    grandchildren = jax.vmap(lambda key: folds(key, 256))(children).ravel()
    words = np.vstack([jax.random.key_data(keys) for keys in (SEEDS, children, grandchildren)])
    assert len(np.unique(words, axis=0)) == len(words)


def test_a_key_is_independent_of_its_folds():
    assert_independent(first_draws(SEEDS), first_draws(jax.vmap(random.fold, (0, None))(SEEDS, 0)))


def test_a_draw_depends_on_its_index_and_not_on_the_shape():
    assert np.array_equal(random.bits(KEY, (9, 7))[:4, :3], random.bits(KEY, (4, 3)))


def test_raw_and_typed_keys_agree():
    raw = random.fold(jax.random.PRNGKey(0), 3)
    assert np.array_equal(random.bits(raw, (4,)), random.bits(random.fold(KEY, 3), (4,)))


@settings(max_examples=8)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 1000))
def test_a_shuffled_grid_is_a_permutation(rows, columns, seed):
    grid = jax.jit(random.shuffled_grid, static_argnums=(1, 2))(SEEDS[seed], rows, columns)
    assert grid.shape == (rows, columns)
    assert sorted(np.ravel(grid)) == list(range(rows * columns))


def test_a_part_of_a_shuffled_grid_is_the_smaller_grid():
    whole = jax.jit(lambda part: random.shuffled_grid(KEY, 9, 8, part))((5, 7))
    assert np.array_equal(whole[:5, :7], random.shuffled_grid(KEY, 5, 7))


@pytest.mark.parametrize(("rows", "columns"), [(8, 8), (3, 20), (16, 4)])
def test_a_shuffled_grid_places_and_pairs_numbers_evenly(rows, columns):
    size, trials = rows * columns, 20_000
    grids = jax.jit(jax.vmap(lambda key: random.shuffled_grid(key, rows, columns)))(SEEDS[:trials])
    places = np.argsort(np.reshape(grids, (trials, size)), 1)
    for number in (0, 1, size - 1):
        assert_uniform(np.bincount(places[:, number], minlength=size))
    shared = (places[:, 1:] // columns == places[:, :1] // columns).mean(0)
    chance = (columns - 1) / (size - 1)
    assert np.abs(shared - chance).max() < 0.02 * chance + 4.5 * np.sqrt(chance / trials)


@pytest.mark.core
def test_the_hashes_of_a_key_stay_out_of_the_loop_that_draws():
    def draw(key):
        for index in range(3):
            key = random.fold(key, index)
        return random.uniform(key, (123, 45))

    kernels = jax.jit(draw).lower(jax.random.key(0)).compile().as_text().split("\n\n")
    hashes = [kernel.count(" xor(") for kernel in kernels if "[123,45]" in kernel]
    assert 0 < max(hashes) <= 6  # three for each axis
