"""Many configs, seeds and folds at once."""

from jdbn.many.sweeps.result import SweepResult
from jdbn.many.sweeps.run import sweep

__all__ = ["SweepResult", "sweep"]
