"""Generated tables on which a default can go wrong, for the `stress` study.

The defaults were developed on the families in `DEVELOPMENT`. Those in `HELD_OUT` were written at
the same time, and are only for reporting: do not tune on them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

TEST_ROWS = 4000


class Table(NamedTuple):
    """Rows of one family. Boolean or integer targets are labels."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None


Family = Callable[[Generator, int, bool], Table]
"""`family(rng, rows, test)`; `test` is true when it draws the test rows."""

DEVELOPMENT: dict[str, Family] = {}
HELD_OUT: dict[str, Family] = {}


def draw(family: Family, rows: int, seed: int) -> tuple[Table, Table]:
    """Training rows, and test rows of the same family."""
    train, test = np.random.default_rng([seed, rows]).spawn(2)
    return family(train, rows, False), family(test, TEST_ROWS, True)


def _family(group: dict[str, Family]) -> Callable[[Family], Family]:
    return lambda family: group.setdefault(family.__name__.replace("_", " "), family)


def _noisy(rng: Generator, x: np.ndarray, signal: np.ndarray, noise: float | np.ndarray) -> Table:
    return Table(x, signal + noise * rng.normal(size=signal.shape))


def _labelled(rng: Generator, x: np.ndarray, labels: np.ndarray, flipped: float = 0.02) -> Table:
    """Two classes. A few flipped labels keep the best error above zero, so that ratios exist."""
    return Table(x, labels ^ (rng.random(len(x)) < flipped))


def _smooth(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]


def _friedman(x: np.ndarray) -> np.ndarray:
    """Friedman, "Multivariate Adaptive Regression Splines" (1991), on inputs in [0, 1]."""
    a, b, c, d, e = x.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


@_family(DEVELOPMENT)
def storms(rng: Generator, rows: int, test: bool) -> Table:
    """One input idles near zero, and is large in 3 % of the rows."""
    x, storm = rng.normal(size=(rows, 4)), rng.random(rows) < 0.03
    x[:, 3] = np.where(storm, rng.uniform(5, 50, rows), rng.uniform(0, 0.2, rows))
    return _noisy(rng, x, x[:, 1] + 0.02 * x[:, 3] ** 2, 0.1)


@_family(DEVELOPMENT)
def mostly_zero(rng: Generator, rows: int, test: bool) -> Table:
    """The target is zero in 96 % of the rows."""
    x = rng.normal(size=(rows, 4))
    return Table(x, (rng.random(rows) < 0.08 * (x[:, 0] > 0)) * rng.gamma(4, 250, rows))


@_family(DEVELOPMENT)
def log_normal(rng: Generator, rows: int, test: bool) -> Table:
    """A skewed target."""
    x = rng.normal(size=(rows, 4))
    return Table(x, np.exp(0.5 * x[:, 0] + rng.normal(size=rows)))


@_family(DEVELOPMENT)
def sensor_dropouts(rng: Generator, rows: int, test: bool) -> Table:
    """A sensor near 200 reads zero in 2 % of the rows."""
    x = rng.normal(size=(rows, 4))
    signal = x[:, 0] + x[:, 3]
    x[:, 3] = (x[:, 3] + 200) * (rng.random(rows) > 0.02)
    return _noisy(rng, x, signal, 0.3)


@_family(DEVELOPMENT)
def outliers(rng: Generator, rows: int, test: bool) -> Table:
    """One training input is 10,000, and one training target is 100."""
    x = rng.uniform(-2, 2, (rows, 4))
    table = _noisy(rng, x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + x[:, 3] / 2, 0.05)
    if not test:
        table.x[0, rng.integers(4)], table.y[1] = 1e4, 100
    return table


@_family(DEVELOPMENT)
def parabola(rng: Generator, rows: int, test: bool) -> Table:
    """A clean curve with no linear part."""
    x = rng.uniform(-1, 1, (rows, 2))
    return _noisy(rng, x, x[:, 0] ** 2, 0.03)


@_family(DEVELOPMENT)
def fast_sine(rng: Generator, rows: int, test: bool) -> Table:
    """Four periods across the range."""
    x = rng.uniform(-1, 1, (rows, 2))
    return _noisy(rng, x, np.sin(12 * x[:, 0]), 0.03)


@_family(DEVELOPMENT)
def two_of_fifty(rng: Generator, rows: int, test: bool) -> Table:
    """A product of two inputs, among 48 that do not matter."""
    x = rng.normal(size=(rows, 50))
    return _noisy(rng, x, x[:, 0] * x[:, 1], 0.1)


@_family(DEVELOPMENT)
def noisy_line(rng: Generator, rows: int, test: bool) -> Table:
    """Ridge is the right model."""
    x = rng.normal(size=(rows, 8))
    return _noisy(rng, x, x @ np.linspace(0, 0.6, 8), 1)


@_family(DEVELOPMENT)
def noisy_friedman(rng: Generator, rows: int, test: bool) -> Table:
    """A mild curve under noise."""
    x = rng.uniform(size=(rows, 8))
    return _noisy(rng, x, _friedman(x), 2)


@_family(DEVELOPMENT)
def unlike_outputs(rng: Generator, rows: int, test: bool) -> Table:
    """A clean output, a noisy one, and one of pure noise."""
    x = rng.normal(size=(rows, 4))
    signal = np.c_[np.sin(3 * x[:, 3]), _smooth(x), np.zeros(rows)]
    return _noisy(rng, x, signal, np.array([0.01, 0.3, 0.3]))


@_family(DEVELOPMENT)
def heavy_weights(rng: Generator, rows: int, test: bool) -> Table:
    """One row in a hundred has a weight of 1,000."""
    x = rng.normal(size=(rows, 4))
    weights = np.where(np.arange(rows) % 100, 1.0, 1e3)
    return _noisy(rng, x, _smooth(x), 0.2)._replace(weights=weights)


@_family(DEVELOPMENT)
def repeated_rows(rng: Generator, rows: int, test: bool) -> Table:
    """Each training row stands five times."""
    copies = 1 if test else 5
    x = rng.normal(size=(rows // copies, 4))
    x, y, _ = _noisy(rng, x, x[:, 0] + np.abs(x[:, 1]), 1)
    return Table(np.repeat(x, copies, 0), np.repeat(y, copies))


@_family(DEVELOPMENT)
def xor(rng: Generator, rows: int, test: bool) -> Table:
    """Classes by quadrant."""
    x = rng.uniform(-1, 1, (rows, 2))
    return _labelled(rng, x, x[:, 0] * x[:, 1] > 0)


@_family(DEVELOPMENT)
def spirals(rng: Generator, rows: int, test: bool) -> Table:
    """Two arms of one and a quarter turns."""
    along, arm = rng.uniform(0.15, 1, rows), rng.random(rows) < 0.5
    angle = 2.5 * np.pi * along + np.pi * arm
    x = along[:, None] * np.c_[np.cos(angle), np.sin(angle)] + 0.04 * rng.normal(size=(rows, 2))
    return _labelled(rng, x, arm)


@_family(DEVELOPMENT)
def far_class(rng: Generator, rows: int, test: bool) -> Table:
    """A class of 3 % lies far out, on both sides of the rest."""
    x, rare = rng.normal(size=(rows, 4)), np.arange(rows) % 33 == 0
    x[:, 0] += rare * rng.choice([-100, 100], rows)
    return _labelled(rng, x, rare, flipped=0.005)


@_family(HELD_OUT)
def steps(rng: Generator, rows: int, test: bool) -> Table:
    """A staircase, which suits trees."""
    x = rng.uniform(-2, 2, (rows, 4))
    return _noisy(rng, x, np.floor(x[:, 0]) + 2 * (x[:, 1] > 0.5), 0.2)


@_family(HELD_OUT)
def heteroscedastic(rng: Generator, rows: int, test: bool) -> Table:
    """The noise grows fiftyfold along one input."""
    x = rng.uniform(-2, 2, (rows, 4))
    return _noisy(rng, x, np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2, 0.2 * np.exp(x[:, 2]))


@_family(HELD_OUT)
def drift(rng: Generator, rows: int, test: bool) -> Table:
    """The test inputs have moved by one and a half standard deviations."""
    x = rng.normal(size=(rows, 4)) + test * np.array([1.5, 0, -1.5, 0])
    return _noisy(rng, x, x[:, 0] + np.tanh(2 * x[:, 1]) + 0.3 * np.sin(2 * x[:, 2]), 0.2)


@_family(HELD_OUT)
def irrelevant_inputs(rng: Generator, rows: int, test: bool) -> Table:
    """Four inputs of 50 matter."""
    x = rng.uniform(-1, 1, (rows, 50))
    return _noisy(rng, x, np.exp(x[:, 0]) * x[:, 1] + np.cos(3 * x[:, 2]) + x[:, 3], 0.2)


@_family(HELD_OUT)
def intermittent_demand(rng: Generator, rows: int, test: bool) -> Table:
    """Counts that are zero unless a rare order comes."""
    x = rng.normal(size=(rows, 4))
    ordered = rng.logistic(size=rows) < 1.5 * x[:, 0] - 3
    return Table(x, ordered * (1.0 + rng.poisson(10 * np.exp(x[:, 1] / 2))))


@_family(HELD_OUT)
def rare_pump(rng: Generator, rows: int, test: bool) -> Table:
    """A pump runs in 5 % of the rows, and then its flow meets another input."""
    x = rng.normal(size=(rows, 4))
    x[:, 0] = (rng.random(rows) < 0.05) * rng.uniform(80, 120, rows) + 0.01 * x[:, 0]
    return _noisy(rng, x, x[:, 2] + x[:, 0] * (2 + np.tanh(x[:, 1])) / 50, 0.1)


@_family(HELD_OUT)
def skewed_inputs(rng: Generator, rows: int, test: bool) -> Table:
    """Log-normal inputs, with diminishing returns."""
    x = np.exp(1.2 * rng.normal(size=(rows, 4)))
    return _noisy(rng, x, np.log(x[:, 0]) + np.sqrt(x[:, 1]), 0.3)


@_family(HELD_OUT)
def heavy_tailed_noise(rng: Generator, rows: int, test: bool) -> Table:
    """Student's noise with three degrees of freedom."""
    x = rng.uniform(-2, 2, (rows, 4))
    return Table(x, x[:, 0] * np.tanh(x[:, 1]) + x[:, 2] + 0.3 * rng.standard_t(3, rows))


@_family(HELD_OUT)
def collinear(rng: Generator, rows: int, test: bool) -> Table:
    """Fifty noisy channels of three hidden causes, like a spectrum."""
    causes = rng.normal(size=(rows, 3))
    peaks = np.exp(-((np.linspace(0, 1, 50) - np.c_[[0.3, 0.5, 0.7]]) ** 2) / 0.03)
    x = causes @ peaks + 0.05 * rng.normal(size=(rows, 50))
    return _noisy(rng, x, causes[:, 0] + 0.4 * causes[:, 1] ** 2, 0.2)


@_family(HELD_OUT)
def narrow_peak(rng: Generator, rows: int, test: bool) -> Table:
    """A bump that covers a twentieth of a flat plane."""
    x = rng.uniform(-1, 1, (rows, 2))
    return _noisy(rng, x, np.exp(-20 * ((x - 0.3) ** 2).sum(1)), 0.02)


@_family(HELD_OUT)
def categories(rng: Generator, rows: int, test: bool) -> Table:
    """Six one-hot levels, some rare, each with its own slope."""
    level = rng.choice(6, rows, p=[0.45, 0.25, 0.15, 0.1, 0.04, 0.01])
    x = np.c_[rng.normal(size=(rows, 2)), np.eye(6)[level]]
    return _noisy(rng, x, np.cos(2 * level) * x[:, 0] + level / 2 + x[:, 1], 0.3)


@_family(HELD_OUT)
def kinks(rng: Generator, rows: int, test: bool) -> Table:
    """The largest of several inputs, and a dead band."""
    x = rng.normal(size=(rows, 8))
    return _noisy(rng, x, x[:, :3].max(1) + x[:, 3] - np.clip(x[:, 3], -1, 1), 0.1)


@_family(HELD_OUT)
def pure_noise(rng: Generator, rows: int, test: bool) -> Table:
    """There is nothing to learn."""
    return Table(rng.normal(size=(rows, 8)), rng.normal(size=rows))


@_family(HELD_OUT)
def imbalance(rng: Generator, rows: int, test: bool) -> Table:
    """A class of 10 % lies in a shell around the other."""
    x, rare = rng.normal(size=(rows, 4)), np.arange(rows) % 10 == 0
    x[rare] *= 4 / np.linalg.norm(x[rare], axis=1, keepdims=True)
    return _labelled(rng, x, rare, flipped=0.01)


@_family(HELD_OUT)
def noisy_labels(rng: Generator, rows: int, test: bool) -> Table:
    """A nearly flat boundary, with 15 % of the labels flipped."""
    x = rng.normal(size=(rows, 8))
    return _labelled(rng, x, x[:, 0] + x[:, 1] + 0.3 * x[:, 2] ** 2 > 0.3, flipped=0.15)


@_family(HELD_OUT)
def rings(rng: Generator, rows: int, test: bool) -> Table:
    """Classes alternate with the distance from the centre."""
    x = rng.uniform(-1, 1, (rows, 2))
    return _labelled(rng, x, np.floor(2.5 * np.linalg.norm(x, axis=1)) % 2 == 1)
