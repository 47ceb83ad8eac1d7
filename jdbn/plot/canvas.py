"""Helpers that the plots share: figures, axes, and checks on their arguments."""

from operator import attrgetter
from typing import Any

import numpy as np
from matplotlib import pyplot, ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubFigure

from jdbn.data import convert

Style = dict[str, Any]
"""Keyword arguments for a matplotlib artist."""

PLAIN_TEXT: Style = {"parse_math": False, "usetex": False}
"""Text options for names that users supply, so that `$` does not start mathematics."""


def figure_or_new[FigureT: Figure | SubFigure](
    figure: FigureT | None, width: float, height: float
) -> FigureT | Figure:
    """`figure`, or a new one of this size in inches."""
    if figure is None:
        return pyplot.figure(figsize=(width, height), layout="constrained")
    if not hasattr(figure, "subfigures"):
        raise ValueError(f"figure is {type(figure).__name__}: give a Figure or a SubFigure")
    return figure


def floats(name: str, value: object) -> np.ndarray:
    """`value` as a NumPy float array. It must not be empty. It may hold NaN, which is skipped."""
    array = np.asarray(convert.numeric(name, value), float)
    if not array.size:
        raise ValueError(f"{name} has shape {array.shape}: there is nothing to draw")
    return array


def find_info(info: object, attribute: str) -> object:
    """Unwrap the infos of wrappers such as `NARX`, until one has `attribute` or none is left."""
    while not hasattr(info, attribute) and hasattr(info, "inner"):
        info = attrgetter("inner")(info)
    return info


def require_at_most(what: str, count: int, most: int, remedy: str) -> None:
    """Raise if there are so many items that the plot would be unreadable and slow to draw."""
    if count > most:
        raise ValueError(f"{count:,} {what} do not fit in a picture of at most {most}: {remedy}")


def error_scale(values: np.ndarray) -> str:
    """Choose a log axis if the errors are positive and span a factor of ten, else a linear one."""
    finite = values[np.isfinite(values)]
    return "log" if finite.size and 0 < 10 * finite.min() < finite.max() else "linear"


def integer_ticks(axis: Axis) -> None:
    """Put ticks on whole numbers only."""
    axis.set_major_locator(
        ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
