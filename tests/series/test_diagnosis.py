import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jdbn
from jdbn import series


def coloured(noise, pole):
    return np.convolve(noise, pole ** np.arange(100))[: len(noise)]


def with_errors(u, errors):
    """A record of the `plant` whose one-step errors are these."""
    y = errors.copy()
    for t in range(6, len(y)):
        y[t] += 1.3 * y[t - 1] - 0.4 * y[t - 2] + u[t, 0] - 0.5 * u[t - 1, 0] + 2 * u[t - 5, 1]
    return y


def test_the_true_model_passes_and_a_missed_lag_is_named(plant):
    u, y, model = plant
    result = series.diagnose(model, u, y)
    assert result.ok
    assert result.rows == 3994
    np.testing.assert_allclose(result.autocorrelation_band[1], 2.576 / np.sqrt(3993), rtol=0.05)

    noise = np.random.default_rng(1).normal(size=4000)
    result = series.diagnose(model, u, with_errors(u, noise + 0.75 * np.roll(u[:, 1], 12)))
    assert (result.white, result.independent) == (True, False)
    assert result.cross_correlation[12, 1, 0] == pytest.approx(0.6, abs=0.03)
    assert "with u1, most clearly at lag 12" in str(result)
    axes = jdbn.plot.diagnosis(result, figure=Figure()).axes
    axes[0].figure.savefig(io.BytesIO(), dpi=20)
    drawn = axes[2].collections[-1].get_offsets()
    np.testing.assert_array_equal(drawn, np.c_[result.lags, result.cross_correlation[:, 1, 0]])


def test_bands_hold_for_coloured_inputs_and_residuals(plant):
    rng, outside = np.random.default_rng(0), []
    for _ in range(20):
        *inputs, errors = (coloured(rng.normal(size=4000), 0.8) for _ in range(3))
        u = np.column_stack(inputs)
        result = series.diagnose(plant[2], u, with_errors(u, errors), level=0.9)
        assert not result.white
        outside.append(np.abs(result.cross_correlation) > result.cross_correlation_band)
    assert 0.06 < np.mean(outside) < 0.16  # bands for white noise would leave out 44 %


def test_bursts_of_white_residuals_pass(plant):
    u, _, model = plant
    rng, passed = np.random.default_rng(0), []
    for _ in range(20):
        errors = rng.normal(size=4000) * np.where(np.arange(4000) % 1000 < 60, 10, 1)
        passed.append(series.diagnose(model, u, with_errors(u, errors)).ok)
    assert sum(passed) >= 19


def test_no_pair_of_rows_spans_two_records_or_a_gap(plant):
    u, y, model = plant
    u, y = np.c_[u[:, 0], np.ones(4000)][:120], y[:120].copy()
    y[30] = np.nan
    parts = np.split(u, 2), np.split(y, 2)
    result = series.diagnose(model, *parts, lags=3)
    errors = [
        pd.Series(own - np.asarray(series.one_step(model, x, own)))
        for x, own in zip(*parts, strict=True)
    ]
    whole = pd.concat(errors)
    products = pd.concat([(e - whole.mean()) * (e.shift(3) - whole.mean()) for e in errors])
    assert result.rows == whole.count() == 105
    assert result.autocorrelation[3, 0] == pytest.approx(products.mean() / whole.var(ddof=0), 1e-4)
    assert not result.cross_correlation[:, 1].any()  # the constant input


def test_mistakes_are_named(plant):
    u, y, model = plant
    for settings, message in ({}, "only 14 rows"), ({"level": 95}, "level"), ({"lags": 0}, "lags"):
        with pytest.raises(ValueError, match=message):
            series.diagnose(model, u[:20], y[:20], **settings)
    with pytest.raises(ValueError, match="diagnose returned"):
        jdbn.plot.diagnosis(model)
