from dataclasses import replace

import jax
import numpy as np
import pytest

import jdbn
from jdbn import NARX, series
from jdbn.series import sensitivities
from jdbn.series.narx import horizon
from jdbn.series.narx.config import _design

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
rng = np.random.default_rng(0)


def test_the_normal_equations_are_those_of_the_differentiated_runs(x64, monkeypatch):
    monkeypatch.setattr(sensitivities, "_BLOCK", 700)
    monkeypatch.setattr(sensitivities, "_FEWEST_STEPS", 4)
    u, y = rng.normal(size=(60, 1)), rng.normal(size=(60, 2))
    y[25] = np.nan
    config = NARX(jdbn.RBF(centres=4, width=1.0, ridge=0.1), y_lags=2, u_lags=2)
    model, _ = jdbn.fit(KEY, u, y, config)
    record = config.reader.read(u, y)
    _, table = _design(KEY, record, model.lags, None, True)

    @jax.jit
    def both(model):
        problem = horizon.FreeRuns(model, record, table, 8)
        theta, weights = problem.start, table.weights
        slopes = jax.jacfwd(problem.outputs)(theta) * weights[:, None, None]
        slopes = slopes.reshape(120, -1)
        residual = (problem.data.y - problem.outputs(theta)).ravel()
        return problem.equations(theta, problem.data.loss, weights), (
            slopes.T @ slopes,
            slopes.T @ residual,
        )

    for ours, truth in zip(*both(model), strict=True):
        np.testing.assert_allclose(ours, truth, atol=1e-9)


def test_free_run_training_undoes_the_bias_of_noisy_outputs():
    u, clean = rng.uniform(-2, 2, 800), np.zeros(800)
    for t in range(1, 800):
        clean[t] = 0.9 * clean[t - 1] + np.tanh(u[t])
    y = clean + 0.7 * rng.normal(size=800)
    plain = NARX(jdbn.RBF(centres=12), y_lags=1)
    tuned = replace(plain, horizon=50, free_run=jdbn.LM(steps=20))
    result = jdbn.sweep(KEY, u, y, [plain, tuned], validation=np.arange(800) >= 600)
    runs = [series.simulate(result.model(i), u, clean[:1]) for i in range(2)]
    before, after = (np.sqrt(np.mean((run - clean)[600:] ** 2)) for run in runs)
    assert after < 0.6 * before

    # Both are ranked by free runs of 50 steps.
    for index in range(2):
        starts = range(599, 799, 50)
        runs = [series.simulate(result.model(index), u[t : t + 51], y[t])[1:] for t in starts]
        expected = np.sqrt(np.mean((np.concatenate(runs) - y[600:]) ** 2))
        assert result.scores[index, 0] == pytest.approx(expected, rel=1e-3)


def test_a_series_with_no_inputs_trains_on_free_runs():
    y = np.sin(np.arange(200) / 3)
    noisy = y + 0.2 * np.random.default_rng(0).normal(size=200)
    config = NARX(jdbn.DBN(2, None, None), y_lags=2, horizon=20, free_run=jdbn.LM(steps=5))
    model, _ = jdbn.fit(KEY, None, noisy, config)
    # Fitted one step ahead, the noise damps the sine away, and the error reaches one.
    assert np.abs(series.forecast(model, y[:180], 20) - y[180:]).max() < 0.6
    with pytest.raises(ValueError, match="same settings"):
        jdbn.fit(KEY, None, y, replace(config, y_lags=3), init=model)


def test_a_learner_with_no_network_is_refused(ridge, first_order):
    with pytest.raises(ValueError, match="horizon tunes a DBN"):
        jdbn.fit(KEY, *first_order, NARX(ridge, horizon=10))
