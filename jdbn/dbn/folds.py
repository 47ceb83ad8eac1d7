"""Cross-validation that stops as soon as it has seen enough: 8 held-out rows decide nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core.numerics import average
from jdbn.core.tree import select
from jdbn.data.dataset import Data
from jdbn.dbn import gate

_MOST_FOLDS = 6  # at the default share, these hold out every row once
_LAST = 0.75  # a fold that would take this share of the rows that are left takes them all


class Trial(NamedTuple):
    """A fit, with its outputs and its baseline's from before either saw the validation rows."""

    fit: Any
    outputs: Array
    baseline: Array
    ok: Array


class _State(NamedTuple):
    folds: Array
    held: Array  # the rows of the next fold
    seen: Array  # and those of all the folds before it
    pooled: Trial
    gain: Array  # of the fit in `pooled` over its baseline


def cross_validated(
    key: Array, attempt: Callable[[Data], Trial], data: Data, sound: Array
) -> tuple[Trial, Data]:
    """`attempt` on the split of `data`, and on further ones until the gate's verdict is settled.

    Only `sound` rows are trained on or judge. It returns the fit that gained most on its own fold,
    with each row's outputs from the fold that held it out, and `data` with those rows held out.
    """
    if data.validation_fraction is None:
        return attempt(data.keeping(sound)), data
    share, used = data.validation_fraction, data.refit_weights > 0
    on = jax.jit(lambda held: attempt(data.holding(held).keeping(sound)))  # traced only once

    def fold(state: _State) -> _State:
        trial, first, seen = on(state.held), state.folds == 0, state.seen | state.held
        judges = data.holding(state.held).keeping(sound).eval_weights
        losses = (average(data.loss.deviances(one, data.y), judges) for one in trial[1:3])
        gain = data.loss.gain(*losses).sum()
        fit, gain = select(
            first | (gain > state.gain), (trial.fit, gain), (state.pooled.fit, state.gain)
        )
        outputs, baseline = select((first | state.held)[:, None], trial[1:3], state.pooled[1:3])
        left = used & ~seen
        part = share * used.sum() / jnp.maximum(left.sum(), 1)
        held = jnp.where(part < _LAST, data.draw(random.fold(key, state.folds), left, part), left)
        held &= ~gate.settled(outputs, baseline, data.holding(seen).keeping(sound)) & seen.any()
        pooled = Trial(fit, outputs, baseline, trial.ok & (first | state.pooled.ok))
        return _State(state.folds + 1, held, seen, pooled, gain)

    def unsettled(state: _State) -> Array:
        return (state.folds == 0) | (state.held.any() & (state.folds < _MOST_FOLDS))

    held, zero = data.validation > 0, jnp.zeros((), data.x.dtype)
    blank = jax.tree.map(jnp.zeros_like, on.eval_shape(held))
    last = lax.while_loop(unsettled, fold, _State(jnp.zeros((), int), held, held, blank, zero))
    return last.pooled, data.holding(last.seen)
