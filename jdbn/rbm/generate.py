"""Samples and reconstructions, from one RBM or from a stack of them."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, sizes
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.rbm.labels import label_logits, nan_for_bad_labels, with_labels
from jdbn.rbm.model import (
    RBM,
    gibbs_step,
    hidden_mean,
    sample_hidden,
    sample_visible,
    states,
    visible_mean,
)
from jdbn.rbm.padding import rowwise
from jdbn.rbm.stack import RBMStack, as_stack, data_mean, pass_down, pass_up, stack_labels


@standard_promotion
def reconstruct(model: RBM | RBMStack, v: Table) -> Array:
    """Reconstruct `v` by passing mean states up to the top layer and back down, with no sampling.

    Any label units take their posterior.

    Args:
        model: An `RBM`, or an `RBMStack`.
        v: Visible states with no label units, (rows, visible), or one row.

    Returns:
        The reconstruction, in the shape and units of `v`.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> reconstruct(params, [1, 0, 1]).tolist()
    [0.5, 0.5, 0.5]
    """
    stack = as_stack(model)
    return _up_and_down(stack, states("v", v, stack.scalers[0].scale))


@standard_promotion
def sample(
    key: Array,
    model: RBM | RBMStack,
    rows: int,
    *,
    labels: Table | None = None,
    steps: int = 1000,
    mean: bool = False,
) -> Array:
    """Draw visible states from the model, each from an independent Gibbs chain.

    In a stack, the chains run in the top RBM, and each layer below draws once from `p(v | h)`.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    Args:
        key: A JAX random key.
        model: An `RBM`, or an `RBMStack`.
        rows: The number of samples.
        labels: The class of all the samples, or of each, (rows,), at which the chains hold the
            label units. -1 leaves them free. A traced label that is no class gives a row of NaN.
        steps: The number of Gibbs steps in each chain.
        mean: Whether to return `E[v | h]` in place of the last draw, as pictures usually do.

    Returns:
        The samples, (rows, visible), with no label units.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> sample(jax.random.key(0), params, rows=4, steps=10).shape
    (4, 3)
    """
    checks.key(key)
    checks.count("rows", rows)
    checks.count("steps", steps)
    stack = as_stack(model)
    hot = stack_labels(stack, labels, rows)
    hot = hot if checks.traced(key, stack) else sizes.padded(hot)
    return sizes.unpadded(_ancestral_sample(key, stack, hot, steps, bool(mean)), rows)


@rowwise
@jax.jit
def _up_and_down(stack: RBMStack, v: Array) -> Array:
    top = stack.scalers[-1].apply(pass_up(None, stack, v)[-1])
    if stack.classes:
        top = jnp.concatenate([top, jax.nn.softmax(label_logits(stack.top, top))], -1)
    return pass_down(None, stack, visible_mean(stack.top, hidden_mean(stack.top, top)))[0]


@partial(jax.jit, static_argnums=4)
def _ancestral_sample(key: Array, stack: RBMStack, labels: Array, steps: int, mean: bool) -> Array:
    top, chain = stack.top, random.fold(key, 2)

    def step(i: Array, v: Array) -> Array:
        return with_labels(gibbs_step(random.fold(chain, i), top, v), labels)

    h = top.hidden.sample(random.fold(key, 0), jnp.zeros((len(labels), len(top.b)), top.b.dtype))
    start = with_labels(sample_visible(random.fold(key, 1), top, h), labels)
    end = lax.fori_loop(0, steps, step, start)
    v, *hidden = pass_down(key, stack, end)
    if mean:
        v = data_mean(stack, hidden[0] if hidden else sample_hidden(random.fold(key, 3), top, end))
    return nan_for_bad_labels(v, labels)
