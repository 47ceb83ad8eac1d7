import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1, make_moons
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score

import jdbn
from jdbn import RBF
from jdbn.core import machine
from jdbn.rbf import GaussianBasis, InverseMultiquadric, ReflectedSigmoid
from jdbn.rbf.kmeans import kmeans
from jdbn.rbf.ridge import interpolation_path, regression_path

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (60, 2)) * [1, 100], RNG.uniform(-1.5, 1.5, (40, 2)) * [1, 100]
WEIGHTS = RNG.uniform(0.5, 1.5, 60)
WEIGHTS /= WEIGHTS.mean()
clusters = jax.jit(kmeans)


def surface(x):
    return 50 + 10 * np.sin(x[:, 0]) * np.cos(x[:, 1] / 100)


@pytest.mark.filterwarnings("ignore:`degree`")
@pytest.mark.parametrize(
    ("basis", "kernel", "stretch"),
    [(GaussianBasis(), "gaussian", 2**0.5), (InverseMultiquadric(), "inverse_multiquadric", 1)],
)
def test_the_regularised_network_matches_scipy(x64, basis, kernel, stretch):
    config, y = RBF(None, basis, width=0.7, ridge=0.01), surface(X)
    model, _ = jdbn.fit(KEY, X, y, config, weights=WEIGHTS)
    mean, scale = np.average(y, weights=WEIGHTS), np.asarray(model.inputs.scale)
    epsilon = 1 / (stretch * 0.7 * 2**0.5)
    truth = RBFInterpolator(X / scale, y - mean, None, 0.01 / WEIGHTS, kernel, epsilon, degree=-1)
    np.testing.assert_allclose(jdbn.predict(model, NEW), truth(NEW / scale) + mean, atol=1e-8)


def test_the_generalised_network_is_ridge_on_its_basis_and_skips_held_rows(x64):
    y, held = np.c_[surface(X), X[:, 0] ** 2], np.arange(60) % 4 == 0
    config = RBF(12, ReflectedSigmoid(), width=(0.01, 1.0), ridge=(100.0, 0.01))
    model, info = jdbn.fit(KEY, X, y, config, weights=WEIGHTS, validation=held)
    distances = cdist(model.inputs.apply(X), model.network.centres) / model.network.widths
    features = 1 / (1 + np.exp(distances**2))
    weights = WEIGHTS[~held] / WEIGHTS[~held].mean()
    truth = Ridge(0.01).fit(features[~held], y[~held], weights).predict(features)
    error = np.sqrt(np.average(((truth - y) ** 2).mean(1), weights=WEIGHTS * held))
    np.testing.assert_allclose(jdbn.features(model, X), features, atol=1e-10)
    np.testing.assert_allclose(jdbn.predict(model, X), truth, atol=1e-8)
    np.testing.assert_allclose([info.width, info.ridge, info.score], [1, 0.01, error])


@pytest.mark.parametrize("path", [interpolation_path, regression_path])
def test_leave_one_out_errors_are_those_of_refitting_without_each_row(x64, path):
    features, y = np.exp(-cdist(X / [1, 100], X / [1, 100], "sqeuclidean")), X[:, :1] ** 2
    mean = np.average(y, weights=WEIGHTS[:, None])

    def left_out(row, ridge):
        rest = np.arange(60) != row
        if path is regression_path:
            model = Ridge(ridge).fit(features[rest], y[rest], WEIGHTS[rest])
            return model.predict(features[[row]]).item()
        model = KernelRidge(ridge, kernel="precomputed")
        model.fit(features[rest][:, rest], y[rest] - mean, WEIGHTS[rest])
        return model.predict(features[[row]][:, rest]).item() + mean

    truth = np.array([[left_out(row, ridge) for ridge in (0.01, 1)] for row in range(60)])
    _, errors = jax.jit(path)(features, y, WEIGHTS, np.array([0.01, 1]))
    np.testing.assert_allclose(errors, (truth - y) ** 2, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("centres", [30, None])
def test_few_rows_choose_a_good_width_on_every_seed(centres):
    for seed in range(12):
        x = np.random.default_rng(seed).uniform(-1, 1, (260, 2))
        y = x[:, 0] ** 2
        model, _ = jdbn.fit(jax.random.key(seed), x[:60], y[:60], RBF(centres))
        assert r2_score(y[60:], jdbn.predict(model, x[60:])) > 0.98


def test_rounds_widen_the_units_along_idle_inputs():
    x, y = make_friedman1(1400, random_state=0)
    x[:, -1] = 3
    model, _ = jdbn.fit(KEY, x[:400], y[:400], RBF(100, rounds=3))
    scale = np.asarray(model.inputs.scale)
    assert scale[5:-1].min() > 2 * scale[:5].max()
    assert scale[-1] == 0
    assert r2_score(y[400:], jdbn.predict(model, x[400:])) > 0.99


def test_a_padded_network_is_the_network_alone(x64):
    padded, _ = RBF.padded([RBF(7), RBF(20)])
    alone, large = (jdbn.fit(KEY, X, surface(X), config)[0] for config in (RBF(7), padded))
    assert jdbn.features(large, NEW).shape == (40, 20)
    np.testing.assert_allclose(jdbn.predict(large, NEW), jdbn.predict(alone, NEW), atol=1e-6)


@pytest.mark.parametrize("centres", [30, None])
def test_awkward_tables(centres):
    def fitted(x, y, weights=WEIGHTS, validation=1 / 6):
        model, _ = jdbn.fit(KEY, x, y, RBF(centres), weights=weights, validation=validation)
        return np.asarray(jdbn.predict(model, NEW))

    gap = np.arange(60) == 3
    predicted = fitted(np.where(gap[:, None], np.nan, X), surface(X), WEIGHTS * ~gap)
    assert np.std(predicted - surface(NEW)) < 0.05 * np.std(surface(NEW))
    assert (fitted(X, np.full(60, 7.0)) == 7).all()
    mean = np.average(surface(X), weights=WEIGHTS)
    np.testing.assert_allclose(fitted(0 * X, surface(X)), mean, rtol=2e-2)
    noise = np.random.default_rng(1).normal(size=60)
    assert fitted(X, noise, validation=0.0).std() < 0.5


def test_classes_get_useful_probabilities():
    x, labels = make_moons(600, noise=0.2, random_state=0)
    model, _ = jdbn.fit(KEY, x[:400], labels[:400], RBF(classes=2))
    assert np.mean(jdbn.predict(model, x[400:]) == labels[400:]) > 0.94
    assert log_loss(labels[400:], np.asarray(jdbn.predict_proba(model, x[400:]))) < 0.15


@given(st.integers(0, 999), st.integers(1, 5))
def test_kmeans_finds_the_weighted_means_of_distant_clumps(seed, count):
    rng = np.random.default_rng(seed)
    clump, weights = np.arange(40) % count, rng.uniform(0.5, 2, 40)
    x = 5000 + 1000 * clump[:, None] + rng.normal(size=(40, 2))
    truth = [np.average(x[1:], 0, (weights * (clump == c))[1:]) for c in range(count)]
    x[0], weights[0] = np.nan, 0
    centres, live = clusters(jax.random.key(seed), x, weights, np.arange(5) < count)
    assert live.sum() == count
    np.testing.assert_allclose(np.sort(centres[:count], 0), truth, atol=0.01)


def test_the_accelerator_form_of_kmeans_finds_the_same_centres_with_no_scatter_add(x64):
    arguments = KEY, X, WEIGHTS, np.arange(5) < 4
    with machine.as_accelerator():
        centres, _ = clusters(*arguments)
        assert "scatter-add" not in str(jax.make_jaxpr(kmeans)(*arguments))
    np.testing.assert_allclose(centres, clusters(*arguments)[0], atol=1e-9)


def test_kmeans_uses_no_more_centres_than_distinct_rows():
    x = np.repeat([[0.0, 1], [2, 5]], 20, 0)
    centres, live = clusters(KEY, x, np.ones(40), np.ones(5, bool))
    np.testing.assert_allclose(np.sort(centres[live], 0), x[[0, -1]], atol=1e-6)


@pytest.mark.parametrize(
    "setting",
    [
        {"centres": 0},
        {"basis": "gaussian"},
        {"basis": GaussianBasis},
        {"width": 0.0},
        {"width": ()},
        {"ridge": (1.0, -1.0)},
        {"classes": 1},
        {"rounds": -1},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        RBF(**setting)


def test_impossible_work_is_refused():
    x = np.arange(100_000.0)
    with pytest.raises(ValueError, match=r"100,000 centres.*GB.*RBF\(centres=300\)"):
        jdbn.fit(KEY, x, x, RBF(None))
    with pytest.raises(ValueError, match="needs targets"):
        jdbn.fit(KEY, X, None, RBF())
    with pytest.raises(ValueError, match="does not stack"):
        RBF.padded([RBF(None), RBF(5)])
