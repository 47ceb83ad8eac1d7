"""Layer-wise data augmentation: virtual rows between neighbours, added before each RBM."""

import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import even_parts
from jdbn.core.tree import pytree, static


@pytree
class LWDA:
    """Follow each row `x_i` with `λ x_i + (1 - λ) x_j`, for a neighbour `j` and a uniform `λ`.

    Real and virtual rows both pass upward, so the rows double at every layer. A row of weight
    zero, such as a validation row, is nobody's neighbour.

    Attributes:
        nearest: Whether the neighbour is the nearest row, or else the next one in time.
        block: The nearest row is sought within blocks of at most this many consecutive rows, so
            the search costs `rows · block` distances.
        weight: A virtual row's weight, as a multiple of its lighter parent's.
    """

    nearest: bool = static(True)
    block: int = static(1024)
    weight: float = 1.0

    def __post_init__(self) -> None:
        checks.count("block", self.block, least=2)
        checks.rate("weight", self.weight)

    def augment(self, key: Array, x: Array, weights: Array) -> tuple[Array, Array]:
        """Twice the rows of `x` (rows, units), still in order, and their weights."""
        checks.size("LWDA", 2 * x.size, "use fewer layers, or no augment")
        x, rows = jnp.where(weights[:, None] > 0, x, 0), jnp.arange(len(x))
        other = _nearest(x, weights > 0, self.block) if self.nearest else _next(rows)
        virtual = x[other] + random.uniform(key, (len(x), 1), x.dtype) * (x - x[other])
        lighter = jnp.where(other == rows, 0, jnp.minimum(weights, weights[other]))
        return _interleaved(x, virtual), _interleaved(weights, self.weight * lighter)


def _next(rows: Array) -> Array:
    """The following row; the last has only itself."""
    return jnp.minimum(rows + 1, len(rows) - 1)


def _nearest(x: Array, used: Array, block: int) -> Array:
    """Each row's nearest used row within its block, or itself if there is none."""
    blocks, size = even_parts(len(x), block)
    checks.size("LWDA's search", size**2, "lower block")

    def search(rows: Array) -> Array:
        present = used.at[rows].get(mode="fill", fill_value=False)
        own = x.at[rows].get(mode="clip")
        own -= own[present.argmax()]  # an offset would swamp the distances in rounding
        distances = (own**2).sum(1) - 2 * dot(own, own.T)
        allowed = present & (rows != rows[:, None])
        best = rows[jnp.where(allowed, distances, jnp.inf).argmin(1)]
        return jnp.where(allowed.any(1), best, rows)

    return lax.map(search, jnp.arange(blocks * size).reshape(blocks, size)).ravel()[: len(x)]


def _interleaved(real: Array, virtual: Array) -> Array:
    return jnp.stack([real, virtual.astype(real.dtype)], 1).reshape(-1, *real.shape[1:])
