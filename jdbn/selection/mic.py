"""The maximal information coefficient (MIC)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, sizes
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table, Values
from jdbn.data import convert, frames
from jdbn.selection.grids import pair_scores

MAX_ROWS = 50_000
"""The most rows that MIC takes: its time grows as rows^1.8, and its memory as rows^1.2."""


@standard_promotion
def mic(x: Table, y: Table, *, weights: Table | None = None) -> Array:
    """The maximal information coefficient: the strength of any dependence between x and y.

        MIC = max I(X; Y) / log min(grid rows, grid columns)

    The maximum is over grids of at most n^0.6 cells on the scatter plot of n points, by the paper's
    approximate search. It tends to 0 for independent variables, and to 1 for a noiseless function.

    Args:
        x: Values, (rows,) or (rows, columns), with at most 50,000 rows.
        y: Values, (rows,) or (rows, columns).
        weights: Optional, (rows,). A row of weight zero is left out and may hold anything. Every
            other row counts once, whatever its weight.

    Returns:
        The MIC of each column of x with each column of y, of shape `x.shape[1:] + y.shape[1:]`.

    References:
        Reshef et al., "Detecting Novel Associations in Large Data Sets" (2011).

    >>> x = np.linspace(-1, 1, 20)
    >>> round(float(mic(x, x**2)), 3)
    1.0
    """
    frames.require_same_rows(x=x, y=y, weights=weights)
    x, y = _ranks("x", x), _ranks("y", y)
    used = _used(weights, len(x))
    left, right = convert.table("x", x, used), convert.table("y", y, used)
    i, j = np.indices((left.shape[1], right.shape[1]))
    j += left.shape[1]
    table = checks.array_namespace(left, right).hstack([left, right])
    scores = _scores(table, used, np.stack([i, j]), np.stack([j, i]))
    return scores.max(0).reshape(x.shape[1:] + y.shape[1:])


@standard_promotion
def mic_matrix(x: Table, *, weights: Table | None = None) -> Array:
    """The MIC of each pair of columns: `mic(x, x)` at half the cost.

    Args:
        x: Values, (rows, columns), with at most 50,000 rows.
        weights: Optional, (rows,). A row of weight zero is left out, as in `mic`.

    Returns:
        A symmetric matrix, (columns, columns).

    >>> x = np.linspace(-1, 1, 20)
    >>> round(float(mic_matrix(np.column_stack([x, x**2]))[0, 1]), 3)
    1.0
    """
    frames.require_same_rows(x=x, weights=weights)
    x = _ranks("x", x)
    used = _used(weights, len(x))
    table = convert.table("x", x, used)
    scores = _scores(table, used, *np.indices((table.shape[1],) * 2))
    return jnp.maximum(scores, scores.T)


def _scores(table: Array, used: Values, i: np.ndarray, j: np.ndarray) -> Array:
    pairs = np.column_stack([i.ravel(), j.ravel()])
    return pair_scores(*sizes.padded((table, used)), pairs).reshape(i.shape)


def _used(weights: Table | None, rows: int) -> Values:
    if weights is None:
        return np.ones(rows, bool)
    weights = convert.numeric("weights", weights)
    # In NumPy if possible, since JAX would compile the checks anew for each length.
    return (
        convert.row_weights("weights", checks.array_namespace(weights).asarray(weights), rows) > 0
    )


def _ranks(name: str, value: Table) -> Values:
    """Replace concrete values by their ranks, and leave traced ones as they are.

    MIC depends only on order. float32 holds ranks exactly, whereas casting values could add ties.
    """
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
