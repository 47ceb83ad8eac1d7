"""Plots of fits, inputs, sweeps, searches, EMD modes and RBMs. They need the extra `jdbn[plot]`.

Each function draws on a new matplotlib figure, or on the `figure` or subfigure that you give it,
and returns that figure.
"""

from jdbn.plot.comparisons import search, sweep
from jdbn.plot.correlations import diagnosis
from jdbn.plot.curves import fit, modes, series, training
from jdbn.plot.grids import filters, images, mic
from jdbn.plot.inputs import importance, novelty

__all__ = [
    "diagnosis",
    "filters",
    "fit",
    "images",
    "importance",
    "mic",
    "modes",
    "novelty",
    "search",
    "series",
    "sweep",
    "training",
]
