"""Partitions of sorted points into contiguous parts, with static shapes.

A partition of n sorted points is stored as its `edges`: rising positions from 0 to n, padded with
n. Part j holds the points from `edges[j]` up to `edges[j + 1]`, so the padding adds empty parts.
"""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array, lax


class Runs(NamedTuple):
    """Runs of consecutive points that must stay in one part, such as tied values.

    Attributes:
        label: The number of each point's run, (points,).
        edges: The runs as a partition, (points + 1,).
    """

    label: Array
    edges: Array


def runs(starts_run: Array, n: Array) -> Runs:
    """The runs of the first `n` points, where `starts_run[i]` is whether point i + 1 begins one."""
    position = jnp.arange(len(starts_run) + 1)
    label = jnp.cumsum(jnp.append(False, starts_run) & (position < n))
    return Runs(label, jnp.full(len(position) + 1, n).at[label].min(position))


def equipartition(groups: Runs, parts: Array, capacity: int) -> Array:
    """Split the points into at most `parts` nearly equal parts, without splitting any run.

    Each part's target size is an equal share of the remaining points. It takes one run, and then
    every run whose middle lies within that size.

    Args:
        groups: The runs that must stay whole.
        parts: The number of parts, which may be traced.
        capacity: A static upper bound on the number of parts that are not empty.

    Returns:
        The partition's edges, (capacity + 1,).
    """
    chex.assert_shape(groups.edges, (len(groups.label) + 1,))
    n = groups.edges[-1]

    def cut(begin: Array, done: Array) -> tuple[Array, Array]:
        parts_left = jnp.maximum(parts - done, 1)
        run = groups.label[jnp.minimum(begin + (n - begin) // parts_left, n - 1)]
        low, high = groups.edges[run], groups.edges[run + 1]
        # Integer arithmetic, so that rounding never admits a run centred exactly on the target.
        within = (low + high - 2 * begin) <= (2 * (n - begin) - 1) // parts_left
        end = jnp.where(within | (low == begin), high, low)
        return end, end

    return jnp.append(0, lax.scan(cut, jnp.zeros_like(n), jnp.arange(capacity))[1])


def part_of(edges: Array, points: int) -> Array:
    """The part that each of `points` positions lies in. Those from n on lie past the last part."""
    return jnp.cumsum(jnp.zeros(points, int).at[edges[1:]].add(1, mode="drop"))
