"""A signal's extrema, and the envelopes through them.

Signals have shape (length, series). The first `samples` rows are real, and the rest are padding.
"""

import chex
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.machine import on_accelerator
from jdbn.emd.knots import Knot, slots
from jdbn.emd.padding import is_real
from jdbn.emd.spline import spline


def local_mean(x: Array, samples: Array) -> tuple[Array, Array]:
    """The mean of the upper and lower envelopes, and which series have three extrema or more."""
    chex.assert_rank(x, 2)
    up, down = directions(x, samples)
    # The lower envelope is minus the upper envelope of -x, so one pass builds both.
    peaks = jnp.hstack([up[:-1] & down[1:], down[:-1] & up[1:]])
    # This is `hstack([x, -x])`, as a product, which XLA fuses better.
    both = (x[:, None] * jnp.array([[1], [-1]], x.dtype)).reshape(len(x), -1)
    knots = slots(peaks, both)
    earliest = jnp.where(knots.time > 0, knots.time, len(x)).min(0)
    latest = knots.time.max(0)
    envelopes = spline(_end_knot(both, 0, earliest), knots, _end_knot(both, samples - 1, latest))
    upper, lower = jnp.split(envelopes[: len(x)], 2, axis=1)
    # Maxima and minima alternate, so two of either kind make three extrema.
    return (upper - lower) / 2, (earliest < latest).reshape(2, -1).any(0)


def directions(x: Array, samples: Array) -> tuple[Array, Array]:
    """Which steps between samples rise, and which fall: two masks, (length - 1, series).

    A flat step takes the direction of the nearest step that is not flat, or of the earlier of two.
    So a plateau has one maximum, at its middle, and a staircase has none. Padding counts as flat.
    """
    real = is_real(len(x), samples)[1:, None]
    signs = jnp.where(real, jnp.sign(x[1:] - x[:-1]), 0).astype(jnp.int32)
    nearest = _nearest_by_maxima(signs) if on_accelerator() else _nearest_by_doubling(signs, real)
    return nearest > 0, nearest < 0


def _nearest_by_maxima(signs: Array) -> Array:
    """The nearest sign that is not zero, by a cumulative maximum from each end: no loop."""
    both = jnp.hstack([signs, signs[::-1]])
    step = lax.broadcasted_iota(jnp.int32, both.shape, 0)
    # The maximum of 4 · step + (sign + 1) holds both the latest such step and its sign. Until there
    # is one, it holds the sign zero, at a step too far back to be the nearest.
    latest = lax.cummax(4 * jnp.where(both != 0, step, -len(signs)) + both + 1)
    distance, sign = (jnp.split(a, 2, axis=1) for a in (step - (latest >> 2), (latest & 3) - 1))
    return jnp.where(distance[0] <= distance[1][::-1], sign[0], sign[1][::-1])


def _nearest_by_doubling(signs: Array, real: Array) -> Array:
    """Numbers with the nearest sign that is not zero. The loop ends once `real` steps have one."""
    steps = jnp.arange(len(signs))

    def propagate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # `nearest` is ±(1 + the distance to the nearest non-flat step), with that step's sign, or 0
        # if none has been found yet. Each iteration doubles the distance searched.
        stride, nearest = state
        for other in (jnp.take(nearest, steps + by, 0, mode="clip") for by in (-stride, stride)):
            other += jnp.sign(other) * stride
            nearest = jnp.where(
                (nearest == 0) | (other != 0) & (abs(other) < abs(nearest)), other, nearest
            )
        return 2 * stride, nearest

    def unfinished(state: tuple[Array, Array]) -> Array:
        stride, nearest = state
        return (stride < len(steps)) & (real & (nearest == 0)).any()

    return lax.while_loop(unfinished, propagate, (jnp.int32(1), signs))[1]


def _end_knot(x: Array, end: Array | int, nearest: Array) -> Knot:
    """The upper envelope at sample `end`: the `nearest` maximum, or the signal if that is higher.

    Extrapolating the last two maxima would follow a clean trend better, but amplifies noise.
    """
    peak = jnp.take_along_axis(x, nearest[None].astype(jnp.int32), 0, mode="clip")[0]
    return Knot(
        jnp.full_like(peak, end),
        jnp.maximum(peak, lax.dynamic_index_in_dim(x, end, keepdims=False)),
    )
