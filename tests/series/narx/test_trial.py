"""What the default does where one-step training on the past says little."""

import jax
import numpy as np
import pytest

import jdbn
from jdbn import NARX, series

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
TRAIN = 600


def rmse(a, b):
    return np.sqrt(np.nanmean((np.asarray(a, float) - b) ** 2))


def plant(step, seed=0, noise=0.02):
    rng = np.random.default_rng(seed)
    u, y = rng.normal(size=900), np.zeros(900)
    for t in range(1, 900):
        y[t] = step(y[t - 1], u[t]) + noise * rng.normal()
    return u, y


def fit(u, y, seed=0):
    return jdbn.fit(jax.random.key(seed), u[:TRAIN], y[:TRAIN], NARX())


def settling(y, u):
    return 0.7 * y + np.tanh(2 * u)


@jdbn.pytree
class Unstable:
    """A learner of a series whose feedback is too strong."""

    def fit(self, key, data):
        return self, jdbn.rbm.CDInfo(np.True_, np.float32(0), np.zeros(0))

    def predict(self, x):
        return 0.2 * x[:, 0] + x[:, -1]


def test_a_sound_learner_is_kept_and_its_free_run_is_reported():
    u, y = plant(settling)
    model, info = fit(u, y)
    run = series.simulate(model, u[:TRAIN], y[:4])
    assert not model.fallback
    assert info.simulation == pytest.approx(rmse(run[4:], y[4:TRAIN]), rel=1e-3)


def test_the_linear_model_runs_free_for_a_learner_that_diverges_but_not_one_step():
    u, y = plant(lambda y, u: 0.5 * y + u, noise=0)
    model, info = jdbn.fit(KEY, u, y, NARX(Unstable(), y_lags=1))
    assert model.fallback
    assert info.simulation < 1e-4
    np.testing.assert_allclose(series.simulate(model, u, y[:1]), y, atol=1e-3)
    np.testing.assert_allclose(series.one_step(model, u, y)[1:], 1.2 * y[:-1] + u[1:], atol=1e-5)


def test_a_chaotic_series_keeps_its_learner():
    u, y = np.zeros(900), np.full(900, 0.3)
    for t in range(1, 900):
        y[t] = 3.9 * y[t - 1] * (1 - y[t - 1])
    model, _ = fit(u, y)
    assert not model.fallback
    assert rmse(series.one_step(model, u, y)[TRAIN:], y[TRAIN:]) < 1e-3


@pytest.mark.parametrize("trend", [0, 0.3, -2])
def test_an_integrator_is_simulated_wherever_it_goes(trend):
    for seed in range(3):
        u, y = plant(lambda y, u: y + trend + np.tanh(2 * u), seed)
        run = series.simulate(fit(u, y, seed)[0], u[TRAIN:], y[TRAIN : TRAIN + 4])
        assert rmse(run, y[TRAIN:]) < 2  # the noise alone gives 0.25, and the linear model 5


def test_the_linear_model_takes_over_at_a_level_never_seen():
    u, y = plant(settling)
    model, _ = fit(u, y)
    x = np.column_stack([np.roll(y, lag) for lag in (1, 2, 3, 4)] + [u, np.ones(900)])
    line = np.linalg.lstsq(x[4:TRAIN], y[4:TRAIN])[0]
    expected = (x + 30 * np.array([1, 1, 1, 1, 0, 0])) @ line
    np.testing.assert_allclose(series.one_step(model, u, y + 30)[4:], expected[4:], atol=0.3)


def test_one_outlier_in_a_series_is_harmless():
    u, y = plant(settling)
    clean, slipped = rmse(series.one_step(fit(u, y)[0], u, y)[TRAIN:], y[TRAIN:]), y.copy()
    slipped[300] = 1e4
    assert rmse(series.one_step(fit(u, slipped)[0], u, y)[TRAIN:], y[TRAIN:]) < 1.3 * clean


def test_an_input_that_was_only_rounding_cannot_blow_up_a_run():
    u, y = plant(lambda y, u: 0.7 * y, noise=1)
    assert rmse(series.one_step(fit(1e-17 * u, y)[0], u, y), y) < 1.1


def test_rows_with_no_label_set_the_scale_of_a_soft_sensor():
    u, y = plant(settling)
    labelled = np.arange(900) % 10 == 0
    config = NARX(jdbn.DBN((2,), finetune=None), y_lags=0)
    model, info = jdbn.fit(KEY, u + 5 * ~labelled, np.where(labelled, y, np.nan), config)
    assert info.rows == 90
    assert model.model.inputs.centre[0] == pytest.approx(np.median(u + 5 * ~labelled), abs=0.01)


def test_the_reactor_is_simulated_in_every_seed(data_file):
    record = np.loadtxt(data_file("cstr.dat"))
    u, y = record[:, 1], record[:, 2:]
    for seed in range(10):
        model, _ = jdbn.fit(jax.random.key(seed), u[:5000], y[:5000], NARX())
        assert rmse(series.simulate(model, u[5000:], y[5000:5020])[:, 0], y[5000:, 0]) < 0.005
