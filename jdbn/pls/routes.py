"""Two ways to the products that a component needs: through the rows, or their Gram matrix."""

from itertools import pairwise
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jdbn.pls.algebra import dot, epsilon, reciprocal
from jdbn.pls.component import Sizes
from jdbn.pls.rows import Rows, total
from jdbn.pls.scaling import Scaler, Scaling, standardised

_BLOCK = 128


class Products(NamedTuple):
    """`tᵀt`, `Xᵀt` and `Yᵀt` for a score `t = X rotation`."""

    square: Array
    x: Array
    y: Array


class Direct(NamedTuple):
    """x (rows, features) and the residual (targets, rows). Rounding grows with x's condition."""

    x: Array
    residual: Array
    sizes: Sizes

    @classmethod
    def start(cls, rows: Rows, scaling: Scaling) -> tuple[Self, Array]:
        """The route, and `YᵀX`."""
        x, y = scaling.apply(rows)
        return cls(x, y.T, Sizes((x**2).sum(0), (y**2).sum(0))), dot(y.T, x)

    def advance(self, rotation: Array, cross: Array) -> tuple[Self, Products]:
        """Take the score of `rotation` out of the residual."""
        score = dot(self.x, rotation)
        products = Products(dot(score, score), dot(score, self.x), dot(self.residual, score))
        explained = jnp.outer(products.y * reciprocal(products.square), score)
        return self._replace(residual=self.residual - explained), products

    def unexplained(self) -> Array:
        """Each target's residual sum of squares."""
        return (self.residual**2).sum(1)

    def floor(self) -> Array:
        """What this route adds to each column's rounding variance."""
        return jnp.zeros_like(self.sizes.x)


class Gram(NamedTuple):
    """`XᵀX` (features, features). Rounding grows with the square of x's condition."""

    gram: Array
    sizes: Sizes

    @classmethod
    def start(cls, rows: Rows, scaling: Scaling) -> tuple[Self, Array]:
        """The route, and `YᵀX`, from one pass over the rows."""
        features = rows.x.shape[1]
        count = min(-(-features // _BLOCK), 6)
        width = -(-features // (count * 16)) * 16
        spans = [slice(*ends) for ends in pairwise([*range(0, features, width), features])]

        def term(chunk: Rows) -> tuple[list[list[Array]], list[Array], Array]:
            mean, gain, unit = scaling.x
            blocks = [
                standardised(chunk, chunk.x[:, s], Scaler(mean[s], gain[s], unit)) for s in spans
            ]
            y = standardised(chunk, chunk.y, scaling.y)
            lower = [[dot(a.T, b) for b in blocks[: i + 1]] for i, a in enumerate(blocks)]
            return lower, [dot(y.T, block) for block in blocks], (y**2).sum(0)

        lower, cross, y_sizes = total(term, rows)
        gram = jnp.block(
            [row + [below[i].T for below in lower[i + 1 :]] for i, row in enumerate(lower)]
        )
        return cls(gram, Sizes(jnp.diagonal(gram), y_sizes)), jnp.hstack(cross)

    def advance(self, rotation: Array, cross: Array) -> tuple[Self, Products]:
        """Read the products of `rotation` from `XᵀX` and the deflated `YᵀX`."""
        image = dot(self.gram, rotation)
        return self, Products(dot(rotation, image), image, dot(cross, rotation))

    def unexplained(self) -> Array:
        """Each target's whole sum of squares, since `YᵀX` keeps the rounding it began with."""
        return self.sizes.y

    def floor(self) -> Array:
        """What this route adds to each column's rounding variance."""
        return 1000 * epsilon(self.gram) * self.sizes.x
