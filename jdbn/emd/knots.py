"""The knots of splines, held in fixed shapes, and the cubic piece between two of them.

Time is the first axis, and the other axes index separate splines. Two maxima are never adjacent, so
time is cut into slots of two samples: slot j holds a knot at time 2j + 1, at 2j + 2, or none.
"""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array, lax


class Knot(NamedTuple):
    """A point that a spline passes through. An empty slot has a negative time."""

    time: Array
    value: Array


def slots(marked: Array, x: Array) -> Knot:
    """The marked samples of `x` as knots, one slot a row. `marked` omits the two end samples."""
    chex.assert_shape(marked, (len(x) - 2, *x.shape[1:]))

    def pairs(inner: Array) -> Array:
        padding = [(0, 2 + len(x) % 2)] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(inner, padding).reshape(-1, 2, *x.shape[1:])

    marks, values = pairs(marked), pairs(x[1:-1])
    early, late = marks[:, 0], marks[:, 1]
    time = 2 * lax.broadcasted_iota(x.dtype, early.shape, 0) + 1
    time = jnp.where(early, time, jnp.where(late, time + 1, -1))
    return Knot(time, jnp.where(early, values[:, 0], values[:, 1]))


def span(start: Knot, stop: Knot) -> tuple[Array, Array]:
    """The differences in time and in value between two knots."""
    return stop.time - start.time, stop.value - start.value


def hermite(start: Knot, start_slope: Array, stop: Knot, stop_slope: Array, time: Array) -> Array:
    """A cubic piece at `time`: the line between its knots, corrected to match their slopes."""
    h, rise = span(start, stop)
    u = (time - start.time) / h
    correction = (start_slope * h - rise) * (1 - u) - (stop_slope * h - rise) * u
    return start.value + u * (rise + (1 - u) * correction)
