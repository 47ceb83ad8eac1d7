"""The scores of many models: a sweep's configs, or a search's candidates."""

import textwrap
from typing import Any

import numpy as np

from jdbn.core import checks
from jdbn.many.sweeps import SweepResult
from jdbn.plot.canvas import PLAIN, error_scale, floats, inmost, sheet, whole_ticks


def sweep(result: SweepResult, scores: Any = None, *, most: int = 30, figure: Any = None) -> Any:
    """Each seed's score as a dot and their median as a bar, for the `most` best configs.

    `scores` may be the result of `evaluate`. Failed members are counted beside the config's name.
    """
    if not isinstance(result, SweepResult):
        raise ValueError(f"result is {type(result).__name__}: give what jdbn.sweep returned")
    checks.count("most", most)
    scores = floats("scores", result.scores if scores is None else scores)
    if scores.shape != result.scores.shape:
        raise ValueError(f"scores has shape {scores.shape}: give {result.scores.shape}")
    order = np.argsort(np.median(scores, 1), kind="stable")[:most]
    shown, rows = scores[order], np.arange(len(order))
    labels = [_label(result.names[i], scores[i]) for i in order]
    lines = max(label.count("\n") + 1 for label in labels)
    figure = sheet(figure, 7, 1 + (0.1 + 0.16 * lines) * len(order))
    axes = figure.subplots()
    axes.plot(shown.ravel(), rows.repeat(shown.shape[1]), "o", markersize=4, alpha=0.5, mew=0)
    axes.plot(np.median(shown, 1), rows, "|", color="C3", markersize=14, mew=2)
    axes.set_yticks(rows, labels, **PLAIN)
    cut = f"; the best {most} of {len(scores)} configs" if most < len(scores) else ""
    axes.set(xlabel=f"score (lower is better{cut})", xscale=error_scale(shown))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="y", color="0.92")
    return figure


def search(info: Any, *, figure: Any = None) -> Any:
    """A search's scores in the order of trial and against size. A ring marks its choice."""
    info = inmost(info, "candidates")
    if not hasattr(info, "candidates"):
        raise ValueError(f"info is {type(info).__name__}: give the info of a jdbn.search learner")
    structures, scores = list(info.candidates), np.array(list(info.candidates.values()))
    units, depths = (np.array([f(s) for s in structures]) for f in (sum, len))
    trials, chosen = np.arange(len(scores)) + 1, np.array([s == info.hidden for s in structures])
    figure = sheet(figure, 7, 2.9)
    left, right = figure.subplots(1, 2, sharey=True)
    left.step(trials, np.minimum.accumulate(scores), where="post", color="0.4", linewidth=1)
    for axes, position in (left, trials), (right, units):
        for depth in np.unique(depths):
            own = depths == depth
            axes.plot(position[own], scores[own], "o", markersize=4, label=f"depth {depth}")
        ring = {"markersize": 11, "mfc": "none", "label": f"chosen: {info.hidden}"}
        axes.plot(position[chosen], scores[chosen], "ko", **ring)
        whole_ticks(axes.xaxis)
    left.set(xlabel=_label("trial", scores), ylabel="score", yscale=error_scale(scores))
    right.set(xlabel="hidden units")
    right.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _label(name: str, scores: np.ndarray) -> str:
    failed = np.sum(~np.isfinite(scores))
    return textwrap.fill(name, 40, max_lines=4) + (f" ({failed} failed)" if failed else "")
