"""What the plots share: a figure, checked numbers, and labels that stay text."""

from typing import Any

import numpy as np
from matplotlib import pyplot, ticker

from jdbn.data import convert

PLAIN: Any = {"parse_math": False, "usetex": False}
"""Options for users' text, in which `$` is only a character."""


def sheet(figure: Any, width: float, height: float) -> Any:
    """`figure`, or a new one of this size in inches."""
    if figure is None:
        return pyplot.figure(figsize=(width, height), layout="constrained")
    if not hasattr(figure, "subfigures"):
        raise ValueError(f"figure is {type(figure).__name__}: give a Figure or a SubFigure")
    return figure


def floats(name: str, value: Any) -> np.ndarray:
    """`value` in NumPy. It may hold NaN, which is left undrawn, but must not be empty."""
    array = np.asarray(convert.numeric(name, value), float)
    if not array.size:
        raise ValueError(f"{name} has shape {array.shape}: there is nothing to draw")
    return array


def inmost(info: Any, attribute: str) -> Any:
    """The info that has `attribute`, within those of wrappers such as `NARX`; or else the last."""
    while not hasattr(info, attribute) and hasattr(info, "inner"):
        info = info.inner
    return info


def at_most(what: str, count: int, most: int, remedy: str) -> None:
    """Refuse a picture that would be unreadable and slow."""
    if count > most:
        raise ValueError(f"{count:,} {what} do not fit in a picture of at most {most}: {remedy}")


def error_scale(values: np.ndarray) -> str:
    """A logarithmic axis for errors that span a factor of ten, and otherwise a linear one."""
    finite = values[np.isfinite(values)]
    return "log" if finite.size and 0 < 10 * finite.min() < finite.max() else "linear"


def whole_ticks(axis: Any) -> None:
    """Put ticks on whole numbers only."""
    axis.set_major_locator(
        ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
