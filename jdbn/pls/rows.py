"""Checked training rows with their weights, and sums over them that need little memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, chunks, sizes
from jdbn.core.numerics import ceil_div
from jdbn.core.types import Table
from jdbn.data import convert, frames
from jdbn.data.schema import Schema
from jdbn.pls.in_place import InPlace, window

_CHUNK_ENTRIES = 2**19  # 2 MB in float32, so that a chunk stays in the CPU cache
_MIN_CHUNK_ROWS = 2048  # keeps a wide table's matrix products large enough to run at full speed


class Rows(NamedTuple):
    """The data of a PLS fit.

    Attributes:
        x: (rows, features). A large x may be an `InPlace`, to be read only through `window` and
            `sum_over_rows`.
        y: (rows, targets).
        weights: (rows,), or None if all are one.
    """

    x: Array
    y: Array
    weights: Array | None

    def weights_or_ones(self) -> Array:
        """The weight of every row, as an array even if none were given."""
        return jnp.ones(len(self.y), self.y.dtype) if self.weights is None else self.weights

    def window(self, start: Array | int, size: int) -> "Rows":
        """The `size` consecutive rows that begin at `start`."""
        weights = None if self.weights is None else window(self.weights, start, size)
        return Rows(window(self.x, start, size), window(self.y, start, size), weights)

    def masked(self, values: Array) -> Array:
        """Set `values` (rows, columns) to zero in the rows of weight zero, which may hold NaN."""
        chex.assert_shape(values, (len(self.y), None))
        return values if self.weights is None else jnp.where(self.weights[:, None] == 0, 0, values)

    def padded(self) -> "Rows":
        """Concrete rows up to their size class. The added ones have weight zero."""
        if checks.traced(self) or not sizes.worth_padding(self.x):
            return self
        ones: Any = np.ones(len(self.y), self.y.dtype)
        return sizes.padded(self._replace(weights=ones) if self.weights is None else self)

    def promoted(self) -> "Rows":
        """Cast every array to the higher of the precisions of x and y."""
        dtype = jnp.result_type(self.x.dtype, self.y.dtype)
        return jax.tree.map(lambda array: array.astype(dtype), self)


def training_rows(x: Table, y: Table, weights: Table | None) -> tuple[Rows, Schema]:
    """Check and convert a user's training data, and record its schema for the model."""
    checked = checked_weights(weights, x, y)
    inputs, targets = convert.table("x", x, checked), convert.table("y", y, checked)
    return checked_rows(inputs, targets, checked), Schema.of(x, y)


def checked_weights(weights: Table | None, x: Table, y: Table) -> Array | None:
    """Check and convert a user's weights, of which there must be one for each row of x and y."""
    frames.require_same_rows(x=x, y=y, weights=weights)
    if weights is None:
        return None
    return convert.row_weights("weights", weights, convert.row_count("y", y))


def checked_rows(x: Array, y: Array, weights: Array | None) -> Rows:
    """Combine converted tables into `Rows`, after checking that their lengths agree."""
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}: give one target row for each")
    return Rows(x, y, weights)


def sum_over_rows[T](term: Callable[[Rows], T], rows: Rows) -> T:
    """Compute `term(rows)` chunk by chunk, for a `term` that is a sum over rows.

    The chunks are windows into the table, since `chunks.split` would copy all of it to pad it.
    """
    count, width = len(rows.y), rows.x.shape[1] + rows.y.shape[1]
    windows = ceil_div(count, max(_MIN_CHUNK_ROWS, _CHUNK_ENTRIES // width))
    if windows <= 1 and not isinstance(rows.x, InPlace):
        return term(rows)
    # The leftover rows come first. There is always at least one, because `window` cannot start
    # an `InPlace` at a traced zero.
    size = (count - 1) // windows
    leftover = count - windows * size

    # Recompute each window for a gradient, so that its intermediates are not stored.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def window_term(start: Array) -> T:
        return term(rows.window(start, size))

    starts = jnp.arange(leftover, count, size)
    return chunks.total(window_term, starts, initial=term(rows.window(0, leftover)))
