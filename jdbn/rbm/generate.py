"""Samples and reconstructions, from one RBM or from a stack of them."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks, sizes
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.core.types import Table
from jdbn.data.scaling import Scaler
from jdbn.rbm.model import RBM, gibbs, hidden_mean, sample_visible, states, visible_mean
from jdbn.rbm.padding import rowwise


@pytree
class RBMStack:
    """A stack of RBMs, each trained on the hidden means of the one below. See `jdbn.train_stack`.

    Attributes:
        rbms: The RBMs, from the bottom up.
        scalers: `scalers[i]` standardises the input of `rbms[i]`. For bounded visible units it is
            the identity.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> stack = RBMStack((params,), (Scaler(jnp.zeros(3), jnp.ones(3)),))
    >>> reconstruct(stack, [1, 0, 1]).tolist()
    [0.5, 0.5, 0.5]
    """

    rbms: tuple[RBM, ...]
    scalers: tuple[Scaler, ...]


@standard_promotion
def reconstruct(model: RBM | RBMStack, v: Table) -> Array:
    """Reconstruct `v` by passing mean states up to the top layer and back down, with no sampling.

    Args:
        model: An `RBM`, or an `RBMStack`.
        v: Visible states, (rows, visible), or one row.

    Returns:
        The reconstruction, in the shape and units of `v`.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> reconstruct(params, [1, 0, 1]).tolist()
    [0.5, 0.5, 0.5]
    """
    stack = _as_stack(model)
    return _up_and_down(stack, states("v", v, stack.rbms[0].a))


@standard_promotion
def sample(key: Array, model: RBM | RBMStack, rows: int, *, steps: int = 1000) -> Array:
    """Draw visible states from the model, each from an independent Gibbs chain.

    In a stack, the chains run in the top RBM, and each RBM below draws once from `p(v | h)`.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    Args:
        key: A JAX random key.
        model: An `RBM`, or an `RBMStack`.
        rows: The number of samples.
        steps: The number of Gibbs steps in each chain.

    Returns:
        The samples, (rows, visible).

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> sample(jax.random.key(0), params, rows=4, steps=10).shape
    (4, 3)
    """
    checks.key(key)
    checks.count("rows", rows)
    checks.count("steps", steps)
    stack = _as_stack(model)
    length = rows if checks.traced(key, stack) else sizes.size_class(rows)
    return sizes.unpadded(_ancestral_sample(key, stack, length, steps), rows)


@rowwise
@jax.jit
def _up_and_down(stack: RBMStack, v: Array) -> Array:
    layers = list(zip(stack.rbms, stack.scalers, strict=True))
    for params, scaler in layers:
        v = hidden_mean(params, scaler.apply(v))
    for params, scaler in reversed(layers):
        v = scaler.undo(visible_mean(params, v))
    return v


@partial(jax.jit, static_argnums=2)
def _ancestral_sample(key: Array, stack: RBMStack, rows: int, steps: int) -> Array:
    *lower, (top, scaler) = zip(stack.rbms, stack.scalers, strict=True)
    h = top.hidden.sample(random.fold(key, 0), jnp.zeros((rows, len(top.b)), top.b.dtype))
    start = sample_visible(random.fold(key, 1), top, h)
    v = scaler.undo(gibbs(random.fold(key, 2), top, start, steps))
    for index, (params, scaler) in enumerate(reversed(lower), 3):
        v = scaler.undo(sample_visible(random.fold(key, index), params, v))
    return v


def _as_stack(model: object) -> RBMStack:
    if isinstance(model, RBMStack):
        return model
    if not isinstance(model, RBM):
        raise ValueError(
            f"model is {type(model).__name__}: give an RBM, or the RBMStack of train_stack"
        )
    return RBMStack((model,), (Scaler(jnp.zeros_like(model.a), jnp.ones_like(model.a)),))
