"""Partitions of a sorted axis, in fixed shapes.

A partition of n sorted points is its `edges`: rising positions from 0 to n, padded with n. Part j
holds the points from `edges[j]` up to `edges[j + 1]`, so the padding adds empty parts.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Runs(NamedTuple):
    """Runs of points that no edge may split: each point's `label`, and the runs' `edges`."""

    label: Array
    edges: Array


def runs(opens: Array, n: Array) -> Runs:
    """The runs of the first `n` points, where `opens[i]` parts point i + 1 from point i."""
    position = jnp.arange(len(opens) + 1)
    label = jnp.cumsum(jnp.append(False, opens) & (position < n))
    return Runs(label, jnp.full(len(position) + 1, n).at[label].min(position))


def equipartition(atoms: Runs, parts: Array, capacity: int) -> Array:
    """The edges, of shape (capacity + 1,), of at most `parts` nearly equal parts of whole runs.

    Each part aims at an equal share of the points that are left. It takes one run, and then every
    run whose middle lies within that share.
    """
    n = atoms.edges[-1]

    def cut(begin: Array, done: Array) -> tuple[Array, Array]:
        left = jnp.maximum(parts - done, 1)
        run = atoms.label[jnp.minimum(begin + (n - begin) // left, n - 1)]
        low, high = atoms.edges[run], atoms.edges[run + 1]
        # In whole numbers, so that a middle exactly on the mark is never taken by rounding.
        within = (low + high - 2 * begin) <= (2 * (n - begin) - 1) // left
        end = jnp.where(within | (low == begin), high, low)
        return end, end

    return jnp.append(0, lax.scan(cut, jnp.zeros_like(n), jnp.arange(capacity))[1])


def part_of(edges: Array, points: int) -> Array:
    """The part that each of `points` positions lies in. Those from n on lie past the last part."""
    return jnp.cumsum(jnp.zeros(points, int).at[edges[1:]].add(1, mode="drop"))
