"""A signal's extrema, and the envelopes through them. Signals have shape (samples, series)."""

import jax.numpy as jnp
from jax import Array, lax

from jdbn.emd.spline import Knot, slots, spline


def local_mean(x: Array) -> tuple[Array, Array]:
    """The mean of the upper and lower envelopes, and which series have three extrema or more."""
    up, down = directions(x)
    # The lower envelope is minus the upper envelope of -x, so one pass builds both.
    peaks = jnp.hstack([up[:-1] & down[1:], down[:-1] & up[1:]])
    both = jnp.hstack([x, -x])
    knots = slots(peaks, both)
    earliest = jnp.where(knots.time > 0, knots.time, len(x)).min(0)
    latest = knots.time.max(0)
    envelopes = spline(_end_knot(both, 0, earliest), knots, _end_knot(both, len(x) - 1, latest))
    upper, lower = jnp.split(envelopes[: len(x)], 2, axis=1)
    # Maxima and minima alternate, so two of either kind make three extrema.
    return (upper - lower) / 2, (earliest < latest).reshape(2, -1).any(0)


def directions(x: Array) -> tuple[Array, Array]:
    """Which steps rise, and which fall. A level step goes the way of the nearest that is not.

    So a flat top has one maximum, at its middle, and a staircase has none.
    """
    steps = jnp.arange(len(x) - 1)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # `lead` is the direction times one plus the distance it came from, and 0 until known.
        reach, lead = state
        for other in (jnp.take(lead, steps + by, 0, mode="clip") for by in (-reach, reach)):
            other += jnp.sign(other) * reach
            lead = jnp.where((lead == 0) | (other != 0) & (abs(other) < abs(lead)), other, lead)
        return 2 * reach, lead

    def unfinished(state: tuple[Array, Array]) -> Array:
        reach, lead = state
        return (reach < len(steps)) & (lead == 0).any()

    signs = jnp.sign(x[1:] - x[:-1]).astype(jnp.int32)
    _, lead = lax.while_loop(unfinished, spread, (jnp.int32(1), signs))
    return lead > 0, lead < 0


def _end_knot(x: Array, end: int, nearest: Array) -> Knot:
    """The upper envelope at sample `end`: the `nearest` maximum, or the signal if that is higher.

    Extrapolating the last two maxima would follow a clean trend better, but amplifies noise.
    """
    peak = jnp.take_along_axis(x, nearest[None].astype(jnp.int32), 0, mode="clip")[0]
    return Knot(jnp.full_like(peak, end), jnp.maximum(peak, x[end]))
