"""The training loop: epochs of CD steps on shuffled minibatches."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.numerics import average, even_parts
from jdbn.core.progress import tick
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import all_finite, pytree
from jdbn.data import convert, frames
from jdbn.rbm.cd import CDState, cd_init, cd_step
from jdbn.rbm.model import RBM, require_width
from jdbn.rbm.settings import CD, DEFAULT_RATE
from jdbn.rbm.units import Masked

_LARGEST_WEIGHT = 1e3  # bounded units never overflow, so divergence shows only as size

DIVERGED = "CD diverged: lower learning_rate, and standardise Gaussian units' data"


@pytree
class CDInfo:
    """`error` is each epoch's mean squared reconstruction error, and `score` the last of them."""

    ok: Array
    score: Array
    error: Array


@standard_promotion
def train(
    key: Array, params: RBM, v: Any, config: CD = CD(), *, weights: Any = None
) -> tuple[RBM, CDInfo]:
    """Train `params` on the rows of `v`. Each epoch visits every row once.

    Bernoulli visible biases that are all zero, as `init` gives them, start at the data's log-odds.
    A row with weight zero may hold anything. Divergence raises `FitError`, or under a
    transformation sets `info.ok` false.
    """
    checks.key(key)
    if not isinstance(params, RBM):
        raise ValueError(f"params is {type(params).__name__}: give an RBM from jdbn.rbm.init")
    if not isinstance(config, CD):
        raise ValueError(f"config={config!r}: give jdbn.CD(...)")
    v, weights, sound = checked_rows(params.visible, v, weights)
    require_width("v", v, params.a)
    params, info = run(key, params, v, _without_idle_momentum(config), weights)
    if checks.traced(sound):
        info = replace(info, ok=info.ok & sound)
    checks.require_ok(info, DIVERGED)
    return params, info


@jax.jit
def run(key: Array, params: RBM, v: Array, config: CD, weights: Array | None) -> tuple[RBM, CDInfo]:
    """`train`, on arrays that have been checked."""
    count, dtype = v.shape[0], params.a.dtype
    batches, size = even_parts(count, config.batch_size)
    if weights is None:
        weights = jnp.ones(count, dtype)
    else:
        v = jnp.where(weights[:, None] > 0, v, 0)
    # Slots past the last row repeat it with no share, so that every row counts the same.
    shares = jnp.pad(weights * (batches / weights.sum()), (0, batches * size - count))

    def step(state: CDState, batch: tuple[Array, ...]) -> tuple[CDState, Array]:
        key, rows, shares, progress = batch
        settings = _stable(config.at(progress, config.epochs * batches), params)
        return cd_step(key, state, v.at[rows].get(mode="clip"), settings, shares)

    def order(number: Array | int) -> Array:
        """It is drawn an epoch ahead, or XLA would draw it again for each use."""
        return random.shuffled_grid(random.fold(key, number), batches, size)

    def epoch(carry: tuple[CDState, Array], number: Array) -> tuple[Any, Array]:
        (state, rows), steps = carry, jnp.arange(batches)
        keys = jax.vmap(random.fold, (None, 0))(random.fold(key, number), steps)
        progress = (number * batches + steps) / max(config.epochs * batches - 1, 1)
        inputs = keys, rows, shares[rows].astype(dtype), progress
        # Only a long run repays the compilation of a second copy of the step.
        state, errors = lax.scan(step, state, inputs, unroll=1 + (config.epochs * batches > 1000))
        tick(f"CD, {len(params.a)} to {len(params.b)} units", number + 1, config.epochs)
        return (state, order(number + 1)), errors.mean()

    params = _with_biases(params, v, weights)
    start = cd_init(params, v[:size], config), order(0)
    (state, _), error = lax.scan(epoch, start, jnp.arange(config.epochs))
    ok = all_finite(error) & (jnp.abs(state.params.w).max() < _LARGEST_WEIGHT)
    return state.params, CDInfo(ok, error[-1], error)


def _with_biases(params: RBM, v: Array, weights: Array) -> RBM:
    """A new RBM, whose visible biases are all zero, with those that match the data's means.

    Otherwise the weights do the biases' work, and on sparse data every hidden unit stays on.
    Hinton, "A Practical Guide to Training Restricted Boltzmann Machines" (2010), section 8.
    """
    units = getattr(params.visible, "units", params.visible)
    if not hasattr(units, "bias"):
        return params
    a = units.bias(average(v, weights), (weights > 0).sum()) * getattr(params.visible, "mask", 1)
    return replace(params, a=jnp.where(params.a.any(), params.a, a.astype(params.a.dtype)))


def _stable(config: CD, params: RBM) -> CD:
    """`config` with a rate that unbounded visible units can bear, unless it is above the default.

    Their reconstruction is a linear regression on the hidden states. With about half of those on,
    it diverges from a rate of `4 / hidden units`, so the limit is half of that.
    """
    if hasattr(getattr(params.visible, "units", params.visible), "bounds"):
        return config
    width = params.hidden.mask.sum() if isinstance(params.hidden, Masked) else len(params.b)
    rate = config.learning_rate
    limit = jnp.where(rate <= DEFAULT_RATE, 2 / jnp.maximum(width, 1), jnp.inf)
    return replace(config, learning_rate=jnp.minimum(rate, limit))


def _without_idle_momentum(config: CD) -> CD:
    """With None for a momentum known to be zero, no velocity is stored: a pass less each step."""
    idle = config.final_momentum is None and type(config.momentum) is float and not config.momentum
    return replace(config, momentum=None) if idle else config


def checked_rows(units: Any, v: Any, weights: Any) -> tuple[Array, Array | None, Any]:
    """A user's rows and their weights, and for traced rows whether `units` can hold them."""
    frames.require_same_rows(v=v, weights=weights)
    if weights is not None:
        weights = convert.row_weights("weights", weights, convert.row_count("v", v))
    v = convert.table("v", v, weights)
    if not hasattr(units, "bounds"):
        return v, weights, True
    (low, high), xp = units.bounds, checks.array_namespace(v, weights)
    used = True if weights is None else xp.asarray(weights)[:, None] > 0
    least = xp.asarray(v).min(where=used, initial=np.inf)
    most = xp.asarray(v).max(where=used, initial=-np.inf)
    inside = (least >= low - 1e-6) & (most <= high + 1e-6)
    if xp is np and not inside:
        raise ValueError(
            f"v spans [{least:.4g}, {most:.4g}], but {type(units).__name__} units hold "
            f"[{low}, {high}]: rescale v, or standardise it and use visible=jdbn.rbm.Gaussian()"
        )
    return v, weights, inside
