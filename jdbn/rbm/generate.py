"""Samples and reconstructions, from one RBM or from a stack of them."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.data.scaling import Scaler
from jdbn.rbm.model import RBM, gibbs, hidden_mean, sample_visible, states, visible_mean


@pytree
class RBMStack:
    """RBMs from the bottom up, each over the features of the one below.

    `rbms[i]` sees its input through `scalers[i]`, which for bounded units changes nothing.
    """

    rbms: tuple[RBM, ...]
    scalers: tuple[Scaler, ...]


@standard_promotion
def reconstruct(model: RBM | RBMStack, v: Any) -> Array:
    """The mean states after one pass from `v` up to the top layer and back, shaped like `v`."""
    stack = _as_stack(model)
    return _up_and_down(stack, states("v", v, stack.rbms[0].a))


@standard_promotion
def sample(key: Array, model: RBM | RBMStack, rows: int, *, steps: int = 1000) -> Array:
    """Draw (rows, visible) states, each from its own chain of `steps` Gibbs steps.

    In a stack, the chains run in the top RBM, and each RBM below draws once from `p(v | h)`.
    """
    checks.key(key)
    checks.count("rows", rows)
    checks.count("steps", steps)
    return _ancestral(key, _as_stack(model), rows, steps)


@jax.jit
def _up_and_down(stack: RBMStack, v: Array) -> Array:
    layers = list(zip(stack.rbms, stack.scalers, strict=True))
    for params, scaler in layers:
        v = hidden_mean(params, scaler.apply(v))
    for params, scaler in reversed(layers):
        v = scaler.undo(visible_mean(params, v))
    return v


@partial(jax.jit, static_argnums=2)
def _ancestral(key: Array, stack: RBMStack, rows: int, steps: int) -> Array:
    *lower, (top, scaler) = zip(stack.rbms, stack.scalers, strict=True)
    h = top.hidden.sample(random.fold(key, 0), jnp.zeros((rows, len(top.b)), top.b.dtype))
    start = sample_visible(random.fold(key, 1), top, h)
    v = scaler.undo(gibbs(random.fold(key, 2), top, start, steps))
    for index, (params, scaler) in enumerate(reversed(lower), 3):
        v = scaler.undo(sample_visible(random.fold(key, index), params, v))
    return v


def _as_stack(model: Any) -> RBMStack:
    if isinstance(model, RBMStack):
        return model
    if not isinstance(model, RBM):
        raise ValueError(
            f"model is {type(model).__name__}: give an RBM, or the RBMStack of train_stack"
        )
    return RBMStack((model,), (Scaler(jnp.zeros_like(model.a), jnp.ones_like(model.a)),))
