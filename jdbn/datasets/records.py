"""Benchmark records of dynamic systems, for free-run simulation.

Each loader returns a `Split` of contiguous records: x is the system's input, of shape (steps, 1),
and y is its output. The ranges of samples are the benchmarks' customary ones.
"""

import numpy as np

from jdbn.datasets.files import fetch, read_csv, read_mat
from jdbn.datasets.split import Split, split_rows

_SILVERBOX_TESTS = {
    "multisine": np.s_[105_712:127_400],
    "arrow": np.s_[100:40_575],
    "arrow_within_range": np.s_[100:32_100],
}


def silverbox(test: str = "multisine") -> Split:
    """The Silverbox benchmark: an electronic Duffing oscillator.

    The training record is the first three quarters of the multisine experiment.

    Training takes samples [40650:105712] of the file. The multisine test is [105712:127400], and
    the arrow [100:40575].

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

    Training takes samples [5200:105200] of the file, and the test [105200:184000].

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


def emps() -> Split:
    """The electro-mechanical positioning system: a motor moves a load against friction.

    The plant integrates its input, and was measured at 1 kHz in closed loop. The test record has
    pulses of force that the training record lacks.

    Returns:
        A `Split` of two records of 24,841 steps: x is the motor's command in volts, which is
        proportional to its force, and y is the load's position in metres.

    References:
        Janot, Gautier and Brunot, "Data set and reference models of EMPS" (2019).

    >>> emps().x_train.shape  # doctest: +SKIP
    (24841, 1)
    """
    train, test = read_mat("DATA_EMPS.mat"), read_mat("DATA_EMPS_PULSES.mat")
    return Split(train["vir"][:, None], train["qm"], test["vir"][:, None], test["qm"])


def ced() -> Split:
    """Coupled electric drives: two motors turn a pulley, and a sensor rectifies its speed.

    Each array holds two records, as (records, steps, 1), which `jdbn.fit` reads as several records.
    Record i of the test continues record i of the training set.

    No licence was found for this data.

    Returns:
        A `Split` of input and output voltages: 400 training steps a record, then 100 test steps.

    References:
        Wigren and Schoukens, "Coupled electric drives data set and reference models" (2017).

    >>> x, y, x_test, y_test = ced()  # doctest: +SKIP
    >>> y.shape, y_test[0].shape  # doctest: +SKIP
    ((2, 400, 1), (100, 1))
    """
    frame = read_csv("DATAUNIF.csv")
    u, y = (np.array(frame[names]).T[..., None] for names in (["u11", "u12"], ["z11", "z12"]))
    return Split(u[:, :400], y[:, :400], u[:, 400:], y[:, 400:])


def cstr() -> Split:
    """A simulated continuous stirred-tank reactor, whose exothermic reaction is cooled by a flow.

    Returns:
        A `Split` of 5000 training steps, then 2500 test steps. x is the coolant's flow in l/min.
        y is (steps, 2): the concentration in mol/l, and the temperature in kelvin.

    References:
        J. Espinosa, in DaISy, the database for the identification of systems.

    >>> cstr().y_train.shape  # doctest: +SKIP
    (5000, 2)
    """
    table = np.loadtxt(fetch("cstr.dat"))  # the first column is the time
    return split_rows(table[:, 1:2], table[:, 2:], np.s_[:5000], np.s_[5000:])
