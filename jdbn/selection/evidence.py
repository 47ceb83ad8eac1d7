"""The MIC scores that input selection uses, computed on a sample of the training rows."""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import rankdata

from jdbn import random
from jdbn.core.numerics import reciprocal
from jdbn.selection.grids import pair_scores

_TREND_SHARE = 0.1  # the trend test's level over the permutation test's: few more false alarms


class Evidence(NamedTuple):
    """The MIC scores of a table's inputs.

    Attributes:
        relevance: Each input's MIC with the target, or the highest over several targets, (inputs,).
        significant: Whether it beat its MIC with every shuffle of the target, or shows a clear
            trend, (inputs,).
        matrix: The MIC of each pair of inputs, (inputs, inputs).
    """

    relevance: Array
    significant: Array
    matrix: Array


@partial(jax.jit, static_argnums=(4, 5))
def gather(key: Array, x: Array, y: Array, used: Array, rows: int, shuffles: int) -> Evidence:
    """Compute the `Evidence` on a random sample of the rows.

    Args:
        key: A JAX random key, which picks the sample.
        x: Inputs, (all rows, inputs).
        y: Targets, (all rows, targets).
        used: Which rows may be sampled, (all rows,).
        rows: The most rows in the sample.
        shuffles: How many shuffles of the targets the permutation test uses.
    """
    chex.assert_shape([x, y], (len(used), None))
    # Sort by 31 random bits. Unused rows get 2³¹, which puts them last.
    index = jnp.argsort(jnp.where(used, random.bits(key, used.shape) >> 1, np.uint32(2**31)))[:rows]
    x, y, used = x[index], y[index], used[index]
    # The used rows now come first, in random order, so rotating the targets shuffles them.
    rotations = (jnp.arange(len(y))[:, None] + jnp.arange(shuffles + 1)) % used.sum()
    table = jnp.hstack([x, y[rotations].reshape(len(y), -1)])

    inputs = x.shape[1]
    # Score the pairs with at least one input. MIC is the larger of a pair's two orientations.
    pairs = np.argwhere(np.minimum(*np.indices((table.shape[1],) * 2)) < inputs)
    scores = jnp.zeros((table.shape[1],) * 2, x.dtype)
    scores = scores.at[tuple(pairs.T)].set(pair_scores(table, used, pairs).astype(x.dtype))
    scores = jnp.maximum(scores, scores.T)[:inputs]
    target_scores = scores[:, inputs:].reshape(inputs, shuffles + 1, -1)
    trend = _trend_p_value(x, y, used) < _TREND_SHARE / (shuffles + 1)
    significant = _beats_shuffles(target_scores) | trend
    return Evidence(target_scores[:, 0].max(1), significant, scores[:, :inputs])


def _beats_shuffles(target_scores: Array) -> Array:
    """The permutation test: whether each input scores higher unshuffled than with every shuffle.

    The scores have shape (inputs, 1 + shuffles, targets), with the unshuffled targets first. Each
    is divided by its mean over that axis before the maximum over targets is taken, so that a rare
    class counts as much as a common one.
    """
    chex.assert_rank(target_scores, 3)
    relative = (target_scores * reciprocal(target_scores.mean(1, keepdims=True))).max(2)
    return relative[:, 0] > relative[:, 1:].max(1, initial=0)


def _trend_p_value(x: Array, y: Array, used: Array) -> Array:
    """Each input's p-value in a quadratic regression of a target's ranks on its own ranks.

    This test has more power than MIC against a weak smooth effect.
    """
    inside, count = used[:, None], used.sum().astype(x.dtype)

    def unit(columns: Array) -> Array:
        centred = jnp.where(inside, columns - columns.mean(0, where=inside)[None], 0)
        norms = jnp.linalg.norm(centred, axis=0, keepdims=True)
        # Mid-ranks are multiples of 0.5, so a smaller norm is rounding error in a zero column.
        return jnp.where(norms > 0.25, centred * reciprocal(norms), 0)

    def ranks(columns: Array) -> Array:
        return unit(rankdata(jnp.where(inside, columns, jnp.inf), axis=0).astype(x.dtype))

    line, targets = ranks(x), ranks(y)
    square = count * line**2
    bend = unit(square - line * (line * square).sum(0, keepdims=True))
    explained = ((line.T @ targets) ** 2 + (bend.T @ targets) ** 2).max(1)
    # The tail of chi-squared with two degrees of freedom, and Bonferroni's factor for the targets.
    return y.shape[1] * jnp.exp(-(count - 1) * explained / 2)
