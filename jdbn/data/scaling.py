"""Centring and scaling of columns, with estimates that are robust to outliers."""

from statistics import NormalDist

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import average, deviation, order_statistics, reciprocal
from jdbn.core.tree import pytree
from jdbn.data import outliers

# The fraction of rows trimmed from each end before measuring a column's range. It is enough to drop
# a few outliers, and leaves most of a skewed column.
_TAIL = 0.05
# A spread below this many machine epsilons, relative to the column's centre, counts as zero.
_RANGE_ROUNDING = 4  # a range is one subtraction, so it has only the rounding of its two ends
_MEAN_ROUNDING = 100  # a deviation also has the rounding of the mean, which sums over all rows


@pytree
class Scaler:
    """The map `z = (x - centre) / scale`, applied to each column.

    Attributes:
        centre: (columns,), the value that maps to zero.
        scale: (columns,), the divisor. A constant column has scale zero, and always maps to zero.
    """

    centre: Array
    scale: Array

    def apply(self, x: Array) -> Array:
        """Map x from the user's units to scaled units."""
        return (x - self.centre) * reciprocal(self.scale)

    def undo(self, z: Array) -> Array:
        """Map z from scaled units back to the user's units."""
        return z * self.scale + self.centre


def standard(x: Array, used: Array) -> Scaler:
    """Fit a scaler that centres on the median and divides by a robust standard deviation.

    The scale is the range between the 5% and 95% quantiles, divided by that range for a standard
    normal. With four rows or more, at least one is trimmed from each end. A column that is constant
    between those quantiles is scaled by its whole range.

    Args:
        x: (rows, columns).
        used: (rows,), true for the rows to measure.
    """
    chex.assert_shape(x, (len(used), None))
    last = used.sum() - 1
    tail = jnp.minimum(jnp.ceil(_TAIL * last).astype(int), last // 3)
    ranks = jnp.stack([0, tail, last // 2, last - tail, last])
    least, low, median, high, most = order_statistics(x, used, ranks)
    normal_range = -2 * NormalDist().inv_cdf(_TAIL)
    noise = _RANGE_ROUNDING * jnp.finfo(x.dtype).eps * jnp.abs(median)
    whole = jnp.where(most - least > noise, most - least, 0)
    return Scaler(median, jnp.where(high - low > noise, (high - low) / normal_range, whole))


def standard_with_tails(y: Array, used: Array) -> Scaler:
    """Fit a scaler that centres on the median and divides by the RMS distance from it.

    Unlike in `standard`, long tails count towards the scale. Only isolated outliers do not.
    """
    quantiles = standard(y, used)
    distances = jnp.where(used[:, None], jnp.abs(y - quantiles.centre), 0)
    spread = deviation(jnp.where(outliers.among(distances), 0, distances), used)
    return Scaler(quantiles.centre, spread * (quantiles.scale > 0))


def bounded(x: Array, used: Array, bounds: tuple[float, float]) -> Scaler:
    """Fit a scaler that maps each column's range onto `bounds`, unless it is already inside."""
    chex.assert_shape(x, (len(used), None))
    (low, high), rows = bounds, used[:, None]
    least, most = jnp.where(rows, x, jnp.inf).min(0), jnp.where(rows, x, -jnp.inf).max(0)
    inside = (least >= low) & (most <= high)
    scale = jnp.where(inside, most > least, (most - least) / (high - low))
    return Scaler(jnp.where(inside, 0, least - low * scale), scale)


@jax.jit
def moments(x: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation. Mere rounding error counts as zero."""
    rough = average(x, weights)
    mean = rough + average(x - rough, weights)  # a long sum of equal values rounds one way
    spread = deviation(x - mean, weights)
    noise = _MEAN_ROUNDING * jnp.finfo(x.dtype).eps * jnp.abs(mean)
    return mean, jnp.where(spread > noise, spread, 0)
