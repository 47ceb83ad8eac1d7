"""Three ways to compute the matrix products that PLS needs, which differ in cost and accuracy."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jdbn.core.linalg import dot, from_lower_blocks, inner, lower_blocks
from jdbn.core.numerics import ceil_div, even_slices
from jdbn.core.tree import take
from jdbn.pls.component import SumsOfSquares
from jdbn.pls.rows import Rows, sum_over_rows
from jdbn.pls.scaling import Scaling, standardised

_BLOCK_WIDTH = 128  # columns in a block of `XᵀX`: narrower products use the CPU less efficiently
_MAX_BLOCKS = 6  # more would save little arithmetic, and take longer to compile

ScoreProducts = tuple[Array, Array, Array]
"""`tᵀt`, `Xᵀt` and `Yᵀt` for a score t."""


class Products(NamedTuple):
    """All that the kernel algorithm needs of the standardised data.

    Attributes:
        cross: (targets, features), `YᵀX`.
        squares: The sum of squares of each column.
        of_score: Maps a rotation r to the `ScoreProducts` of the score `t = Xr`. It is a
            `Partial`, so that its arrays can be passed to a compiled function.
    """

    cross: Array
    squares: SumsOfSquares
    of_score: Callable[[Array], ScoreProducts]


def from_rows(rows: Rows, scaling: Scaling) -> Products:
    """Keep a standardised copy of the rows, and multiply by it for each component."""
    x, y = scaling.apply(rows)
    return Products(inner(y, x), SumsOfSquares.of(x, y), Partial(_score_products, x, y))


def streamed(rows: Rows, scaling: Scaling) -> Callable[[Array], ScoreProducts]:
    """Compute the same `of_score` as `from_rows`, but standardise one chunk at a time.

    This is for use inside `lax.cond`, where XLA reserves the memory for a copy of the rows even if
    the branch is not taken.
    """
    return Partial(_streamed_products, rows, scaling)


def from_gram(rows: Rows, scaling: Scaling) -> Products:
    """Form the Gram matrix `XᵀX` in one pass, and multiply by it for each component.

    Rounding error then grows with the square of X's condition number.
    """
    gram, cross, y_squares = _second_moments(rows, scaling)
    squares = SumsOfSquares(jnp.diagonal(gram), y_squares)
    return Products(cross, squares, Partial(_gram_products, gram, cross))


def _gram_products(gram: Array, cross: Array, rotation: Array) -> ScoreProducts:
    loading = dot(gram, rotation)
    return dot(rotation, loading), loading, dot(cross, rotation)


def _streamed_products(rows: Rows, scaling: Scaling, rotation: Array) -> ScoreProducts:
    return sum_over_rows(lambda chunk: _score_products(*scaling.apply(chunk), rotation), rows)


def _score_products(x: Array, y: Array, rotation: Array) -> ScoreProducts:
    score = dot(x, rotation)
    return dot(score, score), dot(score, x), dot(score, y)


def _second_moments(rows: Rows, scaling: Scaling) -> tuple[Array, Array, Array]:
    """Compute `XᵀX`, `YᵀX` and each target's sum of squares."""
    features = rows.x.shape[1]
    blocks = even_slices(features, min(ceil_div(features, _BLOCK_WIDTH), _MAX_BLOCKS))

    def term(chunk: Rows) -> tuple[list[list[Array]], list[Array], Array]:
        xs = [standardised(chunk, chunk.x[:, block], take(scaling.x, block)) for block in blocks]
        y = standardised(chunk, chunk.y, scaling.y)
        return lower_blocks(inner, xs, xs), [inner(y, x) for x in xs], (y**2).sum(0)

    lower, cross, y_squares = sum_over_rows(term, rows)
    return from_lower_blocks(lower), jnp.hstack(cross), y_squares
