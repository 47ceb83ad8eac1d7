"""How probable an RBM finds its data: exact sums where they are small, and estimates beyond."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.data import convert
from jdbn.rbm.model import RBM, drive, free_energy, require_energy, states
from jdbn.rbm.units import Bernoulli

LARGEST_ENUMERATION = 24
"""The most units whose states `log_partition` will sum over."""

_CHUNK_BITS = 10


@standard_promotion
def log_likelihood(params: RBM, v: Any, log_z: Any = None) -> Array:
    """`log p(v) = -F(v) - log Z` for each row, in nats.

    `log_z` is by default the exact `log_partition`. For a large RBM, give `ais(...).log_z`.
    """
    energies = free_energy(params, _observed(params, v))
    return -energies - (log_partition(params) if log_z is None else getattr(log_z, "log_z", log_z))


@standard_promotion
def log_partition(params: RBM) -> Array:
    """`log Z = log Σ_v exp(-F(v))`, summed over the smaller Bernoulli layer of at most 24 units.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(jnp.exp(log_partition(params))))
    32
    """
    require_energy(params)
    flipped = RBM(params.w.T, params.b, params.a, params.hidden, params.visible)
    sides = [side for side in (params, flipped) if isinstance(side.visible, Bernoulli)]
    side = min(sides, key=lambda side: len(side.a), default=None)
    if side is None or len(side.a) > LARGEST_ENUMERATION:
        raise ValueError(
            f"the exact log Z needs a Bernoulli layer of at most {LARGEST_ENUMERATION} units, and "
            f"this RBM is {len(params.a)} x {len(params.b)}: estimate it with jdbn.rbm.ais"
        )
    return _sum_over_visible(side)


@standard_promotion
def pseudo_likelihood(params: RBM, v: Any) -> Array:
    """`Σ_i log p(v_i | the other units)` for each row of Bernoulli states. It needs no log Z.

    Each term is `log sigmoid(F(v with unit i flipped) - F(v))`.
    """
    require_energy(params)
    if not isinstance(params.visible, Bernoulli):
        raise ValueError("pseudo_likelihood needs Bernoulli visible units: use log_likelihood")
    return _sum_over_flips(params, _observed(params, v))


@jax.jit
def _sum_over_visible(params: RBM) -> Array:
    units = len(params.a)
    chunk = 2 ** min(units, _CHUNK_BITS)

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def part(first: Array) -> Array:  # recomputed, so that a gradient also holds one chunk
        v = ((first + jnp.arange(chunk))[:, None] >> jnp.arange(units)) & 1
        return logsumexp(-free_energy(params, v))

    return logsumexp(lax.map(part, jnp.arange(0, 2**units, chunk)))


@jax.jit
def _sum_over_flips(params: RBM, v: Array) -> Array:
    now = drive(params, v)
    before = params.hidden.free_energy(now, params.b)

    def term(unit: tuple[Array, Array, Array]) -> Array:
        w, a, flip = unit
        after = params.hidden.free_energy(now + flip[..., None] * w, params.b)
        return jax.nn.log_sigmoid((after - before).sum(-1) - flip * a)

    return lax.map(term, (params.w, params.a, jnp.moveaxis(1 - 2 * v, -1, 0))).sum(0)


def _observed(params: RBM, v: Any) -> Array:
    """`v` as states that have a probability, which grey values of binary units do not."""
    binary = isinstance(params.visible, Bernoulli) and not checks.traced(v)
    if binary and not np.isin(convert.numeric("v", v), (0, 1)).all():
        raise ValueError("v must hold only 0 and 1 to have a likelihood: binarise it")
    return states("v", v, params.a)
