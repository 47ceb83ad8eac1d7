"""Chosen lags, a delay for each input, and bounds."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn import NARX, series
from jdbn.data.schema import Schema

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
U, Y = rng.normal(size=(300, 2)).astype("f"), rng.normal(size=(300, 1)).astype("f")
U[41, 1] = Y[70, 0] = np.nan
WIDEST = NARX(y_lags=(1, 2, 9), u_lags=(0, 1, 4), delay=(0, 6))
TABLE = jax.jit(lambda lags: (lags.table(*lags.pasts(U, Y)), lags.complete(U, Y)))


def run(u, y, low=-np.inf):
    """y continued by y(t) = 0.5 y(t-2) + 0.3 y(t-7) + u0(t-1) - u1(t-6)."""
    y = list(y)
    for t in range(len(y), len(u)):
        y.append(max(0.5 * y[t - 2] + 0.3 * y[t - 7] + u[t - 1, 0] - u[t - 6, 1], low))
    return np.array(y)


@pytest.fixture(scope="module")
def fitted(ridge):
    u = np.random.default_rng(1).normal(size=(300, 2))
    y = run(u, np.ones(7))
    y[100] = np.nan
    config = NARX(ridge, y_lags=(2, 7), u_lags=(0, 2), delay=(1, 4), bounds=(-1, None))
    return u, y, config, *jdbn.fit(KEY, u, y, config)


@given(
    st.sets(st.integers(1, 9), max_size=3),
    st.sets(st.integers(0, 4), min_size=1, max_size=3),
    st.tuples(st.integers(0, 6), st.integers(0, 6)),
)
def test_the_table_is_that_of_shifted_columns(y_lags, u_lags, delay):
    columns = [pd.Series(Y[:, 0]).shift(lag) for lag in sorted(y_lags)]
    columns += [pd.Series(U[:, i]).shift(delay[i] + lag) for lag in sorted(u_lags) for i in (0, 1)]
    expected, config = (
        np.column_stack(columns),
        NARX(y_lags=[*y_lags], u_lags=[*u_lags], delay=delay),
    )
    lags = NARX.padded([config, WIDEST])[0].lags_for(Schema(2))
    table, complete = TABLE(lags)
    np.testing.assert_array_equal(table, np.pad(expected, ((0, 0), (0, 9 - expected.shape[1]))))
    for found in complete, lags.trimmed().complete(U, Y), config.lags_for(Schema(2)).complete(U, Y):
        np.testing.assert_array_equal(found, np.isfinite(expected).all(1))


def test_only_the_lags_that_are_read_must_be_present(fitted):
    u, y, _, model, info = fitted
    predicted = np.asarray(series.one_step(model, u, y))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [*range(7), 102, 107]
    assert info.rows == 300 - 7 - 3
    both = np.isfinite(predicted + y)
    np.testing.assert_allclose(predicted[both], np.maximum(y[both], -1), atol=1e-3)
    with pytest.raises(ValueError, match="row 107 lacks"):
        series.forecast(model, y[:103], 5, u[:107])


def test_a_saved_model_runs_free_within_its_bounds(fitted, tmp_path):
    u, y, config, model, _ = fitted
    jdbn.save(tmp_path / "model.npz", (model, NARX(y_lags=(2, 7), bounds=config.bounds)))
    model, loaded = jdbn.load(tmp_path / "model.npz")
    assert loaded == NARX(y_lags=[7, 2], bounds=[-1, None])
    expected = run(u[:60], y[:7], low=-1)
    assert (expected == -1).any()
    np.testing.assert_allclose(series.simulate(model, u[:60], y[:7]), expected, atol=1e-3)
    np.testing.assert_allclose(series.forecast(model, y[:7], 53, u[:59]), expected[7:], atol=1e-3)


def test_a_sweep_over_lags_and_delays_gives_each_model_as_it_is_alone(fitted, ridge):
    u, y, *_ = fitted
    configs = [NARX(ridge, 3, 1, 0), NARX(ridge, (2, 7), 1, (1, 6)), NARX(ridge, (2, 7), 1, 1)]
    result = jdbn.sweep(KEY, u, y, configs)
    assert result.best_index()[0] == 1
    model = result.model(1)
    assert repr(model.lags) == "Lags(y=(2, 7), u=1, delay=(1, 6))"
    np.testing.assert_allclose(series.forecast(model, y[:7], 53, u[:59]), y[7:60], atol=1e-3)
    state = series.start(model, u[:7], y[:7])
    assert series.step(model, state, u[7])[1] == pytest.approx(y[7], abs=1e-3)


def test_the_levels_of_a_category_share_its_delay():
    frame = pd.DataFrame({"mode": pd.Categorical(["a", "b"]), "flow": [1.0, 2.0]})
    schema = Schema.of(frame, None).with_levels(frame)
    names = (
        NARX(y_lags=range(1, 4, 2), delay=np.array([2, 0]))
        .lags_for(schema)
        .names(schema, Schema(1))
    )
    assert names == ("y[t-1]", "y[t-3]", "mode=a[t-2]", "mode=b[t-2]", "flow[t]")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"y_lags": (0, 1)}, r"y_lags\[0\]=0"),
        ({"y_lags": (1, 1)}, "each lag once"),
        ({"u_lags": [0.5]}, "whole number"),
        ({"delay": (1, -1)}, r"delay\[1\]=-1"),
        ({"delay": (1, 2, 3)}, "u has 2 column"),
        ({"bounds": 0}, r"give \(low, high\)"),
        ({"bounds": (1, 0)}, "below its high"),
        ({"bounds": (np.nan, None)}, "below its high"),
        ({"bounds": ([0, 0], None)}, "y has 1 output"),
        ({"decompose": jdbn.emd.EMD(), "y_lags": (1, 200)}, "window of 128"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        jdbn.fit(KEY, U, Y, NARX(jdbn.Linear(), **settings))
