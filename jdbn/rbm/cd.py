"""Contrastive divergence: the gradient, one step, and the training loop.

Hinton, "Training Products of Experts by Minimizing Contrastive Divergence" (2002).
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import checks, random
from jdbn.rbm.model import RBM, downward, gibbs, hidden_mean, sample_hidden, states
from jdbn.rbm.units import adapted
from jdbn.tree import all_finite, pytree, static

_LARGEST_WEIGHT = 1e3  # bounded units never overflow, so divergence shows only as size

Triple = tuple[Array, Array, Array]
"""One value for each of `w`, `a` and `b`."""


@pytree
class CD:
    """Contrastive divergence with `k` Gibbs steps, on shuffled minibatches.

    `velocity = momentum · velocity + learning_rate · (gradient - weight_decay · w)`. With
    `persistent`, the chains go on from step to step instead of restarting at the data.
    """

    k: int = static(1)
    epochs: int = static(10)
    batch_size: int = static(64)
    learning_rate: float = 0.01
    momentum: float = 0.0
    weight_decay: float = 0.0
    persistent: bool = static(False)

    def __post_init__(self) -> None:
        for name in ("k", "epochs", "batch_size"):
            checks.count(name, getattr(self, name))
        checks.rate("learning_rate", self.learning_rate)
        checks.rate("momentum", self.momentum, below=1)
        checks.rate("weight_decay", self.weight_decay)


@pytree
class CDState:
    """What one CD step hands to the next. `chain` is None unless CD is persistent."""

    params: RBM
    velocity: Triple
    chain: Array | None


@pytree
class CDInfo:
    """`error` is each epoch's mean squared reconstruction error, and `score` the last of them."""

    ok: Array
    score: Array
    error: Array


def cd_gradient(key: Array, params: RBM, v: Any, k: int = 1) -> RBM:
    """The CD-k estimate of the gradient of the mean log-likelihood of `v`, shaped like `params`.

    `∂/∂w = <v h> on the data - <v h> after k Gibbs steps`, and likewise for the biases.
    """
    checks.count("k", k)
    v = jnp.atleast_2d(states("v", v, params.a))
    shares = jnp.full(len(v), 1 / len(v), v.dtype)
    w, a, b = _contrast(params, v, _fantasy(key, params, v, k)[0], shares)
    return replace(params, w=w, a=a, b=b)


def cd_init(params: RBM, v: Any, config: CD) -> CDState:
    """The state before the first `cd_step`. Persistent chains start at the batch `v`."""
    w, a, b = map(jnp.zeros_like, (params.w, params.a, params.b))
    return CDState(params, (w, a, b), states("v", v, params.a) if config.persistent else None)


def cd_step(
    key: Array, state: CDState, v: Any, config: CD, shares: Array | None = None
) -> tuple[CDState, Array]:
    """One update from the batch `v`, and each visible unit's squared reconstruction error.

    `shares` weighs the rows, by default at `1 / rows` each.
    """
    params = state.params
    v = states("v", v, params.a)
    shares = jnp.full(len(v), 1 / len(v), v.dtype) if shares is None else shares
    fantasy, reconstruction = _fantasy(key, params, v, config.k)
    if state.chain is not None:  # of the chain from the data, only its first step is computed
        fantasy = gibbs(random.fold(key, 3), params, state.chain, config.k)

    w, a, b = _contrast(params, v, fantasy, shares)
    gradient = w - config.weight_decay * params.w, a, b
    w, a, b = velocity = jax.tree.map(
        lambda old, new: (config.momentum * old + config.learning_rate * new).astype(old.dtype),
        state.velocity,
        gradient,
    )
    visible = adapted(params.visible, v, fantasy, shares)
    hidden = adapted(params.hidden, hidden_mean(params, v), hidden_mean(params, fantasy), shares)
    params = RBM(params.w + w, params.a + a, params.b + b, visible, hidden)
    chain = None if state.chain is None else fantasy
    return CDState(params, velocity, chain), (shares[:, None] * (v - reconstruction) ** 2).sum(0)


def train(
    key: Array, params: RBM, v: Any, config: CD = CD(), *, weights: Any = None
) -> tuple[RBM, CDInfo]:
    """Train `params` on the rows of `v`. Each epoch visits every row once.

    A row with weight zero may hold anything. Divergence raises `FitError`, or under a
    transformation sets `info.ok` false.
    """
    if weights is not None:
        weights = checks.row_weights("weights", weights, checks.row_count("v", v))
    v = checks.table("v", v, weights)
    _require_bounds(params.visible, v, weights)
    params, info = run(key, params, v, config, weights)
    checks.require_ok(
        info, "CD diverged: lower learning_rate, and standardise Gaussian units' data"
    )
    return params, info


@jax.jit
def run(key: Array, params: RBM, v: Array, config: CD, weights: Array | None) -> tuple[RBM, CDInfo]:
    """`train`, on arrays that have been checked."""
    v = states("v", v, params.a)
    batches = -(-len(v) // config.batch_size)
    size = -(-len(v) // batches)
    if weights is None:
        weights = jnp.ones(len(v), v.dtype)
    else:
        v = jnp.where(weights[:, None] > 0, v, 0)
    # Slots past the last row repeat it with no share, so that every row counts the same.
    shares = jnp.pad(weights * (batches / weights.sum()), (0, batches * size - len(v)))

    def step(state: CDState, batch: tuple[Array, Array, Array]) -> tuple[CDState, Array]:
        key, rows, shares = batch
        return cd_step(key, state, v.at[rows].get(mode="clip"), config, shares)

    def epoch(state: CDState, number: Array) -> tuple[CDState, Array]:
        own = random.fold(key, number)
        keys = jax.vmap(random.fold, (None, 0))(own, jnp.arange(batches))
        rows = random.shuffled_grid(own, batches, size)
        state, errors = lax.scan(step, state, (keys, rows, shares[rows].astype(v.dtype)))
        return state, errors.mean()

    state, error = lax.scan(epoch, cd_init(params, v[:size], config), jnp.arange(config.epochs))
    ok = all_finite(error) & (jnp.abs(state.params.w).max() < _LARGEST_WEIGHT)
    return state.params, CDInfo(ok, error[-1], error)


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
    # Joining the transposes keeps XLA off its slow CPU path for a transposed left operand.
    return jnp.concatenate([v.T, fantasy.T], 1) @ h, (share * (v - fantasy)).sum(0), h.sum(0)


def _require_bounds(units: Any, v: Array, weights: Array | None) -> None:
    if not hasattr(units, "bounds") or checks.traced(v, weights):
        return
    used = np.asarray(v) if weights is None else np.asarray(v)[np.asarray(weights) > 0]
    low, high = units.bounds
    if used.min() < low - 1e-6 or used.max() > high + 1e-6:
        raise ValueError(
            f"v spans [{used.min():.4g}, {used.max():.4g}], but {type(units).__name__} units hold "
            f"[{low}, {high}]: rescale v, or standardise it and use visible=jdbn.rbm.Gaussian()"
        )
