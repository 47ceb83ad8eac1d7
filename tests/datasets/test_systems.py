import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from jdbn import datasets

TIGHT = {"method": "DOP853", "rtol": 1e-12, "atol": 1e-13}


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 40))
def test_plant_runs_its_equation_from_rest(seed, train, test):
    data = datasets.plant(seed, train=train, test=test)
    for x, y, rows in (*data[:2], train), (*data[2:], test):
        now, before, u = x.T
        assert y.shape == (rows,)
        np.testing.assert_allclose(y, now * before * (now + 2.5) / (1 + now**2 + before**2) + u)
        np.testing.assert_array_equal(now, np.r_[0, y][:rows])
        np.testing.assert_array_equal(before, np.r_[0, 0, y][:rows])


def test_plant_inputs():
    data = datasets.plant()
    quartiles = np.quantile(data.x_train[:, 2], [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [-2, -1, 0, 1, 2], atol=0.15)
    np.testing.assert_allclose(data.x_test[:, 2], np.sin(2 * np.pi * np.arange(200) / 25))
    np.testing.assert_array_equal(data.y_train, datasets.plant(0).y_train)
    assert not np.array_equal(data.y_train, datasets.plant(1).y_train)


@pytest.mark.parametrize("start", [(1, 1, 1), (1.1, 0.9, 1)])
def test_lorenz_follows_scipy_until_chaos_parts_them(start):
    def slope(_, s):
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    times = 10 + 0.02 * np.arange(203)
    y = solve_ivp(slope, (0, times[-1]), start, t_eval=times, **TIGHT).y[1]
    data = datasets.lorenz(start, train=150, test=50)
    lags = np.column_stack([y[:-3], y[1:-2], y[2:-1]])
    np.testing.assert_allclose(np.vstack([data.x_train, data.x_test]), lags, atol=1e-4)
    np.testing.assert_allclose(np.r_[data.y_train, data.y_test], y[3:], atol=1e-4)


@pytest.mark.parametrize("start", [1.2, 0.8])
def test_mackey_glass_follows_the_method_of_steps(start):
    def slope(t, x, past):
        return 0.2 * past(t) / (1 + past(t) ** 10) - 0.1 * x

    x, past = [start], np.zeros_like
    for _ in range(20):
        past = solve_ivp(slope, (0, 17), x[-1:], args=(past,), dense_output=True, **TIGHT).sol
        x.extend(past(np.arange(1, 18))[0])
    x, t = np.array(x), np.arange(118, 318)
    data = datasets.mackey_glass(start, train=100, test=100)
    lags = x[t[:, None] - [18, 12, 6, 0]]
    np.testing.assert_allclose(np.vstack([data.x_train, data.x_test]), lags, atol=1e-6)
    np.testing.assert_allclose(np.r_[data.y_train, data.y_test], x[t + 6], atol=1e-6)


@pytest.mark.parametrize(
    ("system", "train", "test", "columns"),
    [("plant", 1000, 200, 3), ("lorenz", 1500, 900, 3), ("mackey_glass", 500, 500, 4)],
)
def test_default_sizes(system, train, test, columns):
    data = getattr(datasets, system)()
    assert [part.shape for part in data] == [(train, columns), (train,), (test, columns), (test,)]
    assert all(part.dtype == np.float64 for part in data)


@pytest.mark.parametrize(
    ("system", "name", "value"),
    [
        ("plant", "seed", -1),
        ("plant", "train", 0),
        ("lorenz", "test", 2.5),
        ("lorenz", "start", (1, 1)),
        ("mackey_glass", "start", np.nan),
    ],
)
def test_bad_arguments_are_named(system, name, value):
    with pytest.raises(ValueError, match=f"{name}=.*give"):
        getattr(datasets, system)(**{name: value})
