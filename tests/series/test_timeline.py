"""Which indexes of time are accepted, and which calls they make wrong."""

import jax
import numpy as np
import pandas as pd
import pytest

import jdbn
from jdbn import NARX, series
from jdbn.series import reading, timeline

KEY = jax.random.key(0)
ROWS = np.arange(300)
WEEKDAYS = pd.DatetimeIndex(pd.bdate_range("2020", periods=300).values)
DAYS = pd.date_range("2020", periods=300)


def on(index):
    return pd.Series(np.sin(np.arange(len(index))), index)


@pytest.mark.parametrize(
    ("index", "seconds"),
    [
        (WEEKDAYS, 86400),
        (WEEKDAYS.to_period("D"), 86400),
        (pd.to_datetime(ROWS / 3, unit="s"), 1 / 3),
        (pd.to_datetime(1.7e9 + 0.1 * ROWS, unit="s"), 0.1),
        (pd.to_timedelta(0.1 * ROWS, unit="s"), 0.1),
        (pd.to_timedelta(ROWS, unit="s").astype("duration[ns][pyarrow]"), 1),
        (DAYS.astype("timestamp[ns][pyarrow]"), 86400),
        (pd.DatetimeIndex(list(DAYS.tz_localize("Europe/Oslo"))), 86400),
        (pd.Index(DAYS.date), 86400),
        (pd.period_range("2000", periods=300, freq="M"), 31 * 86400),
        (pd.MultiIndex.from_product([["Oslo"], DAYS]), 86400),
    ],
)
def test_even_indexes_are_accepted_with_their_step(index, seconds):
    assert timeline.step("y", on(index)) == pytest.approx(seconds, rel=0.01)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (WEEKDAYS.delete(40), r"asfreq\('B'\)"),
        (DAYS.delete(40), r"asfreq\('D'\)"),
        (pd.date_range("2020", periods=300, freq="h").delete(40), r"asfreq\(\.\.\.\)"),
        (pd.MultiIndex.from_product([DAYS, ["Oslo", "Bergen"]]), "mix several series"),
        (pd.MultiIndex.from_product([[1, 2], DAYS]), "mix several series"),
    ],
)
def test_uneven_indexes_get_advice_that_keeps_the_rows(index, message):
    with pytest.raises(ValueError, match=message):
        timeline.step("y", on(index))


def test_one_instant_in_two_zones_is_one_row(ridge):
    u = on(DAYS.tz_localize("UTC"))
    y = u.tz_convert("Asia/Tokyo")
    model, _ = jdbn.fit(KEY, u, y, NARX(ridge, y_lags=1))
    np.testing.assert_allclose(series.forecast(model, y[:290], 10, u[290:]), y[290:], atol=1e-3)


@pytest.mark.parametrize(
    "index", [DAYS, WEEKDAYS, DAYS.to_period(), pd.RangeIndex(300), pd.to_timedelta(ROWS, "s")]
)
def test_future_inputs_must_follow_y(ridge, index):
    y = on(index)
    model, _ = jdbn.fit(KEY, y, y, NARX(ridge, y_lags=1))
    past = y.iloc[:290]
    np.testing.assert_allclose(series.forecast(model, past, 10, y.iloc[290:]), y[290:], atol=1e-3)
    for stale in (y.iloc[:10], y.iloc[280:290]):
        with pytest.raises(ValueError, match="y and then u"):
            series.forecast(model, past, 10, stale)


def test_a_model_refuses_another_sampling_rate(ridge):
    model, _ = jdbn.fit(KEY, None, on(DAYS), NARX(ridge))
    hourly = on(pd.date_range("2020", periods=300, freq="h"))
    with pytest.raises(ValueError, match=r"row every 1:00:00.*every 1 day"):
        series.forecast(model, hourly, 3)
    with pytest.raises(ValueError, match="row every"):
        series.one_step(model, None, hourly)
    with pytest.raises(ValueError, match="row every"):
        jdbn.fit(KEY, None, [on(DAYS), hourly], NARX(ridge))


@pytest.mark.parametrize("count", [2, 5, 50])
def test_lists_of_numbers_are_rows_and_arrays_are_records(count):
    table = np.ones((count, 20))
    assert not reading.several(table.tolist())
    assert reading.several(list(table))
    assert reading.several(table[..., None].tolist())
