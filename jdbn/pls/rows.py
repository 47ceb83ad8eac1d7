"""Checked, weighted rows, and sums over them that need little memory."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import checks

T = TypeVar("T")

_CHUNK_ROWS = 2048
_CHUNK_ENTRIES = 2**19
_ALIGNMENT = 64  # bytes; JAX on a CPU reads a NumPy array in place if it starts at a multiple


class Rows(NamedTuple):
    """x (rows, features), y (rows, targets), and weights (rows,), or None where all are one."""

    x: Array
    y: Array
    weights: Array | None

    def weight(self) -> Array:
        """The weight of every row."""
        return jnp.ones(len(self.x), self.x.dtype) if self.weights is None else self.weights

    def cleared(self, values: Array) -> Array:
        """`values` (rows, columns) with zeros in the rows of weight zero, which may hold NaN."""
        return values if self.weights is None else jnp.where(self.weights[:, None] == 0, 0, values)

    def in_one_precision(self) -> "Rows":
        """These rows in the higher of the precisions of x and y."""
        return jax.tree.map(lambda array: array.astype(jnp.result_type(self.x, self.y)), self)


def training_rows(x: Any, y: Any, weights: Any) -> tuple[Rows, checks.Schema]:
    """A user's training data, checked, and what a model remembers of it."""
    weights = checked_weights(weights, y)
    inputs, targets = checks.table("x", x, weights), checks.table("y", y, weights)
    flat = checks.numeric("y", y).ndim == 1
    schema = checks.Schema(inputs.shape[1], checks.column_names(x), flat)
    return paired(inputs, targets, weights), schema


def checked_weights(weights: Any, y: Any) -> Array | None:
    """A user's weights, one for each row of `y`."""
    if weights is None:
        return None
    return checks.row_weights("weights", weights, next(iter(checks.numeric("y", y).shape), 1))


def paired(x: Array, y: Array, weights: Array | None) -> Rows:
    """Checked tables as `Rows`."""
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}: give one target row for each")
    return Rows(_aligned(x), _aligned(y), weights)


def _aligned(array: Any) -> Array:
    """A large NumPy array where JAX need not copy it, since NumPy copies it much faster."""
    if not isinstance(array, np.ndarray) or array.nbytes < 2**22 or jax.default_backend() != "cpu":
        return array  # pyright: ignore[reportReturnType]
    if array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT == 0:
        return array  # pyright: ignore[reportReturnType]
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy: Any = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def total(term: Callable[[Rows], T], rows: Rows) -> T:
    """`term(rows)` for a term that sums over rows, taken in chunks that stay in the cache."""
    count, width = len(rows.x), rows.x.shape[1] + rows.y.shape[1]
    chunks = -(-count // max(_CHUNK_ROWS, _CHUNK_ENTRIES // width))
    if chunks <= 1:
        return term(rows)
    size = -(-count // chunks)

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def chunk_term(index: Array) -> T:
        start = jnp.minimum(index * size, count - size)
        chunk = jax.tree.map(lambda array: lax.dynamic_slice_in_dim(array, start, size), rows)
        if count % size:  # the last chunk overlaps the one before
            fresh = start + jnp.arange(size) >= index * size
            chunk = chunk._replace(weights=jnp.where(fresh, chunk.weight(), 0))
        return term(chunk)

    def add(sums: T, index: Array) -> tuple[T, None]:
        return jax.tree.map(operator.add, sums, chunk_term(index)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(chunk_term, 0))
    return lax.scan(add, zeros, jnp.arange(chunks))[0]
