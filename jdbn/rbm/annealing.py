"""Annealed importance sampling: an estimate of log Z for an RBM of any size.

Salakhutdinov and Murray, "On the Quantitative Analysis of Deep Belief Networks" (2008).
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.rbm.model import RBM, drive, require_energy, states
from jdbn.rbm.training import checked_rows
from jdbn.rbm.units import Bernoulli


@pytree
class AISEstimate:
    """`log_z`, its standard `error`, and the `effective` number of chains behind it.

    When few chains carry all the weight, `log_z` is likely too low, by more than `error`.
    """

    log_z: Array
    error: Array
    effective: Array


@standard_promotion
def ais(
    key: Array, params: RBM, v: Any = None, *, chains: int = 100, steps: int = 10_000
) -> AISEstimate:
    """Estimate log Z, by moving `chains` in `steps` from independent units to this RBM.

    `Z ≈ Z₀ · mean over chains of Π_t p_t(v_t) / p_{t-1}(v_t)`, with unnormalised `p`. Given
    training rows `v`, the independent units take their means, which shortens the way.
    """
    checks.key(key)
    checks.count("chains", chains, least=2)
    checks.count("steps", steps)
    require_energy(params)
    base = params.a if v is None else _base_biases(params, v)
    return _estimate(_log_weights(key, params, base, chains, steps))


def _base_biases(params: RBM, v: Any) -> Array:
    v = states("v", checked_rows(params.visible, v, None)[0], params.a)
    if not isinstance(params.visible, Bernoulli):
        return v.mean(0)
    on = v.sum(0)
    return jnp.log((on + 1) / (len(v) - on + 1))


@partial(jax.jit, static_argnums=3)
def _log_weights(key: Array, params: RBM, base: Array, chains: int, steps: int) -> Array:
    """Each chain's estimate of log Z. At `β` the RBM has `β w`, `β b` and `base + β (a - base)`."""
    visible, hidden, shift = params.visible, params.hidden, params.a - base

    def step(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        v, log_weight = carry
        last, beta = (jnp.asarray(n / steps, v.dtype) for n in (t - 1, t))
        up, a = drive(params, v), base + beta * shift
        # Subtracting unit by unit, before the sums, keeps these small changes accurate in float32.
        below = visible.energy(v, base + last * shift) - visible.energy(v, a)
        before, after = (hidden.free_energy(x * up, x * params.b) for x in (last, beta))
        h = hidden.sample(random.fold(key, 2 * t), beta * (up + params.b))
        down = dot(h, params.w.T)
        v = visible.sample(random.fold(key, 2 * t + 1), beta * down + a)
        return v, log_weight + (below.sum(1) + (before - after).sum(1))

    v = visible.sample(random.fold(key, 0), jnp.broadcast_to(base, (chains, len(base))))
    off = jnp.zeros_like(params.b)
    log_z0 = -visible.free_energy(0 * base, base).sum() - hidden.free_energy(off, off).sum()
    return log_z0 + lax.fori_loop(1, steps + 1, step, (v, jnp.zeros(chains, v.dtype)))[1]


@jax.jit
def _estimate(log_weights: Array) -> AISEstimate:
    """The log of the mean weight, with its error by the delta method."""
    chains, shares = len(log_weights), jax.nn.softmax(log_weights)
    log_z = jax.nn.logsumexp(log_weights) - jnp.log(chains)
    return AISEstimate(log_z, shares.std(ddof=1) * chains**0.5, 1 / (shares**2).sum())
