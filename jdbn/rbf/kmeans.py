"""Weighted k-means: k-means++ seeding, then Lloyd's iteration."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core.linalg import dot, inner
from jdbn.core.machine import on_accelerator
from jdbn.core.numerics import average

# Iteration stops after this many steps, or once a step lowers the cost by less than this fraction.
# The centres only place basis functions, so they need not converge fully.
_MOST_STEPS = 50
_TOLERANCE = 1e-3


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

    References:
        Arthur and Vassilvitskii, "k-means++: The Advantages of Careful Seeding" (2007).
        Lloyd, "Least Squares Quantization in PCM" (1982).
    """
    chex.assert_rank([x, weights, wanted], [2, 1, 1])
    chex.assert_equal_shape_prefix([x, weights], 1)
    mean = average(x, weights)
    x = jnp.where(weights[:, None] > 0, x - mean, 0)
    centres, distinct = _initial_centres(key, x, weights, len(wanted))
    active = wanted & distinct
    return _lloyd(x, weights, centres, active) + mean, active


def squared_distances(a: Array, b: Array) -> Array:
    """`|a_i - b_j|²`, of shape (rows of a, rows of b), by one matrix product.

    The expansion `|a|² + |b|² - 2 a·b` is imprecise far from the origin, so centre the rows.
    """
    chex.assert_rank([a, b], 2)
    products = dot(a, b.T)
    return jnp.maximum((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * products, 0)


def _initial_centres(key: Array, x: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """k-means++: draw rows with probability proportional to `weight · |x - nearest centre|²`.

    Returns the centres, and for each whether it differs from all the earlier ones.
    """

    def draw(nearest: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
        odds = weights * jnp.where(index > 0, nearest, 1)
        # With E exponential, argmax(odds / E) picks a row with probability proportional to odds.
        race = odds / -jnp.log(random.uniform(random.fold(key, index), odds.shape, x.dtype))
        centre = x[race.argmax()]
        return jnp.minimum(nearest, ((x - centre) ** 2).sum(1)), (centre, odds.any())

    return lax.scan(draw, jnp.full(len(x), jnp.inf, x.dtype), jnp.arange(count))[1]


def _lloyd(x: Array, weights: Array, centres: Array, active: Array) -> Array:
    """Move each centre to the mean of the rows nearest to it, until the cost stops falling."""
    # The extra column of ones makes the same sum give each cluster's total weight too.
    weighted = weights[:, None] * jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)

    def move(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, centres, cost, _ = state
        nearest, distances = _nearest(x, centres, active)
        sums = _cluster_sums(weighted, nearest, len(centres))
        means = jnp.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centres)
        return count + 1, means, distances @ weights, cost

    def improving(state: tuple[Array, ...]) -> Array:
        count, _, cost, before = state
        return (count == 0) | (count < _MOST_STEPS) & (cost < (1 - _TOLERANCE) * before)

    unknown = jnp.full((), jnp.inf, x.dtype)
    return lax.while_loop(improving, move, (jnp.zeros((), int), centres, unknown, unknown))[1]


def _cluster_sums(values: Array, cluster: Array, count: int) -> Array:
    """The sum of each cluster's rows, in a fixed order."""
    if on_accelerator():  # the order of a GPU's scatter-add varies from run to run
        return inner(jax.nn.one_hot(cluster, count, dtype=values.dtype), values)
    return jax.ops.segment_sum(values, cluster, count)


def _nearest(x: Array, centres: Array, active: Array) -> tuple[Array, Array]:
    """The index of each row's nearest active centre, and the squared distance to it."""
    distances = jnp.where(active, squared_distances(x, centres), jnp.inf)
    return lax.platform_dependent(distances, cpu=_argmin_and_min_by_bits, default=_argmin_and_min)


def _argmin_and_min(distances: Array) -> tuple[Array, Array]:
    return distances.argmin(1).astype(np.int32), distances.min(1)


def _argmin_and_min_by_bits(distances: Array) -> tuple[Array, Array]:
    """The same from one integer `min`, since XLA's `argmin` is slow on a CPU.

    Non-negative floats have the same order as their bit patterns. Each distance's lowest bits are
    replaced by its column index, so the minimum holds both the index and the truncated distance.
    """
    bits, count = distances.view(f"int{8 * distances.dtype.itemsize}"), distances.shape[1]
    low = 2 ** (count - 1).bit_length() - 1
    least = (bits & ~low | jnp.arange(count, dtype=bits.dtype)).min(1)
    return (least & low).astype(np.int32), (least & ~low).view(distances.dtype)
