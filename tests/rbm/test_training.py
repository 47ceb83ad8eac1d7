from contextlib import nullcontext
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jdbn
from jdbn import CD, rbm
from jdbn.core import machine
from jdbn.core.tree import take

KEY = jax.random.key(0)
CONFIG = CD(epochs=60, batch_size=32, learning_rate=0.3)
START = rbm.init(KEY, 6, 4, scale=0.1)
# Not persistent: such chains seldom cross between two sharp patterns, and misestimate their odds.
VARIED = replace(
    CONFIG,
    k=2,
    learning_rate=0.03,
    final_learning_rate=0.0,
    momentum=0.5,
    final_momentum=0.9,
    variable_rate=rbm.VariableRate(),
    dropout=0.05,
    centred=True,
)


@pytest.mark.parametrize("config", [CONFIG, VARIED])
def test_training_nears_the_likelihood_of_the_source(patterns, truth, frequencies, config):
    # With every option, three seeds in ten miss the odds of the two patterns: take the median.
    start, keys = replace(START, a=START.a + 1e-30), jax.random.split(KEY, 33)
    members, infos = jax.vmap(lambda key: rbm.train(key, start, patterns, config))(keys)
    found = [frequencies(patterns) @ np.log(truth(take(members, i)).p) for i in range(33)]
    info = take(infos, 0)
    flips = np.abs(patterns - [1, 1, 1, 0, 0, 0]).sum(1)
    source = np.log(sum(0.05**n * 0.95 ** (6 - n) for n in (flips, 6 - flips)) / 2).mean()
    assert np.median(found) > source - 0.1
    assert info.error.shape == (60,)
    assert info.score == info.error[-1] < info.error[0] / 2


@pytest.mark.parametrize(("offset", "weights"), [(0, None), (20, None), (20, np.arange(4099) % 3)])
def test_a_large_numpy_table_trains_alike_wherever_it_lies(offset, weights):
    memory = np.random.default_rng(0).random(4099 * 256 + 16, np.float32)
    v = memory[(offset - memory.ctypes.data) % 64 // 4 :][: 4099 * 256].reshape(-1, 256)
    start, config = rbm.init(KEY, 256, 4), CD(epochs=1, batch_size=512, persistent=True)
    copied = rbm.train(KEY, start, jnp.array(v), config, weights=weights)
    if weights is not None:
        v[weights == 0] = np.nan
    found = rbm.train(KEY, start, v, config, weights=weights)
    chex.assert_trees_all_close(found, copied, atol=1e-6)
    with pytest.raises(ValueError, match=r"\(4099, 256\), but the layer has 6 units"):
        rbm.train(KEY, START, v, config, weights=weights)


def test_eager_jit_and_vmap_agree(patterns):
    keys = jax.random.split(KEY, 2)
    eager = rbm.train(keys[1], START, patterns, CONFIG)
    batched = jax.vmap(rbm.train, (0, None, None, None))(keys, START, patterns, CONFIG)
    chex.assert_trees_all_close(
        jax.jit(rbm.train)(keys[1], START, patterns, CONFIG), eager, atol=1e-6
    )
    chex.assert_trees_all_close(take(batched, 1), eager, atol=1e-4)
    assert np.abs(batched[0].w[0] - batched[0].w[1]).max() > 0.01


def test_divergence_raises_or_flags_only_its_own_member(patterns):
    def train(rate):
        return rbm.train(KEY, START, patterns, replace(CONFIG, learning_rate=rate))

    params, info = jax.vmap(train)(jnp.array([0.01, 1e6]))
    assert info.ok.tolist() == [True, False]
    chex.assert_trees_all_close(take(params, 0), train(0.01)[0], atol=1e-5)
    with pytest.raises(jdbn.FitError, match="learning_rate"):
        train(1e6)


@pytest.mark.parametrize("value", [np.nan, 2.0])
def test_bad_traced_data_is_flagged(patterns, value):
    v = patterns.copy()
    v[3, 2] = value
    assert not jax.jit(rbm.train)(KEY, START, v, CONFIG)[1].ok


@pytest.mark.parametrize(("rows", "batch_size"), [(7, 4), (3, 32)])
def test_every_row_counts_the_same(rows, batch_size):
    # Each row has its own unit and the fantasies are zero, so a bias counts its row's visits.
    params = replace(rbm.init(KEY, rows, 2, scale=0.0), a=jnp.full(rows, -50.0))
    config = CD(epochs=5, batch_size=batch_size, learning_rate=0.1)
    trained, _ = rbm.train(KEY, params, np.eye(rows), config)
    assert_allclose(trained.a + 50, 0.1 * 5 * np.ceil(rows / batch_size) / rows, atol=1e-4)


def test_weights_scale_rows_and_a_row_of_weight_zero_may_hold_anything():
    params = replace(rbm.init(KEY, 4, 2, scale=0.0), a=jnp.full(4, -50.0))
    v = np.vstack([np.eye(4)[:2], [np.nan] * 4, [500] * 4])
    config = CD(epochs=1, batch_size=1, learning_rate=0.1)
    trained, _ = rbm.train(KEY, params, v, config, weights=[1, 3, 0, 0])
    assert_allclose(trained.a + 50, [0.05, 0.15, 0, 0], atol=1e-4)
    assert rbm.train(KEY, params, v, replace(config, centred=True), weights=[1, 3, 0, 0])[1].ok


@pytest.mark.parametrize("form", [nullcontext, machine.as_accelerator])
@pytest.mark.parametrize("rows", [20, 75])
def test_rows_of_weight_zero_change_nothing_wherever_they_lie(x64, patterns, form, rows):
    config, start = replace(VARIED, epochs=3, persistent=True), rbm.init(KEY, 6, 4, scale=0.1)
    v, weights = np.full((200, 6), np.nan), np.zeros(200)
    places = np.arange(rows) + 1 + 30 * (np.arange(rows) > 10)
    v[places], weights[places] = patterns[:rows], 2
    alone = jax.jit(rbm.train)(KEY, start, v[places], config)
    with form():
        padded = rbm.train(KEY, start, v, config, weights=weights)
    chex.assert_trees_all_close(padded, alone, atol=1e-12)


@pytest.mark.parametrize("units", [rbm.Bernoulli(), rbm.Gaussian()])
def test_units_that_fill_a_vector_change_nothing(cpu, x64, patterns, units):
    v, config = np.hstack([patterns, patterns[:, :1]]), replace(VARIED, epochs=2)
    start = rbm.init(KEY, 7, 5, scale=0.1, visible=units, hidden=units)
    config = replace(config, learning_rate=1e-3, weight_decay=0.1)
    assert "f64[8,8]" in str(jax.make_jaxpr(rbm.train)(KEY, start, v, config))
    with machine.as_accelerator():
        assert "f64[8,8]" not in str(jax.make_jaxpr(rbm.train)(KEY, start, v, config))
        narrow = rbm.train(KEY, start, v, config)
    chex.assert_trees_all_close(rbm.train(KEY, start, v, config), narrow, atol=1e-12)


def test_members_under_vmap_may_use_different_numbers_of_rows(x64, patterns):
    def train(weights):
        return rbm.train(KEY, rbm.init(KEY, 6, 4), patterns, CD(momentum=0.5), weights=weights)

    weights = 1.0 * (np.arange(256) < np.array([[40], [200], [0]]))
    batched = jax.vmap(train)(weights)
    chex.assert_trees_all_close(take(batched, 0), train(weights[0]), atol=1e-12)
    chex.assert_trees_all_close(take(batched, 1), train(weights[1]), atol=1e-12)
    assert batched[1].ok.tolist() == [True, True, False]


def test_new_rates_do_not_trace_again(patterns):
    traces = []

    @jdbn.pytree
    class Counted(rbm.Bernoulli):
        def mean(self, pre):
            traces.append(pre.shape)
            return jax.nn.sigmoid(pre)

    counts = []
    for rate in (0.01, 0.02, 0.05, 0.1, 0.2):
        rbm.train(KEY, replace(START, hidden=Counted()), patterns, CD(learning_rate=rate))
        counts.append(len(traces))
    assert counts[0] == counts[-1] > 0


def test_lists_integers_booleans_and_frames_train_alike(patterns):
    expected = rbm.train(KEY, START, patterns, CONFIG)
    for v in patterns.tolist(), patterns.astype(int), patterns > 0, pd.DataFrame(patterns):
        chex.assert_trees_all_equal(rbm.train(KEY, START, v, CONFIG), expected)


def test_continuous_units_learn_two_clusters_and_their_gains(x64):
    rng = np.random.default_rng(0)
    v = rng.choice([-0.6, 0.6], (256, 1)) * [1, -1, 1] + 0.05 * rng.normal(size=(256, 3))
    units = {"visible": rbm.Continuous(), "hidden": rbm.Continuous()}
    start = rbm.init(KEY, 3, 4, scale=0.1, dtype=jnp.float32, **units)
    params, _ = rbm.train(KEY, start, v, CONFIG)
    assert params.w.dtype == np.float32
    assert np.abs(rbm.reconstruct(params, v) - v).mean() < 0.08
    assert np.abs(params.visible.gain - 1).max() > 0.01
    assert np.abs(params.hidden.gain - 1).max() > 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"v": np.linspace(100, 200, 12).reshape(2, 6)}, "Gaussian"),
        ({"v": [[0] * 6, [0, 0, np.nan, 0, 0, 0]]}, "NaN in row 1, column 2"),
        ({"v": np.zeros((0, 6))}, "no rows"),
        ({"v": np.zeros((3, 5))}, "6 units"),
        ({"weights": [1, 1]}, "each of the 3 rows"),
        ({"weights": [0, 0, 0]}, "positive"),
        ({"key": 0}, "key"),
        ({"params": (START, None)}, "rbm.init"),
        ({"config": CD}, "jdbn.CD"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        rbm.train(**{"key": KEY, "params": START, "v": np.zeros((3, 6))} | arguments)


def test_new_visible_biases_start_at_the_log_odds_and_trained_ones_stay():
    v, idle = np.arange(100)[:, None] < [1, 10, 50, 90, 100, 0], CD(epochs=1, learning_rate=0.0)
    params, _ = rbm.train(KEY, START, v, idle)
    assert_allclose(jax.nn.sigmoid(params.a), (v.sum(0) + 0.5) / 101, rtol=1e-4)
    assert_allclose(rbm.train(KEY, params, ~v, idle)[0].a, params.a)


def test_sparse_topics_are_told_apart():
    rng = np.random.default_rng(1)
    topics = rng.integers(3, size=300)
    v = rng.random((300, 3000)) < np.where(np.arange(3000) // 80 == topics[:, None], 0.25, 0.001)
    params, _ = rbm.train(KEY, rbm.init(KEY, 3000, 16), v, CD(epochs=30, batch_size=10))
    features = np.asarray(rbm.hidden_mean(params, v))
    centres = np.stack([features[topics == topic].mean(0) for topic in range(3)])
    nearest = np.linalg.norm(features[:, None] - centres, axis=2).argmin(1)
    assert np.mean(nearest == topics) > 0.95
    assert features.min() < 0.5


@pytest.mark.parametrize("width", [700, 6000])
def test_the_default_rate_is_stable_at_any_width(width):
    v = np.random.default_rng(0).normal(size=(600, 3)) + 0.3
    _, info = rbm.train(KEY, rbm.init(KEY, 3, width, visible=rbm.Gaussian()), v)
    assert info.error.max() < 3


def test_a_schedule_counts_steps(patterns):
    ramp = replace(CONFIG, epochs=2, final_learning_rate=0.1)
    schedule = replace(CONFIG, epochs=2, learning_rate=optax.linear_schedule(0.3, 0.1, 15))
    assert_allclose(*(rbm.train(KEY, START, patterns, c)[0].w for c in (ramp, schedule)), atol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_weights_are_the_rounded_float32_ones(dtype):
    half, single = (rbm.init(KEY, 300, 300, dtype=kind).w for kind in (dtype, jnp.float32))
    assert half.dtype == dtype
    assert_allclose(np.float32(half), single, rtol=0.02, atol=1e-6)
    draws = np.float32(jdbn.random.uniform(KEY, (10**5,), dtype))
    assert 0 < draws.min() < draws.max() < 1
