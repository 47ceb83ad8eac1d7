"""Weighted k-means: k-means++ seeding, then Lloyd's iteration."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core.linalg import dot
from jdbn.core.numerics import average

_MOST_STEPS = 50
_TOLERANCE = 1e-3  # it stops when a step removes less than this share of the squared distance


def kmeans(key: Array, x: Array, weights: Array, wanted: Array) -> tuple[Array, Array]:
    """Centres that locally minimise `Σ weight · |x - nearest centre|²`.

    Args:
        key: A JAX random key.
        x: Rows, (rows, columns). One with weight zero may hold anything.
        weights: (rows,).
        wanted: A flag for each centre, true ones first, so that their number may be traced.

    Returns:
        The centres, (centres, columns), and flags for those in use: fewer than wanted if there
        are not so many distinct rows.
    """
    mean = average(x, weights)
    x = jnp.where(weights[:, None] > 0, x - mean, 0)
    centres, distinct = _seeds(key, x, weights, len(wanted))
    live = wanted & distinct
    return _lloyd(x, weights, centres, live) + mean, live


def squared_distances(a: Array, b: Array) -> Array:
    """`|a_i - b_j|²`, (rows of a, rows of b), by one matrix product: centre the rows first."""
    inner = dot(a, b.T)
    return jnp.maximum((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * inner, 0)


def _seeds(key: Array, x: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Draw each centre from the rows, with odds of `weight · |x - nearest centre so far|²`."""

    def draw(nearest: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
        odds = weights * jnp.where(index > 0, nearest, 1)
        race = odds / -jnp.log(random.uniform(random.fold(key, index), odds.shape, x.dtype))
        centre = x[race.argmax()]
        return jnp.minimum(nearest, ((x - centre) ** 2).sum(1)), (centre, odds.any())

    return lax.scan(draw, jnp.full(len(x), jnp.inf, x.dtype), jnp.arange(count))[1]


def _lloyd(x: Array, weights: Array, centres: Array, live: Array) -> Array:
    """Move each centre to the mean of the rows nearest to it, until that gains little."""
    weighted = weights[:, None] * jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)

    def move(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, centres, cost, _ = state
        nearest, distances = _nearest(x, centres, live)
        sums = jax.ops.segment_sum(weighted, nearest, len(centres))
        means = jnp.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centres)
        return count + 1, means, distances @ weights, cost

    def gaining(state: tuple[Array, ...]) -> Array:
        count, _, cost, before = state
        return (count == 0) | (count < _MOST_STEPS) & (cost < (1 - _TOLERANCE) * before)

    unknown = jnp.full((), jnp.inf, x.dtype)
    return lax.while_loop(gaining, move, (jnp.zeros((), int), centres, unknown, unknown))[1]


def _nearest(x: Array, centres: Array, live: Array) -> tuple[Array, Array]:
    """The index of each row's nearest live centre, and the squared distance to it."""
    distances = jnp.where(live, squared_distances(x, centres), jnp.inf)
    return lax.platform_dependent(distances, cpu=_least_by_bits, default=_least)


def _least(distances: Array) -> tuple[Array, Array]:
    return distances.argmin(1).astype(np.int32), distances.min(1)


def _least_by_bits(distances: Array) -> tuple[Array, Array]:
    """XLA's `argmin` is slow on a CPU.

    Floats that are not negative order as their bits do, so the index can ride through a plain
    `min` in the lowest bits.
    """
    bits, count = distances.view(f"int{8 * distances.dtype.itemsize}"), distances.shape[1]
    low = 2 ** (count - 1).bit_length() - 1
    least = (bits & ~low | jnp.arange(count, dtype=bits.dtype)).min(1)
    return (least & low).astype(np.int32), (least & ~low).view(distances.dtype)
