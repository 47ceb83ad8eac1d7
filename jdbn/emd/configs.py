"""Configs of the decompositions, which a forecaster applies to the latest window at each origin.

The defaults suit that use. A window of 128 samples holds about five cycles of the fourth mode of
white noise. A slower mode would be mostly end effects, so it is left in the residue.
"""

from typing import Protocol

from jax import Array

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Table
from jdbn.emd.methods import check_sifting, check_trials, eemd, emd, meemd, screening_order
from jdbn.emd.parts import Parts
from jdbn.emd.trials import MIN_SAMPLES


class Decomposition(Protocol):
    """A `pytree` that splits each window of a series into a fixed number of additive parts."""

    @property
    def window(self) -> int:
        """The number of past samples to decompose at each forecast origin."""
        ...

    @property
    def parts(self) -> int:
        """The number of parts, the residue included."""
        ...

    def decompose(self, key: Array, x: Table) -> Parts:
        """The parts of signals of shape (..., samples), with `parts - 1` modes for each."""
        ...


@pytree
class EMD:
    """The settings of `emd`, for decomposing the trailing window of a series.

    Attributes:
        window: The number of past samples to decompose at each forecast origin.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.

    >>> EMD(modes=3).parts
    4
    """

    window: int = static(128)
    modes: int = static(4)
    sifts: int = static(10)

    def __post_init__(self) -> None:
        checks.count("window", self.window, MIN_SAMPLES)
        check_sifting(self.modes, self.sifts)

    @property
    def parts(self) -> int:
        """The number of modes, plus one for the residue."""
        return self.modes + 1

    def decompose(self, key: Array, x: Table) -> Parts:
        """The parts of signals of shape (..., samples). Plain EMD does not use the key."""
        return emd(x, self.modes, self.sifts)


@pytree
class EEMD(EMD):
    """The settings of `eemd`, for decomposing the trailing window of a series.

    Attributes:
        window: The number of past samples to decompose at each forecast origin.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.
        trials: The number of noisy copies to average over.
        noise: The standard deviation of the added noise, as a multiple of the signal's.

    >>> EEMD(window=64, trials=20)
    EEMD(window=64, trials=20)
    """

    trials: int = static(40)
    noise: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_trials(self.trials, self.noise)

    def decompose(self, key: Array, x: Table) -> Parts:
        """The parts of signals of shape (..., samples)."""
        return eemd(key, x, self.modes, self.sifts, self.trials, self.noise)


@pytree
class MEEMD(EEMD):
    """The settings of `meemd`, for decomposing the trailing window of a series.

    Attributes:
        window: The number of past samples to decompose at each forecast origin.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.
        trials: The number of noisy copies to average over, which must be even.
        noise: The standard deviation of the added noise, as a multiple of the signal's.
        threshold: A mode whose permutation entropy is above this counts as noise.
        order: The length of the ordinal patterns in that entropy. By default it is 6, or less
            if there are too few samples for noise to pass the threshold.

    >>> MEEMD(window=48, order=4)
    MEEMD(window=48, order=4)
    """

    threshold: float = 0.6
    order: int | None = static(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        screening_order(self.trials, self.threshold, self.order, self.window)

    def decompose(self, key: Array, x: Table) -> Parts:
        """The parts of signals of shape (..., samples)."""
        settings = self.modes, self.sifts, self.trials, self.noise
        return meemd(key, x, *settings, threshold=self.threshold, order=self.order)
