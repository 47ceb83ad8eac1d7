"""Annealed importance sampling: an estimate of log Z for an RBM of any size.

Salakhutdinov and Murray, "On the Quantitative Analysis of Deep Belief Networks" (2008).
"""

from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.core.types import Table
from jdbn.rbm.model import RBM, drive, require_energy, states
from jdbn.rbm.training import checked_rows
from jdbn.rbm.units import Bernoulli


@pytree
class AISEstimate:
    """An estimate of log Z by annealed importance sampling.

    Attributes:
        log_z: The estimate.
        error: Its standard error.
        effective: The effective number of chains, `(Σ w)² / Σ w²` of their importance weights. If
            it is far below the number of chains, `log_z` is probably too low by more than `error`.

    >>> AISEstimate(log_z=jnp.array(3.5), error=jnp.array(0.1), effective=jnp.array(80.0))
    AISEstimate(log_z=3.5, error=0.1, effective=80)
    """

    log_z: Array
    error: Array
    effective: Array


@standard_promotion
def ais(
    key: Array, params: RBM, v: Table | None = None, *, chains: int = 100, steps: int = 10_000
) -> AISEstimate:
    """Estimate log Z by annealed importance sampling, from independent units to this RBM.

    `Z ≈ Z₀ · mean over chains of Π_t p_t(v_t) / p_{t-1}(v_t)`, where `p_t` is the unnormalised
    distribution at step `t`, and `Z₀` is the known partition function of the independent units.

    Salakhutdinov and Murray, "On the Quantitative Analysis of Deep Belief Networks" (2008).

    Args:
        key: A JAX random key.
        params: An RBM whose unit types both define an energy.
        v: Optional training rows, (rows, visible). The independent units then match their means,
            which starts the chains closer to the RBM and lowers the variance.
        chains: The number of independent chains, at least 2.
        steps: The number of intermediate distributions, with one Gibbs step at each.

    Returns:
        An `AISEstimate`.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> estimate = ais(jax.random.key(0), params, chains=4, steps=10)
    >>> round(float(jnp.exp(estimate.log_z)))
    32
    """
    checks.key(key)
    checks.count("chains", chains, least=2)
    checks.count("steps", steps)
    require_energy(params)
    base = params.a if v is None else _base_biases(params, v)
    return _estimate(_log_weights(key, params, base, chains, steps))


def _base_biases(params: RBM, v: Table) -> Array:
    """The biases at which independent visible units match the means of `v`."""
    v = states("v", checked_rows(params.visible, v, None)[0], params.a)
    xp = checks.array_namespace(v)
    total = xp.asarray(v).sum(0, dtype=float)
    if not isinstance(params.visible, Bernoulli):
        return (total / len(v)).astype(v.dtype)
    # Adding one count of each state keeps the log-odds finite.
    return xp.log((total + 1) / (len(v) - total + 1)).astype(v.dtype)


@partial(jax.jit, static_argnums=3)
def _log_weights(key: Array, params: RBM, base: Array, chains: int, steps: int) -> Array:
    """Each chain's estimate of log Z, (chains,).

    At inverse temperature `β`, the RBM has the parameters `β w`, `base + β (a - base)` and `β b`.
    """
    chex.assert_equal_shape([base, params.a])
    (visible, hidden), shift = require_energy(params), params.a - base

    def step(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        v, log_weight = carry
        previous, beta = (jnp.asarray(n / steps, v.dtype) for n in (t - 1, t))
        up, a = drive(params, v), base + beta * shift
        # Subtracting unit by unit, before the sums, keeps these small changes accurate in float32.
        visible_change = visible.energy(v, base + previous * shift) - visible.energy(v, a)
        before, after = (hidden.free_energy(x * up, x * params.b) for x in (previous, beta))
        h = params.hidden.sample(random.fold(key, 2 * t), beta * (up + params.b))
        down = dot(h, params.w.T)
        v = params.visible.sample(random.fold(key, 2 * t + 1), beta * down + a)
        return v, log_weight + (visible_change.sum(1) + (before - after).sum(1))

    v = params.visible.sample(random.fold(key, 0), jnp.broadcast_to(base, (chains, len(base))))
    off = jnp.zeros_like(params.b)
    log_z0 = -visible.free_energy(0 * base, base).sum() - hidden.free_energy(off, off).sum()
    return log_z0 + lax.fori_loop(1, steps + 1, step, (v, jnp.zeros(chains, v.dtype)))[1]


@jax.jit
def _estimate(log_weights: Array) -> AISEstimate:
    """The log of the mean weight, with its error by the delta method."""
    chains, weights = len(log_weights), jax.nn.softmax(log_weights)
    log_z = jax.nn.logsumexp(log_weights) - jnp.log(chains)
    return AISEstimate(log_z, weights.std(ddof=1) * chains**0.5, 1 / (weights**2).sum())
