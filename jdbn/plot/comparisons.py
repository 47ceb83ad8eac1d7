"""The scores of many models: a sweep's configs, or a search's candidates."""

import textwrap

import numpy as np
from matplotlib.figure import Figure, SubFigure

from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.types import Table
from jdbn.many.sweeps import SweepResult
from jdbn.plot.canvas import (
    PLAIN_TEXT,
    error_scale,
    figure_or_new,
    find_info,
    floats,
    integer_ticks,
)
from jdbn.search import SearchInfo


def sweep[FigureT: Figure | SubFigure](
    result: SweepResult,
    scores: Table | None = None,
    *,
    most: int = 30,
    figure: FigureT | None = None,
) -> FigureT | Figure:
    """Plot a sweep's best configs, with a dot for each seed's score and a bar for their median.

    The number of failed fits is shown beside a config's name.

    Args:
        result: What `jdbn.sweep` returned.
        scores: Scores to draw in place of `result.scores`, such as those of `result.evaluate`,
            (configs, seeds).
        most: The most configs to show.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure.

    >>> import jax, jdbn
    >>> x, y, _, _ = jdbn.datasets.plant(train=100)
    >>> result = jdbn.sweep(jax.random.key(0), x, y, jdbn.RBF(), seeds=3)  # doctest: +SKIP
    >>> sweep(result).savefig("sweep.png")  # doctest: +SKIP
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
    canvas = figure_or_new(figure, 7, 1 + (0.1 + 0.16 * lines) * len(order))
    axes = canvas.subplots()
    axes.plot(shown.ravel(), rows.repeat(shown.shape[1]), "o", markersize=4, alpha=0.5, mew=0)
    axes.plot(np.median(shown, 1), rows, "|", color="C3", markersize=14, mew=2)
    axes.set_yticks(rows, labels, **PLAIN_TEXT)
    omitted = f"; the best {most} of {len(scores)} configs" if most < len(scores) else ""
    axes.set(xlabel=f"score (lower is better{omitted})", xscale=error_scale(shown))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="y", color="0.92")
    return canvas


def search[FigureT: Figure | SubFigure](
    info: Info, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot a search's scores, in the order of trial and against the number of hidden units.

    A ring marks the structure that was chosen.

    Args:
        info: The info of a search, or of a wrapper around one.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure.

    >>> import jax
    >>> from jdbn.search import RandomSearch, minimise
    >>> info = minimise(jax.random.key(0), sum, RandomSearch(budget=8))
    >>> [axes.get_xlabel() for axes in search(info, figure=Figure()).axes]
    ['trial', 'hidden units']
    """
    found = find_info(info, "candidates")
    if not isinstance(found, SearchInfo):
        raise ValueError(f"info is {type(found).__name__}: give the info of a jdbn.search learner")
    structures, scores = list(found.candidates), np.array(list(found.candidates.values()))
    units, depths = (np.array([f(s) for s in structures]) for f in (sum, len))
    trials, chosen = np.arange(len(scores)) + 1, np.array([s == found.hidden for s in structures])
    canvas = figure_or_new(figure, 7, 2.9)
    left, right = canvas.subplots(1, 2, sharey=True)
    left.step(trials, np.minimum.accumulate(scores), where="post", color="0.4", linewidth=1)
    for axes, position in (left, trials), (right, units):
        for depth in np.unique(depths):
            at_depth = depths == depth
            axes.plot(
                position[at_depth], scores[at_depth], "o", markersize=4, label=f"depth {depth}"
            )
        ring = {"markersize": 11, "mfc": "none", "label": f"chosen: {found.hidden}"}
        axes.plot(position[chosen], scores[chosen], "ko", **ring)
        integer_ticks(axes.xaxis)
    left.set(xlabel=_label("trial", scores), ylabel="score", yscale=error_scale(scores))
    right.set(xlabel="hidden units")
    right.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return canvas


def _label(name: str, scores: np.ndarray) -> str:
    """`name`, wrapped to fit beside an axis, with a count of the scores that are not finite."""
    failed = np.sum(~np.isfinite(scores))
    return textwrap.fill(name, 40, max_lines=4) + (f" ({failed} failed)" if failed else "")
