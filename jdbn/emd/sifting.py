"""Sifting: peeling modes off signals of shape (samples, series) and of about unit size."""

import jax.numpy as jnp
from jax import Array, lax

from jdbn.emd.envelopes import local_mean

_ROUNDING = 32  # a range of fewer units in the last place is not an oscillation


def peel(x: Array, modes: int, sifts: int) -> tuple[Array, Array]:
    """The modes, of shape (modes, samples, series), and how many each series uses."""

    def step(rest: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        trend, used = sift(rest, sifts)
        used &= jnp.ptp(rest, axis=0) > _ROUNDING * jnp.finfo(x.dtype).eps
        trend = jnp.where(used, trend, rest)
        return trend, (rest - trend, used)

    _, (found, used) = lax.scan(step, x, length=modes)
    return found, used.sum(0, dtype=jnp.int32)


def sift(x: Array, sifts: int) -> tuple[Array, Array]:
    """What lies under the fastest mode of `x`, and which series had a mode.

    trend <- trend + local_mean(x - trend), while x - trend has three extrema.

    Summing the means keeps the trend smooth. Subtracting the mode from `x` would leave the
    mode's rounding errors in it, and they would be the next mode's extrema.
    """

    def step(trend: Array, _: None) -> tuple[Array, Array]:
        mean, oscillates = local_mean(x - trend)
        return trend + jnp.where(oscillates, mean, 0), oscillates

    trend, oscillates = lax.scan(step, jnp.zeros_like(x), length=sifts)
    return trend, oscillates[0]
