"""Finding repeated rows, which would otherwise be held out and trained on at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random

_CHANCE = 0.1  # rows are copies if fewer than this many others would equal each by chance
_FEW_COPIES, _MANY_GROUPS = 8, 50  # large groups in a short list are the cases of a lookup table


def originals(table: Array, used: Array) -> Array:
    """For each used row, the index of the first that it is a copy of; otherwise its own index.

    Equal rows of a few discrete columns are independent draws, and not copies.
    """
    index = jnp.arange(len(table))
    words = (table.astype(np.float32) + 0).view(np.uint32)
    factors = random.bits(jax.random.key(0), table.shape[1:]) | 1
    # A product only carries bits upward, and small whole numbers differ in their top bits alone.
    hashes = ((words ^ (words >> 16)) * factors).sum(1, dtype=np.uint32) >> 1
    hashes = jnp.where(used, hashes, np.uint32(2**31))
    ranked = jnp.sort(hashes, stable=False)

    def grouped() -> Array:
        order = jnp.argsort(hashes)
        equal, paired = table[order[1:]] == table[order[:-1]], used[order[1:]]
        repeats = equal.all(1) & paired
        # Unequal neighbours in hash order are random pairs, and show how often a column agrees.
        pairs = paired & ~repeats
        agreement = ((equal & pairs[:, None]).sum(0) + 1) / (pairs.sum() + 1)
        start = lax.cummax(jnp.where(jnp.append(False, repeats), 0, index))
        small = jnp.bincount(start, length=len(index))[start] <= _FEW_COPIES
        copied = (used.sum() * agreement.prod() < _CHANCE) & (small | (pairs.sum() >= _MANY_GROUPS))
        return index.at[order].set(jnp.where(copied, order[start], order))

    return lax.cond(
        ((ranked[1:] == ranked[:-1]) & (ranked[1:] >> 31 == 0)).any(), grouped, index.copy
    )
