"""The residual correlations that `jdbn.series.diagnose` finds."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from jdbn.core.numerics import ceil_div
from jdbn.plot.canvas import PLAIN_TEXT, figure_or_new, integer_ticks, require_at_most
from jdbn.series import Diagnosis

_COLUMNS = 3
_MOST_PANELS = 36  # twelve rows of them, as many as fit on a page


def diagnosis[FigureT: Figure | SubFigure](
    result: Diagnosis, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot each output's residual autocorrelation, and its cross-correlation with each input.

    The bands are shaded, a correlation outside its band is red, and the verdict is the title.

    Args:
        result: What `jdbn.series.diagnose` returned.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with `1 + inputs` panels for each output.

    >>> import jax, jdbn
    >>> y = np.random.default_rng(0).normal(size=1000).cumsum()
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.Linear(), y_lags=1))
    >>> diagnosis(jdbn.series.diagnose(model, None, y), figure=Figure()).axes[0].get_title()
    'residuals of y'
    """
    if not isinstance(result, Diagnosis):
        raise ValueError(f"result is {type(result).__name__}: give what series.diagnose returned")
    panels = []
    for j, output in enumerate(result.outputs):
        own = result.lags, result.autocorrelation[:, j], result.autocorrelation_band[:, j]
        title = f"residuals of {output}"
        panels.append((title, "autocorrelation", *(values[1:] for values in own)))  # lag 0 is one
        for i, name in enumerate(result.inputs):
            cross = result.cross_correlation[:, i, j], result.cross_correlation_band[:, i, j]
            panels.append((f"{title} with {name}", "cross-correlation", result.lags, *cross))
    require_at_most("panels", len(panels), _MOST_PANELS, "plot the result's arrays yourself")
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows, width = ceil_div(len(panels), columns), max(3.6 * columns, 6)
    canvas = figure_or_new(figure, width, 0.6 + 2.3 * rows)
    for place, panel in enumerate(panels, 1):
        _stems(canvas.add_subplot(rows, columns, place), *panel)
    canvas.suptitle(textwrap.fill(result.verdict, int(12 * width)), fontsize="medium", **PLAIN_TEXT)
    return canvas


def _stems(
    axes: Axes, title: str, label: str, lags: np.ndarray, values: np.ndarray, band: np.ndarray
) -> None:
    shown = np.minimum(band, 1)  # a lag with no pair of rows has an infinite band
    axes.fill_between(lags, -shown, shown, step="mid", color="0.88", linewidth=0)
    colours = np.where(np.abs(values) > band, "C3", "C0").tolist()
    axes.vlines(lags, 0, values, colors=colours, linewidth=1.2)
    axes.scatter(lags, values, s=9, c=colours, zorder=3)
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.set(xlabel="lag", ylabel=label)
    axes.set_title(textwrap.fill(title, 42, max_lines=2), fontsize="medium", **PLAIN_TEXT)
    integer_ticks(axes.xaxis)
