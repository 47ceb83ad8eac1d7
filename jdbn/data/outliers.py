"""Slips are isolated outliers. The values of a long tail or a rare regime have neighbours."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

GAP = 5.0  # the largest of 100 log-normal values lies this far beyond the next in 1 table of 100
_RARITY = 8  # one slip is believed from 16 values on, two from 144, and four in 1,000


def allowed(values: Any) -> Array:
    """How many of so many values may be slips."""
    return jnp.floor(jnp.sqrt(values) / _RARITY + 0.5).astype(int)


def limit(sizes: Array, most: Array, gap: float = GAP) -> Array:
    """The size beyond which lie slips, along the last axis, or infinity if there are none.

    Slips are up to `most` of the largest sizes, if they are `gap` times all the others.
    """
    count = min(int(sizes.shape[-1] ** 0.5 / _RARITY + 0.5), sizes.shape[-1] - 1)
    # If XLA merges the slices below into `top_k`, it no longer knows it, and sorts every row.
    top = lax.optimization_barrier(lax.top_k(sizes, count + 1)[0])
    apart = (top[..., :-1] > gap * top[..., 1:]) & (jnp.arange(count) < most[..., None])
    return jnp.where(apart & (top[..., 1:] > 0), gap * top[..., 1:], jnp.inf).min(
        -1, initial=jnp.inf
    )


def among(distances: Array) -> Array:
    """Which entries of a table of distances from each column's median are slips.

    Ties with the median do not count as values, so the few entries of a sparse column are sound.
    """
    return distances > limit(distances.T, allowed((distances > 0).sum(0)))
