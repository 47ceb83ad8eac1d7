"""Predictions against measurements, errors against steps, and modes against time."""

from collections.abc import Iterator

import jax
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import ArrayLike

from jdbn.core.info import Info
from jdbn.core.types import Table, Values
from jdbn.data import frames
from jdbn.dbn.config import DBNInfo
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.emd import Parts
from jdbn.plot.canvas import (
    PLAIN_TEXT,
    Style,
    error_scale,
    figure_or_new,
    floats,
    integer_ticks,
    require_at_most,
)
from jdbn.rbm import CDInfo

_REFERENCE_LINE: Style = {
    "color": "0.5",
    "linewidth": 0.8,
}  # thin and grey, to stay behind the data
_MOST_OUTPUTS = 12  # each output gets its own panels, and more would not fit on a page


def fit[FigureT: Figure | SubFigure](
    y: Table, predicted: Table, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot predictions against y, and residuals against predictions, for each output.

    Args:
        y: The measured values, (rows,) or (rows, outputs), with at most 12 outputs.
        predicted: The predictions, in the same shape.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with a row of two panels for each output.

    >>> fit([1.0, 2.0, 3.0], [1.1, 1.9, 3.1], figure=Figure()).axes[0].get_title()
    'RMSE 0.1'
    """
    outputs = _outputs(y, predicted)
    canvas = figure_or_new(figure, 7, 2.9 * len(outputs))
    panels = canvas.subplots(len(outputs), 2, squeeze=False)
    for (left, right), (name, actual, estimate) in zip(panels, outputs, strict=True):
        dots = {"s": 9, "alpha": 0.7, "linewidths": 0}
        left.scatter(actual, estimate, **dots)
        left.axline((np.nanmean(actual),) * 2, slope=1, **_REFERENCE_LINE)
        left.set(xlabel="measured", ylabel="predicted")
        left.set_title(_title(name, actual, estimate), **PLAIN_TEXT)
        right.scatter(estimate, actual - estimate, **dots)
        right.axhline(0, **_REFERENCE_LINE)
        right.set(xlabel="predicted", ylabel="residual")
    return canvas


def series[FigureT: Figure | SubFigure](
    y: Table, predicted: Table, *, time: ArrayLike | None = None, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot a series and its predictions against time, above their residuals. NaN leaves a gap.

    Args:
        y: The measured values, (rows,) or (rows, outputs), with at most 12 outputs.
        predicted: The predictions, in the same shape.
        time: A number or a date for each row. By default it is y's pandas index if that holds
            dates, and otherwise the row number.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with two panels for each output.

    >>> series([1.0, 2.0, 3.0], [np.nan, 1.9, 3.1], figure=Figure()).axes[1].get_ylabel()
    'residual'
    """
    outputs = _outputs(y, predicted)
    rows = len(outputs[0][1])
    labels = frames.row_labels(y)
    if time is None and labels is not None and labels.inferred_type == "datetime64":
        time = labels
    time = np.arange(rows) if time is None else np.asarray(time)
    if time.shape != (rows,) or time.dtype.kind in "SU" or isinstance(time[0], str):
        raise ValueError(f"time must hold a number or a date for each of the {rows} rows")
    canvas = figure_or_new(figure, 7, 3.2 * len(outputs))
    panels = canvas.subplots(2 * len(outputs), sharex=True, height_ratios=[5, 2] * len(outputs))
    for (top, bottom), (name, actual, estimate) in zip(panels.reshape(-1, 2), outputs, strict=True):
        top.plot(time, actual, color="0.7", linewidth=2.5, label="measured")
        top.plot(time, estimate, color="C0", linewidth=1, label="predicted")
        bottom.plot(time, actual - estimate, color="C3", linewidth=0.8)
        _mark_isolated_points(top, bottom)
        top.set_title(_title(name, actual, estimate), loc="left", **PLAIN_TEXT)
        bottom.set_ylabel("residual")
    if isinstance(ticks := panels[-1].xaxis.get_major_locator(), dates.DateLocator):
        panels[-1].xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    return canvas


def training[FigureT: Figure | SubFigure](
    info: Info, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot the error at each step of pre-training and of fine-tuning.

    Args:
        info: The info of a DBN, of an RBM, or of any wrapper around a DBN. A batch or an ensemble
            gets a line for each member.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with a panel for each stage of training.

    >>> import jdbn
    >>> x, y, _, _ = jdbn.datasets.plant(train=100)
    >>> model, info = jdbn.fit(jax.random.key(0), x, y)  # doctest: +SKIP
    >>> [axes.get_title() for axes in training(info).axes]  # doctest: +SKIP
    ['pre-training', 'fine-tuning']
    """
    panels: dict[tuple[str, str, str], dict[str, list[np.ndarray]]] = {}
    for panel, label, errors in _histories(info):
        if np.size(errors):
            lines = np.reshape(np.asarray(errors), (-1, np.shape(errors)[-1]))
            panels.setdefault(panel, {}).setdefault(label, []).extend(lines)
    if not panels:
        raise ValueError(f"{type(info).__name__} has no training history: give the info of a DBN")
    canvas = figure_or_new(figure, 3.5 * len(panels), 2.8)
    grid = canvas.subplots(1, len(panels), squeeze=False)[0]
    for axes, ((title, step, error), curves) in zip(grid, panels.items(), strict=True):
        for colour, (label, lines) in enumerate(curves.items()):
            for line in lines:
                style = {"color": f"C{colour}", "marker": "." if len(line) < 5 else None}
                axes.plot(np.arange(len(line)) + 1, line, alpha=len(lines) ** -0.3, **style)
            axes.lines[-1].set_label(label)
        scale = error_scale(np.concatenate([line.get_ydata() for line in axes.lines]))
        axes.set(title=title, xlabel=step, ylabel=error, yscale=scale)
        integer_ticks(axes.xaxis)
        axes.legend(frameon=False)
    return canvas


def modes[FigureT: Figure | SubFigure](
    parts: Parts, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot a signal, each mode of its empirical mode decomposition, and the residue.

    Args:
        parts: The decomposition of one signal, from `jdbn.emd`. Unused modes are not drawn.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with a panel for each curve.

    >>> from jdbn.emd import emd
    >>> t = np.linspace(0, 1, 200)
    >>> modes(emd(np.sin(60 * t) + t)).axes[0].get_ylabel()  # doctest: +SKIP
    'signal'
    """
    if not isinstance(parts, Parts) or parts.residue.ndim != 1:
        raise ValueError("parts must be the decomposition of one signal, as jdbn.emd.emd gives")
    waves, residue = floats("modes", parts.modes), floats("residue", parts.residue)
    used = {f"mode {i + 1}": wave for i, wave in enumerate(waves[: int(parts.count)])}
    rows = {"signal": waves.sum(0) + residue, **used, "residue": residue}
    canvas = figure_or_new(figure, 7, 0.5 + 0.7 * len(rows))
    for axes, (name, row) in zip(
        canvas.subplots(len(rows), sharex=True), rows.items(), strict=True
    ):
        axes.plot(row, color="C0" if name in used else "0.2", linewidth=0.9)
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.margins(x=0)
    canvas.align_ylabels()
    return canvas


def _outputs(y: Table, predicted: Table) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Each output's name, measurements and predictions."""
    pair = floats("y", y), floats("predicted", predicted)
    actual, estimate = (a[:, None] if a.ndim == 1 else a for a in pair)
    if actual.ndim != 2 or actual.shape != estimate.shape:
        raise ValueError(
            f"y has shape {pair[0].shape} and predicted {pair[1].shape}: "
            "give both as (rows,) or as (rows, outputs)"
        )
    outputs = actual.shape[1]
    require_at_most("outputs", outputs, _MOST_OUTPUTS, "pick some columns")
    if not np.isfinite(actual - estimate).any(0).all():
        raise ValueError("no row has both y and a prediction: there is nothing to compare")
    numbered = [f"output {i}" for i in range(outputs)] if outputs > 1 else [getattr(y, "name", "")]
    return list(zip(frames.column_names(y) or numbered, actual.T, estimate.T, strict=True))


def _title(name: object, actual: np.ndarray, estimate: np.ndarray) -> str:
    error = f"RMSE {np.sqrt(np.nanmean((actual - estimate) ** 2)):.3g}"
    return f"{name}: {error}" if name else error


def _mark_isolated_points(*panels: Axes) -> None:
    """Put a marker on each value that lies between two gaps, since no line segment shows it."""
    for line in (line for axes in panels for line in axes.lines):
        known = np.pad(np.isfinite(np.asarray(line.get_ydata())), 1)
        isolated = known[1:-1] & ~known[:-2] & ~known[2:]
        if isolated.any():
            line.set(marker=".", markevery=isolated)


def _histories(info: Info) -> Iterator[tuple[tuple[str, str, str], str, Values]]:
    """Each error curve at any depth in `info`: (title, x label, y label), its name, its values."""
    pretraining = "pre-training", "epoch", "reconstruction error"
    for node in jax.tree.leaves(info, lambda node: isinstance(node, CDInfo | DBNInfo | TuneInfo)):
        if isinstance(node, CDInfo):
            yield pretraining, "RBM", node.error
        for layer, rbm_info in enumerate(node.pretrain if isinstance(node, DBNInfo) else (), 1):
            yield pretraining, f"layer {layer}", rbm_info.error
        if isinstance(node, DBNInfo | TuneInfo):
            title = "fine-tuning" if isinstance(node, DBNInfo) else "further tuning"
            panel = title, "step", "error"
            yield panel, "training", node.train_error
            yield panel, "validation", node.validation_error
