"""Predictions against measurements, errors against steps, and modes against time."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from matplotlib import dates

from jdbn.data import frames
from jdbn.dbn.config import DBNInfo
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.emd import Parts
from jdbn.plot.canvas import PLAIN, at_most, error_scale, floats, sheet, whole_ticks
from jdbn.rbm import CDInfo

_GUIDE: Any = {"color": "0.5", "linewidth": 0.8}


def fit(y: Any, predicted: Any, *, figure: Any = None) -> Any:
    """Predictions against y, and residuals against predictions: a row of panels for each output."""
    outputs = _outputs(y, predicted)
    figure = sheet(figure, 7, 2.9 * len(outputs))
    panels = figure.subplots(len(outputs), 2, squeeze=False)
    for (left, right), (name, actual, guess) in zip(panels, outputs, strict=True):
        dots = {"s": 9, "alpha": 0.7, "linewidths": 0}
        left.scatter(actual, guess, **dots)
        left.axline((np.nanmean(actual),) * 2, slope=1, **_GUIDE)
        left.set(xlabel="measured", ylabel="predicted")
        left.set_title(_title(name, actual, guess), **PLAIN)
        right.scatter(guess, actual - guess, **dots)
        right.axhline(0, **_GUIDE)
        right.set(xlabel="predicted", ylabel="residual")
    return figure


def series(y: Any, predicted: Any, *, time: Any = None, figure: Any = None) -> Any:
    """y and its predictions in order of `time`, above their residuals. NaN leaves a gap."""
    outputs = _outputs(y, predicted)
    rows = len(outputs[0][1])
    labels = frames.row_labels(y)
    if time is None and labels is not None and labels.inferred_type == "datetime64":
        time = labels
    time = np.arange(rows) if time is None else np.asarray(time)
    if time.shape != (rows,) or time.dtype.kind in "SU" or isinstance(time[0], str):
        raise ValueError(f"time must hold a number or a date for each of the {rows} rows")
    figure = sheet(figure, 7, 3.2 * len(outputs))
    panels = figure.subplots(2 * len(outputs), sharex=True, height_ratios=[5, 2] * len(outputs))
    for (top, bottom), (name, actual, guess) in zip(panels.reshape(-1, 2), outputs, strict=True):
        top.plot(time, actual, color="0.7", linewidth=2.5, label="measured")
        top.plot(time, guess, color="C0", linewidth=1, label="predicted")
        bottom.plot(time, actual - guess, color="C3", linewidth=0.8)
        _dot_lone_values(top, bottom)
        top.set_title(_title(name, actual, guess), loc="left", **PLAIN)
        bottom.set_ylabel("residual")
    if isinstance(ticks := panels[-1].xaxis.get_major_locator(), dates.DateLocator):
        panels[-1].xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    return figure


def training(info: Any, *, figure: Any = None) -> Any:
    """The errors of pre-training and of fine-tuning, step by step, from the info of any fit.

    A batch or an ensemble gets a line for each member.
    """
    panels: dict[tuple[str, str, str], dict[str, list[np.ndarray]]] = {}
    for panel, label, errors in _histories(info):
        if np.size(errors):
            lines = np.reshape(np.asarray(errors), (-1, np.shape(errors)[-1]))
            panels.setdefault(panel, {}).setdefault(label, []).extend(lines)
    if not panels:
        raise ValueError(f"{type(info).__name__} has no training history: give the info of a DBN")
    figure = sheet(figure, 3.5 * len(panels), 2.8)
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, ((title, step, error), curves) in zip(grid, panels.items(), strict=True):
        for colour, (label, lines) in enumerate(curves.items()):
            for line in lines:
                style = {"color": f"C{colour}", "marker": "." if len(line) < 5 else None}
                axes.plot(np.arange(len(line)) + 1, line, alpha=len(lines) ** -0.3, **style)
            axes.lines[-1].set_label(label)
        scale = error_scale(np.concatenate([line.get_ydata() for line in axes.lines]))
        axes.set(title=title, xlabel=step, ylabel=error, yscale=scale)
        whole_ticks(axes.xaxis)
        axes.legend(frameon=False)
    return figure


def modes(parts: Parts, *, figure: Any = None) -> Any:
    """A signal, each mode that is in use, and the residue."""
    if not isinstance(parts, Parts) or parts.residue.ndim != 1:
        raise ValueError("parts must be the decomposition of one signal, as jdbn.emd.emd gives")
    waves, residue = floats("modes", parts.modes), floats("residue", parts.residue)
    used = {f"mode {i + 1}": wave for i, wave in enumerate(waves[: int(parts.count)])}
    rows = {"signal": waves.sum(0) + residue, **used, "residue": residue}
    figure = sheet(figure, 7, 0.5 + 0.7 * len(rows))
    for axes, (name, row) in zip(
        figure.subplots(len(rows), sharex=True), rows.items(), strict=True
    ):
        axes.plot(row, color="C0" if name in used else "0.2", linewidth=0.9)
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.margins(x=0)
    figure.align_ylabels()
    return figure


def _outputs(y: Any, predicted: Any) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Each output's name, measurements and predictions."""
    pair = floats("y", y), floats("predicted", predicted)
    actual, guess = (a[:, None] if a.ndim == 1 else a for a in pair)
    if actual.ndim != 2 or actual.shape != guess.shape:
        raise ValueError(
            f"y has shape {pair[0].shape} and predicted {pair[1].shape}: "
            "give both as (rows,) or as (rows, outputs)"
        )
    outputs = actual.shape[1]
    at_most("outputs", outputs, 12, "pick some columns")
    if not np.isfinite(actual - guess).any(0).all():
        raise ValueError("no row has both y and a prediction: there is nothing to compare")
    numbered = [f"output {i}" for i in range(outputs)] if outputs > 1 else [getattr(y, "name", "")]
    return list(zip(frames.column_names(y) or numbered, actual.T, guess.T, strict=True))


def _title(name: Any, actual: np.ndarray, guess: np.ndarray) -> str:
    error = f"RMSE {np.sqrt(np.nanmean((actual - guess) ** 2)):.3g}"
    return f"{name}: {error}" if name else error


def _dot_lone_values(*panels: Any) -> None:
    """A value between two gaps has no line, so mark it."""
    for line in (line for axes in panels for line in axes.lines):
        known = np.pad(np.isfinite(line.get_ydata()), 1)
        lone = known[1:-1] & ~known[:-2] & ~known[2:]
        if lone.any():
            line.set(marker=".", markevery=lone)


def _histories(info: Any) -> Iterator[tuple[tuple[str, str, str], str, Any]]:
    """The panel, label and errors of each curve that `info` holds, however deep."""
    pretraining = "pre-training", "epoch", "reconstruction error"
    for node in jax.tree.leaves(info, lambda node: isinstance(node, CDInfo | DBNInfo | TuneInfo)):
        if isinstance(node, CDInfo):
            yield pretraining, "RBM", node.error
        for layer, machine in enumerate(node.pretrain if isinstance(node, DBNInfo) else (), 1):
            yield pretraining, f"layer {layer}", machine.error
        if isinstance(node, DBNInfo | TuneInfo):
            panel = (
                "fine-tuning" if isinstance(node, DBNInfo) else "further tuning",
                "step",
                "error",
            )
            yield panel, "training", node.train_error
            yield panel, "validation", node.validation_error
