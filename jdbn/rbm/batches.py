"""Minibatches of the rows of positive weight, which no row of weight zero can change.

The arrays' shapes follow the length of the table, but the number of batches and the rows in each
follow only the rows that are used. So a table that is padded to a size class trains as it would
alone.
"""

import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import machine
from jdbn.core.numerics import ceil_div, even_parts, largest_in_batch
from jdbn.core.tree import pytree, static


@pytree
class Batches:
    """The used rows of a table, split into the fewest equal batches that are small enough.

    Attributes:
        packed: The numbers of the used rows, in order and followed by zeros. None if all are used.
        weights: The used rows' weights in the same order. None if all are equal.
        used: The number of used rows.
        count: The number of batches.
        size: The most rows in a batch.
        shape: Static upper bounds on `count` and `size`.
    """

    packed: Array | None
    weights: Array | None
    used: Array | int
    count: Array | int
    size: Array | int
    shape: tuple[int, int] = static()

    @classmethod
    def of_all(cls, rows: int, most: int) -> "Batches":
        """Batches of at most `most` rows, when all `rows` rows have the same weight."""
        shape = even_parts(rows, most)
        return cls(None, None, rows, *shape, shape)

    @classmethod
    def of(cls, weights: Array, most: int) -> "Batches":
        """Batches of at most `most` of the rows of positive weight."""
        rows, positive = len(weights), weights > 0
        places, used = jnp.where(positive, ranks(weights), rows), positive.sum()
        packed = jnp.zeros(rows, jnp.int32).at[places].set(jnp.arange(rows, dtype=jnp.int32))
        count = ceil_div(used, most)
        size, shape = (used + count - 1) // count, (ceil_div(rows, most), min(rows, most))
        return cls(packed, weights[packed] * (used / weights.sum()), used, count, size, shape)

    @property
    def trips(self) -> Array | int:
        """How long a loop over the batches should run. It must ignore those from `count` on.

        An accelerator would wait for the host in each turn of a loop of unknown length.
        """
        if isinstance(self.count, int) or machine.on_accelerator():
            return self.shape[0]
        return largest_in_batch(self.count)

    def in_order(self) -> Array:
        """Places in `packed`, of `shape`, with consecutive rows in each batch."""
        batch, slot = jnp.indices(self.shape, jnp.int32)
        return batch * self.size + slot

    def shuffled(self, key: Array) -> Array:
        """Places in `packed`, of `shape`, with each used row in one random slot."""
        return random.shuffled_grid(key, *self.shape, part=(self.count, self.size))

    def rows(self, places: Array) -> tuple[Array, Array]:
        """The row numbers at these places, and the rows' shares.

        Shares are proportional to weights, and a batch's sum to one on average. An empty slot
        repeats the first used row with a share of zero.
        """
        batch, slot = jnp.indices(self.shape, jnp.int32)
        filled = (batch < self.count) & (slot < self.size) & (places < self.used)
        places, shares = jnp.where(filled, places, 0), filled * (self.count / self.used)
        if self.packed is None or self.weights is None:
            return places, shares
        return self.packed[places], shares.astype(self.weights.dtype) * self.weights[places]


def ranks(weights: Array) -> Array:
    """For each row, the number of rows of positive weight before it."""
    return jnp.cumsum(weights > 0) - (weights > 0)
