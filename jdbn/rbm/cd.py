"""Contrastive divergence: the gradient estimate, and one update of the parameters.

Hinton, "Training Products of Experts by Minimizing Contrastive Divergence" (2002).
"""

from dataclasses import replace
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, machine
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import cast, pytree
from jdbn.core.types import Table
from jdbn.rbm.labels import label_gradient, with_drawn_labels
from jdbn.rbm.model import (
    RBM,
    gibbs,
    hidden_mean,
    product,
    sample_hidden,
    states,
    visible_preactivation,
)
from jdbn.rbm.padding import weighted_rows
from jdbn.rbm.settings import CD
from jdbn.rbm.units import Masked, adapted, label_count

# Below this many rows · visible · hidden, copying a transpose takes less time than the fixed
# overhead of XLA's CPU product with a transposed left operand.
_SMALL_PRODUCT = 2**22

Triple = tuple[Array, Array, Array]
"""One value for each of `w`, `a` and `b`."""


@pytree
class CDState:
    """The state that one `cd_step` passes to the next. `cd_init` makes the first.

    Attributes:
        params: The current RBM.
        velocity: The last update of `(w, a, b)`. None if the config's `momentum` and
            `variable_rate` are both None.
        chain: The visible states of the persistent chains, (rows, visible), or None.
        factors: The factors of a `VariableRate` for `(w, a, b)`, or None.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> cd_init(params, [[1, 0, 1]], CD(persistent=True)).chain.tolist()
    [[1.0, 0.0, 1.0]]
    """

    params: RBM
    velocity: Triple | None
    chain: Array | None
    factors: Triple | None


@standard_promotion
def cd_gradient(key: Array, params: RBM, v: Table, k: int = 1) -> RBM:
    """The CD-k estimate of the gradient of the mean log-likelihood of `v`.

    `∂/∂w = <v h>_data - <v h>_k`, where the second mean is over the states after `k` Gibbs steps
    from the data. The biases' gradients are the same differences of `<v>` and `<h>`.

    Hinton, "Training Products of Experts by Minimizing Contrastive Divergence" (2002).

    Args:
        key: A JAX random key.
        params: The RBM.
        v: Visible states, (rows, visible), or one row.
        k: The number of Gibbs steps.

    Returns:
        An `RBM` whose `w`, `a` and `b` hold the gradient. Add it to raise the likelihood.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> cd_gradient(jax.random.key(0), params, [[1, 0, 1]])
    RBM(w=float32[3, 2], a=float32[3], b=float32[2])
    """
    checks.count("k", k)
    v = _batch(params, v)
    w, a, b = _estimate(key, params, *weighted_rows((key, params), v, _equal_shares(v)), k)
    return replace(params, w=w, a=a, b=b)


@standard_promotion
def cd_init(params: RBM, v: Table, config: CD) -> CDState:
    """The state before the first `cd_step`.

    Args:
        params: The RBM to start from.
        v: A batch, (rows, visible). If CD is persistent, one chain starts at each row.
        config: The settings that `cd_step` will be given.

    Returns:
        A `CDState` with zero velocity.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> cd_init(params, [[1, 0, 1]], CD()).velocity[2].tolist()
    [0.0, 0.0]
    """
    triple = params.w, params.a, params.b
    chain = jax.device_put(_batch(params, v)) if config.persistent else None
    factors = None if config.variable_rate is None else jax.tree.map(jnp.ones_like, triple)
    needs_velocity = config.momentum is not None or factors is not None
    velocity = jax.tree.map(jnp.zeros_like, triple) if needs_velocity else None
    return CDState(params, velocity, chain, factors)


@standard_promotion
def cd_step(
    key: Array, state: CDState, v: Table, config: CD, shares: Array | None = None
) -> tuple[CDState, Array]:
    """One update of contrastive divergence on the batch `v`. `CD` gives the update rule.

    Args:
        key: A JAX random key.
        state: The result of `cd_init`, or of the previous step.
        v: The batch, (rows, visible). Persistent CD needs one row for each chain.
        config: The settings. To follow their schedules, pass `config.at(progress)`.
        shares: Each row's weight in the gradient, (rows,), by default `1 / rows`.

    Returns:
        The new state, and each visible unit's mean squared reconstruction error, (visible,).

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> state = cd_init(params, [[1, 0, 1]], CD())
    >>> state, error = cd_step(jax.random.key(0), state, [[1, 0, 1]], CD())
    >>> error.tolist()
    [0.25, 0.25, 0.25]
    """
    v = _batch(state.params, v)
    shares = _equal_shares(v) if shares is None else shares
    if np.shape(shares) != (len(v),):
        raise ValueError(f"shares has shape {np.shape(shares)}: give one for each of {len(v)} rows")
    if state.chain is None:
        v, shares = weighted_rows((key, state, config), v, shares)
    elif len(state.chain) != len(v):
        raise ValueError(f"v has {len(v)} rows: give one for each of {len(state.chain)} chains")
    state, errors, _ = update(key, state, v, config, shares)
    return state, errors.sum(0)


@jax.jit
def update(
    key: Array, state: CDState, v: Array, config: CD, shares: Array
) -> tuple[CDState, Array, Array]:
    """`cd_step` for checked arrays.

    It returns the new state, the weighted squared errors and the negative samples, of which the
    last two are (rows, visible).
    """
    params, given = state.params, v
    v = with_drawn_labels(random.fold(key, 5), params, given)
    dropped = _with_dropout(random.fold(key, 4), params, len(v), config.dropout)
    negative, reconstruction = _negative_phase(key, dropped, v, config.k)
    if state.chain is not None:
        # This replaces the samples above, so only the reconstruction is computed there.
        negative = gibbs(random.fold(key, 3), dropped, state.chain, config.k)

    h, gradient = hidden_mean(params, v), _gradient(dropped, v, negative, shares)
    if config.discriminative is not None and label_count(params.visible):
        exact = label_gradient(params, given, config.discriminative * shares)
        gradient = jax.tree.map(jnp.add, gradient, exact)
    new = ascend(state, gradient, config, v, h, shares)
    visible = adapted(params.visible, v, negative, shares)
    hidden = adapted(params.hidden, h, hidden_mean(params, negative), shares)
    params = replace(new.params, visible=visible, hidden=hidden)
    new = replace(new, params=params, chain=None if state.chain is None else negative)
    return new, shares[:, None] * (v - reconstruction) ** 2, negative


def ascend(
    state: CDState, gradient: Triple, config: CD, v: Array, h: Array, shares: Array
) -> CDState:
    """One step up `gradient` by the rule of `config`. Centring subtracts the means of `v`, `h`."""
    params, (w, a, b) = state.params, gradient
    gradient = w - config.weight_decay * params.w, a, b
    if config.centred:
        normalised = shares * reciprocal(shares.sum())  # a whole batch may have no weight
        gradient = _centred(gradient, normalised @ v, normalised @ h)
    if config.sparsity is not None:
        gradient = gradient[0], gradient[1], gradient[2] + product(shares, config.sparsity - h)
    (w, a, b), factors = _velocity(state, gradient, config)
    params = replace(params, w=params.w + w, a=params.a + a, b=params.b + b)
    return CDState(params, None if state.velocity is None else (w, a, b), state.chain, factors)


@partial(jax.jit, static_argnums=4)
def _estimate(key: Array, params: RBM, v: Array, shares: Array, k: int) -> Triple:
    v = with_drawn_labels(random.fold(key, 5), params, v)
    return _gradient(params, v, _negative_phase(key, params, v, k)[0], shares)


def _batch(params: RBM, v: Table) -> Array:
    v = states("v", v, params.a)
    return v[None] if v.ndim == 1 else v


def _equal_shares(v: Array) -> Array:
    return checks.array_namespace(v).full(len(v), 1 / len(v), v.dtype)


def _with_dropout(key: Array, params: RBM, rows: int, dropout: float | None) -> RBM:
    """`params` with an independent dropout mask on the hidden units for each of `rows` rows."""
    if dropout is None:
        return params
    kept = random.uniform(key, (rows, len(params.b)), params.b.dtype) >= dropout
    mask = (kept / (1 - dropout)).astype(params.b.dtype)
    return replace(params, hidden=Masked(params.hidden, mask))


def _negative_phase(key: Array, params: RBM, v: Array, k: int) -> tuple[Array, Array]:
    """The visible states `k` Gibbs steps from `v`, and the mean reconstruction after one step."""
    pre = visible_preactivation(params, sample_hidden(random.fold(key, 0), params, v))
    negative = params.visible.sample(random.fold(key, 1), pre)
    if k > 1:
        negative = gibbs(random.fold(key, 2), params, negative, k - 1)
    if not machine.on_accelerator():  # or each kernel that reads the samples would draw them again
        negative = lax.optimization_barrier(negative)
    return negative, params.visible.mean(pre)


def _gradient(params: RBM, v: Array, negative: Array, shares: Array) -> Triple:
    """The statistics of the data minus those of the negative samples."""
    chex.assert_shape([v, negative], (len(shares), len(params.a)))
    h, negative_h = hidden_mean(params, v), hidden_mean(params, negative)
    # Sums over rows are written as products, which a CPU runs faster than reductions under `vmap`.
    a = product(shares, v) - product(shares, negative)
    if v.size * h.shape[1] >= _SMALL_PRODUCT:
        both = jnp.concatenate([shares[:, None] * h, -shares[:, None] * negative_h])
        return jnp.concatenate([v, negative]).T @ both, a, shares @ (h - negative_h)

    def statistics(v: Array, h: Array) -> Array:
        """`<v h>`, with `<h>` as one more row."""
        return product(jnp.pad(v.T, ((0, 1), (0, 0)), constant_values=1) * shares, h)

    difference = statistics(v, h) - statistics(negative, negative_h)
    return difference[:-1], a, difference[-1]


def _centred(gradient: Triple, v: Array, h: Array) -> Triple:
    """The gradient of the centred RBM, converted back to the uncentred parameters.

    The centred RBM subtracts the offsets `v` and `h` from its visible and hidden states.
    Melchior, Fischer and Wiskott, "How to Center Deep Boltzmann Machines" (2016).
    """
    w, a, b = gradient
    chex.assert_shape(w, (len(v), len(h)))
    w = w - jnp.outer(v, b) - jnp.outer(a, h)
    return w, a - w @ h, b - v @ w


def _velocity(state: CDState, gradient: Triple, config: CD) -> tuple[Triple, Triple | None]:
    """The next update of `(w, a, b)`, and the new factors of the variable rate, if there is one."""
    factors = None
    if config.variable_rate is not None:
        factors = jax.tree.map(config.variable_rate.next, state.factors, gradient, state.velocity)
        gradient = jax.tree.map(jnp.multiply, factors, gradient)
    update = jax.tree.map(lambda new: config.learning_rate * new, gradient)
    if config.momentum is not None:
        update = jax.tree.map(lambda new, old: new + config.momentum * old, update, state.velocity)
    return cast(update, state.params.w.dtype), factors
