"""The maximal information coefficient (Reshef et al., Science 334, 2011)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.data import convert, frames
from jdbn.selection.grids import pair_scores

MAX_ROWS = 50_000
"""The most rows that MIC takes: its time grows as rows^1.8, and its memory as rows^1.2."""


@standard_promotion
def mic(x: Any, y: Any, *, weights: Any = None) -> Array:
    """How closely x and y are related, in any way: from 0 (independent) to 1 (no noise).

        MIC = max I(X; Y) / log min(rows, columns), over grids of at most n^0.6 cells

    x and y have shape (rows,) or (rows, columns). Every column of x meets every column of y, so
    the result has shape `x.shape[1:] + y.shape[1:]`. A row of weight zero is left out and may hold
    anything; every other row counts once.

    >>> x = np.linspace(-1, 1, 100)
    >>> round(float(mic(x, x**2)), 3)
    1.0
    """
    frames.require_same_rows(x=x, y=y, weights=weights)
    x, y = _ranks("x", x), _ranks("y", y)
    used = _used(weights, len(x))
    left, right = convert.table("x", x, used), convert.table("y", y, used)
    i, j = np.indices((left.shape[1], right.shape[1]))
    j += left.shape[1]
    scores = _scores(jnp.hstack([left, right]), used, np.stack([i, j]), np.stack([j, i]))
    return scores.max(0).reshape(x.shape[1:] + y.shape[1:])


@standard_promotion
def mic_matrix(x: Any, *, weights: Any = None) -> Array:
    """`mic(x, x)` at half the cost: shape (columns, columns), for x of shape (rows, columns)."""
    frames.require_same_rows(x=x, weights=weights)
    x = _ranks("x", x)
    used = _used(weights, len(x))
    table = convert.table("x", x, used)
    scores = _scores(table, used, *np.indices((table.shape[1],) * 2))
    return jnp.maximum(scores, scores.T)


def _scores(table: Array, used: Any, i: np.ndarray, j: np.ndarray) -> Array:
    return pair_scores(table, used, np.column_stack([i.ravel(), j.ravel()])).reshape(i.shape)


def _used(weights: Any, rows: int) -> Any:
    return (
        np.ones(rows, bool)
        if weights is None
        else convert.row_weights("weights", weights, rows) > 0
    )


def _ranks(name: str, value: Any) -> Any:
    """Concrete values become their ranks, which float32 holds exactly, so a cast adds no ties."""
    array = convert.numeric(name, value)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}: give at least one row of values")
    if len(array) > MAX_ROWS:
        raise ValueError(
            f"{name} has {len(array):,} rows, but MIC takes at most {MAX_ROWS:,}, "
            "as its time grows as rows^1.8: pass a random sample of the rows"
        )
    if checks.traced(array):
        return array
    array = np.asarray(array)
    ranks = np.apply_along_axis(lambda column: np.unique_inverse(column)[1], 0, array)
    return np.where(np.isfinite(array), ranks, array)
