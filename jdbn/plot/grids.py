"""Matrices as images: the MIC between inputs, and rows of pixels or weights as tiles."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.numerics import ceil_div
from jdbn.core.types import Table, Values
from jdbn.plot.canvas import PLAIN_TEXT, figure_or_new, find_info, floats
from jdbn.rbm import RBM, RBMStack
from jdbn.selection import SelectionInfo

_MOST_NAMES = 60  # more tick labels than this would overlap, so only every k-th is then shown


def mic[FigureT: Figure | SubFigure](
    scores: Table | Info, names: Iterable[object] | None = None, *, figure: FigureT | None = None
) -> FigureT | Figure:
    """Plot the MIC between each pair of inputs as a heat map.

    Args:
        scores: A matrix from `jdbn.selection.mic_matrix`, or the info of `ICSMVC`. The info adds a
            panel with each input's relevance, and whether it was kept, redundant or irrelevant.
        names: A label for each input; by default, its position.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure.

    >>> figure = mic([[1.0, 0.2], [0.2, 1.0]], ["flow", "heat"], figure=Figure())
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['flow', 'heat']
    """
    found = find_info(scores, "matrix")
    info = found if isinstance(found, SelectionInfo) else None
    matrix = floats("scores", found if info is None else info.matrix)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(f"scores has shape {matrix.shape}: give one square matrix")
    names = [str(name) for name in (range(len(matrix)) if names is None else names)]
    if len(names) != len(matrix):
        raise ValueError(f"there are {len(names)} names for {len(matrix)} inputs")
    side = min(2.4 + 0.15 * len(matrix), 11)
    canvas = figure_or_new(figure, side + (1 if info is None else 4), side)
    if info is None:
        axes = canvas.subplots()
    else:
        axes, bars = canvas.subplots(1, 2, sharey=True, width_ratios=[side, 2])
        _relevance_bars(bars, info)
    image = axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    ticks = range(0, len(names), ceil_div(len(names), _MOST_NAMES))
    axes.set_xticks(ticks, names[:: ticks.step], rotation=90, **PLAIN_TEXT)
    axes.set_yticks(ticks, names[:: ticks.step], **PLAIN_TEXT)
    canvas.colorbar(image, ax=axes, label="MIC")
    return canvas


def images[FigureT: Figure | SubFigure](
    rows: Table,
    shape: Sequence[int] | None = None,
    *,
    most: int = 64,
    figure: FigureT | None = None,
) -> FigureT | Figure:
    """Plot rows as greyscale tiles, such as data, samples from an RBM, or reconstructions.

    Args:
        rows: The images, (rows, pixels) or (rows, height, width).
        shape: Each tile's (height, width). By default, flat rows are taken to be square.
        most: How many of the first rows to show.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with all the tiles in one image.

    >>> len(images(np.eye(6), (2, 3), figure=Figure()).axes)
    1
    """
    tiles = _tiles(floats("rows", rows), shape, most)
    return _mosaic(tiles, figure, "gray_r")


def filters[FigureT: Figure | SubFigure](
    model: object,
    shape: Sequence[int] | None = None,
    *,
    most: int = 64,
    figure: FigureT | None = None,
) -> FigureT | Figure:
    """Plot each hidden unit's weights as a tile: red is positive, and blue is negative.

    Each tile is scaled by its own largest weight.

    Args:
        model: An RBM, an `RBMStack` or a fitted DBN. Only the lowest layer is shown.
        shape: Each tile's (height, width); by default, a square.
        most: How many of the first hidden units to show.
        figure: A figure or subfigure to draw on; by default, a new figure.

    Returns:
        The figure, with all the tiles in one image.

    >>> import jax, jdbn
    >>> len(filters(jdbn.rbm.init(jax.random.key(0), 9, 4), figure=Figure()).axes)
    1
    """
    tiles = _tiles(floats("the weights", _lowest_weights(model)).T, shape, most)
    sizes = np.abs(tiles).max((1, 2), keepdims=True)
    return _mosaic(tiles / np.where(sizes > 0, sizes, 1), figure, "RdBu_r", limit=1)


def _relevance_bars(axes: Axes, info: SelectionInfo) -> None:
    """Draw each input's MIC with the target, coloured by whether it was kept and if not, why."""
    kept, relevant = np.asarray(info.kept), np.asarray(info.relevant)
    outcomes = {"kept": kept, "redundant": relevant & ~kept, "irrelevant": ~relevant & ~kept}
    for (outcome, own), colour in zip(outcomes.items(), ("C0", "C1", "0.7"), strict=True):
        if own.any():
            axes.barh(
                np.flatnonzero(own), np.asarray(info.relevance)[own], color=colour, label=outcome
            )
    axes.set(xlabel="MIC with the target", xlim=(0, 1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _lowest_weights(model: object) -> Values:
    if isinstance(model, RBM | RBMStack):
        weights = (model.rbms[0] if isinstance(model, RBMStack) else model).w
    elif (network := getattr(model, "network", None)) is not None and hasattr(network, "units"):
        weights = network.params[0].w
    else:
        raise ValueError(f"model is {type(model).__name__}: give an RBM, a stack or a DBN's model")
    if weights.ndim != 2:
        raise ValueError("this is a batch of models: pick one")
    return weights


def _tiles(rows: np.ndarray, shape: Sequence[int] | None, most: int) -> np.ndarray:
    """The first `most` rows, reshaped to (tiles, height, width)."""
    checks.count("most", most)
    rows = np.atleast_2d(rows)[:most]
    pixels = rows[0].size
    if shape is None:
        shape = rows.shape[1:] if rows.ndim == 3 else (math.isqrt(pixels),) * 2
    if np.shape(shape) != (2,) or min(shape) < 1 or math.prod(shape) != pixels:
        raise ValueError(
            f"a tile has {pixels} values: give shape=(height, width) with that product"
        )
    return rows.reshape(-1, *shape)


def _mosaic[FigureT: Figure | SubFigure](
    tiles: np.ndarray, figure: FigureT | None, colours: str, limit: float | None = None
) -> FigureT | Figure:
    """Draw the tiles as one image, about four times as wide as it is high, with lines between.

    The colours span `[-limit, limit]`, or by default the range of the values.
    """
    count, height, width = tiles.shape
    down = max(round(math.sqrt(count * width / height) / 2), 1)
    across = ceil_div(count, down)
    padded = np.pad(tiles, ((0, down * across - count), (1, 0), (1, 0)), constant_values=np.nan)
    picture = np.block([list(row) for row in np.split(padded, down)])
    picture = np.pad(picture, (0, 1), constant_values=np.nan)
    canvas = figure_or_new(figure, 7, min(0.1 + 7 * len(picture) / picture.shape[1], 7))
    axes = canvas.subplots()
    cmap = colormaps[colours].with_extremes(bad="0.8")
    lowest = None if limit is None else -limit
    axes.imshow(picture, cmap=cmap, interpolation="nearest", vmin=lowest, vmax=limit)
    axes.set_axis_off()
    return canvas
