"""Simulated nonlinear systems, in NumPy float64. They need no file and no extra."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jdbn.core import checks
from jdbn.data import convert
from jdbn.datasets.split import Split, split_rows

_STEPS = 10  # Runge-Kutta steps between two samples


def plant(seed: int = 0, *, train: int = 1000, test: int = 200) -> Split:
    """The plant of Narendra and Parthasarathy: y(t+1) from y(t), y(t-1) and u(t).

        y(t+1) = y(t) y(t-1) (y(t) + 2.5) / (1 + y(t)² + y(t-1)²) + u(t)

    Both runs start from rest. Training draws u uniformly from [-2, 2] with `seed`, and the test
    applies u = sin(2πt / 25).

    >>> plant().x_train.shape
    (1000, 3)
    """
    checks.count("seed", seed, least=0)
    _check_sizes(train, test)
    noise = np.random.default_rng(seed).uniform(-2, 2, train)
    sine = np.sin(2 * np.pi * np.arange(test) / 25)
    return Split(*_drive_plant(noise), *_drive_plant(sine))


def lorenz(start: Sequence[float] = (1, 1, 1), *, train: int = 1500, test: int = 900) -> Split:
    """The Lorenz system's second coordinate, from its last three samples, oldest first.

        x' = 10 (y - x),  y' = x (28 - z) - y,  z' = x y - 8 z / 3

    `start` is (x, y, z) at t = 0. Samples are 0.02 apart from t = 10, and the test rows follow
    the training rows.
    """
    _check_sizes(train, test)

    def slope(state: np.ndarray) -> np.ndarray:
        x, y, z = state.tolist()
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3])

    transient, lags = 500, 3
    path = _integrate(slope, _state(start, (3,)), 0.02, transient + lags + train + test)
    return _windows(path[transient:, 1], lags, train)


def mackey_glass(start: float = 1.2, *, train: int = 500, test: int = 500) -> Split:
    """The Mackey-Glass series: x(t+6) from x(t-18), x(t-12), x(t-6) and x(t).

        x'(t) = 0.2 x(t-17) / (1 + x(t-17)¹⁰) - 0.1 x(t)

    `start` is x(0), and x is zero before. There is a row for each whole t from 118, and the test
    rows follow the training rows.
    """
    _check_sizes(train, test)
    # Each Runge-Kutta stage reads the same stage one delay earlier, so nothing is interpolated.
    stages = deque([0.0] * 4 * _STEPS * 17)

    def slope(x: float) -> float:
        stages.append(x)
        delayed = stages.popleft()
        return 0.2 * delayed / (1 + delayed**10) - 0.1 * x

    path = _integrate(slope, float(_state(start, ())), 1.0, 118 + train + test + 6)
    return _windows(path[118 - 18 :], 4, train, spacing=6)


def _drive_plant(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y = np.zeros(len(u) + 2)
    for t, push in enumerate(u):
        before, now = y[t : t + 2]
        y[t + 2] = now * before * (now + 2.5) / (1 + now**2 + before**2) + push
    return np.column_stack([y[1:-1], y[:-2], u]), y[2:]


def _runge_kutta(slope: Callable[[Any], Any], state: Any, step: float) -> Any:
    k1 = slope(state)
    k2 = slope(state + step / 2 * k1)
    k3 = slope(state + step / 2 * k2)
    k4 = slope(state + step * k3)
    return state + step / 6 * (k1 + 2 * (k2 + k3) + k4)


def _integrate(slope: Callable[[Any], Any], state: Any, period: float, samples: int) -> np.ndarray:
    path = []
    for _ in range(samples):
        path.append(state)
        for _ in range(_STEPS):
            state = _runge_kutta(slope, state, period / _STEPS)
    return np.array(path)


def _windows(series: np.ndarray, lags: int, train: int, spacing: int = 1) -> Split:
    windows = sliding_window_view(series, lags * spacing + 1)[:, ::spacing]
    x, y = windows[:, :-1].copy(), windows[:, -1].copy()
    return split_rows(x, y, np.s_[:train], np.s_[train:])


def _state(start: Any, shape: tuple[int, ...]) -> np.ndarray:
    state = np.asarray(convert.numeric("start", start), float)
    if state.shape != shape or not np.isfinite(state).all():
        raise ValueError(f"start={start!r}: give finite numbers of shape {shape}")
    return state


def _check_sizes(train: int, test: int) -> None:
    checks.count("train", train)
    checks.count("test", test)
