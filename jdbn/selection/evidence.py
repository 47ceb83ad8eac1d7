"""The MIC scores that inputs are selected by, on a sample of the training rows."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core.numerics import reciprocal
from jdbn.selection.grids import pair_scores


class Evidence(NamedTuple):
    """Each input's MIC with the target, whether it beat every shuffle, and MIC between inputs."""

    relevance: Array
    significant: Array
    matrix: Array


@partial(jax.jit, static_argnums=(4, 5))
def gather(key: Array, x: Array, y: Array, used: Array, rows: int, shuffles: int) -> Evidence:
    """Score at most `rows` of the `used` rows, drawn at random."""
    index = jnp.argsort(jnp.where(used, random.bits(key, used.shape) >> 1, np.uint32(2**31)))[:rows]
    x, y, used = x[index], y[index], used[index]
    # The used rows now come first, in random order, so to rotate the targets is to shuffle them.
    rotations = (jnp.arange(len(y))[:, None] + jnp.arange(shuffles + 1)) % used.sum()
    table = jnp.hstack([x, y[rotations].reshape(len(y), -1)])

    inputs = x.shape[1]
    pairs = np.argwhere(np.minimum(*np.indices((table.shape[1],) * 2)) < inputs)
    scores = jnp.zeros((table.shape[1],) * 2, x.dtype)
    scores = scores.at[tuple(pairs.T)].set(pair_scores(table, used, pairs).astype(x.dtype))
    scores = jnp.maximum(scores, scores.T)[:inputs]
    trials = scores[:, inputs:].reshape(inputs, shuffles + 1, -1)
    return Evidence(trials[:, 0].max(1), _beats_shuffles(trials), scores[:, :inputs])


def _beats_shuffles(trials: Array) -> Array:
    """Whether the first of (inputs, trials, targets) is the best, on any target.

    Each target is measured against its own mean, so that a rare class counts like a common one.
    """
    lift = (trials * reciprocal(trials.mean(1, keepdims=True))).max(2)
    return lift[:, 0] > lift[:, 1:].max(1, initial=0)
