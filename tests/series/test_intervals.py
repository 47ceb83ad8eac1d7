from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn import series
from jdbn.series import residuals
from jdbn.series.bounds import Bounds

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)


def interval(model, u, y, now=3000, steps=10, **settings):
    ends = series.forecast_interval(KEY, model, y[:now], steps, u[: now + steps], **settings)
    return np.asarray(ends)


def test_intervals_are_those_of_the_gaussian_plant(plant):
    u, y, model = plant
    response = (0.8 ** np.arange(1, 11) - 0.5 ** np.arange(1, 11)) / 0.3
    spread = 0.1 * np.sqrt(np.cumsum(response**2))
    # Each start has its own recent errors, so they are averaged out.
    starts = range(1000, 4000, 300)
    centres = [np.asarray(series.forecast(model, y[:t], 10, u[: t + 10])) for t in starts]
    found = [interval(model, u, y, t) - c for t, c in zip(starts, centres, strict=True)]
    low, high = np.mean(found, 0) / spread
    np.testing.assert_allclose((high - low) / 2, 1.645, rtol=0.1)
    np.testing.assert_allclose((high + low) / 2, 0, atol=0.2)


def test_intervals_widen_when_recent_errors_do(plant):
    u, y, model = plant
    noisy = y + np.random.default_rng(1).normal(size=4000)
    assert np.ptp(interval(model, u, noisy)[:, 0]) > 5 * np.ptp(interval(model, u, y)[:, 0])


def test_a_model_that_errs_less_on_its_past_gets_the_width_of_its_held_out_errors(plant):
    u, y, model = plant
    held_out = replace(model.residuals, errors=10 * model.residuals.errors)
    width = np.ptp(interval(replace(model, residuals=held_out), u, y)[:, 0])
    assert width == pytest.approx(2 * 1.645, rel=0.12)


def test_later_steps_change_no_earlier_interval_and_compile_nothing(plant, no_compilation):
    u, y, model = plant
    longer = interval(model, u, y)
    with no_compilation():
        np.testing.assert_array_equal(interval(model, u, y, steps=4), longer[:, :4])
        low, high = interval(model, u, y, level=0.5)
        interval(model, u, y, now=20)
    assert (longer[0] < low).all()
    assert (high < longer[1]).all()


def test_an_ensemble_covers_its_working_members_within_bounds(plant, committee):
    u, y, model = plant
    (low, high), (first, last) = interval(committee, u, y)[:, 0], interval(model, u, y)[:, 0]
    assert low == pytest.approx(first, abs=0.1)
    assert high == pytest.approx(last + 1, abs=0.1)
    bounded = replace(model, limits=Bounds((0.0,), (1.0,)))
    assert interval(bounded, u, y).min() == 0
    assert interval(bounded, u, y).max() == 1


def test_the_residuals_are_from_before_the_learner_trained_on_their_rows(plant):
    u, y, _ = plant
    model, info = jdbn.fit(KEY, u, y, jdbn.NARX(jdbn.Linear(), 2, 2, (0, 5)))
    errors = np.asarray(model.residuals.errors)[: int(model.residuals.count)]
    assert len(errors) == pytest.approx(4000 / 6, abs=5)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(float(info.score), rel=1e-5)


@given(st.integers(0, 99), st.sampled_from([0, 0.1, 0.5, 1]))
def test_kept_rows_are_whole_held_out_and_in_order(seed, share):
    rng = np.random.default_rng(seed)
    held, errors = rng.random(5000) < share, np.arange(5000.0)[:, None] * [1, -1]
    errors[rng.integers(5000, size=9), 1] = np.nan
    sample = residuals.kept(errors, held)
    rows, wanted = np.asarray(sample.errors)[: int(sample.count)], held & np.isfinite(errors[:, 1])
    assert len(rows) == min(wanted.sum(), 2048)
    assert wanted[rows[:, 0].astype(int)].all()
    assert (rows[:, 0] == -rows[:, 1]).all()
    assert (np.diff(rows[:, 0]) > 0).all()
    assert rows[-1:, 0].tolist() == np.flatnonzero(wanted)[-1:].tolist()
    padded = residuals.kept(np.pad(errors, ((0, 120), (0, 0))), np.pad(held, (0, 120)))
    np.testing.assert_array_equal(padded.errors, sample.errors)


def test_mistakes_are_named(plant):
    u, y, model = plant
    few = replace(model.residuals, count=np.float32(8))
    mistakes = {
        "fit it again": lambda: interval(replace(model, residuals=None), u, y),
        "kept 8 residuals": lambda: interval(replace(model, residuals=few), u, y),
        "level=90": lambda: interval(model, u, y, level=90),
        "starting values": lambda: interval(model, u, y, now=3),
        "steps=0": lambda: interval(model, u, y, steps=0),
    }
    for message, call in mistakes.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(series.DivergenceError):
        interval(replace(model, span=replace(model.span, centre=np.float32([np.nan]))), u, y)
