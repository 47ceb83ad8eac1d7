"""What a model makes of its inputs: the columns that it relies on, and the rows that are new."""

import textwrap
from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure, SubFigure

from jdbn.core import checks
from jdbn.core.types import Table
from jdbn.plot.canvas import PLAIN_TEXT, figure_or_new, floats, integer_ticks

_LINEAR_UP_TO = 10  # on a linear axis, a larger novelty would flatten the rows below the line at 1


def importance[FigureT: Figure | SubFigure](
    values: Table,
    names: Iterable[object] | None = None,
    *,
    most: int = 30,
    figure: FigureT | None = None,
) -> FigureT | Figure:
    """Plot a bar for each column's importance, with the largest at the top.

    Args:
        values: What `jdbn.importance` returned, (columns,).
        names: The columns' names, such as `model.schema.columns`; by default, their positions.
        most: The most columns to show.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure.

    >>> (axes,) = importance([0.1, 0.7], ["flow", "heat"], figure=Figure()).axes
    >>> [label.get_text() for label in axes.get_yticklabels()]
    ['heat', 'flow']
    """
    rises = _vector(values, "column")
    checks.count("most", most)
    labels = [str(name) for name in (range(len(rises)) if names is None else names)]
    if len(labels) != len(rises):
        raise ValueError(f"names has {len(labels)} entries: give one for each of {len(rises)}")
    order = np.argsort(-rises, kind="stable")[:most]
    shown = [textwrap.fill(labels[column], 40, max_lines=1) for column in order]
    canvas = figure_or_new(figure, 6, 0.9 + 0.24 * len(order))
    axes = canvas.subplots()
    axes.barh(np.arange(len(order)), rises[order], height=0.7)
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set_yticks(np.arange(len(order)), shown, **PLAIN_TEXT)
    omitted = f" (the top {most} of {len(rises)} columns)" if most < len(rises) else ""
    axes.set(xlabel=f"rise in error when shuffled{omitted}", ylim=(len(order) - 0.4, -0.6))
    return canvas


def novelty[FigureT: Figure | SubFigure](
    values: Table, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot each row's novelty in order, with a line at 1, the edge of the training rows.

    Rows beyond the line are marked and counted. If some are far beyond it, the axis is
    logarithmic above the line.

    Args:
        values: Each row's novelty, (rows,). NaN is skipped.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure.

    >>> novelty([0.4, 0.9, 2.5], figure=Figure()).axes[0].get_xlabel()
    'row (1 of 3 beyond the training rows)'
    """
    sizes = _vector(values, "row")
    rows, beyond = np.arange(len(sizes)), sizes > 1
    canvas = figure_or_new(figure, 7, 2.8)
    axes = canvas.subplots()
    if sizes[np.isfinite(sizes)].max(initial=0) > _LINEAR_UP_TO:
        axes.set_yscale("symlog", linthresh=1)
    for chosen, colour in (~beyond, "C0"), (beyond, "C3"):
        axes.plot(rows[chosen], sizes[chosen], ".", color=colour, markersize=4)
    axes.axhline(1, color="0.3", linewidth=1, linestyle="--")
    count = f"{beyond.sum():,} of {np.sum(~np.isnan(sizes)):,}"
    axes.set(xlabel=f"row ({count} beyond the training rows)", ylabel="novelty")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    integer_ticks(axes.xaxis)
    return canvas


def _vector(values: Table, item: str) -> np.ndarray:
    array = floats("values", values)
    if array.ndim != 1:
        raise ValueError(f"values has shape {array.shape}: give one number for each {item}")
    return array
