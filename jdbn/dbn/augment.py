"""Layer-wise data augmentation: rows interpolated between neighbours, added before each RBM."""

from typing import Protocol

import chex
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.tree import pytree, static
from jdbn.rbm.batches import Batches, ranks


class Augmentation(Protocol):
    """A `pytree` that adds training rows before each RBM of a DBN is pre-trained."""

    def augment(self, key: Array, x: Array, weights: Array) -> tuple[Array, Array]:
        """The rows to train on and their weights, from x (rows, units) and weights (rows,).

        The number of rows returned may depend on shapes only. Rows of weight zero, which include
        the validation rows, must not affect any returned row of positive weight.
        """
        ...


@pytree
class LWDA:
    """Layer-wise data augmentation, which adds one interpolated (virtual) row for each row.

    After each row `x_i` it inserts `λ x_i + (1 - λ) x_j`, for a neighbour `j` and `λ ~ U(0, 1)`.
    Real and virtual rows both pass to the next RBM, so the rows double at every layer. A row of
    weight zero, such as a validation row, never contributes to a virtual row that is trained on.

    Attributes:
        nearest: If true, the neighbour is the nearest row. If false, it is the next row in time.
        block: The nearest row is sought within blocks of at most this many consecutive rows of
            positive weight, so the search computes `rows · block` distances.
        weight: A virtual row's weight is this times the smaller weight of its two source rows.

    >>> import jax
    >>> x = jnp.array([[0.0], [1.0]])
    >>> rows, weights = jax.jit(LWDA(weight=0.5).augment)(jax.random.key(0), x, jnp.ones(2))
    >>> rows.shape, weights.tolist()
    ((4, 1), [1.0, 0.5, 1.0, 0.5])
    """

    nearest: bool = static(True)
    block: int = static(1024)
    weight: float = 1.0

    pads_rows = True

    def __post_init__(self) -> None:
        checks.count("block", self.block, least=2)
        checks.rate("weight", self.weight)

    def augment(self, key: Array, x: Array, weights: Array) -> tuple[Array, Array]:
        """Insert a virtual row after each row of `x`.

        Args:
            key: A JAX random key.
            x: The rows, (rows, units).
            weights: Their weights, (rows,).

        Returns:
            The rows, (2 · rows, units), in their original order, and their weights, (2 · rows,).
        """
        chex.assert_shape(x, (len(weights), None))
        checks.size("LWDA", 2 * x.size, "use fewer layers, or no augment")
        x, rows = jnp.where(weights[:, None] > 0, x, 0), jnp.arange(len(x))
        neighbour = _nearest(x, weights, self.block) if self.nearest else _next(rows)
        fraction = random.uniform(key, (len(x), 1), x.dtype)[ranks(weights)]
        virtual = x[neighbour] + fraction * (x - x[neighbour])
        parent_weight = jnp.where(neighbour == rows, 0, jnp.minimum(weights, weights[neighbour]))
        return _interleaved(x, virtual), _interleaved(weights, self.weight * parent_weight)


def _next(rows: Array) -> Array:
    """The number of the row after each row. The last row is its own neighbour."""
    return jnp.minimum(rows + 1, len(rows) - 1)


def _nearest(x: Array, weights: Array, block: int) -> Array:
    """The number of each used row's nearest used row in its block, or else the row's own number."""
    checks.size("LWDA's search", min(len(x), block) ** 2, "lower block")
    blocks = Batches.of(weights, block)
    rows, shares = blocks.rows(blocks.in_order())

    def search(block: tuple[Array, Array]) -> Array:
        rows, present = block
        points = x[rows] - x[rows[0]]  # a large offset would cause cancellation below
        # Squared distances, less each row's own squared norm, which does not change its argmin.
        distances = (points**2).sum(1) - 2 * dot(points, points.T)
        allowed = present & (rows != rows[:, None])
        best = rows[jnp.where(allowed, distances, jnp.inf).argmin(1)]
        return jnp.where(allowed.any(1), best, rows)

    nearest, places = lax.map(search, (rows, shares > 0)), jnp.where(shares > 0, rows, len(x))
    return jnp.arange(len(x)).at[places].set(nearest, mode="drop")


def _interleaved(real: Array, virtual: Array) -> Array:
    return jnp.stack([real, virtual.astype(real.dtype)], 1).reshape(-1, *real.shape[1:])
