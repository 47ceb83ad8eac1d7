"""Many configs, seeds and folds at once."""

from jdbn.sweeps.result import SweepResult
from jdbn.sweeps.run import sweep

__all__ = ["SweepResult", "sweep"]
