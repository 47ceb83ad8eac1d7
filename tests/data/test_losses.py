"""Huber and quantile losses, against SciPy, scikit-learn and the noise that made the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

import jdbn
from jdbn import Huber, Quantile
from jdbn.learners import linear

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
X, NOISE, ONES = rng.normal(size=(400, 3)), rng.normal(size=400), np.ones(400, np.float32)
LINE = X @ [0.4, -0.9, 0.2]  # of about unit spread, as a loss sees y


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


@jax.jit
def fitted_line(y, loss, weights=ONES):
    return linear.linear_model(X, y.reshape(400, -1), weights, loss)(X).reshape(y.shape)


def least_pinball(y, level):
    best = QuantileRegressor(quantile=level, alpha=0).fit(X, y).predict(X)
    return mean_pinball_loss(y, best, alpha=level)


def test_values_and_residuals_match_the_definitions():
    errors = np.linspace(-3, 3, 12, dtype=np.float32)[:, None]
    zeros = jnp.zeros_like(errors)
    huber, quantile = Huber(0.7), Quantile(0.2)
    np.testing.assert_allclose(huber.deviances(zeros, errors), 2 * special.huber(0.7, errors), 1e-5)
    np.testing.assert_allclose(huber.residual(zeros, errors), errors.clip(-0.7, 0.7), 1e-5)
    np.testing.assert_allclose(quantile.residual(zeros, errors), 0.2 - (errors < 0), 1e-5)
    pinball = mean_pinball_loss(errors, zeros, alpha=0.2, sample_weight=np.arange(12))
    assert quantile.error(zeros, errors, jnp.arange(12.0)) == pytest.approx(pinball, rel=1e-5)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("noise", [0.003, 1.0])
def test_the_linear_start_is_quantile_regression(noise, level):
    y = LINE + noise * NOISE
    line = np.asarray(fitted_line(y, Quantile(level)))
    assert np.mean(y < line) == pytest.approx(level, abs=0.01)
    assert mean_pinball_loss(y, line, alpha=level) < 1.01 * least_pinball(y, level)


@pytest.mark.parametrize(("steps", "reached"), [(10, False), (30, True)])
def test_a_5_percent_quantile_needs_about_30_reweightings(steps, reached, monkeypatch):
    assert steps < linear.REWEIGHTINGS
    monkeypatch.setattr(linear, "REWEIGHTINGS", steps)
    y = LINE + NOISE
    line = jax.jit(lambda y: linear.linear_model(X, y, ONES, Quantile(0.05))(X))(y[:, None])
    assert (mean_pinball_loss(y, line, alpha=0.05) < 1.005 * least_pinball(y, 0.05)) == reached


def test_the_linear_start_is_huber_regression_of_each_output_on_the_weighted_rows():
    y = np.column_stack([LINE + 0.05 * NOISE + 3 * (np.arange(400) % 7 == 0), 0.3 * NOISE - LINE])
    weights = np.float32(np.arange(400) % 3)
    lines = fitted_line(np.where(weights[:, None] > 0, y, 50), Huber(0.1), weights)
    design, rows = np.column_stack([X, ONES]), np.repeat(np.arange(400), np.arange(400) % 3)
    for line, target in zip(lines.T, y.T, strict=True):
        best = optimize.least_squares(
            lambda w, t=target: (design @ w - t)[rows], np.zeros(4), loss="huber", f_scale=0.1
        )
        assert rmse(line, design @ best.x) < 0.003


@pytest.mark.parametrize("loss", [Huber(), Quantile(0.9)], ids=repr)
def test_targets_without_noise_are_fitted_exactly(loss):
    for y in (LINE, 0 * LINE):
        np.testing.assert_allclose(fitted_line(y, loss), y, atol=1e-4)


@pytest.mark.parametrize("noise", [0.003, 1.0])
def test_calibration_shifts_a_fit_to_the_quantile_of_its_errors(noise):
    fitted, y = (jnp.asarray(a[:, None]) for a in (LINE, LINE + noise * NOISE))
    factor, offset = Quantile(0.9).calibration(fitted, y, jnp.asarray(ONES))
    assert factor == 1
    assert offset[0] == pytest.approx(noise * np.quantile(NOISE, 0.9), rel=0.02)


def curve(seed, rows):
    """Inputs, and the mean of y and its noise in units far from one."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    return x, 500 + 40 * np.sin(2 * x[:, 0]) + 20 * x[:, 1], 12 * rng.normal(size=rows)


(INPUTS, MEAN, ERRORS), (NEW, NEW_MEAN, NEW_ERRORS) = curve(0, 600), curve(1, 4000)
TUNERS = [jdbn.PLSR(), jdbn.LM(), jdbn.Backprop(learning_rate=0.02), jdbn.FrozenPLSR()]


@pytest.mark.parametrize("tuner", TUNERS, ids=repr)
@pytest.mark.slow
def test_every_fine_tuner_covers_its_quantile_of_new_rows(tuner):
    y, new_y, held = MEAN + ERRORS, NEW_MEAN + NEW_ERRORS, np.arange(600) >= 450
    rows = 150 if isinstance(tuner, jdbn.FrozenPLSR) else 450  # those that set the level
    for level in (0.1, 0.9):
        config = jdbn.DBN(hidden=(8,), finetune=tuner, loss=Quantile(level))
        fits = [jdbn.fit(jax.random.key(s), INPUTS, y, config, validation=held) for s in range(3)]
        model, info = fits[0]
        predicted, exact = jdbn.predict(model, NEW), NEW_MEAN + stats.norm.ppf(level, scale=12)
        coverage = np.median([np.mean(new_y < jdbn.predict(one, NEW)) for one, _ in fits])
        standard_error = np.sqrt(level * (1 - level) / rows)
        assert coverage == pytest.approx(level, abs=3 * standard_error)
        ours, least = (mean_pinball_loss(new_y, p, alpha=level) for p in (predicted, exact))
        assert ours < 1.25 * least
        score = mean_pinball_loss(y[held], jdbn.predict(model, INPUTS[held]), alpha=level)
        assert info.score == pytest.approx(score, rel=1e-3)


@pytest.mark.slow
def test_huber_ignores_a_tenth_of_corrupt_targets():
    y = MEAN + ERRORS / 6 + 100 * (np.arange(600) % 10 == 0)
    huber, squared = (
        jdbn.fit(KEY, INPUTS, y, jdbn.DBN(hidden=(8,), loss=loss))[0] for loss in (Huber(), None)
    )
    assert rmse(jdbn.predict(huber, NEW), NEW_MEAN) < 2
    assert rmse(jdbn.predict(squared, NEW), NEW_MEAN) > 8  # the corruption moves the mean by 10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Huber(0.0), "delta"),
        (lambda: Huber(-1.0), "delta"),
        (lambda: Quantile(0.0), "level"),
        (lambda: Quantile(1.0), "level"),
        (lambda: jdbn.DBN(loss="huber"), "loss"),
        (lambda: jdbn.DBN(loss=Huber(), classes=2), "needs a categorical loss"),
    ],
)
def test_bad_settings_name_the_field(make, message):
    with pytest.raises(ValueError, match=message):
        make()
