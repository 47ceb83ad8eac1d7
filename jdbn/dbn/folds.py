"""Cross-validation that adds folds until the held-out rows are enough for the gate to decide."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core.numerics import average
from jdbn.core.tree import select
from jdbn.data.dataset import Data
from jdbn.dbn import gate

_MOST_FOLDS = 6  # at the default fraction, these hold out every row once
_LAST = 0.75  # a fold that would take this share of the rows that are left takes them all


class Trial[T](NamedTuple):
    """A fit, with its outputs and its baseline's from before either saw the validation rows."""

    fit: T
    outputs: Array
    baseline: Array
    ok: Array


class _State(NamedTuple):
    folds: Array
    held: Array  # the rows of the next fold
    seen: Array  # and those of all the folds before it
    pooled: Trial
    gain: Array  # of the fit in `pooled` over its baseline


def cross_validated[T](
    key: Array, attempt: Callable[[Data], Trial[T]], data: Data, inliers: Array
) -> tuple[Trial[T], Data]:
    """`attempt` on the split of `data`, and on further ones until the gate's verdict is settled.

    Only `inliers` are trained on or evaluated. It returns the fit that gained most on its own
    fold, with each row's outputs from the fold that held it out, and `data` with those rows as its
    validation rows.
    """
    if data.validation_fraction is None:
        return attempt(data.restricted_to(inliers)), data
    fraction, used = data.validation_fraction, data.refit_weights > 0
    # Under `jit`, it is traced once for both its shapes and its run.
    on = jax.jit(lambda held: attempt(data.with_validation(held).restricted_to(inliers)))

    def fold(state: _State) -> _State:
        trial, first, seen = on(state.held), state.folds == 0, state.seen | state.held
        weights = data.with_validation(state.held).restricted_to(inliers).eval_weights
        losses = (average(data.loss.deviances(one, data.y), weights) for one in trial[1:3])
        gain = data.loss.base.gain(*losses).sum()
        fit, gain = select(
            first | (gain > state.gain), (trial.fit, gain), (state.pooled.fit, state.gain)
        )
        outputs, baseline = select((first | state.held)[:, None], trial[1:3], state.pooled[1:3])
        left = used & ~seen
        part = fraction * used.sum() / jnp.maximum(left.sum(), 1)
        held = jnp.where(
            part < _LAST, data.draw_rows(random.fold(key, state.folds), left, part), left
        )
        held &= (
            ~gate.settled(outputs, baseline, data.with_validation(seen).restricted_to(inliers))
            & seen.any()
        )
        pooled = Trial(fit, outputs, baseline, trial.ok & (first | state.pooled.ok))
        return _State(state.folds + 1, held, seen, pooled, gain)

    def unsettled(state: _State) -> Array:
        return (state.folds == 0) | (state.held.any() & (state.folds < _MOST_FOLDS))

    held, zero = data.validation > 0, jnp.zeros((), data.x.dtype)
    blank = jax.tree.map(jnp.zeros_like, on.eval_shape(held))
    last = lax.while_loop(unsettled, fold, _State(jnp.zeros((), int), held, held, blank, zero))
    return last.pooled, data.with_validation(last.seen)
