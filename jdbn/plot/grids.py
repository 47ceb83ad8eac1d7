"""Matrices as pictures: MIC between inputs, and rows of pixels as tiles."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps

from jdbn.core import checks
from jdbn.plot.canvas import PLAIN, floats, inmost, sheet
from jdbn.rbm import RBM, RBMStack
from jdbn.selection import SelectionInfo

_MOST_NAMES = 60


def mic(scores: Any, names: Any = None, *, figure: Any = None) -> Any:
    """A `mic_matrix`, or the info of `ICSMVC`, which adds each input's relevance and its fate."""
    scores = inmost(scores, "matrix")
    info = scores if isinstance(scores, SelectionInfo) else None
    matrix = floats("scores", scores if info is None else info.matrix)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(f"scores has shape {matrix.shape}: give one square matrix")
    names = [str(name) for name in (range(len(matrix)) if names is None else names)]
    if len(names) != len(matrix):
        raise ValueError(f"there are {len(names)} names for {len(matrix)} inputs")
    side = min(2.4 + 0.15 * len(matrix), 11)
    figure = sheet(figure, side + (1 if info is None else 4), side)
    if info is None:
        axes = figure.subplots()
    else:
        axes, bars = figure.subplots(1, 2, sharey=True, width_ratios=[side, 2])
        _relevance(bars, info)
    image = axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_NAMES))
    axes.set_xticks(ticks, names[:: ticks.step], rotation=90, **PLAIN)
    axes.set_yticks(ticks, names[:: ticks.step], **PLAIN)
    figure.colorbar(image, ax=axes, label="MIC")
    return figure


def images(rows: Any, shape: Any = None, *, most: int = 64, figure: Any = None) -> Any:
    """The first `most` rows as tiles of `shape`, by default square: data, samples or rebuilds."""
    tiles = _tiles(floats("rows", rows), shape, most)
    return _mosaic(tiles, figure, "gray_r")


def filters(model: Any, shape: Any = None, *, most: int = 64, figure: Any = None) -> Any:
    """Each hidden unit's weights as a tile at its own scale: red is positive, and blue negative.

    `model` is an RBM. Of a stack of them or a fitted DBN, the lowest layer is shown.
    """
    tiles = _tiles(floats("the weights", _lowest_weights(model)).T, shape, most)
    sizes = np.abs(tiles).max((1, 2), keepdims=True)
    return _mosaic(tiles / np.where(sizes > 0, sizes, 1), figure, "RdBu_r", vmin=-1, vmax=1)


def _relevance(axes: Any, info: SelectionInfo) -> None:
    kept, relevant = np.asarray(info.kept), np.asarray(info.relevant)
    fates = {"kept": kept, "redundant": relevant & ~kept, "irrelevant": ~relevant & ~kept}
    for (fate, own), colour in zip(fates.items(), ("C0", "C1", "0.7"), strict=True):
        if own.any():
            axes.barh(
                np.flatnonzero(own), np.asarray(info.relevance)[own], color=colour, label=fate
            )
    axes.set(xlabel="MIC with the target", xlim=(0, 1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _lowest_weights(model: Any) -> Any:
    if isinstance(model, RBM | RBMStack):
        weights = (model.rbms[0] if isinstance(model, RBMStack) else model).w
    elif hasattr(getattr(model, "network", None), "units"):
        weights = model.network.params[0].w
    else:
        raise ValueError(f"model is {type(model).__name__}: give an RBM, a stack or a DBN's model")
    if weights.ndim != 2:
        raise ValueError("this is a batch of models: pick one")
    return weights


def _tiles(rows: np.ndarray, shape: Any, most: int) -> np.ndarray:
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


def _mosaic(tiles: np.ndarray, figure: Any, colours: str, **limits: float) -> Any:
    """One image of all the tiles, about four times as wide as it is high, with lines between."""
    count, height, width = tiles.shape
    down = max(round(math.sqrt(count * width / height) / 2), 1)
    across = math.ceil(count / down)
    padded = np.pad(tiles, ((0, down * across - count), (1, 0), (1, 0)), constant_values=np.nan)
    picture = np.block([list(row) for row in np.split(padded, down)])
    picture = np.pad(picture, (0, 1), constant_values=np.nan)
    figure = sheet(figure, 7, min(0.1 + 7 * len(picture) / picture.shape[1], 7))
    axes = figure.subplots()
    cmap = colormaps[colours].with_extremes(bad="0.8")
    axes.imshow(picture, cmap=cmap, interpolation="nearest", **limits)
    axes.set_axis_off()
    return figure
