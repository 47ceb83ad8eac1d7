"""The range of the training inputs, used to limit the effect of a value far outside it."""

import chex
import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import average, deviation
from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.data import outliers

# The default margin, in multiples of a column's range: well past any extrapolation that data can
# support, so that ordinary inputs are never changed.
REACH = 30.0
# An extreme input is a real event if its target is this many times as extreme as any ordinary
# row's. It exceeds one because an outlier in a series gives two targets of about the same size.
_EVENT_RATIO = 1.5
# The largest fraction of rows to drop. In a wide table, a few outliers in each column can touch
# more rows than training can spare.
_MOST_DROPPED = 0.1


@pytree
class Box:
    """Each column's range. A value more than `margin` outside it is replaced by the nearest bound.

    Attributes:
        low: The least value of each column, (columns,).
        high: The greatest value of each column, (columns,).
        margin: How far outside the range a value may lie and be left unchanged, (columns,).
    """

    low: Array
    high: Array
    margin: Array

    @classmethod
    def of(cls, low: Array, high: Array, ranges: Scalar) -> "Box":
        """The box from `low` to `high`, with `margin = ranges · (high - low)`."""
        chex.assert_equal_shape([low, high])
        return cls(low, high, ranges * (high - low))

    def read(self, x: Array) -> Array:
        """`x`, with each value that lies beyond the margin replaced by the nearest bound."""
        x = jnp.where(x - self.high > self.margin, self.high, x)
        return jnp.where(self.low - x > self.margin, self.low, x)

    def joined(self, other: "Box") -> "Box":
        """The smallest box that contains both, with the larger of their margins."""
        low, high = jnp.minimum(self.low, other.low), jnp.maximum(self.high, other.high)
        return Box(low, high, jnp.maximum(self.margin, other.margin))

    def reaching(self, ranges: Scalar) -> "Box":
        """The same bounds, with a margin of `ranges` times each column's range."""
        return Box.of(self.low, self.high, ranges)

    def outlier_rows(self, x: Array, used: Array) -> Array:
        """Flag the `used` rows of the training inputs `x` that hold a value beyond the margin.

        Training leaves these rows out. If they are over a tenth of the used rows, none is flagged.
        """
        rows = used & (self.read(x) != x).any(1)
        return rows & (rows.sum() <= _MOST_DROPPED * used.sum())


def spanning(u: Array) -> Box:
    """The whole range of a series' inputs, since a rare pulse may be what drives a plant."""
    return Box.of(jnp.nanmin(u, 0), jnp.nanmax(u, 0), REACH)


def around(x: Array, median: Array, y: Array, used: Array) -> Box:
    """The box around the used rows, ignoring their outliers.

    An extreme value is kept as a real event if it is the only one in its row, and the row's target
    is extreme too. A column with an outlier is likely to have more, so its margin is one range.

    Args:
        x: Inputs, (rows, columns).
        median: Each column's median, (columns,).
        y: Targets, (rows, outputs).
        used: Which rows count, (rows,).
    """
    chex.assert_shape(x, (len(used), len(median)))
    chex.assert_shape(y, (len(used), None))
    outlying = outliers.among(jnp.where(used[:, None], jnp.abs(x - median), 0))
    target_distance = jnp.abs(y - average(y, used))
    standardised = target_distance / deviation(target_distance, used)
    target_size = jnp.where(target_distance > 0, standardised, 0).max(1, initial=0)
    largest_ordinary = jnp.where(used & ~outlying.any(1), target_size, 0).max()
    event = (outlying.sum(1) == 1) & (target_size > _EVENT_RATIO * largest_ordinary)
    outlying &= ~event[:, None]
    inside = used[:, None] & ~outlying
    low, high = jnp.where(inside, x, jnp.inf).min(0), jnp.where(inside, x, -jnp.inf).max(0)
    return Box.of(low, high, jnp.where(outlying.any(0), 1, REACH).astype(x.dtype))
