"""Small numerical helpers: safe division, weighted means and whole-number splits."""

from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

Whole = TypeVar("Whole", int, Array)

_HEAVIEST = 10.0  # times the geometric mean, which few bootstrap weights reach


def average(values: Array, weights: Array) -> Array:
    """The weighted mean over rows. Rows with no weight may hold anything."""
    weights = by_row(weights, values)
    return jnp.where(weights > 0, weights * values, 0).sum(0) / weights.sum()


def deviation(values: Array, weights: Array) -> Array:
    """The weighted root mean square over rows, also of values whose squares would overflow."""
    size = jnp.where(by_row(weights, values) > 0, jnp.abs(values), 0).max(0)
    size = lax.stop_gradient(jnp.where(size > 0, size, 1))
    return size * jnp.sqrt(average((values / size) ** 2, weights))


def effective_rows(weights: Array) -> Array:
    """Kish's `(Σ w)² / Σ w²` for each column: how many equal weights would be worth as much."""
    shares = weights / jnp.where(weights.any(0), weights.sum(0), 1)
    return shares.sum(0) / jnp.where(weights.any(0), (shares**2).sum(0), 1)


def capped_weights(weights: Array) -> Array:
    """`weights`, cut off far above the typical one: a heavy row matters more, but tells no more."""
    typical = jnp.exp(average(jnp.log(weights), weights > 0))
    return jnp.minimum(weights, _HEAVIEST * typical)


def by_row(weights: Array, values: Array) -> Array:
    return weights.reshape(-1, *[1] * (values.ndim - 1))


def reciprocal(x: Array) -> Array:
    """`1 / x`, but zero with a zero gradient at or below zero. NaN stays NaN."""
    return jnp.where(x <= 0, 0, 1 / jnp.where(x <= 0, 1, x))


def ceil_div(count: Whole, size: int) -> Whole:
    """`count / size`, rounded up."""
    return -(-count // size)


def even_parts(count: int, most: int) -> tuple[int, int]:
    """The number and size of the fewest equal parts of at most `most` that hold `count` items."""
    parts = ceil_div(count, most)
    return parts, ceil_div(count, parts)
