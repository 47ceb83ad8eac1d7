"""The training loop: epochs of CD steps on shuffled minibatches."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.numerics import average
from jdbn.core.progress import tick
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import all_finite, pytree, select
from jdbn.core.types import Table, Values
from jdbn.data import convert, frames
from jdbn.rbm.batches import Batches
from jdbn.rbm.cd import CDState, cd_init, cd_step
from jdbn.rbm.model import RBM, require_width
from jdbn.rbm.settings import CD, DEFAULT_RATE
from jdbn.rbm.units import Bounded, HasInitialBias, Masked, Units, unmasked

# A weight this large means divergence. Waiting for NaN is not enough: with bounded units the
# gradient is bounded too, so the weights grow without ever overflowing.
_LARGEST_WEIGHT = 1e3
# Data that was rescaled to the units' bounds in float32 may overshoot them by a few roundings.
_BOUNDS_TOLERANCE = 1e-6

_EpochCarry = tuple[CDState, tuple[Array, Array]]  # with the next epoch's rows and shares

DIVERGED = "CD diverged: lower learning_rate, and standardise Gaussian units' data"


@pytree
class CDInfo(Info):
    """The report of training an RBM.

    Attributes:
        ok: False if training diverged, or if traced data lay outside the visible units' bounds.
        score: The last epoch's error.
        error: Each epoch's mean squared reconstruction error on the training rows, (epochs,).

    >>> CDInfo(ok=jnp.array(True), score=jnp.array(0.1), error=jnp.array([0.2, 0.1]))
    CDInfo(ok=True, score=0.1, error=float32[2])
    """

    error: Array


@standard_promotion
def train(
    key: Array, params: RBM, v: Table, config: CD = CD(), *, weights: Table | None = None
) -> tuple[RBM, CDInfo]:
    """Train an RBM by contrastive divergence. Each epoch visits every row once.

    If Bernoulli visible biases are all zero, as `init` leaves them, they are first set to the
    log-odds of the data.

    Hinton, "Training Products of Experts by Minimizing Contrastive Divergence" (2002).

    Args:
        key: A JAX random key.
        params: The RBM to start from.
        v: The training rows, (rows, visible), within the visible units' bounds if they have any.
        config: The settings of contrastive divergence.
        weights: Optional row weights, (rows,). A row of weight zero may hold NaN, and
            training is as it would be without that row.

    Returns:
        The trained RBM and a `CDInfo`.

    Raises:
        FitError: If training diverges. Under `jit` or `vmap`, `info.ok` is false instead.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> params, info = train(jax.random.key(0), params, [[1, 0, 1], [0, 1, 0]], CD(epochs=3))
    >>> bool(info.ok), info.error.shape
    (True, (3,))
    """
    checks.key(key)
    if not isinstance(params, RBM):
        raise ValueError(f"params is {type(params).__name__}: give an RBM from jdbn.rbm.init")
    if not isinstance(config, CD):
        raise ValueError(f"config={config!r}: give jdbn.CD(...)")
    v, weights, in_bounds = checked_rows(params.visible, v, weights)
    require_width("v", v, params.a)
    params, info = run(key, params, v, _without_zero_momentum(config), weights)
    if checks.traced(in_bounds):
        info = replace(info, ok=info.ok & in_bounds)
    checks.require_ok(info, DIVERGED)
    return params, info


@jax.jit
def run(key: Array, params: RBM, v: Array, config: CD, weights: Array | None) -> tuple[RBM, CDInfo]:
    """The compiled part of `train`, for arrays that have already been checked."""
    chex.assert_shape(v, (None, len(params.a)))
    if weights is None:
        batches, weights = Batches.of_all(len(v), config.batch_size), jnp.ones(len(v), v.dtype)
    else:
        chex.assert_shape(weights, (len(v),))
        batches = Batches.of(weights, config.batch_size)
    steps, dtype = config.epochs * batches.count, params.a.dtype

    def order(number: Array | int) -> tuple[Array, Array]:
        """An epoch's shuffle. The scan carries it, or XLA would recompute it for each use."""
        rows, shares = batches.shuffled(random.fold(key, number))
        return rows, shares.astype(dtype)

    def epoch(carry: _EpochCarry, number: Array) -> tuple[_EpochCarry, Array]:
        state, (rows, shares) = carry
        keys = jax.vmap(random.fold, (None, 0))(random.fold(key, number), jnp.arange(len(rows)))

        def step(i: Array, carry: tuple[CDState, Array]) -> tuple[CDState, Array]:
            progress = (number * batches.count + i) / jnp.maximum(steps - 1, 1)
            settings = _with_stable_rate(config.at(progress, steps), params)
            state, error = cd_step(keys[i], carry[0], v[rows[i]], settings, shares[i])
            return select(i < batches.count, (state, carry[1] + error), carry)

        state, error = lax.fori_loop(0, batches.trips, step, (state, jnp.zeros_like(params.a)))
        tick(f"CD, {len(params.a)} to {len(params.b)} units", number + 1, config.epochs)
        return (state, order(number + 1)), error.mean() / batches.count

    params = _with_initial_biases(params, v, weights)
    start = cd_init(params, v[batches.in_order()[0][0]], config), order(0)
    (state, _), error = lax.scan(epoch, start, jnp.arange(config.epochs))
    ok = all_finite(error) & (jnp.abs(state.params.w).max() < _LARGEST_WEIGHT)
    return state.params, CDInfo(ok, error[-1], error)


def _with_initial_biases(params: RBM, v: Array, weights: Array) -> RBM:
    """`params` with visible biases that match the data's means, if they are all still zero.

    Otherwise the weights must model the means, and on sparse data every hidden unit stays on.
    Hinton, "A Practical Guide to Training Restricted Boltzmann Machines" (2010), section 8.
    """
    units = unmasked(params.visible)
    if not isinstance(units, HasInitialBias):
        return params
    mask = params.visible.mask if isinstance(params.visible, Masked) else 1
    a = units.bias(average(v, weights), (weights > 0).sum()) * mask
    return replace(params, a=jnp.where(params.a.any(), params.a, a.astype(params.a.dtype)))


def _with_stable_rate(config: CD, params: RBM) -> CD:
    """`config` with its rate capped at `2 / hidden units`, if the visible units are unbounded.

    Their reconstruction is a linear regression on the hidden states. With about half of those on,
    it diverges at rates above `4 / hidden units`, and the cap is half of that. A rate above the
    default is taken as deliberate, and left alone.
    """
    if isinstance(unmasked(params.visible), Bounded):
        return config
    width = params.hidden.mask.sum() if isinstance(params.hidden, Masked) else len(params.b)
    rate = jnp.asarray(config.learning_rate)
    limit = jnp.where(rate <= DEFAULT_RATE, 2 / jnp.maximum(width, 1), jnp.inf)
    return replace(config, learning_rate=jnp.minimum(rate, limit))


def _without_zero_momentum(config: CD) -> CD:
    """Replace a constant momentum of zero by None, so that the steps need not store a velocity."""
    zero = config.final_momentum is None and type(config.momentum) is float and not config.momentum
    return replace(config, momentum=None) if zero else config


def checked_rows(
    units: Units, v: Table, weights: Table | None
) -> tuple[Array, Array | None, Values | bool]:
    """Convert and check a user's training rows for a visible layer of type `units`.

    Args:
        units: The visible layer's unit type.
        v: The rows, (rows, visible).
        weights: Their weights, or None.

    Returns:
        The rows and the weights as arrays, and whether the rows lie within the units' bounds. That
        flag can be false only for traced rows: concrete ones raise `ValueError` instead.
    """
    frames.require_same_rows(v=v, weights=weights)
    if weights is not None:
        weights = convert.row_weights("weights", weights, convert.row_count("v", v))
    v = convert.table("v", v, weights)
    if not isinstance(units, Bounded):
        return v, weights, True
    (low, high), xp = units.bounds, checks.array_namespace(v, weights)
    used = True if weights is None else xp.asarray(weights)[:, None] > 0
    least = xp.asarray(v).min(where=used, initial=np.inf)
    most = xp.asarray(v).max(where=used, initial=-np.inf)
    in_bounds = (least >= low - _BOUNDS_TOLERANCE) & (most <= high + _BOUNDS_TOLERANCE)
    if xp is np and not in_bounds:
        raise ValueError(
            f"v spans [{least:.4g}, {most:.4g}], but {type(units).__name__} units hold "
            f"[{low}, {high}]: rescale v, or standardise it and use visible=jdbn.rbm.Gaussian()"
        )
    return v, weights, in_bounds
