"""Intervals, novelty and online updates, mostly on `Linear`, whose truth is known."""

from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import jdbn
from jdbn import Linear

KEY = jax.random.key(0)
SLOPES = np.array([1.0, -2.0, 0.5])
NETWORK = jdbn.DBN(hidden=(6,), pretrain=None, finetune=jdbn.LM(steps=20), gate=False)


def draw(seed, rows=1000, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, 50 + x @ SLOPES + noise * rng.normal(size=rows)


X, Y = draw(0)
NEW_X, NEW_Y = draw(1)


@pytest.fixture(scope="module")
def line():
    return jdbn.fit(KEY, X, Y, Linear())[0]


@pytest.fixture(scope="module")
def network():
    return jdbn.fit(KEY, X, Y + np.sin(2 * X[:, 0]), NETWORK)[0]


def covered(model, x, y, level=0.9):
    low, high = jdbn.predict_interval(model, x, level)
    return np.asarray((low <= y) & (y <= high))


def test_linear_is_least_squares_or_logistic_regression(line):
    assert_allclose(
        jdbn.predict(line, NEW_X), LinearRegression().fit(X, Y).predict(NEW_X), atol=0.01
    )
    labels = Y + np.random.default_rng(2).logistic(size=1000) > 50
    model, _ = jdbn.fit(KEY, X, labels, Linear(classes=2))
    expected = LogisticRegression().fit(X, labels).predict_proba(NEW_X)
    assert_allclose(jdbn.predict_proba(model, NEW_X), expected, atol=0.02)
    with pytest.raises(ValueError, match="predict_proba"):
        jdbn.predict_interval(model, X)
    with pytest.raises(ValueError, match="no classifier"):
        jdbn.update(model, X, labels)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.97])
def test_intervals_cover_their_level_under_heavy_tails(level):
    def coverage(seed):
        x, y = draw(seed, 2000, noise=0)
        y += np.random.default_rng(seed + 99).standard_t(2, 2000)
        model, _ = jdbn.fit(jax.random.key(seed), x[:1000], y[:1000], Linear())
        return covered(model, x[1000:], y[1000:], level).mean()

    error = np.sqrt(level * (1 - level) * (1 / 166 + 1 / 1000) / 40)  # of the mean of 40 fits
    assert np.mean([coverage(seed) for seed in range(40)]) == pytest.approx(
        level, abs=3 * error + 1 / 166
    )


def test_intervals_widen_with_the_noise_and_far_from_the_data(line):
    model, _ = jdbn.fit(KEY, X, X @ SLOPES + np.exp(X[:, 0]) * draw(3, noise=1)[0][:, 0], Linear())
    low, high = jdbn.predict_interval(model, [[-1, 0, 0], [1, 0, 0]])
    assert (high - low)[1] > 3 * (high - low)[0]
    low, high = jdbn.predict_interval(line, [[0, 0, 0], [0, 60, 0]])
    assert (high - low)[0] == pytest.approx(2 * 1.645 * 0.1, rel=0.2)
    assert (high - low)[1] > 1.8 * (high - low)[0]


def test_a_networks_intervals_cover_and_transform(network, tmp_path):
    assert 0.84 < covered(network, NEW_X, NEW_Y + np.sin(2 * NEW_X[:, 0])).mean() < 0.96
    jdbn.save(tmp_path / "m.npz", network)
    each = jax.jit(jax.vmap(jdbn.predict_interval, (None, 0, None)))
    expected = jdbn.predict_interval(network, X[:4], 0.8)
    assert_allclose(each(jdbn.load(tmp_path / "m.npz"), X[:4], 0.8), expected, rtol=1e-5)


def test_too_few_held_out_rows_or_a_bad_level_are_refused(line):
    with pytest.raises(ValueError, match="at least 9 held-out rows"):
        jdbn.predict_interval(jdbn.fit(KEY, X, Y, Linear(), validation=False)[0], X)
    with pytest.raises(ValueError, match="at least 999 held-out rows"):
        jdbn.predict_interval(line, X, 0.999)
    with pytest.raises(ValueError, match="level=90"):
        jdbn.predict_interval(line, X, 90)


def test_a_model_of_format_1_says_what_it_cannot_do():
    x, models, _ = jdbn.load(Path(__file__).parents[1] / "saved" / "format-1.npz")
    model = jax.tree.leaves(models, lambda node: hasattr(node, "network"))[0]
    for work in (jdbn.predict_interval, jdbn.novelty, lambda m, x: jdbn.update(m, x, x[:, 0])):
        with pytest.raises(ValueError, match=r"jdbn 0\.2.*fit it again"):
            work(model, x)


def test_novelty_is_the_mahalanobis_distance_over_that_at_the_edge(line):
    centred = NEW_X - X.mean(0)
    distance = np.sqrt((centred @ np.linalg.inv(np.cov(X.T)) * centred).sum(1))
    edge = np.sqrt(11.34)  # the 99 % point of χ² with three degrees of freedom
    ratio = jdbn.novelty(line, NEW_X) / (distance / edge)
    assert_allclose(ratio, ratio.mean(), rtol=1e-3)
    assert ratio.mean() == pytest.approx(1, abs=0.1)


def test_novelty_sees_a_broken_correlation_and_inputs_beyond_the_box(network):
    tied = np.c_[X[:, :2], X[:, 0] + 0.02 * X[:, 2]]
    model, _ = jdbn.fit(KEY, tied, Y, Linear())
    usual, broken = jdbn.novelty(model, [[1, 0, 1], [1, 0, 0]])
    assert usual < 1 < 5 < broken
    assert 0.97 < np.mean(jdbn.novelty(network, NEW_X) < 1) < 1
    assert (np.diff(jdbn.novelty(network, [[0, 0, z] for z in (0, 10, 1e3, 1e5)])) > 0).all()


def test_novelty_and_intervals_hold_with_more_inputs_than_rows():
    def measured(seed):
        x = np.random.default_rng(seed).normal(size=(124, 150))
        y = x[:, :5].sum(1)
        model, _ = jdbn.fit(KEY, x[:60], y[:60], Linear())
        return np.mean(jdbn.novelty(model, x[60:]) < 1), covered(model, x[60:], y[60:], 0.8).mean()

    usual, coverage = np.mean([measured(seed) for seed in range(30)], 0)
    assert 0.93 < usual < 1
    assert coverage == pytest.approx(9 / 11, abs=0.07)  # the 9th of 10 held-out rows sets it


def test_updates_with_no_forgetting_equal_a_batch_fit_of_the_output_layer(network):
    y, new_y = Y + np.sin(2 * X[:, 0]), NEW_Y + np.sin(2 * NEW_X[:, 0]) + 0.5 * NEW_X[:, 1] + 1
    x = np.r_[X, NEW_X]
    features = np.c_[jdbn.features(network, x), x]
    before, after = (jdbn.predict(m, x) for m in (network, jdbn.update(network, NEW_X, new_y)))
    # The change of the layer is a ridge fit of the new errors, and of none on the training rows.
    scales = np.r_[np.ones(6), network.inputs.scale] * np.sqrt(network.leverage.ridge[1:])
    errors = np.r_[np.zeros(1000), new_y - before[1000:]]
    change = Ridge(1.0).fit(features / scales, errors).predict(features / scales)
    assert_allclose(after - before, change, atol=2e-3)
    both = np.r_[y, new_y]
    least_squares = LinearRegression().fit(features, both).predict(features)
    assert np.std(after - both) < 1.002 * np.std(least_squares - both)


@given(st.integers(1, 999), st.sampled_from([20.0, 300.0, np.inf]))
def test_any_division_of_the_rows_gives_the_same_model(line, cut, memory):
    y = NEW_Y + NEW_X[:, 0]
    parts = jdbn.update(
        jdbn.update(line, NEW_X[:cut], y[:cut], memory), NEW_X[cut:], y[cut:], memory
    )
    whole = jdbn.update(line, NEW_X, y, memory)
    assert_allclose(jdbn.predict(parts, X), jdbn.predict(whole, X), atol=2e-3)


def test_forgetting_is_weighted_least_squares_also_under_scan(line):
    y = NEW_Y + np.linspace(0, 3, 1000) * NEW_X[:, 0]
    y[::7] = np.nan
    known = ~np.isnan(y)
    weights = (1 - 1 / 50) ** np.arange(known.sum())[::-1]
    expected = LinearRegression().fit(NEW_X[known], y[known], weights).predict(X)
    scanned, _ = jax.lax.scan(
        lambda m, row: (jdbn.update(m, *row, memory=50), None), line, (NEW_X, y)
    )
    for model in (scanned, jdbn.update(line, NEW_X, y, memory=50)):
        assert_allclose(jdbn.predict(model, X), expected, atol=0.02)


@pytest.mark.parametrize("noise", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("config", [Linear(), jdbn.Blend([Linear()], folds=2)], ids=repr)
def test_intervals_follow_the_errors_of_updates(config, noise):
    def step(model, row):
        low, high = jdbn.predict_interval(model, row[0])
        return jdbn.update(model, *row, memory=30), (low <= row[1]) & (row[1] <= high)

    model, (x, y) = jdbn.fit(KEY, X, Y, config)[0], draw(2, noise=noise)
    _, covered = jax.lax.scan(step, model, (x, y + 3))
    assert 0.86 < covered[400:].mean() < 0.93
    low, high = jdbn.predict_interval(jdbn.update(model, x, y + 3, memory=30), x)
    assert np.mean(high - low) / 2 == pytest.approx(1.645 * noise, rel=0.25)


def test_a_plant_at_rest_does_not_wind_up(network):
    rng, truth = np.random.default_rng(0), jdbn.predict(network, NEW_X)
    x = X[0] + 1e-3 * rng.normal(size=(50_000, 3))
    y = jdbn.predict(network, X[0]) + 0.1 * rng.normal(size=50_000)
    model, _ = jax.lax.scan(lambda m, row: (jdbn.update(m, *row, memory=20), None), network, (x, y))
    assert np.std(jdbn.predict(model, NEW_X) - truth) < 0.1


def test_a_narx_follows_a_new_gain():
    def response(gain):
        y = np.zeros(1000)
        for t in range(1, 1000):
            y[t] = 0.5 * y[t - 1] + gain * X[t, 0]
        return y

    model, _ = jdbn.fit(KEY, X[:, 0], response(1), jdbn.NARX(Linear(), y_lags=1))
    model = jdbn.update(model, X[:500, 0], response(3)[:500], memory=30)
    assert_allclose(
        jdbn.series.one_step(model, X[:, 0], response(3))[1:], response(3)[1:], atol=0.03
    )


def test_a_trimmed_model_keeps_its_intervals_novelty_and_updates(x64):
    def results(model):
        updated = jdbn.update(model, NEW_X[:9], NEW_Y[:9] + 1)
        return jdbn.predict_interval(model, X), jdbn.novelty(model, X), jdbn.predict(updated, X)

    config = jax.tree.map(lambda leaf: leaf[0], jdbn.stack([jdbn.RBF(4), jdbn.RBF(6)]))
    padded, _ = jdbn.fit(KEY, X, Y, config)
    assert jdbn.trim(padded).leverage.root.shape == (8, 8)
    chex.assert_trees_all_close(results(jdbn.trim(padded)), results(padded), rtol=1e-8)


def test_bad_updates_are_named(line):
    for x, y, memory, message in [
        (X, Y, 1, "memory=1"),
        (X, Y[:5], 9, "1000 rows"),
        (X, X, 9, "3 outputs"),
        (X[0], np.inf, 9, "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            jdbn.update(line, x, y, memory)
