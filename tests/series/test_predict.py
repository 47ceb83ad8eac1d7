import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jdbn
from jdbn import NARX, series

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def model(ridge, first_order):
    return jdbn.fit(KEY, *first_order, NARX(ridge, y_lags=1, delay=1))[0]


@pytest.mark.core
def test_the_free_run_follows_from_the_starting_values_alone(model):
    for start in ([0], 0.0):
        run = series.simulate(model, np.ones(4), start)
        np.testing.assert_allclose(run, [0, 1, 1.5, 1.75], atol=1e-4)
    for u in (np.ones(4), np.ones(3)):  # the last input is never read
        np.testing.assert_allclose(series.forecast(model, [0], 3, u), [1, 1.5, 1.75], atol=1e-4)


def test_a_free_run_is_differentiable_and_maps(model):
    slopes = jax.grad(lambda u, start: series.simulate(model, u, [start])[-1], (0, 1))
    by_input, by_start = slopes(jnp.ones(4), 0.0)
    np.testing.assert_allclose(by_input, [0.25, 0.5, 1, 0], atol=1e-4)
    np.testing.assert_allclose(by_start, 0.125, atol=1e-4)
    runs = jax.vmap(series.simulate, (None, 0, None))(model, np.outer([1, 2], np.ones(4)), [0.0])
    np.testing.assert_allclose(runs[:, -1], [1.75, 3.5], atol=1e-4)


def test_gaps_leave_gradients_finite(model, first_order):
    u, y = first_order
    y = np.where(np.arange(300) == 50, np.nan, y)
    slopes = jax.grad(lambda m: jnp.nansum(series.one_step(m, u, y)))(model)
    assert np.isfinite(slopes.model.layer.w).all()


def test_divergence_is_reported(ridge):
    y = 1.02 ** np.arange(300)
    model, _ = jdbn.fit(KEY, None, y, NARX(ridge, y_lags=1))
    with pytest.raises(series.DivergenceError, match=r"diverged after 34. steps") as raised:
        series.forecast(model, y, 400)
    traced = jax.jit(lambda m: series.forecast(m, y, 400))(model)
    np.testing.assert_allclose(traced, raised.value.run, rtol=1e-3)
    np.testing.assert_allclose(traced[:300], 1.02 ** np.arange(300, 600), rtol=0.01)
    assert np.isnan(traced[350:]).all()


def test_several_inputs_and_outputs_are_matched_by_name(ridge):
    u = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    y = np.zeros((100, 2))
    for t in range(1, 100):
        y[t] = [[0.5, 0.2], [-0.3, 0.6]] @ y[t - 1] + u.to_numpy()[t] * [1, -2]
    frame = pd.DataFrame(y, columns=["p", "q"])
    model, _ = jdbn.fit(KEY, u, frame, NARX(ridge, y_lags=1))
    for start in (frame[["q", "p"]][9:10], frame.iloc[9][::-1]):
        run = series.simulate(model, u[["b", "a"]][9:], start)
        np.testing.assert_allclose(run, y[9:], atol=1e-3)
    dated = [table.set_axis(pd.date_range("2020-01-01", periods=100)) for table in (u, frame)]
    with pytest.raises(ValueError, match="y and then u skips"):
        series.forecast(model, dated[1][:80], 10, dated[0][90:])
    with pytest.raises(ValueError, match="different indexes"):
        series.simulate(model, dated[0][50:], dated[1][:50])
    np.testing.assert_allclose(series.forecast(model, y[:90], 10, u[90:]), y[90:], atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: series.simulate(m, np.ones(4)), "at least 1 starting"),
        (lambda m: series.simulate(m, [1, np.nan, 1], [0]), "row 2 lacks"),
        (lambda m: series.simulate(m, np.ones(2), np.ones(3)), "y_start has 3 rows"),
        (lambda m: series.simulate(m, np.ones((4, 2)), [0]), "u has 2 columns"),
        (lambda m: series.forecast(m, np.ones(9), 3, np.ones(3)), "u has 3 rows"),
        (lambda m: series.forecast(m, np.ones(9), 3), "u is None"),
        (lambda m: series.one_step(m, np.ones(9)), "y is None"),
        (lambda m: series.one_step((m, None), None, [1]), r"returns \(model, info\)"),
        (lambda m: jdbn.predict(m, np.ones(9)), "series.one_step"),
    ],
)
def test_bad_calls_are_named(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


def test_a_backtest_agrees_with_forecasts_made_one_by_one(ridge):
    y = np.sin(np.arange(120) / 3) + 0.3 * np.random.default_rng(0).normal(size=120)
    config = NARX(ridge)
    result = series.backtest(KEY, None, y, config, train=0.5, steps=3, folds=2)
    rows, expected = np.r_[62:90, 92:120], []
    for t in rows:
        model, _ = jdbn.fit(KEY, None, y[: t // 30 * 30], config)
        expected.append(series.forecast(model, y[t - 6 : t - 2], 3)[-1])
    np.testing.assert_allclose(result.predictions[rows], expected, atol=1e-4)
    rmse = metrics.root_mean_squared_error
    truth = [
        *(f(y[rows], expected) for f in (rmse, metrics.mean_absolute_error, metrics.r2_score)),
        1 - rmse(y[rows], expected) / rmse(y[rows], y[rows - 3]),
    ]
    np.testing.assert_allclose([result.rmse, result.mae, result.r2, result.skill], truth, 1e-3)
    assert result.rows == 56
    assert abs(result.linear_skill) < 0.02


@pytest.mark.parametrize(("steps", "delay"), [(1, 0), (4, 0), (4, 2), (2, 3)])
def test_a_backtest_holds_inputs_unless_they_are_known(ridge, first_order, steps, delay):
    u, y = first_order
    config, row = NARX(ridge, y_lags=1, u_lags=2, delay=delay), len(y) - 1
    held = np.where(np.arange(len(u)) > row - steps, u[row - steps], u)
    for inputs, known in (held, False), (u, True):
        result = series.backtest(KEY, u, y, config, steps=steps, known_inputs=known)
        expected = series.forecast(result.model, y[: row - steps + 1], steps, inputs)[-1]
        assert result.predictions[row] == pytest.approx(float(expected), abs=1e-4)


def test_too_few_starting_values_are_refused_under_jit(ridge, first_order):
    u, y = first_order
    model, _ = jdbn.fit(KEY, u, y, NARX(ridge, y_lags=2))
    with pytest.raises(ValueError, match="at least 2 starting values"):
        jax.jit(series.simulate)(model, u, y[:1])


def test_predict_std_of_a_forecaster_has_one_error_whose_remedy_works(ridge, first_order):
    _, y = first_order
    model, _ = jdbn.fit(KEY, None, y, jdbn.Ensemble(NARX(ridge, y_lags=2), members=2))
    for x in y, None:
        with pytest.raises(ValueError, match=r"reads past values of y.*vmap"):
            jdbn.predict_std(model, x)
    assert jax.vmap(lambda one: series.forecast(one, y, 3))(model.members).std(0).all()
