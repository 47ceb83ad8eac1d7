"""Checked, weighted rows, and sums over them that need little memory."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import ceil_div
from jdbn.data import convert, frames
from jdbn.data.schema import Schema
from jdbn.pls.in_place import InPlace, window

T = TypeVar("T")

_CHUNK_ROWS = 2048
_CHUNK_ENTRIES = 2**19


class Rows(NamedTuple):
    """x (rows, features), y (rows, targets), and weights (rows,), or None where all are one.

    A large x may be an `InPlace`, which only `window` and `total` can read.
    """

    x: Array
    y: Array
    weights: Array | None

    def weight(self) -> Array:
        """The weight of every row."""
        return jnp.ones(len(self.y), self.y.dtype) if self.weights is None else self.weights

    def window(self, start: Array | int, size: int) -> "Rows":
        """`size` rows from `start` on."""
        weights = None if self.weights is None else window(self.weights, start, size)
        return Rows(window(self.x, start, size), window(self.y, start, size), weights)

    def cleared(self, values: Array) -> Array:
        """`values` (rows, columns) with zeros in the rows of weight zero, which may hold NaN."""
        return values if self.weights is None else jnp.where(self.weights[:, None] == 0, 0, values)

    def in_one_precision(self) -> "Rows":
        """These rows in the higher of the precisions of x and y."""
        dtype = jnp.result_type(self.x.dtype, self.y.dtype)
        return jax.tree.map(lambda array: array.astype(dtype), self)


def training_rows(x: Any, y: Any, weights: Any) -> tuple[Rows, Schema]:
    """A user's training data, checked, and what a model remembers of it."""
    weights = checked_weights(weights, x, y)
    inputs, targets = convert.table("x", x, weights), convert.table("y", y, weights)
    return paired(inputs, targets, weights), Schema.of(x, y)


def checked_weights(weights: Any, x: Any, y: Any) -> Array | None:
    """A user's weights, one for each row of `x` and `y`."""
    frames.require_same_rows(x=x, y=y, weights=weights)
    if weights is None:
        return None
    return convert.row_weights("weights", weights, convert.row_count("y", y))


def paired(x: Array, y: Array, weights: Array | None) -> Rows:
    """Checked tables as `Rows`."""
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}: give one target row for each")
    return Rows(x, y, weights)


def total(term: Callable[[Rows], T], rows: Rows) -> T:
    """`term(rows)` for a term that sums over rows, taken in chunks that stay in the cache."""
    count, width = len(rows.y), rows.x.shape[1] + rows.y.shape[1]
    chunks = ceil_div(count, max(_CHUNK_ROWS, _CHUNK_ENTRIES // width))
    if chunks <= 1 and not isinstance(rows.x, InPlace):
        return term(rows)
    size = (count - 1) // chunks
    head = count - chunks * size  # a few rows, and never none: see `window`

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add(sums: T, start: Array) -> tuple[T, None]:
        return jax.tree.map(operator.add, sums, term(rows.window(start, size))), None

    return lax.scan(add, term(rows.window(0, head)), jnp.arange(head, count, size))[0]
