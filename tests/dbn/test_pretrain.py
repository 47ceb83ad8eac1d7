from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import jdbn
from jdbn import CD, DBN, FanIn, rbm, train_stack
from jdbn.dbn.augment import LWDA
from jdbn.dbn.pretrain import Glorot

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(60, 3))
EVERY_OPTION = DBN(
    hidden=(4, 3),
    pretrain=CD(
        epochs=2,
        batch_size=16,
        momentum=0.5,
        final_momentum=0.9,
        variable_rate=rbm.VariableRate(),
        dropout=0.2,
        centred=True,
        persistent=True,
    ),
    finetune=None,
    units=rbm.Continuous(),
    initial=Glorot(),
    augment=LWDA(),
)
augment = jax.jit(LWDA.augment)


@pytest.mark.slow
def test_a_padded_network_with_every_option_is_the_network_alone(x64):
    padded = replace(EVERY_OPTION, hidden=(7, 5, 3), widths=np.array([4, 3, 0]))
    (alone, own), (wide, info) = (jdbn.fit(KEY, X, None, c) for c in (EVERY_OPTION, padded))
    assert_allclose(jdbn.features(wide, X), jdbn.features(alone, X), atol=1e-12)
    assert_allclose(info.pretrain[1].error, own.pretrain[1].error, atol=1e-12)
    assert np.abs(alone.network.units[0].gain - 1).min() > 0


@pytest.mark.parametrize(
    ("scheme", "deviation"), [(FanIn(gain=2.0), 2 / 10), (Glorot(gain=2.0), 2 * np.sqrt(2 / 400))]
)
def test_initial_weights_have_the_scheme_s_deviation(scheme, deviation):
    v = np.random.default_rng(0).random((8, 100))
    config = DBN((300,), CD(learning_rate=0.0), visible=rbm.Bernoulli(), initial=scheme)
    (params,) = train_stack(KEY, v, config)[0].rbms
    assert_allclose(params.w.std(), deviation, rtol=0.02)
    assert_allclose(params.b.std(), scheme.bias, rtol=0.15)


def test_a_binary_stack_generates_its_patterns_and_survives_saving(tmp_path):
    patterns = np.array([[1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 0]])
    cd = CD(epochs=100, batch_size=20, learning_rate=0.2)
    config = DBN((6, 4), cd, visible=rbm.Bernoulli(), initial=Glorot())
    stack, infos = train_stack(KEY, np.tile(patterns, (100, 1)), config)
    jdbn.save(tmp_path / "stack.npz", stack)
    v = np.asarray(rbm.sample(KEY, jdbn.load(tmp_path / "stack.npz"), 1000, steps=50))
    shares = (v[:, None] == patterns).all(2).mean(0)
    assert shares.sum() > 0.9
    assert shares.min() > 0.2
    assert_allclose(rbm.reconstruct(stack, patterns), patterns, atol=0.05)
    assert len(infos) == 2


def test_a_gaussian_stack_works_in_the_units_of_its_data():
    signs = np.random.default_rng(0).choice([-1, 1], (200, 1))
    v = np.array([100, -5, 0, 7]) + signs * np.array([10, 0.01, 1, 0])
    v, weights = np.vstack([v, [np.nan] * 4]), np.append(np.ones(200), 0)
    config = DBN((6, 4), CD(epochs=100, batch_size=20))
    stack, _ = train_stack(KEY, v, config, weights=weights)
    error = np.abs(rbm.reconstruct(stack, v[:-1]) - v[:-1]).max(0)
    assert (error <= 0.3 * np.array([10, 0.01, 1, 0])).all()
    assert (rbm.sample(KEY, stack, 10, steps=5)[:, 3] == 7).all()


def test_pretraining_uses_unlabelled_rows():
    rng = np.random.default_rng(0)
    x, extra, config = X[:50], rng.normal(size=(1050, 3))[50:], DBN((4,), finetune=None)
    apart, _ = jdbn.fit(KEY, x, None, config, unlabelled=extra, validation=False)
    joined, _ = jdbn.fit(KEY, np.vstack([x, extra]), None, config, validation=False)
    assert_allclose(jdbn.features(apart, x), jdbn.features(joined, x), atol=1e-5)


@pytest.mark.parametrize("lwda", [LWDA(), LWDA(block=7), LWDA(nearest=False, weight=0.5)])
@given(seed=st.integers(0, 1000), share=st.floats(0, 1))
def test_virtual_rows_lie_between_used_neighbours(lwda, seed, share):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 2, 20) * (rng.random(20) <= share)
    x = np.where(weights[:, None] > 0, 1000 + rng.normal(size=(20, 3)), np.nan)
    rows, grown = map(np.asarray, augment(lwda, jax.random.key(seed), x, weights))
    assert np.isfinite(rows).all()
    assert_allclose(grown[::2], weights, rtol=1e-6)

    i, j = np.indices((20, 20))
    used = max((weights > 0).sum(), 1)
    block = (np.cumsum(weights > 0) - 1) // np.ceil(used / np.ceil(used / lwda.block))
    allowed = (i != j) & (block[i] == block[j]) if lwda.nearest else j == i + 1
    distances = np.where(allowed & (np.outer(weights, weights) > 0), cdist(x, x), np.inf)
    other, found = distances.argmin(1), np.isfinite(distances.min(1))
    assert_allclose(grown[1::2], found * lwda.weight * np.minimum(weights, weights[other]), 1e-6)
    detour = sum(np.linalg.norm(rows[1::2] - end, axis=1) for end in (x, x[other]))
    assert_allclose(detour[found], distances.min(1)[found], atol=1e-3)
    assert_allclose(rows[::2][weights > 0], x[weights > 0], rtol=1e-6)


@pytest.mark.parametrize(("lwda", "gap"), [(LWDA(block=25), 9), (LWDA(nearest=False), 0)])
@pytest.mark.slow
def test_padding_changes_no_layer_of_a_stack(x64, lwda, gap):
    config, places = replace(EVERY_OPTION, augment=lwda), np.arange(60) + gap * (np.arange(60) > 40)
    v, weights = np.full((150, 3), np.nan), np.zeros(150)
    v[places], weights[places] = X, 1
    padded, alone = train_stack(KEY, v, config, weights=weights), train_stack(KEY, X, config)
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-12), padded, alone)


def test_virtual_rows_spread_evenly_along_their_segments():
    rows, _ = augment(LWDA(nearest=False), KEY, jnp.arange(5000.0)[:, None], jnp.ones(5000))
    assert_allclose(np.quantile(rows[1:-1:2] % 1, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)


def test_augmentation_changes_training_but_never_reads_a_row_of_weight_zero():
    weights = np.arange(60) % 5 > 0
    moved = np.where(weights[:, None], X, 9.0)
    first, second, unweighted = (
        train_stack(KEY, x, DBN((4,), augment=LWDA(weight=weight)), weights=weights)[0].rbms[0].w
        for x, weight in [(X, 1.0), (moved, 1.0), (X, 0.0)]
    )
    assert np.array_equal(first, second)
    assert np.abs(first - unweighted).max() > 1e-4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_stack(KEY, X, DBN(pretrain=None)), "pretrain"),
        (lambda: train_stack(KEY, X, CD()), "jdbn.DBN"),
        (lambda: train_stack(KEY, X, DBN(visible=rbm.Bernoulli())), "Gaussian"),
        (lambda: LWDA(block=1), "block"),
        (lambda: LWDA(block=10**5).augment(KEY, jnp.ones((10**5, 1)), jnp.ones(10**5)), "block"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
