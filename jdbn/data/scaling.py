"""Column scaling that one wild value cannot spoil."""

from statistics import NormalDist

import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import average, deviation, reciprocal
from jdbn.core.tree import pytree
from jdbn.data import outliers

_TAIL = 0.05  # the share of the rows at each end that does not set the scale of an input


@pytree
class Scaler:
    """`(x - centre) / scale`. A column that never varied has scale zero, and maps to zero."""

    centre: Array
    scale: Array

    def apply(self, x: Array) -> Array:
        """From the user's units."""
        return (x - self.centre) * reciprocal(self.scale)

    def undo(self, z: Array) -> Array:
        """Back to the user's units."""
        return z * self.scale + self.centre


def standard(x: Array, used: Array) -> Scaler:
    """Centre the `used` rows on the median, and scale them as if they were normal.

    The scale comes from the range left once a twentieth of the rows, and at least one, is cut from
    each end. A column that does not vary within that range is scaled by its whole range.
    """
    last = used.sum() - 1
    tail = jnp.minimum(jnp.ceil(_TAIL * last).astype(int), last // 3)
    ranks = jnp.stack([0, tail, last // 2, last - tail, last])
    least, low, median, high, most = _sorted(jnp.where(used, x.T, jnp.inf))[:, ranks].T
    normal = -2 * NormalDist().inv_cdf(_TAIL)
    noise = 4 * jnp.finfo(x.dtype).eps * jnp.abs(median)
    whole = jnp.where(most - least > noise, most - least, 0)
    return Scaler(median, jnp.where(high - low > noise, (high - low) / normal, whole))


def standard_with_tails(y: Array, used: Array) -> Scaler:
    """Centre the `used` rows on the median, and scale them by their spread, slips aside."""
    quantiles = standard(y, used)
    distances = jnp.where(used[:, None], jnp.abs(y - quantiles.centre), 0)
    spread = deviation(jnp.where(outliers.among(distances), 0, distances), used)
    return Scaler(quantiles.centre, spread * (quantiles.scale > 0))


def bounded(x: Array, used: Array, bounds: tuple[float, float]) -> Scaler:
    """Map each column's range onto `bounds`, unless it lies within them already."""
    (low, high), rows = bounds, used[:, None]
    least, most = jnp.where(rows, x, jnp.inf).min(0), jnp.where(rows, x, -jnp.inf).max(0)
    inside = (least >= low) & (most <= high)
    scale = jnp.where(inside, most > least, (most - least) / (high - low))
    return Scaler(jnp.where(inside, 0, least - low * scale), scale)


def moments(x: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation, which is zero if it is only rounding."""
    mean = average(x, weights)
    spread = deviation(x - mean, weights)
    return mean, jnp.where(spread > 100 * jnp.finfo(x.dtype).eps * jnp.abs(mean), spread, 0)


def _sorted(x: Array) -> Array:
    """Sort each row."""
    return lax.platform_dependent(x, cpu=_sorted_bits, default=jnp.sort)


def _sorted_bits(x: Array) -> Array:
    """XLA's CPU sort compares integers far faster than floats. A TPU has no 64-bit bit-cast."""
    whole = jnp.dtype(f"int{8 * x.dtype.itemsize}")

    def flip(bits: Array) -> Array:
        return jnp.where(bits < 0, bits ^ jnp.iinfo(whole).max, bits)

    return flip(jnp.sort(flip(x.view(whole)), stable=False)).view(x.dtype)
