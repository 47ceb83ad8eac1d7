"""Inputs with gaps: the filler against Gaussian algebra, and `Impute` wherever a learner goes."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn import Impute
from jdbn.data import gaps
from jdbn.data.gaps import Filler
from jdbn.search import RandomSearch
from jdbn.sklearn import DBNRegressor


@jdbn.pytree
class Plane(jdbn.Model):
    w: jax.Array

    def predict(self, x):
        return x @ self.w[1:] + self.w[0]


@jdbn.pytree
class Ridge(jdbn.Learner):
    hidden: tuple = jdbn.static((1,))
    pads_rows = True

    def with_hidden(self, hidden):
        return self

    def fit(self, key, data):
        x = jnp.pad(data.x, ((0, 0), (1, 0)), constant_values=1)
        weighted = x.T * data.refit_weights
        model = Plane(
            jnp.linalg.solve(weighted @ x + 1e-3 * jnp.eye(len(x.T)), weighted @ data.y),
        )
        return model, jdbn.Info(data.ok, data.score(model))

    def resume(self, key, data, init):
        return init, jdbn.Info(data.ok, data.score(init))


def table(seed, rows=256, missing=0.2):
    """Four correlated columns, and the same with gaps."""
    rng = np.random.default_rng(seed)
    whole = rng.normal(size=(rows, 2)) @ [[1, 1, 2, 0], [0, 1, -1, 3]] + [1, 2, 3, 4]
    whole += 0.3 * rng.normal(size=whole.shape)
    return whole, np.where(rng.random(whole.shape) < missing, np.nan, whole)


def filler_of(x, **arguments):
    return Filler.fit(Impute().reader.read(x, np.zeros(len(x)), **arguments))


def conditional_means(x, mean, covariance):
    x = x.copy()
    for row in x:
        m, o = np.isnan(row), ~np.isnan(row)
        slopes = np.linalg.solve(covariance[o][:, o], covariance[o][:, m])
        row[m] = mean[m] + (row[o] - mean[o]) @ slopes
    return x


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


KEY, CONFIG = jax.random.key(0), Impute(Ridge())
WHOLE, X = table(0)
Y = WHOLE.sum(1)


@pytest.fixture(scope="module")
def model():
    return jdbn.fit(KEY, X, Y, CONFIG)[0]


@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_a_gap_gets_its_conditional_mean_and_nothing_else_changes(seed, missing):
    whole, x = table(seed, missing=missing)
    covariance = np.cov(whole.T, bias=True)
    covariance = (256 * covariance + 4 * np.diag(np.diag(covariance))) / 260
    expected = conditional_means(x, whole.mean(0), covariance).clip(whole.min(0), whole.max(0))
    filler = filler_of(whole)
    filled = np.asarray(filler(x))
    np.testing.assert_allclose(filled, expected, atol=2e-3)
    np.testing.assert_array_equal(filled[~np.isnan(x)], np.float32(x[~np.isnan(x)]))
    np.testing.assert_allclose(filler(x[:1]), filled[:1], atol=1e-4)


def test_it_learns_from_rows_with_gaps_nearly_as_from_whole_ones():
    whole, x = table(1, rows=1024)
    best = rmse(conditional_means(x, WHOLE.mean(0), np.cov(WHOLE.T)), whole)
    assert rmse(filler_of(X)(x), whole) < 1.1 * best
    assert best < 0.5 * rmse(np.where(np.isnan(x), WHOLE.mean(0), x), whole)


def test_gaps_that_depend_on_another_column_do_not_bias_the_mean():
    x = WHOLE.copy()
    x[WHOLE[:, 2] > 4, 0] = np.nan
    assert WHOLE[:, 0].mean() - np.nanmean(x[:, 0]) > 0.4
    assert filler_of(x).scaler.centre[0] == pytest.approx(WHOLE[:, 0].mean(), abs=0.06)


def test_empty_constant_and_copied_columns_and_a_wild_value_are_harmless():
    x = np.c_[X[:, 0], WHOLE[:, 0], np.full(256, np.nan), np.full(256, 7.0)]
    x[0], x[1, 1], x[2, 3] = np.nan, 1e9, np.nan
    filled = np.asarray(filler_of(x)(x))
    assert (filled[1, 1], set(filled[:, 2]), set(filled[:, 3])) == (1e9, {0}, {7})
    assert rmse(filled[2:, 0], WHOLE[2:, 0]) < 0.02


def test_only_rows_that_may_be_trained_on_count():
    late, x = np.arange(256) >= 200, X.copy()
    x[late] *= 3
    alone = filler_of(x[:200])(X)
    np.testing.assert_allclose(filler_of(x, weights=~late)(X), alone, atol=1e-3)
    np.testing.assert_allclose(filler_of(x, validation=late)(X), alone, atol=1e-3)
    np.testing.assert_allclose(filler_of(X[:56], unlabelled=X[56:])(X), filler_of(X)(X), atol=1e-3)
    weights = np.exp(WHOLE[:, 0])
    centre = filler_of(WHOLE, weights=weights).scaler.centre
    np.testing.assert_allclose(centre, np.average(WHOLE, 0, weights), rtol=1e-4)


def test_a_very_wide_table_is_filled_with_means(monkeypatch):
    monkeypatch.setattr(gaps, "_WIDEST", 2)
    x = X[:, :3]
    expected = np.where(np.isnan(x), np.nanmean(x, 0), x)
    np.testing.assert_allclose(filler_of(x)(x), expected, rtol=1e-5)


def test_the_learner_is_fitted_to_the_filled_table(model, tmp_path):
    filled = np.c_[np.ones(256), model.transform(X)]
    expected = filled @ np.linalg.lstsq(filled, Y)[0]
    jdbn.save(tmp_path / "model.npz", model)
    loaded = jdbn.load(tmp_path / "model.npz")
    np.testing.assert_allclose(jdbn.predict(loaded, X), expected, atol=5e-3)
    assert jdbn.predict(loaded, [np.nan] * 4) == pytest.approx(Y.mean(), abs=0.2)
    assert not model.model.schema.gaps


def test_jit_vmap_and_grad(model):
    def fit_and_predict(x):
        fitted, info = jdbn.fit(KEY, x, Y, CONFIG)
        return jdbn.predict(fitted, X), info.ok

    predicted, ok = jax.jit(jax.vmap(fit_and_predict))(np.stack([X, np.where(X > 9, np.inf, X)]))
    assert ok.tolist() == [True, False]
    np.testing.assert_allclose(predicted[0], jdbn.predict(model, X), atol=5e-3)

    row = np.float32([1, np.nan, 3, np.nan])
    slopes, of_model = jax.jit(jax.grad(jdbn.predict, (1, 0)))(model, row)
    steps = jdbn.predict(model, row + np.eye(4) / 2) - jdbn.predict(model, row)
    np.testing.assert_allclose(slopes, 2 * steps, atol=1e-3)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(of_model))


def test_flags_let_a_gap_speak():
    y = Y + 10 * np.isnan(X[:, 0])
    flagged, _ = jdbn.fit(KEY, X, y, Impute(Ridge(), flags=True))
    np.testing.assert_array_equal(flagged.transform(X)[:, 4:], np.isnan(X))
    assert flagged.model.w[5, 0] == pytest.approx(10, abs=0.3)
    with pytest.raises(ValueError, match="init has flags=True"):
        jdbn.fit(KEY, X, y, CONFIG, init=flagged)


def test_training_further_keeps_the_filler(model):
    resumed, _ = jdbn.fit(KEY, 2 * X, Y, CONFIG, init=model)
    np.testing.assert_array_equal(jdbn.predict(resumed, X), jdbn.predict(model, X))


def test_ensembles_searches_and_sweeps_take_gaps():
    good = 0.3 * Y.std()
    for config in jdbn.Ensemble(CONFIG, members=2), RandomSearch(CONFIG, depth=1, budget=1):
        fitted, info = jdbn.fit(KEY, X[:200], Y[:200], config, validation=(X[200:], Y[200:]))
        assert info.score == pytest.approx(rmse(jdbn.predict(fitted, X[200:]), Y[200:]), rel=1e-3)
        assert info.score < good
    result = jdbn.sweep(KEY, X, Y, CONFIG)
    assert result.evaluate(X, Y).item() < good


def test_copies_of_a_row_with_gaps_are_found():
    data = CONFIG.reader.read(np.r_[X[:128], X[:128]], np.r_[Y[:128], Y[:128]])
    assert jax.jit(type(data).originals)(data).tolist() == [*range(128)] * 2


def test_narx_takes_it_and_keeps_its_own_gaps():
    u = WHOLE[:, 0].copy()
    u[100] = np.nan
    fitted, _ = jdbn.fit(KEY, u, 2 * WHOLE[:, 0], jdbn.NARX(CONFIG, y_lags=0))
    np.testing.assert_allclose(jdbn.predict(fitted, u), 2 * u, atol=1e-2)
    with pytest.raises(ValueError, match="Impute takes a table"):
        Impute(jdbn.NARX())


def test_the_scikit_learn_face(model):
    estimator = DBNRegressor(config=CONFIG).fit(X, Y)
    np.testing.assert_allclose(estimator.predict(X), jdbn.predict(model, X), atol=5e-3)
    assert estimator.__sklearn_tags__().input_tags.allow_nan


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: jdbn.fit(KEY, X, Y), "NaN in row .*jdbn.Impute"),
        (lambda m: jdbn.fit(KEY, WHOLE, Y, validation=(X, Y)), "jdbn.Impute"),
        (lambda m: jdbn.fit(KEY, WHOLE, Y, unlabelled=X), "jdbn.Impute"),
        (lambda m: jdbn.predict(m.model, X), "jdbn.Impute"),
        (lambda m: DBNRegressor().fit(X, Y), "jdbn.Impute"),
        (lambda m: jdbn.fit(KEY, X, X[:, 0], CONFIG), r"y holds NaN.*zero\)$"),
        (lambda m: jdbn.fit(KEY, np.where(X > 9, np.inf, X), Y, CONFIG), "infinity"),
        (lambda m: jdbn.predict(m, [1, np.nan, -np.inf, 2]), "infinity.*column 2"),
        (lambda m: jdbn.fit(KEY, X + 1e9, Y, CONFIG), "cannot resolve"),
        (lambda m: jdbn.fit(KEY, X[:, :2], Y, CONFIG, init=m), "x has 2 columns, init 4"),
        (lambda m: replace(m.filler, low=np.zeros((2, 4)))(X), "batch of models"),
    ],
)
def test_errors_name_the_remedy(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
