"""The up-down algorithm: contrastive wake-sleep fine-tuning of a whole stack.

Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table, Values
from jdbn.data import frames
from jdbn.rbm import training
from jdbn.rbm.cd import CDState, ascend, cd_init, update
from jdbn.rbm.epochs import Task, run_epochs
from jdbn.rbm.model import RBM, hidden_mean, product, require_width, visible_mean
from jdbn.rbm.padding import labelled_rows
from jdbn.rbm.settings import CD
from jdbn.rbm.stack import RBMStack, as_stack, pass_down, pass_up, stack_labels, top_input
from jdbn.rbm.training import CDInfo, with_stable_rate
from jdbn.rbm.units import Bounded, Rectified, feature_units

# On small images, rectified layers lost most of their accuracy at ten times this rate.
_RECTIFIED_RATE = 1e-3


class _State(NamedTuple):
    """The optimiser's state for each part of an untied stack."""

    recognition: tuple[CDState, ...]
    generative: tuple[CDState, ...]
    top: CDState

    def stack(self, like: RBMStack) -> RBMStack:
        rbms = tuple(state.params for state in (*self.recognition, self.top))
        return RBMStack(rbms, like.scalers, tuple(state.params for state in self.generative))


@standard_promotion
def up_down(
    key: Array,
    model: RBM | RBMStack,
    v: Table,
    config: CD = CD(),
    *,
    labels: Table | None = None,
    weights: Table | None = None,
) -> tuple[RBMStack, CDInfo]:
    """Fine-tune a stack as a generative model, with separate weights for passing up and down.

    Each step samples states up from the data, and trains the generative weights to predict each
    layer from the one above. The top RBM takes one step of CD on those states. Its negative samples
    then pass down, and train the recognition weights to predict each layer from the one below.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    For `Rectified` layers, a rate of 0.01 or less is lowered to 0.001.

    Args:
        key: A JAX random key.
        model: The stack of `jdbn.train_stack`, or of an earlier call.
        v: The training rows, (rows, visible).
        config: The settings. Only the top RBM reads `k`, `persistent`, `dropout`, `sparsity` and
            `discriminative`.
        labels: A class for each row, or -1 or NaN if it has none. If the stack has label units,
            each missing label is drawn from its posterior at every step.
        weights: Optional row weights, (rows,), as for `train`.

    Returns:
        The untied stack, and a `CDInfo` of the data's reconstruction from the first hidden layer.

    Raises:
        FitError: If training diverges. Under `jit` or `vmap`, `info.ok` is false instead.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> stack, info = up_down(jax.random.key(0), params, [[1, 0, 1], [0, 1, 0]], CD(epochs=3))
    >>> info.error.shape
    (3,)
    """
    checks.key(key)
    stack = as_stack(model)
    if not isinstance(config, CD):
        raise ValueError(f"config={config!r}: give jdbn.CD(...)")
    frames.require_same_rows(v=v, labels=labels)
    rows, row_weights, valid = training.checked_rows(
        feature_units(stack.rbms[0].visible), v, weights
    )
    require_width("v", rows, stack.scalers[0].scale)
    hot = stack_labels(stack, labels, len(rows), row_weights)
    rows, hot, row_weights = labelled_rows((key, stack, config), rows, hot, row_weights)
    config = training.without_zero_momentum(config)
    stack, info = _tuned(key, stack, rows, hot, row_weights, config, valid)
    checks.require_ok(info, "up_down diverged: lower learning_rate")
    return stack, info


@jax.jit
def _tuned(
    key: Array,
    stack: RBMStack,
    v: Array,
    labels: Array,
    weights: Array | None,
    config: CD,
    valid: Values | bool,
) -> tuple[RBMStack, CDInfo]:
    width, directed = v.shape[1], replace(config, persistent=False)

    def start(batch: Array) -> _State:
        layers = pass_up(None, stack, batch[:, :width])
        recognition, generative = (
            tuple(
                cd_init(params, rows, directed) for params, rows in zip(rbms, layers, strict=False)
            )
            for rbms in (stack.rbms[:-1], stack.downward)
        )
        top = cd_init(stack.top, top_input(stack, layers[-1], batch[:, width:]), config)
        return _State(recognition, generative, top)

    def step(
        key: Array, state: _State, batch: Array, settings: CD, shares: Array
    ) -> tuple[_State, Array]:
        rows, labels = batch[:, :width], batch[:, width:]
        state, errors = _step(key, state, state.stack(stack), rows, labels, settings, shares)
        return state, jnp.pad(errors[:, :width], ((0, 0), (0, stack.classes)))

    task = Task("up-down", start, step, width, stack.top.a.dtype)
    state, error = run_epochs(key, task, jnp.concatenate([v, labels], 1), config, weights)
    tuned = state.stack(stack)
    info = training.report(error, *tuned.rbms, *tuned.downward)
    return tuned, replace(info, ok=info.ok & valid)


def _step(
    key: Array, state: _State, stack: RBMStack, v: Array, labels: Array, config: CD, shares: Array
) -> tuple[_State, Array]:
    """One update of every part, and the weighted squared errors of the lowest visible layer."""
    if any(isinstance(params.hidden, Rectified) for params in stack.rbms):
        config = training.with_capped_rate(config, _RECTIFIED_RATE)
    wake = pass_up(random.fold(key, 0), stack, v)
    data, settings = top_input(stack, wake[-1], labels), with_stable_rate(config, stack.top)
    top, top_errors, negative = update(random.fold(key, 1), state.top, data, settings, shares)
    sleep = pass_down(random.fold(key, 2), stack, negative)

    recognition, generative, errors = (), (), ()
    for index, scaler in enumerate(stack.scalers[:-1]):
        settings = with_stable_rate(replace(config, sparsity=None), stack.rbms[index])
        below, above = scaler.apply(wake[index]), wake[index + 1]
        down, residual = _generative_step(state.generative[index], below, above, settings, shares)
        below, above = scaler.apply(sleep[index]), sleep[index + 1]
        up = _recognition_step(state.recognition[index], below, above, settings, shares)
        recognition, generative = (*recognition, up), (*generative, down)
        errors += (shares[:, None] * residual**2,)
    return _State(recognition, generative, top), (*errors, top_errors)[0]


def _generative_step(
    state: CDState, v: Array, h: Array, config: CD, shares: Array
) -> tuple[CDState, Array]:
    """A step up `log p(v | h)` by the delta rule, and the residuals."""
    residual = v - visible_mean(state.params, h)
    w, a = product(residual.T * shares, h), product(shares, residual)
    gradient = w, a, jnp.zeros_like(state.params.b)
    return ascend(state, gradient, config, jnp.zeros_like(v), h, shares), residual


def _recognition_step(state: CDState, v: Array, h: Array, config: CD, shares: Array) -> CDState:
    """A step up `log q(h | v)` by the delta rule."""
    if isinstance(units := state.params.hidden, Bounded):
        h = h.clip(*units.bounds)  # Gaussian units above may generate what these cannot reach
    residual = h - hidden_mean(state.params, v)
    w, b = product(v.T * shares, residual), product(shares, residual)
    gradient = w, jnp.zeros_like(state.params.a), b
    return ascend(state, gradient, config, v, jnp.zeros_like(h), shares)
