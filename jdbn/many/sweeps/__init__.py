"""Many configs, seeds and folds at once."""

from jdbn.many.sweeps.paired import PairedTest
from jdbn.many.sweeps.result import SweepResult
from jdbn.many.sweeps.run import sweep

__all__ = ["PairedTest", "SweepResult", "sweep"]
