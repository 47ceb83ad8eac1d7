"""The decompositions as values, for a forecaster to apply to the trailing window at each origin.

The defaults suit that use. A window of 128 samples holds about five cycles of the fourth mode of
white noise; a slower mode would be mostly end effects, so it stays in the residue.
"""

from typing import Any

from jax import Array

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.emd.methods import check_screening, check_sifting, check_trials, eemd, emd, meemd
from jdbn.emd.parts import Parts


@pytree
class EMD:
    """The settings of `emd`, and the length of the trailing `window` to give it.

    >>> EMD().parts
    5
    """

    window: int = static(128)
    modes: int = static(4)
    sifts: int = static(10)

    def __post_init__(self) -> None:
        checks.count("window", self.window, 5)
        check_sifting(self.modes, self.sifts)

    @property
    def parts(self) -> int:
        """The number of modes, plus one for the residue."""
        return self.modes + 1

    def decompose(self, key: Array, x: Any) -> Parts:
        """The parts of signals of shape (..., samples). Plain EMD does not use the key."""
        return emd(x, self.modes, self.sifts)


@pytree
class EEMD(EMD):
    """The settings of `eemd`, and the length of the trailing `window` to give it."""

    trials: int = static(40)
    noise: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_trials(self.trials, self.noise)

    def decompose(self, key: Array, x: Any) -> Parts:
        """The parts of signals of shape (..., samples)."""
        return eemd(key, x, self.modes, self.sifts, self.trials, self.noise)


@pytree
class MEEMD(EEMD):
    """The settings of `meemd`, and the length of the trailing `window` to give it."""

    threshold: float = 0.6
    order: int = static(6)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_screening(self.trials, self.threshold, self.order, self.window)

    def decompose(self, key: Array, x: Any) -> Parts:
        """The parts of signals of shape (..., samples)."""
        settings = self.modes, self.sifts, self.trials, self.noise
        return meemd(key, x, *settings, threshold=self.threshold, order=self.order)
