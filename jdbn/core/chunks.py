"""Rows in equal chunks, so that temporaries stay in the cache however many rows there are."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import ceil_div
from jdbn.core.tree import take

ROWS = 4096


def split(arrays: Any, most: int = ROWS) -> Any:
    """Each array as (chunks, rows, ...), with at most `most` rows a chunk and zeros at the end."""

    def cut(array: Array) -> Array:
        count = ceil_div(len(array), most)
        padded = jnp.pad(array, [(0, -len(array) % count)] + [(0, 0)] * (array.ndim - 1))
        return padded.reshape(count, len(padded) // count, *array.shape[1:])

    return jax.tree.map(cut, arrays)


def each(function: Callable[[Any], Any], chunks: Any) -> Any:
    """`function` of each chunk, stacked. A single chunk needs no loop."""
    if len(jax.tree.leaves(chunks)[0]) > 1:
        return lax.map(function, chunks)
    return jax.tree.map(lambda leaf: leaf[None], function(take(chunks, 0)))


def total(term: Callable[[Any], Any], chunks: Any) -> Any:
    """The sum of `term` over the chunks."""
    if len(jax.tree.leaves(chunks)[0]) == 1:
        return term(take(chunks, 0))
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, take(chunks, 0)))
    return lax.scan(lambda sums, c: (jax.tree.map(jnp.add, sums, term(c)), None), zeros, chunks)[0]
