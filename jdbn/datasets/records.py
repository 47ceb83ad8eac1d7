"""Measured dynamic systems, for free-run simulation.

Each loader returns a `Split` of two contiguous records, in volts: x is the system's input, of shape
(steps, 1), and y is its output. The ranges of samples are the benchmarks' customary ones.
"""

import numpy as np

from jdbn.datasets.files import read_csv, read_mat
from jdbn.datasets.split import Split, split_rows

_SILVERBOX_TESTS = {
    "multisine": np.s_[105_712:127_400],
    "arrow": np.s_[100:40_575],
    "arrow_within_range": np.s_[100:32_100],
}


def silverbox(test: str = "multisine") -> Split:
    """The Silverbox benchmark: an electronic Duffing oscillator.

    The training record is the first three quarters of the multisine experiment.

    Args:
        test: The test record. "multisine" is the last quarter of that experiment. "arrow" is noise
            of growing amplitude, and "arrow_within_range" its first 32,000 steps, before the
            amplitude exceeds that of the training record.

    Returns:
        A `Split` with input voltages x, (steps, 1), and output voltages y, (steps,).

    References:
        Wigren and Schoukens, "Three free data sets for development and benchmarking in nonlinear
        system identification" (2013).

    >>> silverbox().x_train.shape  # doctest: +SKIP
    (65062, 1)
    """
    if test not in _SILVERBOX_TESTS:
        raise ValueError(f"test={test!r}: give one of {', '.join(map(repr, _SILVERBOX_TESTS))}")
    record = read_mat("SNLS80mV.mat")
    train = np.s_[40_650:105_712]
    return split_rows(record["V1"][:, None], record["V2"], train, _SILVERBOX_TESTS[test])


def tanks() -> Split:
    """Two cascaded water tanks that can overflow.

    Returns:
        A `Split` of two records of 1024 steps: x is the pump's voltage, and y the level sensor's.

    References:
        Schoukens et al., "Cascaded tanks benchmark combining soft and hard nonlinearities" (2016).

    >>> tanks().x_train.shape  # doctest: +SKIP
    (1024, 1)
    """
    frame = read_csv("cascaded_tanks.csv")
    return Split(*(np.array(frame[column]) for column in (["uEst"], "yEst", ["uVal"], "yVal")))


def wiener_hammerstein() -> Split:
    """The Wiener-Hammerstein benchmark: a diode circuit between two linear filters.

    Returns:
        A `Split` of input and output voltages: 100,000 training steps, then 78,800 test steps.

    References:
        Schoukens, Suykens and Ljung, "Wiener-Hammerstein Benchmark" (2009).

    >>> wiener_hammerstein().x_test.shape  # doctest: +SKIP
    (78800, 1)
    """
    record = read_mat("WienerHammerBenchMark.mat")
    u, y = record["uBenchMark"][:, None], record["yBenchMark"]
    return split_rows(u, y, np.s_[5200:105_200], np.s_[105_200:184_000])
