"""PLS against R, scikit-learn and its own definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, cross_val_predict

from jdbn import pls

both = pytest.mark.parametrize("fit", [pls.fit, pls.nipals])
TALL = 3001, 150  # takes the Gram route, in two blocks


def sample(rows, features, targets, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features)) * rng.uniform(0.3, 3, features) + 2
    return x, x @ rng.normal(size=(features, targets)) + rng.normal(size=(rows, targets))


def oracle(components, scale=False):
    return PLSRegression(components, scale=scale, tol=1e-26, max_iter=20_000)


def assert_near(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.fixture
def reference(data_file):
    return lambda name: np.loadtxt(data_file(f"reference/{name}.csv"), delimiter=",", skiprows=1)


@both
def test_gasoline_coefficients_match_r(fit, reference, x64):
    table = reference("gasoline")
    path, _ = pls.coefficients(fit(table[:, 1:], table[:, 0], 27))
    assert_near(path[1:].T, reference("gasoline_coefficients"), 1e-9)


@pytest.mark.parametrize(("fit", "late"), [(pls.fit, 2e-3), (pls.nipals, 1e-4)])
def test_gasoline_coefficients_match_r_in_float32(fit, late, reference):
    table = reference("gasoline")
    path, _ = pls.coefficients(fit(table[:, 1:], table[:, 0], 27))
    for k, expected in enumerate(reference("gasoline_coefficients").T, 1):
        assert_near(path[k], expected, 1e-4 if k <= 10 else late)


def test_gasoline_errors_match_r(reference):
    table, expected = reference("gasoline"), reference("gasoline_rmsep")
    x, y = table[:, 1:], table[:, 0]
    result = pls.cross_validate(x[:50], y[:50], 10, folds=50)
    assert_allclose(result.rmse, expected[:, 1], rtol=5e-4)
    assert result.best == 8
    tested = pls.errors(pls.fit(x[:50], y[:50], 10), x[50:], y[50:])
    assert_allclose(np.sqrt(tested), expected[:, 2], rtol=5e-4)


@pytest.mark.parametrize(
    ("fit", "shape", "scale"),
    [
        (pls.nipals, (40, 8, 3), True),
        (pls.fit, (12, 30, 3), False),
        (pls.fit, (40, 6, 9), True),
        (pls.fit, (*TALL, 3), False),
    ],
)
def test_matches_scikit_learn(fit, shape, scale, x64):
    x, y = sample(*shape)
    model, truth = fit(x, y, 5, scale=scale), oracle(5, scale).fit(x, y)
    assert model.converged.all()
    assert_near(model.coef, truth.coef_.T, 1e-9)
    assert_near(pls.predict(model, x), truth.predict(x), 1e-9)
    assert_near(model.x_weights, truth.x_weights_, 1e-9)
    # scikit-learn divides by rows - 1 for a variance, and we by rows.
    correction = np.sqrt(len(x) / (len(x) - 1)) if scale else 1
    assert_near(pls.scores(model, x), truth.x_scores_ * correction, 1e-9)


def test_loadings_rebuild_the_data_and_explained_variance_measures_it():
    x, y = sample(40, 8, 3)
    model = pls.fit(x, y, 4)
    t = np.asarray(pls.scores(model, x))
    for data, loadings, shares in [
        (x, model.x_loadings, model.x_explained),
        (y, model.y_loadings, model.y_explained),
    ]:
        centred = data - data.mean(0)
        assert_near(loadings.T, np.linalg.lstsq(t, centred)[0], 1e-5)
        left = ((centred - t @ loadings.T) ** 2).sum() / (centred**2).sum()
        assert_allclose(shares.sum(), 1 - left, rtol=1e-5)


@given(st.integers(0, 2**32 - 1), st.integers(1, 8), st.integers(-15, 15))
def test_enough_components_give_minimum_norm_least_squares(seed, rank, power):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(8, 8)))[0][:rank]
    x, y = (rng.normal(size=(40, rank)) @ basis + 3) * 10.0**power, rng.normal(size=(40, 3))
    truth = np.linalg.lstsq(x - x.mean(0), y, rcond=1e-9)[0]
    for fit in pls.fit, pls.nipals:
        model = fit(x, y, 12)
        assert_near(model.coef, truth, 1e-4)
        assert not model.rotations[:, rank:].any()


@given(st.integers(0, 2**32 - 1))
def test_a_weight_counts_as_repeats_and_zero_hides_nan(seed):
    x, y = sample(40, 8, 3, seed)
    repeats = np.random.default_rng(seed).integers(0, 4, 40)
    truth = oracle(4, scale=True).fit(x.repeat(repeats, 0), y.repeat(repeats, 0))
    x[repeats == 0], y[repeats == 0] = np.nan, np.inf
    for fit in pls.fit, pls.nipals:
        assert_near(fit(x, y, 4, weights=repeats, scale=True).coef, truth.coef_.T, 1e-3)


@pytest.mark.parametrize("weights", [None, np.arange(8002) % 3])
def test_a_large_numpy_table_fits_alike_wherever_it_lies(weights):
    x, y = sample(8002, 150, 1)
    memory = np.empty(x.size + 32, np.float32)
    moved = memory[(20 - memory.ctypes.data) % 64 // 4 :][: x.size].reshape(x.shape)
    moved[...] = x
    kept = np.ones(len(x), int) if weights is None else weights
    truth = oracle(3).fit(x.repeat(kept, 0), y.repeat(kept, 0))
    model = pls.fit(moved, y, 3, weights=weights)
    assert_near(model.coef, truth.coef_.T, 1e-5)
    assert_near(model.x_mean, np.average(x, 0, kept), 1e-6)


def test_weights_hide_nan_in_a_tall_table():
    x, y = sample(4501, 150, 3)
    repeats = np.arange(len(x)) % 3
    truth = oracle(5, scale=True).fit(x.repeat(repeats, 0), y.repeat(repeats, 0))
    squares = np.average(((truth.predict(x) - y) ** 2).mean(1), weights=repeats)
    x[repeats == 0] = np.nan
    model = pls.fit(x, y, 5, weights=repeats, scale=True)
    assert_near(model.coef, truth.coef_.T, 1e-4)
    assert_allclose(pls.errors(model, x, y, weights=repeats)[-1], squares, rtol=1e-4)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_float32_resolves_collinear_columns(rows):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    latent = rng.normal(size=(rows, 12))
    x, y = latent * np.logspace(0, -4, 12) @ turn, latent.sum(1)
    assert np.std(pls.predict(pls.fit(x, y, 12), x) - y) < 2e-3 * y.std()
    sizes = np.logspace(-4, 4, 12)
    assert_allclose(pls.fit(latent * sizes, y, 12).coef * sizes, 1, rtol=1e-3)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("rows", [80, 20_000])
def test_components_after_convergence_do_no_harm(rows, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 30)) @ np.linalg.qr(rng.normal(size=(50, 50)))[0][:30]
    y = x[:, 0] + noise * rng.normal(size=rows)
    model = pls.fit(x, y, 60)
    assert_near(model.coef, np.linalg.lstsq(x - x.mean(0), y, rcond=1e-9)[0], 1e-4)
    assert not model.rotations[:, 30:].any()


def test_errors_are_those_of_each_truncated_model():
    x, y = sample(40, 8, 3)
    model, (x_new, y_new) = pls.fit(x, y, 4), sample(25, 8, 3, seed=1)
    expected = [((pls.predict(model, x_new, k) - y_new) ** 2).mean() for k in range(5)]
    assert_allclose(pls.errors(model, x_new, y_new), expected, rtol=1e-5)
    assert_near(pls.predict(model, x_new, 2), oracle(2).fit(x, y).predict(x_new), 1e-5)
    exact = pls.predict(model, x_new, 2) + 1e-3
    assert_allclose(pls.errors(model, x_new, exact)[2], 1e-6, rtol=1e-2)


def test_cross_validation_matches_scikit_learn():
    x, y = sample(40, 8, 3)
    held_out = [cross_val_predict(oracle(k), x, y, cv=KFold(3)) for k in (1, 2, 3)]
    expected = np.sqrt(((np.array(held_out) - y) ** 2).mean((1, 2)))
    for folds in 3, ["a"] * 14 + ["b"] * 13 + ["c"] * 13:
        assert_allclose(pls.cross_validate(x, y, 3, folds=folds).rmse[1:], expected, rtol=1e-4)


def test_nipals_reports_an_iteration_cut_short():
    x, y = sample(40, 8, 3)
    assert not pls.nipals(x, y, 12, iterations=1).converged[0]
