"""Sifting: extracting modes from signals of shape (length, series), scaled to about [-1, 1].

The first `samples` rows are real, and the rest are padding.
"""

import chex
import jax.numpy as jnp
from jax import Array, lax

from jdbn.emd.envelopes import local_mean
from jdbn.emd.padding import is_real

# A remainder whose range is within this many machine epsilons is rounding error, not a mode.
_ROUNDING = 32


def extract_modes(x: Array, samples: Array, modes: int, sifts: int) -> tuple[Array, Array]:
    """The modes, (modes, length, series), and the number found in each series, (series,)."""
    chex.assert_rank(x, 2)

    def step(rest: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        trend, used = sift(rest, samples, sifts)
        spread = jnp.ptp(jnp.where(is_real(len(x), samples)[:, None], rest, rest[0]), axis=0)
        used &= spread > _ROUNDING * jnp.finfo(x.dtype).eps
        trend = jnp.where(used, trend, rest)
        return trend, (rest - trend, used)

    _, (found, used) = lax.scan(step, x, length=modes)
    return found, used.sum(0, dtype=jnp.int32)


def sift(x: Array, samples: Array, sifts: int) -> tuple[Array, Array]:
    """The trend that remains of `x` without its fastest mode, and which series had a mode.

    Each iteration is `trend <- trend + local_mean(x - trend)`, if `x - trend` has three extrema.

    Accumulating the local means keeps the trend smooth. Computing it as `x - mode` would leave the
    mode's rounding errors in it, and the next mode would mistake them for extrema.
    """

    def step(trend: Array, _: None) -> tuple[Array, Array]:
        mean, oscillates = local_mean(x - trend, samples)
        return trend + jnp.where(oscillates, mean, 0), oscillates

    trend, oscillates = lax.scan(step, jnp.zeros_like(x), length=sifts)
    return trend, oscillates[0]
