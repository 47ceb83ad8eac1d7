"""VIP, T², SPE and the one-standard-error rule, against NumPy on scikit-learn's PLS."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression

import jdbn
from jdbn import pls


def sample(seed=0, rows=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6)) * np.linspace(1, 3, 6) + rng.normal(size=(rows, 1)) + 2
    return x, x @ rng.normal(size=(6, 2)) + 3 * rng.normal(size=(rows, 2))


X, Y = sample()
NEW = sample(1)[0]


def oracle(x, y, components, scale=False):
    return PLSRegression(components, scale=scale, tol=1e-26, max_iter=20_000).fit(x, y)


def expected(x, y, components, scale=False):
    fitted = oracle(x, y, components, scale)
    explained = (fitted.x_scores_**2).sum(0) * (fitted.y_loadings_**2).sum(0)
    vip = np.sqrt(x.shape[1] * fitted.x_weights_**2 @ explained / explained.sum())
    t = fitted.transform(NEW)
    t2 = (t @ np.linalg.inv(np.atleast_2d(np.cov(fitted.x_scores_.T))) * t).sum(1)
    residual = (NEW - fitted.inverse_transform(t)) / (x.std(0) if scale else 1)
    return vip, t2, (residual**2).sum(1)


def diagnostics(model, x=NEW, components=None):
    return pls.vip(model, components), pls.t2(model, x, components), pls.spe(model, x, components)


def assert_match(found, wanted):
    for actual, truth in zip(found, wanted, strict=True):
        assert_allclose(actual, truth, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("fit", "scale"), [(pls.fit, False), (pls.fit, True), (pls.nipals, True)])
def test_diagnostics_match_scikit_learn(fit, scale):
    model = fit(X, Y, 4, scale=scale)
    assert_match(diagnostics(model), expected(X, Y, 4, scale))
    assert_match(diagnostics(pls.truncate(model, 2)), expected(X, Y, 2, scale))
    assert_match(diagnostics(model, components=1), expected(X, Y, 1, scale))


@given(st.integers(0, 2**32 - 1), st.integers(1, 4), st.sampled_from([1e-3, 1, 1e3]))
def test_weighted_training_rows_obey_the_identities(seed, components, unit):
    x, y = sample(seed)
    weights = unit * np.random.default_rng(seed).integers(0, 4, len(x))
    model, rows = pls.fit(x, y, 4, weights=weights), np.count_nonzero(weights)
    vip, t2, spe = map(np.asarray, diagnostics(model, x, components))
    total = np.average(((x - model.x_mean) ** 2).sum(1), weights=weights)
    missed = 1 - np.asarray(model.x_explained)[:components].sum()
    assert_allclose((vip**2).mean(), 1, rtol=1e-4)
    assert_allclose(np.average(t2, weights=weights), components * (rows - 1) / rows, rtol=1e-3)
    assert_allclose(np.average(spe, weights=weights), missed * total, rtol=1e-3)


def test_rows_of_weight_zero_are_left_out():
    kept = np.arange(40) % 4 > 0
    model = pls.fit(np.where(kept[:, None], X, np.nan), Y, 4, weights=kept)
    assert_match(diagnostics(model), expected(X[kept], Y[kept], 4))


def test_absent_components_add_nothing_and_a_stuck_input_is_watched():
    x = np.c_[X[:, :2], X[:, :2], X[:, 0] + X[:, 1], np.full(40, 7.0)]
    model = pls.fit(x, Y, 4, scale=True)
    assert_allclose(pls.t2(model, x).sum(), 2 * 39, rtol=1e-4)
    assert_allclose(pls.spe(model, x + 3 * np.eye(6)[5]), 9, rtol=1e-4)
    assert pls.vip(model)[5] == 0
    assert_match(
        diagnostics(model, x, 0), (0, 0, (((x - x.mean(0))[:, :5] / x.std(0)[:5]) ** 2).sum(1))
    )


def test_frames_single_rows_and_new_lengths(no_compilation):
    names = list("abcdef")
    model = pls.fit(pd.DataFrame(X, columns=names), Y, 4)
    frame, (vip, t2, spe) = pd.DataFrame(NEW, columns=names)[names[::-1]], expected(X, Y, 4)
    assert_match(diagnostics(model, frame), (vip, t2, spe))
    assert_match(diagnostics(model, frame.iloc[3]), (vip, t2[3], spe[3]))
    assert pls.t2(model, NEW[3]).shape == pls.spe(model, NEW[3]).shape == ()
    with no_compilation():
        assert_match(diagnostics(model, NEW[:23]), (vip, t2[:23], spe[:23]))


def test_jit_and_vmap_over_components_and_rows():
    by_row = jax.vmap(diagnostics, (None, 0, None))
    found = jax.jit(jax.vmap(by_row, (None, None, 0)))(pls.fit(X, Y, 4), NEW, np.array([1, 3]))
    vip, t2, spe = map(np.asarray, found)
    assert_match((vip[1, 0], t2[1], spe[1]), expected(X, Y, 3))


def test_saved_models_give_what_they_can(tmp_path):
    jdbn.save(tmp_path / "new", pls.fit(X, Y, 4, scale=True))
    assert_match(diagnostics(jdbn.load(tmp_path / "new")), expected(X, Y, 4, True))
    x, models, _ = jdbn.load(Path(__file__).parents[1] / "saved" / "format-1.npz")
    assert_allclose(np.mean(np.square(pls.vip(models["pls"], 1))), 1, rtol=1e-4)
    for function in pls.t2, pls.spe:
        with pytest.raises(ValueError, match="older jdbn saved it: fit it again"):
            function(models["pls"], x)


def test_bad_arguments_name_the_cause():
    model = pls.fit(X, Y, 4)
    with pytest.raises(ValueError, match=r"give what pls\.fit returned"):
        pls.vip(jdbn.RBF())
    with pytest.raises(ValueError, match="takes 6 inputs"):
        pls.t2(model, X[:, :5])
    with pytest.raises(ValueError, match="the model has 4"):
        pls.spe(model, X, 5)


@pytest.mark.parametrize("unit", [1, 1e12])
def test_the_one_standard_error_rule(unit):
    fold = np.minimum(np.arange(40) // 7, 5)  # the last is short, and the first has no weight
    sizes, errors = np.bincount(fold)[1:], np.zeros((5, 5))
    for row, index in zip(errors, range(1, 6), strict=True):
        train, test = (fold > 0) & (fold != index), fold == index
        row[0] = np.mean((Y[test] - Y[train].mean(0)) ** 2)
        for k in range(1, 5):
            row[k] = np.mean((Y[test] - oracle(X[train], Y[train], k).predict(X[test])) ** 2)
    mse = np.average(errors, 0, sizes)
    se = np.sqrt(np.average((errors - mse) ** 2, 0, sizes) / 4)
    result = pls.cross_validate(X, unit * Y, 4, folds=fold, weights=fold > 0)
    assert_allclose(result.mse_se, unit**2 * se, rtol=1e-3)
    assert result.one_se == np.flatnonzero(mse <= mse.min() + se[mse.argmin()])[0] < result.best
