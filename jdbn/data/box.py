"""The range of the training inputs, which bounds the harm of a value far outside it."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import average, deviation
from jdbn.core.tree import pytree
from jdbn.data import outliers

REACH = 30.0  # in ranges: well past any extrapolation that data can support
_EVENT = 1.5  # more than one, since a slip in a series gives two targets of about one size
_MOST_SLIPPED = 0.1  # with many columns, lone values can reach many rows, which are then needed


@pytree
class Box:
    """Each column's range. A value over `margin` outside it is read as the nearest edge."""

    low: Array
    high: Array
    margin: Array

    def read(self, x: Array) -> Array:
        """`x`, with edges in place of the values that are out of reach."""
        x = jnp.where(x - self.high > self.margin, self.high, x)
        return jnp.where(self.low - x > self.margin, self.low, x)

    def joined(self, other: "Box") -> "Box":
        """The box around both."""
        low, high = jnp.minimum(self.low, other.low), jnp.maximum(self.high, other.high)
        return Box(low, high, jnp.maximum(self.margin, other.margin))

    def reaching(self, ranges: Array | float) -> "Box":
        """The same box with a margin of so many ranges."""
        return replace(self, margin=ranges * (self.high - self.low))

    def outlier_rows(self, x: Array, used: Array) -> Array:
        """Which of the rows that it was drawn around hold a slip, and are not to be trained on."""
        rows = used & (self.read(x) != x).any(1)
        return rows & (rows.sum() <= _MOST_SLIPPED * used.sum())


def around(x: Array, median: Array, y: Array, used: Array) -> Box:
    """The box of the used rows, without their slips.

    A lone value is an event and no slip if the target of its row stands out too. A column that
    has slipped is likely to do so again, so its margin is one range.
    """
    wild = outliers.among(jnp.where(used[:, None], jnp.abs(x - median), 0))
    away = jnp.abs(y - average(y, used))
    size = jnp.where(away > 0, away / deviation(away, used), 0).max(1, initial=0)
    others = jnp.where(used & ~wild.any(1), size, 0).max()
    wild &= ~((wild.sum(1) == 1) & (size > _EVENT * others))[:, None]
    inside = used[:, None] & ~wild
    low, high = jnp.where(inside, x, jnp.inf).min(0), jnp.where(inside, x, -jnp.inf).max(0)
    return Box(low, high, low).reaching(jnp.where(wild.any(0), 1, REACH).astype(x.dtype))
