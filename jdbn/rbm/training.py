"""Training one RBM: the checks of its data, its starting biases and a stable rate."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.numerics import average
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import all_finite, pytree
from jdbn.core.types import Scalar, Table, Values
from jdbn.data import convert, frames
from jdbn.rbm.cd import CDState, cd_init, update
from jdbn.rbm.epochs import Task, run_epochs
from jdbn.rbm.model import RBM, require_width
from jdbn.rbm.padding import spare_units, weighted_rows, with_spare_units
from jdbn.rbm.settings import CD, DEFAULT_RATE
from jdbn.rbm.units import (
    Bounded,
    HasInitialBias,
    Masked,
    Units,
    feature_units,
    label_count,
    unit_count,
    unmasked,
)

# A weight this large means divergence. Waiting for NaN is not enough: with bounded units the
# gradient is bounded too, so the weights grow without ever overflowing.
_LARGEST_WEIGHT = 1e3
# Data that was rescaled to the units' bounds in float32 may overshoot them by a few roundings.
_BOUNDS_TOLERANCE = 1e-6
# The most units to add to the visible and the hidden layer, as fractions of their widths. Few of a
# step's operations run along the visible layer, so widening 7 units to 8 pays, but not 9 to 16.
_MOST_SPARE = 0.25, 1.0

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
    v, weights = weighted_rows((key, params, config), v, weights)
    params, info = run(key, params, v, without_zero_momentum(config), weights)
    if checks.traced(in_bounds):
        info = replace(info, ok=info.ok & in_bounds)
    checks.require_ok(info, DIVERGED)
    return params, info


@jax.jit
def run(key: Array, params: RBM, v: Array, config: CD, weights: Array | None) -> tuple[RBM, CDInfo]:
    """The compiled part of `train`, for arrays that have already been checked."""
    chex.assert_shape(v, (None, len(params.a)))
    params = _with_initial_biases(params, v, weights)
    wide = _widened(params)

    def step(
        key: Array, state: CDState, batch: Array, settings: CD, shares: Array
    ) -> tuple[CDState, Array]:
        return update(key, state, batch, with_stable_rate(settings, params), shares)[:2]

    task = Task(
        f"CD, {len(params.a)} to {len(params.b)} units",
        lambda batch: cd_init(wide, batch, config),
        step,
        len(params.a),
        params.a.dtype,
    )
    v = jnp.pad(v, ((0, 0), (0, len(wide.a) - len(params.a))))
    state, error = run_epochs(key, task, v, config, weights)
    params = _narrowed(state.params, params)
    return params, report(error, params)


def report(error: Array, *trained: RBM) -> CDInfo:
    """The `CDInfo` of training that had these errors and ended in these RBMs."""
    ok = all_finite(error)
    for params in trained:
        ok &= jnp.abs(params.w).max() < _LARGEST_WEIGHT
    return CDInfo(ok, error[-1], error)


def _widened(params: RBM) -> RBM:
    """`params` with more units, which stay off, in each layer where that makes a step faster."""
    more_a = spare_units(params.visible, len(params.a), _MOST_SPARE[0])
    more_b = spare_units(params.hidden, len(params.b), _MOST_SPARE[1])
    a, visible = with_spare_units(params.visible, params.a, more_a)
    b, hidden = with_spare_units(params.hidden, params.b, more_b)
    return RBM(jnp.pad(params.w, ((0, more_a), (0, more_b))), a, b, visible, hidden)


def _narrowed(wide: RBM, like: RBM) -> RBM:
    """Undo `_widened(like)`. The unit types that it pads learn nothing, so they are `like`'s."""
    rows, columns = like.w.shape
    visible = wide.visible if len(wide.a) == rows else like.visible
    hidden = wide.hidden if len(wide.b) == columns else like.hidden
    return RBM(wide.w[:rows, :columns], wide.a[:rows], wide.b[:columns], visible, hidden)


def _with_initial_biases(params: RBM, v: Array, weights: Array | None) -> RBM:
    """`params` with visible biases that match the data's means, if they are all still zero.

    Otherwise the weights must model the means, and on sparse data every hidden unit stays on.
    Hinton, "A Practical Guide to Training Restricted Boltzmann Machines" (2010), section 8.
    """
    units = unmasked(params.visible)
    if not isinstance(units, HasInitialBias):
        return params
    weights = jnp.ones(len(v), v.dtype) if weights is None else weights
    mask = params.visible.mask if isinstance(params.visible, Masked) else 1
    a = units.bias(average(v, weights), (weights > 0).sum()) * mask
    return replace(params, a=jnp.where(params.a.any(), params.a, a.astype(params.a.dtype)))


def with_stable_rate(config: CD, params: RBM) -> CD:
    """`config` with its rate capped at `2 / hidden units`, if the visible units are unbounded.

    Their reconstruction is a linear regression on the hidden states. With about half of those on,
    it diverges at rates above `4 / hidden units`, and the cap is half of that. A rate above the
    default is taken as deliberate, and left alone.
    """
    if isinstance(feature_units(params.visible), Bounded):
        return config
    return with_capped_rate(config, 2 / unit_count(params.hidden, params.b))


def with_capped_rate(config: CD, cap: Scalar) -> CD:
    """`config` with a rate of at most `cap`, unless its rate is above the default."""
    rate = jnp.asarray(config.learning_rate)
    limit = jnp.where(rate <= DEFAULT_RATE, cap, jnp.inf)
    return replace(config, learning_rate=jnp.minimum(rate, limit))


def without_zero_momentum(config: CD) -> CD:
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
    used = (
        True if weights is None else checks.array_namespace(weights).asarray(weights)[:, None] > 0
    )
    _require_one_hot(v, label_count(units), used)
    return v, weights, require_bounds(units, v, used)


def _require_one_hot(v: Array, classes: int, used: Values | bool) -> None:
    if not classes or checks.traced(v, used):
        return
    labels = np.where(used, np.asarray(v)[:, -classes:], 0)
    if labels.min() < 0 or labels.sum(1).max() > 1 + _BOUNDS_TOLERANCE:
        raise ValueError(
            f"the last {classes} columns of v are Softmax units: give a one-hot label in each row, "
            "or zeros for none"
        )


def require_bounds(units: Units, v: Array, used: Values | bool) -> Values | bool:
    """Whether the `used` entries of `v` lie within any bounds of the units, leaving out a label.

    Concrete entries that do not raise `ValueError`.
    """
    units, columns = feature_units(units), v.shape[1] - label_count(units)
    if not isinstance(units, Bounded):
        return True
    (low, high), xp = units.bounds, checks.array_namespace(v, used)
    features = xp.asarray(v)[:, :columns]
    least = features.min(where=used, initial=np.inf)
    most = features.max(where=used, initial=-np.inf)
    in_bounds = (least >= low - _BOUNDS_TOLERANCE) & (most <= high + _BOUNDS_TOLERANCE)
    if xp is np and not in_bounds:
        raise ValueError(
            f"v spans [{least:.4g}, {most:.4g}], but {type(units).__name__} units hold "
            f"[{low}, {high}]: rescale v, or standardise it and use visible=jdbn.rbm.Gaussian()"
        )
    return in_bounds
