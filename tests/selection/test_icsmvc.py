"""ICS-MVC around a learner that is cheap to compile, and once around real ones."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, rankdata

import jdbn
from jdbn.selection import ICSMVC, OneOfEach, evidence, mic_matrix


@jdbn.pytree
class Line:
    w: jax.Array

    def predict(self, x):
        return x @ self.w


@jdbn.pytree
class Verdict:
    ok: jax.Array
    score: jax.Array


@jdbn.pytree
class Ridge(jdbn.Learner):
    host: bool = jdbn.static(False)

    @property
    def execution(self):
        return jdbn.Execution.HOST if self.host else jdbn.Execution.JIT

    def fit(self, key, data):
        return self.resume(key, data, None)

    def resume(self, key, data, init):
        weighted = data.x.T * data.weights
        w = jnp.linalg.solve(weighted @ data.x + 1e-2 * jnp.eye(6), weighted @ data.y[:, 0])
        model = Line(w if init is None else init.w)
        return model, Verdict(jnp.isfinite(w).all(), data.score(model))


rng = np.random.default_rng(0)
A, B, NOISE = rng.uniform(-1, 1, (3, 120))
X = np.column_stack([A, 2 * A, A**3, B, NOISE, 0 * A + 7])
Y = A + B
KEY = jax.random.key(0)
HELD = np.arange(120) % 6 == 0
# With the learner run from Python, selection is compiled once for all the tests.
CONFIG = ICSMVC(Ridge(host=True), OneOfEach(), rows=100)


def fit(x=X, y=Y, validation=HELD, init=None, **options):
    return jdbn.fit(KEY, x, y, replace(CONFIG, **options), validation=validation, init=init)


def test_copies_noise_and_constants_go_and_the_model_takes_the_full_table(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model, info = fit(frame)
    assert info.relevant.tolist() == [True] * 4 + [False] * 2
    assert model.columns == ("a", "d")
    jdbn.save(tmp_path / "model.npz", model)
    moved = frame.assign(b=1e6, e=-5.0).iloc[:, ::-1]
    predicted = jdbn.predict(jdbn.load(tmp_path / "model.npz"), moved)
    np.testing.assert_allclose(predicted, Y, atol=2e-3)
    assert info.score < 2e-3
    with pytest.raises(ValueError, match="Line is not a model that has predict_std"):
        jdbn.predict_std(model, X)


def test_the_scores_are_mic_on_the_training_rows():
    _, info = fit()
    truth = mic_matrix(np.column_stack([X, Y])[~HELD])
    np.testing.assert_allclose(info.matrix, truth[:6, :6], atol=1e-5)
    np.testing.assert_allclose(info.relevance, truth[:6, 6], atol=1e-5)


def test_validation_rows_change_nothing_even_when_rows_are_sampled():
    held = np.arange(120) >= 110
    x, y = np.where(held[:, None], 3.0, X), np.where(held, -9.0, Y)
    first, second = fit(validation=held)[1], fit(x, y, held)[1]
    np.testing.assert_array_equal(first.relevance, second.relevance)
    np.testing.assert_array_equal(first.matrix, second.matrix)


def test_the_default_cover_drops_one_of_three_copies():
    assert fit(rule=ICSMVC().rule)[0].columns == (0, 1, 3)


def test_copies_of_a_rare_flag_are_joined_although_their_mic_is_low():
    flag = np.arange(120) % 7 == 0
    x = np.column_stack([flag, flag, 0 * X[:, 2:]])
    model, info = fit(x, 1.0 * flag)
    assert info.matrix[0, 1] < 0.7
    assert model.columns == (0,)


def test_something_is_always_kept():
    model, info = fit(relevance=0.99)
    assert model.columns == (int(info.relevance.argmax()),)
    assert fit(y=0 * Y)[1].kept.any()
    assert fit(x=0 * X)[1].kept.any()
    assert fit(validation=np.arange(120) > 0)[1].kept.any()


def test_a_useless_input_passes_about_once_in_ten():
    noise = np.random.default_rng(1).normal(size=(40, 120, 5))
    passed = [fit(np.column_stack([Y, x]))[1].relevant for x in noise]
    assert np.array(passed)[:, 0].all()
    assert 0.04 < np.array(passed)[:, 1:].mean() < 0.17


def test_a_weak_slope_or_bend_is_kept():
    for seed in range(10):
        x = np.random.default_rng(seed).uniform(-1, 1, (120, 6))
        relevant = fit(x, 1.5 * x[:, 0] + x[:, 1] + 2 * x[:, 2] ** 2)[1].relevant
        assert relevant[:3].all()


def test_the_trend_is_a_parabola_through_the_ranks_of_the_used_rows():
    x = np.column_stack([A, NOISE.round(), NOISE > 0, 0 * A])
    chance = jax.jit(evidence._trend_p_value)(x, Y[:, None], ~HELD)
    target = rankdata(Y[~HELD])
    for column, found in zip(rankdata(x[~HELD], axis=0).T, chance, strict=True):
        basis = np.vander(column / 100, 3)
        fitted = basis @ np.linalg.lstsq(basis, target)[0]
        expected = chi2.sf(99 * fitted.var() / target.var(), 2)
        assert found == pytest.approx(expected, rel=1e-3)


def test_further_training_keeps_the_columns():
    model, _ = fit()
    assert fit(y=NOISE)[0].columns != model.columns
    assert fit(y=NOISE, init=model)[0].columns == model.columns


@pytest.mark.core
def test_stacked_members_equal_fits_alone_and_a_bad_value_fails_only_its_own():
    configs = [replace(CONFIG, config=Ridge(), redundancy=r) for r in (0.99, 2.0, 0.99)]
    xs = np.stack([X] * 3)
    xs[2, 1, 5] = np.nan  # in a column that is dropped
    batched = jax.vmap(lambda x, config: jdbn.fit(KEY, x, Y, config, validation=HELD))
    models, infos = batched(xs, jdbn.stack(configs))
    predictions = jax.vmap(jdbn.predict, (0, None))(models, X)
    assert infos.ok.tolist() == [True, True, False]
    assert infos.kept[:2].sum(1).tolist() == [2, 4]
    np.testing.assert_allclose(predictions[0], jdbn.predict(fit()[0], X), atol=1e-5)
    assert np.isnan(predictions[2]).all()
    with pytest.raises(ValueError, match="batch of models"):
        jdbn.predict(models, X)


def test_a_host_learner_is_swept_but_not_transformed():
    result = jdbn.sweep(KEY, X, Y, [CONFIG, replace(CONFIG, relevance=0.99)])
    assert result.scores[0, 0] < 0.01 < result.scores[1, 0]
    with pytest.raises(ValueError, match="runs on the host"):
        jax.jit(lambda key: jdbn.fit(key, X, Y, CONFIG))(KEY)


def test_an_ensemble_of_classifiers():
    labels = np.digitize(B, [-0.4, 0.4])
    inner = jdbn.Ensemble(jdbn.RBF(8, classes=3), members=2)
    model, _ = jdbn.fit(KEY, X, labels, ICSMVC(inner, relevance=0.6, rows=30, shuffles=0))
    assert model.columns == (3,)
    assert np.mean(jdbn.predict(model, X) == labels) > 0.9
    assert jdbn.predict_std(model, X).shape == jdbn.predict_proba(model, X).shape == (120, 3)
    member = replace(model, model=jax.tree.map(lambda leaf: leaf[0], model.model.members))
    moved = X + (np.arange(6) != 3)
    np.testing.assert_array_equal(jdbn.features(member, X), jdbn.features(member, moved))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ICSMVC(rule="cover"), "rule='cover'"),
        (lambda: ICSMVC(relevance=1.5), "relevance=1.5"),
        (lambda: ICSMVC(shuffles=-1), "shuffles=-1"),
        (lambda: fit(y=None), "needs targets"),
        (lambda: fit(np.ones((120, 3000))), "lower rows="),
        (lambda: fit(config=jdbn.RBF(), init=Line(X[0])), "RBF cannot train a model further"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
