"""Simulated nonlinear systems, in NumPy float64. They need no download or optional package."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jdbn.core import checks
from jdbn.data import convert
from jdbn.datasets.split import Split, split_rows

# Runge-Kutta steps for each sample. The systems are chaotic, so changing it changes the data.
_STEPS = 10


def plant(seed: int = 0, *, train: int = 1000, test: int = 200) -> Split:
    """The plant of Narendra and Parthasarathy: predict y(t+1) from y(t), y(t-1) and u(t).

        y(t+1) = y(t) y(t-1) (y(t) + 2.5) / (1 + y(t)² + y(t-1)²) + u(t)

    Both runs start from rest. The training input u is uniform on [-2, 2], and the test input is
    u = sin(2πt / 25).

    Args:
        seed: The seed of the training input.
        train: The number of training rows.
        test: The number of test rows.

    Returns:
        A `Split` whose columns are y(t), y(t-1) and u(t), and whose target is y(t+1).

    References:
        Narendra and Parthasarathy, "Identification and control of dynamical systems using neural
        networks" (1990).

    >>> plant().x_train.shape
    (1000, 3)
    """
    checks.count("seed", seed, least=0)
    _check_sizes(train, test)
    noise = np.random.default_rng(seed).uniform(-2, 2, train)
    sine = np.sin(2 * np.pi * np.arange(test) / 25)
    return Split(*_drive_plant(noise), *_drive_plant(sine))


def lorenz(start: Sequence[float] = (1, 1, 1), *, train: int = 1500, test: int = 900) -> Split:
    """The Lorenz system: predict its second coordinate from that coordinate's last three samples.

        x' = 10 (y - x),  y' = x (28 - z) - y,  z' = x y - 8 z / 3

    Samples are 0.02 apart, and start at t = 10.

    Args:
        start: The state (x, y, z) at t = 0.
        train: The number of training rows.
        test: The number of test rows, which follow the training rows in time.

    Returns:
        A `Split` whose columns are three samples, oldest first, and whose target is the next one.

    References:
        Lorenz, "Deterministic Nonperiodic Flow" (1963).

    >>> lorenz(train=20, test=5).x_train.shape
    (20, 3)
    """
    _check_sizes(train, test)

    def derivative(state: np.ndarray) -> np.ndarray:
        x, y, z = state.tolist()
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3])

    transient, lags = 500, 3  # 500 samples reach t = 10, by when the state is on the attractor
    path = _integrate(
        derivative, _initial_state(start, (3,)), 0.02, transient + lags + train + test
    )
    return _windows(path[transient:, 1], lags, train)


def mackey_glass(start: float = 1.2, *, train: int = 500, test: int = 500) -> Split:
    """The Mackey-Glass series: predict x(t+6) from x(t-18), x(t-12), x(t-6) and x(t).

        x'(t) = 0.2 x(t-17) / (1 + x(t-17)¹⁰) - 0.1 x(t)

    There is a row for each whole t from 118, as is customary for this benchmark.

    Args:
        start: The value of x(0). Before t = 0, x is zero.
        train: The number of training rows.
        test: The number of test rows, which follow the training rows in time.

    Returns:
        A `Split` with those four columns, and the target x(t+6).

    References:
        Mackey and Glass, "Oscillation and Chaos in Physiological Control Systems" (1977).

    >>> mackey_glass(train=20, test=5).x_train.shape
    (20, 4)
    """
    _check_sizes(train, test)
    # The queue holds the 4 stages of each Runge-Kutta step over the delay of 17. A stage reads its
    # counterpart from one delay earlier, so no delayed value has to be interpolated.
    stages = deque([0.0] * 4 * _STEPS * 17)

    def derivative(x: float) -> float:
        stages.append(x)
        delayed = stages.popleft()
        return 0.2 * delayed / (1 + delayed**10) - 0.1 * x

    path = _integrate(derivative, float(_initial_state(start, ())), 1.0, 118 + train + test + 6)
    return _windows(path[118 - 18 :], 4, train, spacing=6)


def _drive_plant(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plant's rows (y(t), y(t-1), u(t)) and targets y(t+1), starting from rest."""
    y = np.zeros(len(u) + 2)
    for t, control in enumerate(u):
        before, now = y[t : t + 2]
        y[t + 2] = now * before * (now + 2.5) / (1 + now**2 + before**2) + control
    return np.column_stack([y[1:-1], y[:-2], u]), y[2:]


def _runge_kutta[State: (float, np.ndarray)](
    derivative: Callable[[State], State], state: State, step: float
) -> State:
    """One step of the classical fourth-order Runge-Kutta method."""
    k1 = derivative(state)
    k2 = derivative(state + step / 2 * k1)
    k3 = derivative(state + step / 2 * k2)
    k4 = derivative(state + step * k3)
    return state + step / 6 * (k1 + 2 * (k2 + k3) + k4)


def _integrate[State: (float, np.ndarray)](
    derivative: Callable[[State], State], state: State, period: float, samples: int
) -> np.ndarray:
    """The state at `samples` times that are `period` apart, starting with `state` itself."""
    path = []
    for _ in range(samples):
        path.append(state)
        for _ in range(_STEPS):
            state = _runge_kutta(derivative, state, period / _STEPS)
    return np.array(path)


def _windows(series: np.ndarray, lags: int, train: int, spacing: int = 1) -> Split:
    """Rows of `lags` values that are `spacing` apart, with the next such value as the target."""
    windows = sliding_window_view(series, lags * spacing + 1)[:, ::spacing]
    x, y = windows[:, :-1].copy(), windows[:, -1].copy()
    return split_rows(x, y, np.s_[:train], np.s_[train:])


def _initial_state(start: float | Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    state = np.asarray(convert.numeric("start", start), float)
    if state.shape != shape or not np.isfinite(state).all():
        raise ValueError(f"start={start!r}: give finite numbers of shape {shape}")
    return state


def _check_sizes(train: int, test: int) -> None:
    checks.count("train", train)
    checks.count("test", test)
