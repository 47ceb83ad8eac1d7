"""Process rows in equal chunks, so that intermediate arrays stay small enough for the CPU cache."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import machine
from jdbn.core.numerics import even_parts
from jdbn.core.tree import take
from jdbn.core.types import PyTree

ROWS = 4096  # the default chunk size: a layer of 64 units then takes 1 MB in float32
_ACCELERATOR_ROWS = 2**16  # there each chunk costs launches, and this many rows fill the device
# With rows on the last axis, a multiple of this many puts every unit's values in the same few sets
# of a CPU's cache. One more line of padding makes a fit of 1,024 rows a seventh faster.
_ALIASING, _CACHE_LINE = 512, 16


def split(arrays: PyTree, most: int | None = None) -> PyTree:
    """Reshape each leaf from (rows, ...) to (chunks, size, ...), with `size <= most`.

    The last chunk is padded with zeros. By default, the size suits the device.
    """
    limit = most or (_ACCELERATOR_ROWS if machine.on_accelerator() else ROWS)

    def reshape(array: Array) -> Array:
        count, size = even_parts(len(array), limit)
        size += _CACHE_LINE * (most is None and size % _ALIASING == 0)
        padded = jnp.pad(array, [(0, count * size - len(array))] + [(0, 0)] * (array.ndim - 1))
        return padded.reshape(count, size, *array.shape[1:])

    return jax.tree.map(reshape, arrays)


def each[T](function: Callable[[PyTree], T], chunks: PyTree) -> T:
    """Apply `function` to each chunk and stack the results. A single chunk compiles no loop."""
    if _count(chunks) > 1:
        return lax.map(function, chunks)
    return jax.tree.map(lambda leaf: leaf[None], function(take(chunks, 0)))


def total[T](term: Callable[[PyTree], T], chunks: PyTree, initial: T | None = None) -> T:
    """Sum `term(chunk)` over the leading axis of `chunks`, starting from `initial` or from zero."""
    if initial is None and _count(chunks) == 1:
        return term(take(chunks, 0))

    def add(sums: T, chunk: PyTree) -> tuple[T, None]:
        return jax.tree.map(jnp.add, sums, term(chunk)), None

    def zeros() -> T:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(term, take(chunks, 0)))

    return lax.scan(add, zeros() if initial is None else initial, chunks)[0]


def _count(chunks: PyTree) -> int:
    return len(jax.tree.leaves(chunks)[0])
