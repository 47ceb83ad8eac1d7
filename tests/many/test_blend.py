"""`Blend`, mostly of plug-ins that compile in a moment and whose best weights are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import jdbn
from jdbn import Blend, Linear

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 1000, 3))
NOISE, NEW_NOISE = 0.1 * rng.normal(size=(2, 1000))
Y = 0.7 * X[:, 0] + 0.3 * X[:, 1] + NOISE


@jdbn.pytree
class Copy(jdbn.Model):
    slopes: jax.Array
    seen: jax.Array

    def predict(self, x):
        return x @ self.slopes


@jdbn.pytree
class Column(jdbn.Learner):
    """It predicts one input for every output, and records the rows that it was given."""

    index: int
    gain: float = 1.0

    def fit(self, key, data):
        slopes = self.gain * jnp.outer(jnp.arange(3) == self.index, jnp.ones(data.y.shape[1]))
        model = Copy(slopes, data.weights + data.validation > 0)
        return model, jdbn.Info(data.ok & jnp.isfinite(self.gain), data.score(model))


COLUMNS = Blend([Column(0), Column(1), Column(2)], folds=4)


def test_the_weights_are_the_best_mixture_and_info_says_so(tmp_path):
    model, info = jdbn.fit(KEY, X, Y, COLUMNS)
    best = minimize_scalar(lambda w: np.mean((X[:, :2] @ [w, 1 - w] - Y) ** 2)).x
    assert_allclose(info.weights, [best, 1 - best, 0], atol=0.02)
    assert_allclose(info.scores, np.sqrt(np.mean((X - Y[:, None]) ** 2, 0)), rtol=1e-4)
    assert info.score == pytest.approx(np.sqrt(np.mean((X @ info.weights - Y) ** 2)), rel=1e-4)
    assert "Column(index=2" in info.table().splitlines()[-1]
    jdbn.save(tmp_path / "m.npz", model)
    model = jdbn.load(tmp_path / "m.npz")
    assert_allclose(jdbn.predict(model, NEW), NEW @ info.weights, atol=1e-5)
    variance = (NEW - (NEW @ info.weights)[:, None]) ** 2 @ info.weights
    assert_allclose(jdbn.predict_std(model, NEW), np.sqrt(variance), atol=1e-4)
    low, high = jdbn.predict_interval(model, NEW)
    new_y = NEW[:, :2] @ [0.7, 0.3] + NEW_NOISE
    assert np.mean((low < new_y) & (new_y < high)) == pytest.approx(0.9, abs=0.04)
    assert jdbn.novelty(model, X[0]) < 1 < jdbn.novelty(model, [0, 0, 9])


def test_each_row_is_held_out_once_with_its_copies_and_named_rows_are_never_seen():
    rows, named = np.r_[:800, :100, 900:1000], np.arange(1000) >= 900
    model, info = jdbn.fit(KEY, X[rows], Y[rows], COLUMNS, validation=named)
    seen = np.asarray(model.model.parts[0].members.groups[0].seen)
    assert (seen[:, :800].sum(0) == 3).all()
    assert seen.sum(1).tolist() == [600] * 4
    errors = jdbn.predict(model, X[900:]) - Y[900:]
    assert info.score == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_an_outlier_or_a_failed_learner_gets_no_say():
    x, y = X.copy(), Y.copy()
    x[0, 2] = y[0] = 1e3
    assert jdbn.fit(KEY, x, y, COLUMNS)[1].weights[2] == 0
    assert jdbn.novelty(jdbn.fit(KEY, x, Y, COLUMNS)[0], [0, 0, 9]) > 2
    model, info = jdbn.fit(KEY, X, Y, Blend([Column(0), Column(1), Column(2, np.nan)], folds=4))
    assert info.scores[2] == np.inf
    assert_allclose(jdbn.predict(model, X), X @ info.weights, atol=1e-5)
    with pytest.raises(jdbn.FitError):
        jdbn.fit(KEY, X, Y, Blend([Column(0, np.nan)] * 3, folds=4))


def test_each_output_has_its_own_weights_also_under_jit_and_vmap():
    fit = jax.jit(jax.vmap(lambda y: jdbn.fit(KEY, X, y, COLUMNS)[0].model))
    weights = fit(np.stack([X[:, :2], X[:, 1:]])).weights
    assert_allclose(weights, [np.eye(3)[:, :2], np.eye(3)[:, 1:]])


def test_gaps_are_filled_at_fit_and_at_predict():
    x = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    model, info = jdbn.fit(KEY, x, Y, COLUMNS)
    assert_allclose(info.weights, [0.7, 0.3, 0], atol=0.04)
    assert_allclose(jdbn.predict(model, x), np.nan_to_num(x) @ info.weights, atol=0.2)


def test_classes_reach_the_learners_and_the_better_one_wins(capsys):
    inside = (X[:, :2] ** 2).sum(1) < 1.4
    config = Blend([Linear(), jdbn.RBF(20)], folds=2, classes=2)
    model, info = jdbn.fit(KEY, X[:, :2], inside, config, progress=True)
    assert "learners" in capsys.readouterr().err
    assert info.weights[1] > 0.9
    assert np.mean(jdbn.predict(model, NEW[:, :2]) != ((NEW[:, :2] ** 2).sum(1) < 1.4)) < 0.05
    assert_allclose(jdbn.predict_proba(model, NEW[:, :2]).sum(1), 1, atol=1e-5)


def test_it_works_inside_narx_and_follows_updates():
    y = np.convolve(X[:, 0], 0.5 ** np.arange(30))[:1000]
    model, _ = jdbn.fit(KEY, X[:, 0], y, jdbn.NARX(Blend([Linear()], folds=2), y_lags=1))
    assert_allclose(jdbn.series.simulate(model, X[:, 0], y[:1]), y, atol=0.01)
    model = jdbn.update(model, X[:, 0], 2 * y, memory=30)
    assert_allclose(jdbn.series.simulate(model, X[:, 0], 2 * y[:1]), 2 * y, atol=0.05)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Blend([]), "one or more"),
        (lambda: Blend(Linear()), "a list"),
        (lambda: Blend(folds=1), "folds=1"),
        (lambda: Blend([jdbn.NARX()]), "put it inside"),
        (lambda: Blend([Linear(3)], classes=2), "2 and 3"),
        (lambda: jdbn.fit(KEY, X, None, Blend()), "needs targets"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
