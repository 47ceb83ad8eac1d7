"""Contrastive divergence: the gradient, and one step along it.

Hinton, "Training Products of Experts by Minimizing Contrastive Divergence" (2002).
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import cast, pytree
from jdbn.rbm.model import RBM, downward, gibbs, hidden_mean, sample_hidden, states
from jdbn.rbm.settings import CD
from jdbn.rbm.units import Masked, adapted

_SMALL_PRODUCT = 2**22

Triple = tuple[Array, Array, Array]
"""One value for each of `w`, `a` and `b`."""


@pytree
class CDState:
    """What one CD step hands to the next.

    `chain` is None unless CD is persistent, `factors` unless it has a variable rate, and
    `velocity` if nothing reads it.
    """

    params: RBM
    velocity: Triple | None
    chain: Array | None
    factors: Triple | None


@standard_promotion
def cd_gradient(key: Array, params: RBM, v: Any, k: int = 1) -> RBM:
    """The CD-k estimate of the gradient of the mean log-likelihood of `v`, shaped like `params`.

    `∂/∂w = <v h> on the data - <v h> after k Gibbs steps`, and likewise for the biases.
    """
    checks.count("k", k)
    v = _batch(params, v)
    w, a, b = _contrast(params, v, _fantasy(key, params, v, k)[0], _even_shares(v))
    return replace(params, w=w, a=a, b=b)


@standard_promotion
def cd_init(params: RBM, v: Any, config: CD) -> CDState:
    """The state before the first `cd_step`. Persistent chains start at the batch `v`."""
    triple = params.w, params.a, params.b
    chain = _batch(params, v) if config.persistent else None
    factors = None if config.variable_rate is None else jax.tree.map(jnp.ones_like, triple)
    forgets = config.momentum is None and factors is None
    return CDState(
        params, None if forgets else jax.tree.map(jnp.zeros_like, triple), chain, factors
    )


@standard_promotion
def cd_step(
    key: Array, state: CDState, v: Any, config: CD, shares: Array | None = None
) -> tuple[CDState, Array]:
    """One update from the batch `v`, and each visible unit's squared reconstruction error.

    `shares` weighs the rows, by default at `1 / rows` each. To follow the schedules of `config`,
    pass `config.at(progress)`.
    """
    params, v = state.params, _batch(state.params, v)
    shares = _even_shares(v) if shares is None else shares
    thinned = _thinned(random.fold(key, 4), params, len(v), config.dropout)
    fantasy, reconstruction = _fantasy(key, thinned, v, config.k)
    if state.chain is not None:  # of the chain from the data, only its first step is computed
        if len(state.chain) != len(v):
            raise ValueError(f"v has {len(v)} rows: give one for each of {len(state.chain)} chains")
        fantasy = gibbs(random.fold(key, 3), thinned, state.chain, config.k)

    w, a, b = _contrast(thinned, v, fantasy, shares)
    gradient = w - config.weight_decay * params.w, a, b
    if config.centred:
        mix = shares * reciprocal(shares.sum())  # a whole batch may have no weight
        gradient = _centred(gradient, mix @ v, mix @ hidden_mean(params, v))
    (w, a, b), factors = _velocity(state, gradient, config)
    visible = adapted(params.visible, v, fantasy, shares)
    hidden = adapted(params.hidden, hidden_mean(params, v), hidden_mean(params, fantasy), shares)
    params = RBM(params.w + w, params.a + a, params.b + b, visible, hidden)
    velocity = None if state.velocity is None else (w, a, b)
    state = CDState(params, velocity, None if state.chain is None else fantasy, factors)
    return state, (shares[:, None] * (v - reconstruction) ** 2).sum(0)


def _batch(params: RBM, v: Any) -> Array:
    return jnp.atleast_2d(states("v", v, params.a))


def _even_shares(v: Array) -> Array:
    return jnp.full(len(v), 1 / len(v), v.dtype)


def _thinned(key: Array, params: RBM, rows: int, dropout: float | None) -> RBM:
    """`params` with its own hidden units dropped for each row."""
    if dropout is None:
        return params
    kept = random.uniform(key, (rows, len(params.b)), params.b.dtype) >= dropout
    mask = (kept / (1 - dropout)).astype(params.b.dtype)
    return replace(params, hidden=Masked(params.hidden, mask))


def _fantasy(key: Array, params: RBM, v: Array, k: int) -> tuple[Array, Array]:
    """The visible states `k` Gibbs steps from `v`, and their mean at the first step."""
    pre = downward(params, sample_hidden(random.fold(key, 0), params, v))
    fantasy = params.visible.sample(random.fold(key, 1), pre)
    if k > 1:
        fantasy = gibbs(random.fold(key, 2), params, fantasy, k - 1)
    return fantasy, params.visible.mean(pre)


def _contrast(params: RBM, v: Array, fantasy: Array, shares: Array) -> Triple:
    """The data's statistics minus the fantasies', with one matrix product for both."""
    share = shares[:, None]
    h = jnp.concatenate([share * hidden_mean(params, v), -share * hidden_mean(params, fantasy)])
    # The biases' sums are products too, since under `vmap` XLA's reductions are slower.
    b = jnp.ones(len(h), h.dtype) @ h
    if v.size * h.shape[1] >= _SMALL_PRODUCT:
        return jnp.concatenate([v, fantasy]).T @ h, shares @ (v - fantasy), b
    # XLA's CPU product is slow to start on a transposed left operand, so a small one is copied.
    both = jnp.concatenate([v.T, fantasy.T], 1)
    return both @ h, both @ jnp.concatenate([shares, -shares]), b


def _centred(gradient: Triple, v: Array, h: Array) -> Triple:
    """The step of the same RBM written in states less the means `v` and `h`, in plain terms.

    Melchior, Fischer and Wiskott, "How to Center Deep Boltzmann Machines" (2016).
    """
    w, a, b = gradient
    w = w - jnp.outer(v, b) - jnp.outer(a, h)
    return w, a - w @ h, b - v @ w


def _velocity(state: CDState, gradient: Triple, config: CD) -> tuple[Triple, Triple | None]:
    """The next update, and the factors that scaled its rate."""
    factors = None
    if config.variable_rate is not None:
        factors = jax.tree.map(config.variable_rate.next, state.factors, gradient, state.velocity)
        gradient = jax.tree.map(jnp.multiply, factors, gradient)
    update = jax.tree.map(lambda new: config.learning_rate * new, gradient)
    if config.momentum is not None:
        update = jax.tree.map(lambda new, old: new + config.momentum * old, update, state.velocity)
    return cast(update, state.params.w.dtype), factors
