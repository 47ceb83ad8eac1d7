from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import jdbn
from jdbn import NARX, series

KEY = jax.random.key(0)
rng = np.random.default_rng(1)
NOISE = rng.normal(size=300)


@pytest.fixture(scope="module")
def narx(ridge):
    return NARX(ridge, y_lags=1, delay=1)


def same(first, second):
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.slow
def test_a_random_walk_scores_as_persistence_and_a_trend_is_followed():
    walk = NOISE.cumsum()
    _, info = jdbn.fit(KEY, None, walk, NARX())
    assert info.score == pytest.approx(float(info.persistence), rel=0.1)

    trend = 100 + 0.5 * np.arange(300) + 0.2 * NOISE
    model, _ = jdbn.fit(KEY, None, trend, NARX())
    expected = 100 + 0.5 * np.arange(300, 500)
    np.testing.assert_allclose(series.forecast(model, trend, 200), expected, atol=3)


def test_windows_that_touch_a_gap_are_left_out(narx, first_order):
    u, y = (values.copy() for values in first_order)
    y[100:103], u[200] = np.nan, np.nan
    model, info = jdbn.fit(KEY, u, y, narx)
    lost = [0, 100, 101, 102, 103, 201]
    assert info.rows == 300 - len(lost)
    assert np.flatnonzero(info.inner.weights + info.inner.validation == 0).tolist() == lost
    predicted = np.asarray(series.one_step(model, u, y))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [0, 101, 102, 103, 201]
    np.testing.assert_allclose(predicted[:101][1:], first_order[1][1:101], atol=1e-4)


def test_sparse_labels_train_a_soft_sensor(ridge):
    y = np.append(0, 2 * NOISE[:-1]) - NOISE
    sparse = np.where(np.arange(300) % 7 == 1, y, np.nan)
    model, info = jdbn.fit(KEY, NOISE, sparse, NARX(ridge, y_lags=0, u_lags=2))
    assert info.rows == 43
    for predicted in (jdbn.predict(model, NOISE), series.simulate(model, NOISE)):
        np.testing.assert_allclose(predicted, np.append(np.nan, y[1:]), atol=1e-4)
    gap = jdbn.predict(model, np.where(np.arange(300) == 5, np.nan, NOISE))
    assert np.flatnonzero(np.isnan(gap)).tolist() == [0, 5, 6]
    with pytest.raises(ValueError, match="reverses"):
        jdbn.predict(model, DAYS[::-1])
    with pytest.raises(ValueError, match="none of y if labels are sparse"):
        jdbn.fit(KEY, NOISE, sparse, NARX(ridge))


def test_a_fraction_is_drawn_as_blocks_of_time(narx, first_order):
    held = [
        np.asarray(jdbn.fit(key, *first_order, narx)[1].inner.validation) > 0
        for key in jax.random.split(KEY)
    ]
    assert (held[0] != held[1]).any()
    for mask in held:
        assert 45 <= mask.sum() <= 55
        assert (np.diff(mask.astype(int)) == 1).sum() <= 6


@pytest.mark.parametrize("argument", ["weights", "validation"])
def test_rows_that_are_held_out_reach_the_model_not_even_as_lags(narx, first_order, argument):
    held = (np.arange(300) >= 100) & (np.arange(300) < 150)
    options = {argument: ~held if argument == "weights" else held}
    wild = [np.where(held, 1e6 * NOISE, values) for values in first_order]
    models = [jdbn.fit(KEY, *record, narx, **options)[0] for record in (first_order, wild)]
    # The errors on named validation rows are kept for intervals, and change no prediction.
    same(*(replace(m, residuals=None) if "validation" in options else m for m in models))


def test_no_lag_crosses_from_one_record_to_the_next(narx, first_order):
    us, ys = ([values[200:], values[:200]] for values in first_order)
    model, info = jdbn.fit(KEY, us, ys, narx)
    assert (info.rows, info.score < 1e-4) == (298, True)
    assert [len(part) for part in series.one_step(model, us, ys)] == [100, 200]
    _, info = jdbn.fit(KEY, us[0], ys[0], narx, validation=(us[1], ys[1]))
    assert np.count_nonzero(info.inner.validation) == 199
    assert info.score < 1e-4


def test_lists_and_dated_frames_give_the_same_model(narx, first_order):
    u, y = first_order
    expected = series.one_step(jdbn.fit(KEY, u, y, narx)[0], u, y)
    dates = pd.date_range("2020-01-31", periods=300, freq="ME")
    frames = pd.DataFrame({"u": u}, dates), pd.Series(y, dates, dtype="Float64")
    for record in (frames, (u.tolist(), y.tolist()), (u[:, None].tolist(), y)):
        same(series.one_step(jdbn.fit(KEY, *record, narx)[0], *record), expected)


DAYS = pd.Series(NOISE, pd.date_range("2020-01-01", periods=300))


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (None, DAYS.drop(DAYS.index[9]), "skips.*asfreq"),
        (None, DAYS.drop(DAYS.index[9]).to_period("D"), "skips"),
        (None, DAYS[::-1], "reverses"),
        (None, pd.Series(NOISE).drop(9), "reset_index"),
        (DAYS.shift(1, "D"), DAYS, "different indexes"),
        (NOISE[1:], NOISE, "u has 299 rows and y 300"),
        ([NOISE], [NOISE, NOISE], "2 records"),
        (None, np.append(NOISE, np.inf), "infinity.*row 300"),
        (None, DAYS.set_axis(DAYS.index.strftime("%d/%m/%Y")), "times as text"),
        (pd.DataFrame({"a": NOISE, "b": np.nan}), NOISE, "only NaN in column 'b'"),
        (None, NOISE[:4], "none of the 4 rows"),
        (None, [], "no rows"),
        (NOISE, None, "y is None"),
    ],
)
def test_bad_series_are_named(u, y, message):
    with pytest.raises(ValueError, match=message):
        jdbn.fit(KEY, u, y, NARX())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"y_lags": -1}, "y_lags"),
        ({"horizon": 0}, "horizon"),
        ({"free_run": jdbn.Backprop()}, "only jdbn.LM"),
        ({"config": jdbn.DBN(classes=2)}, "classifier"),
        ({"decompose": jdbn.emd.EMD(), "y_lags": 200}, "window of 128"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        NARX(**settings)


@pytest.mark.core
@pytest.mark.slow
def test_a_member_with_padded_lags_is_the_model_alone(x64, tmp_path):
    u = NOISE[:200].reshape(100, 2)
    y = np.tanh(u[:, 0] * np.roll(u[:, 1], 1)) + 0.01 * NOISE[200:]
    config = jdbn.DBN(hidden=(4,), pretrain=None, finetune=jdbn.LM(steps=5), skip=False)
    small = NARX(config, y_lags=1, u_lags=2)
    alone, info = jdbn.fit(KEY, u, y, small)
    batch = jdbn.stack([small, NARX(replace(config, hidden=(6,)), y_lags=3, u_lags=3)])
    models, infos = jax.vmap(jdbn.fit, (None, None, None, 0))(KEY, u, y, batch)
    assert infos.rows.tolist() == [99, 97]
    assert infos.score[0] == pytest.approx(float(info.score), rel=1e-6)
    jdbn.save(tmp_path / "batch.npz", models)
    member = jdbn.trim(jax.tree.map(lambda leaf: leaf[0], jdbn.load(tmp_path / "batch.npz")))
    runs = [series.simulate(model, u, y[:1]) for model in (member, alone)]
    np.testing.assert_allclose(*runs, atol=1e-6)


def test_a_soft_sensor_from_a_sweep_over_lags_needs_no_y(ridge, first_order):
    u, y = first_order
    result = jdbn.sweep(KEY, u, y, [NARX(ridge, y_lags=0), NARX(ridge, y_lags=2)])
    sensor = result.model(0)
    expected = series.one_step(sensor, u, y)
    assert np.isfinite(expected).all()
    for predict in jdbn.predict, series.one_step, series.simulate:
        np.testing.assert_allclose(predict(sensor, u), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="reads past values of y"):
        jdbn.predict(result.model(1), u)


def test_a_sweep_ranks_lags_on_the_end_of_the_record(ridge):
    y = NOISE + 0.0
    for t in range(3, 300):
        y[t] += 0.9 * y[t - 3]
    configs = [NARX(ridge, y_lags=lags) for lags in (1, 3)]
    result = jdbn.sweep(KEY, None, y, configs)
    assert result.best_index()[0] == 1
    assert np.flatnonzero(result.held_out[0]).tolist() == list(range(251, 300))
    errors = [np.asarray(series.one_step(result.model(i), None, y)) - y for i in range(2)]
    for scores, first in ((result.scores, 251), (result.evaluate(None, y), 3)):
        expected = [np.sqrt(np.mean(error[first:] ** 2)) for error in errors]
        np.testing.assert_allclose(scores[:, 0], expected, rtol=1e-4)

    lengths = jdbn.sweep(KEY, None, y, configs, score=lambda model, u, y: len(y)).scores
    assert lengths.tolist() == [[49], [49]]
    folds = jdbn.sweep(KEY, None, y, configs, folds=3).held_out
    np.testing.assert_array_equal(folds.argmax(0), np.arange(300) // 100)
    with pytest.raises(ValueError, match="mix series and tables"):
        jdbn.sweep(KEY, NOISE, y, [*configs, jdbn.DBN()])


def test_an_ensemble_may_stand_on_either_side(narx, ridge, first_order):
    for config in (jdbn.Ensemble(narx, 2), replace(narx, config=jdbn.Ensemble(ridge, 2))):
        model, _ = jdbn.fit(KEY, *first_order, config)
        run = series.simulate(model, np.ones(4), [0])
        np.testing.assert_allclose(run, [0, 1, 1.5, 1.75], atol=1e-4)


@pytest.mark.slow
def test_white_noise_cannot_be_forecast_through_a_decomposition(ridge):
    noise = np.random.default_rng(2).normal(size=1000)
    config = NARX(ridge, decompose=jdbn.emd.MEEMD(window=48, modes=3, sifts=4, trials=4, order=4))
    result = series.backtest(KEY, None, noise, config)
    assert abs(result.r2) < 0.06
