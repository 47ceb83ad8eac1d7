"""Measured dynamic systems, for free-run simulation.

Each is a `Split` of unbroken records: x is the input, of shape (steps, 1), and y is the output.
All are in volts.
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
    """An electronic Duffing oscillator (Wigren and Schoukens 2013).

    The first three quarters of the multisine record train. `test` is "multisine" for its rest,
    "arrow" for noise of growing amplitude, or "arrow_within_range" for the first 32,000 steps of
    that, before it outgrows the training record.
    """
    if test not in _SILVERBOX_TESTS:
        raise ValueError(f"test={test!r}: give one of {', '.join(map(repr, _SILVERBOX_TESTS))}")
    record = read_mat("SNLS80mV.mat")
    train = np.s_[40_650:105_712]
    return split_rows(record["V1"][:, None], record["V2"], train, _SILVERBOX_TESTS[test])


def tanks() -> Split:
    """Two cascaded tanks that overflow: two records of 1024 steps (Schoukens et al. 2016)."""
    frame = read_csv("cascaded_tanks.csv")
    return Split(*(np.array(frame[column]) for column in (["uEst"], "yEst", ["uVal"], "yVal")))


def wiener_hammerstein() -> Split:
    """A diode circuit between two filters (Schoukens, Suykens and Ljung 2009).

    The first 100,000 steps train, and the next 78,800 test.
    """
    record = read_mat("WienerHammerBenchMark.mat")
    u, y = record["uBenchMark"][:, None], record["yBenchMark"]
    return split_rows(u, y, np.s_[5200:105_200], np.s_[105_200:184_000])
