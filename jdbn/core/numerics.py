"""Small numerical helpers: safe division, weighted means and splits into equal parts.

Those that a fit calls many times are jitted, so that each is traced and lowered once for a shape.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array, lax

_WEIGHT_CAP = 10.0  # in units of the geometric mean: high enough to spare most bootstrap weights


@jax.jit
def average(values: Array, weights: Array) -> Array:
    """The weighted mean over rows. Rows of weight zero are ignored, even if they hold NaN."""
    weights = by_row(weights, values)
    return jnp.where(weights > 0, weights * values, 0).sum(0) / weights.sum()


@jax.jit
def deviation(values: Array, weights: Array) -> Array:
    """The weighted root mean square over rows, rescaled so that the squares cannot overflow."""
    size = jnp.where(by_row(weights, values) > 0, jnp.abs(values), 0).max(0)
    size = lax.stop_gradient(jnp.where(size > 0, size, 1))
    return size * jnp.sqrt(average((values / size) ** 2, weights))


@jax.jit
def effective_rows(weights: Array) -> Array:
    """Kish's effective sample size `(Σ w)² / Σ w²` of each column, or zero if all its w are zero.

    Reference: Kish (1965), "Survey Sampling".
    """
    shares = weights / jnp.where(weights.any(0), weights.sum(0), 1)
    return shares.sum(0) / jnp.where(weights.any(0), (shares**2).sum(0), 1)


@jax.jit
def capped_weights(weights: Array) -> Array:
    """Clip `weights` at a multiple of their geometric mean, for use in statistical estimates.

    A large weight makes a row more important to fit, but the row is still a single observation.
    """
    typical = jnp.exp(average(jnp.log(weights), weights > 0))
    return jnp.minimum(weights, _WEIGHT_CAP * typical)


def order_statistics(x: Array, used: Array, ranks: Array) -> Array:
    """Each column's values of these ranks among the used rows, from zero: (*ranks, columns)."""
    return _sorted(jnp.where(used, x.T, jnp.inf)).T[ranks]


def by_row(weights: Array, values: Array) -> Array:
    """Reshape one weight for each row so that it broadcasts against `values` (rows, ...)."""
    return weights.reshape(-1, *[1] * (values.ndim - 1))


@jax.jit
def reciprocal(x: Array) -> Array:
    """`1 / x` where x is positive. Where `x <= 0` the value and gradient are 0. NaN stays NaN."""
    return jnp.where(x <= 0, 0, 1 / jnp.where(x <= 0, 1, x))


@jax.custom_batching.custom_vmap
def largest_in_batch(count: Array) -> Array:
    """Return `count`, or under `vmap` its maximum over the batch.

    A loop with this bound has one trip count, so `vmap` need not mask its state on each trip.
    """
    return count


@largest_in_batch.def_vmap
def _(size: int, batched: list[bool], counts: Array) -> tuple[Array, bool]:
    return largest_in_batch(counts.max(0, initial=0)), False


def ceil_div[Integer: (int, Array)](count: Integer, size: int) -> Integer:
    """`count / size`, rounded up."""
    return -(-count // size)


def even_parts(count: int, most: int) -> tuple[int, int]:
    """Split `count` items into the fewest equal parts of at most `most`: (parts, part size)."""
    parts = ceil_div(count, most)
    return parts, ceil_div(count, parts)


def even_slices(count: int, parts: int) -> list[slice]:
    """The slices into which `numpy.array_split` would cut `count` items."""
    size, extra = divmod(count, parts)
    return [slice(*ends) for ends in pairwise(i * size + min(i, extra) for i in range(parts + 1))]


def _sorted(x: Array) -> Array:
    """Sort each row."""
    return lax.platform_dependent(x, cpu=_sorted_bits, default=jnp.sort)


def _sorted_bits(x: Array) -> Array:
    """Sort floats by their bit patterns, since XLA's CPU sort is far faster on integers.

    This is for the CPU only: a TPU has no 64-bit bit-cast.
    """
    integer = jnp.dtype(f"int{8 * x.dtype.itemsize}")

    def flip(bits: Array) -> Array:
        # The bits of negative floats sort in reverse, unless all but the sign bit are inverted.
        return jnp.where(bits < 0, bits ^ jnp.iinfo(integer).max, bits)

    return flip(jnp.sort(flip(x.view(integer)), stable=False)).view(x.dtype)
