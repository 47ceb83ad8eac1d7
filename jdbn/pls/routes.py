"""Ways to the products that a component needs. They differ in cost and in rounding."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jdbn.core.linalg import dot, inner
from jdbn.core.numerics import ceil_div
from jdbn.pls.component import Sizes
from jdbn.pls.rows import Rows, total
from jdbn.pls.scaling import Scaler, Scaling, standardised

_BLOCK_WIDTH = 128
_MOST_BLOCKS = 6  # more would save little arithmetic, and take longer to compile

Products = tuple[Array, Array, Array]


class Route(NamedTuple):
    """`YᵀX`, the columns' sizes, and a map from r to `tᵀt, Xᵀt, Yᵀt` for the score `t = Xr`."""

    cross: Array
    sizes: Sizes
    products: Callable[[Array], Products]


def direct(rows: Rows, scaling: Scaling) -> Route:
    """Read a standardised copy of the rows for each component."""
    x, y = scaling.apply(rows)
    return Route(inner(y, x), Sizes.of(x, y), partial(_products, x, y))


def streamed(rows: Rows, scaling: Scaling) -> Callable[[Array], Products]:
    """The products of `direct` without its copy, which a branch would reserve even if not taken."""

    def products(rotation: Array) -> Products:
        return total(lambda chunk: _products(*scaling.apply(chunk), rotation), rows)

    return products


def through_gram(rows: Rows, scaling: Scaling) -> Route:
    """Read the rows once, into `XᵀX`. Rounding then grows with the square of x's condition."""
    gram, cross, y_sizes = _moments(rows, scaling)

    def products(rotation: Array) -> Products:
        image = dot(gram, rotation)
        return dot(rotation, image), image, dot(cross, rotation)

    return Route(cross, Sizes(jnp.diagonal(gram), y_sizes), products)


def _products(x: Array, y: Array, rotation: Array) -> Products:
    score = dot(x, rotation)
    return dot(score, score), dot(score, x), dot(score, y)


def _moments(rows: Rows, scaling: Scaling) -> tuple[Array, Array, Array]:
    """`XᵀX`, `YᵀX` and each target's sum of squares.

    XLA does not know that `XᵀX` is symmetric, so only the blocks of one triangle are computed.
    """
    features = rows.x.shape[1]
    count = min(ceil_div(features, _BLOCK_WIDTH), _MOST_BLOCKS)
    spans = [slice(*ends) for ends in pairwise(features * i // count for i in range(count + 1))]
    mean, gain, unit = scaling.x

    def term(chunk: Rows) -> tuple[list[list[Array]], list[Array], Array]:
        xs = [standardised(chunk, chunk.x[:, s], Scaler(mean[s], gain[s], unit)) for s in spans]
        y = standardised(chunk, chunk.y, scaling.y)
        lower = [[inner(a, b) for b in xs[: i + 1]] for i, a in enumerate(xs)]
        return lower, [inner(y, x) for x in xs], (y**2).sum(0)

    lower, cross, y_sizes = total(term, rows)
    blocks = [row + [below[i].T for below in lower[i + 1 :]] for i, row in enumerate(lower)]
    return jnp.block(blocks), jnp.hstack(cross), y_sizes
