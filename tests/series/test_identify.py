import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import jdbn
from jdbn import series
from jdbn.series.identify import config, orders

KEY = jax.random.key(0)


def late(u, delay):
    return np.pad(u, (delay, 0))[: len(u)]


@given(st.integers(0, 2**31 - 1), st.integers(0, 60), st.integers(0, 60), st.sampled_from([1, 4]))
def test_each_input_s_delay_is_found(seed, first, second, hold):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=(1000 // hold, 2)), hold, 0)
    drive = np.tanh(late(u[:, 0], first)) - late(u[:, 1], second) + 0.1 * rng.normal(size=1000)
    y = signal.lfilter([1], [1, -1.2, 0.5], drive)[:, None]
    y[rng.integers(1000, size=5)] = np.nan
    assert orders.estimated(u, y, np.arange(1000), 8).delay == (first, second)


def test_an_idle_input_has_no_delay_and_a_season_sets_the_order():
    rng = np.random.default_rng(0)
    y = signal.lfilter([1], np.r_[1, np.zeros(11), -0.8], rng.normal(size=1000))[:, None]
    assert orders.estimated(np.zeros((1000, 0)), y, np.arange(1000), 8) == ((), 12)
    assert orders.estimated(rng.normal(size=(1000, 1)), y, np.arange(1000), 8).delay[0] <= 3


@pytest.mark.slow
def test_a_short_record_of_a_delayed_plant(tmp_path):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 600)
    y = signal.lfilter([1], [1, -0.7], np.tanh(2 * late(u, 12)))
    model, info = jdbn.fit(KEY, u[:200], y[:200] + 0.02 * rng.normal(size=200), series.Identify())
    run = series.simulate(model, u[200:], y[200:220])
    assert np.std(run - y[200:]) < 0.05 * y.std()
    assert info.delay == (12,)
    assert {type(one) for one in info.candidates} == {jdbn.NARX, jdbn.StateSpace}
    assert info.score == info.scores.min()
    assert info.table().splitlines()[2] == f"| `{info.config!r}` | {info.score:.3g} | yes |"
    jdbn.save(tmp_path / "fit", (model, info))
    assert jdbn.load(tmp_path / "fit")[1].table() == info.table()


@jdbn.pytree
class Errs:
    errors: np.ndarray

    def along(self, record):
        return record.y + self.errors[:, None]


@pytest.mark.parametrize(("drifts", "states"), [(False, 6), (True, 2)])
def test_more_states_must_beat_fewer_by_more_than_chance(drifts, states):
    noise = np.random.default_rng(0).normal(size=3000)
    record = series.Identify().reader.read(noise, noise, validation=np.arange(3000) >= 2500)
    model = Errs(noise.cumsum() if drifts else noise)
    scores = {2: 1.5, 4: 1.2, 6: 1.0}
    trials = [config._Trial(jdbn.StateSpace(n), model, None, e) for n, e in scores.items()]
    assert config._chosen(trials, record).tolist() == [n == states for n in scores]


def test_too_short_a_record_and_a_transformation_are_refused():
    y = np.arange(30.0)
    with pytest.raises(ValueError, match="at least 30 training rows"):
        jdbn.fit(KEY, y, y, series.Identify())
    with pytest.raises(ValueError, match="runs on the host"):
        jax.jit(jdbn.fit)(KEY, y, y, series.Identify())
