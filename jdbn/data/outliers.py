"""Detection of isolated outliers: a few values that a wide gap separates from all the others.

The values of a long tail or of a rare operating regime have close neighbours, so they do not count.
"""

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.types import Scalar

# An outlier is this many times the next value. Among 100 log-normal values, the largest is so far
# from the second largest in only 1 sample of 100.
GAP = 5.0
# Outliers must be rare: this allows one from 16 values on, two from 144, and four in 1,000.
_RARITY = 8


def allowed(count: int | Array) -> Array:
    """The most outliers that `count` values may hold: `√count / 8`, rounded to a whole number."""
    return jnp.floor(_allowance(jnp.sqrt(count))).astype(int)


@jax.jit(static_argnames="gap")
def limit(sizes: Array, most: Array, gap: float = GAP) -> Array:
    """The threshold above which a size is an outlier, along the last axis.

    The k largest sizes are outliers if k <= `most` and each is over `gap` times every other size.

    Args:
        sizes: Non-negative values, (..., values).
        most: The most outliers to allow, (...).
        gap: The least ratio between the smallest outlier and the largest ordinary value.

    Returns:
        The thresholds, (...); infinity where there is no outlier.
    """
    # `top_k` needs a static count, so take the allowance for the whole axis.
    count = min(int(_allowance(sizes.shape[-1] ** 0.5)), sizes.shape[-1] - 1)
    # Without the barrier XLA fuses the slices below into `top_k`, then fails to recognise the
    # operation and falls back on a full sort.
    top = lax.optimization_barrier(lax.top_k(sizes, count + 1)[0])
    apart = (top[..., :-1] > gap * top[..., 1:]) & (jnp.arange(count) < most[..., None])
    thresholds = jnp.where(apart & (top[..., 1:] > 0), gap * top[..., 1:], jnp.inf)
    return thresholds.min(-1, initial=jnp.inf)


def among(distances: Array) -> Array:
    """Flag the outliers in each column, given distances (rows, columns) from its median.

    Zero distances are not counted, so the few nonzero entries of a sparse column are not outliers.
    """
    chex.assert_rank(distances, 2)
    return distances > limit(distances.T, allowed((distances > 0).sum(0)))


def _allowance(root: Scalar) -> Scalar:
    """The formula of `allowed` before it is rounded down, given `root = √count`."""
    return root / _RARITY + 0.5
