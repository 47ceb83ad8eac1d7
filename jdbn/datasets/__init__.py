"""Benchmark data: simulated systems, and real sets that need the extra `jdbn[data]`."""

from jdbn.datasets.split import Split
from jdbn.datasets.systems import lorenz, mackey_glass, plant

__all__ = ["Split", "lorenz", "mackey_glass", "plant"]
