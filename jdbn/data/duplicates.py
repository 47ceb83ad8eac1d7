"""Detection of duplicated rows, so that no row is both trained on and held out."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random

# Equal rows are duplicates only if a row is expected to have fewer than this many chance matches.
_CHANCE = 0.1
# A table with few distinct rows, each repeated often, samples a small discrete domain. So a group
# of more than `_FEW_COPIES` equal rows counts as duplicates only in a table that has at least
# `_MANY_GROUPS` distinct rows.
_FEW_COPIES, _MANY_GROUPS = 8, 50


def originals(table: Array, used: Array) -> Array:
    """For each row, the index of the first row that it duplicates, or else its own index.

    Rows that may well be equal by chance, as in a table of a few discrete columns, are treated as
    independent samples.

    Args:
        table: Values, (rows, columns).
        used: Which rows to compare, (rows,). Each of the others keeps its own index.
    """
    chex.assert_shape(table, (len(used), None))
    index = jnp.arange(len(table))
    words = (table.astype(np.float32) + 0).view(np.uint32)  # adding zero turns -0.0 into 0.0
    factors = random.bits(jax.random.key(0), table.shape[1:]) | 1
    # Multiplication mixes bits only upward, and the floats of small whole numbers differ only in
    # their high bits, so fold those into the low bits first. The top bit marks unused rows.
    hashes = ((words ^ (words >> 16)) * factors).sum(1, dtype=np.uint32) >> 1
    hashes = jnp.where(used, hashes, np.uint32(2**31))
    sorted_hashes = jnp.sort(hashes, stable=False)

    def find_originals() -> Array:
        order = jnp.argsort(hashes)
        equal, next_used = table[order[1:]] == table[order[:-1]], used[order[1:]]
        repeats = equal.all(1) & next_used
        # Unequal neighbours in hash order are random pairs of rows. They estimate the chance
        # that two rows agree in each column, and the product is the chance of a whole match.
        distinct_pairs = next_used & ~repeats
        agreement = ((equal & distinct_pairs[:, None]).sum(0) + 1) / (distinct_pairs.sum() + 1)
        group_start = lax.cummax(jnp.where(jnp.append(False, repeats), 0, index))
        small_group = jnp.bincount(group_start, length=len(index))[group_start] <= _FEW_COPIES
        unlikely = used.sum() * agreement.prod() < _CHANCE
        copied = unlikely & (small_group | (distinct_pairs.sum() >= _MANY_GROUPS))
        return index.at[order].set(jnp.where(copied, order[group_start], order))

    # Most tables have no equal hashes, and skip the slower comparison of whole rows.
    collisions = (sorted_hashes[1:] == sorted_hashes[:-1]) & (sorted_hashes[1:] >> 31 == 0)
    return lax.cond(collisions.any(), find_originals, index.copy)
