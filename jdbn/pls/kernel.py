"""The kernel algorithm for PLS, which deflates `YᵀX` instead of X, with re-orthogonalisation."""

from functools import partial
from typing import cast

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import largest_in_batch, reciprocal
from jdbn.core.one_kernel import in_one_kernel
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import select
from jdbn.core.types import Table
from jdbn.data.schema import Schema
from jdbn.pls.algebra import epsilon, leading_direction, project_out, rescaled, safe_sqrt
from jdbn.pls.component import (
    Component,
    SumsOfSquares,
    amplification,
    is_rounding,
    rounding_variance,
    without_noise_loadings,
)
from jdbn.pls.in_place import in_place
from jdbn.pls.model import PLS, build
from jdbn.pls.products import Products, from_gram, from_rows, streamed
from jdbn.pls.rows import Rows, training_rows
from jdbn.pls.scaling import Scaling, fit_scaling

# `XᵀX` costs `features` multiplications for each entry of x, but at the speed of a matrix product.
# About this many of those take as long as one component's two memory-bound passes over x.
_GRAM_FEATURES_PER_COMPONENT = 64
_GRAM_MIN_WORK = 2**18  # rows * features * components: below it, there is too little time to save

# The relative error in a score beyond which a fit from `XᵀX` is redone from the rows. The limit is
# tighter for a table that fits in the CPU cache, where that costs little.
_SMALL_TABLE_TOLERANCE, _LARGE_TABLE_TOLERANCE = 3e-5, 1e-3
_SMALL_TABLE_ENTRIES = 2**17  # 512 kB in float32

# Entries. Padding makes the copy that `in_place` avoids, which a larger table pays for at each fit.
_LARGEST_PADDED = 2**22

_MAX_OVERLAP = 0.5**2  # a score with over half its norm along earlier scores is not a new direction
_WEIGHT_ROUNDING = 64  # machine epsilons: a generous bound on the error of one Gram-Schmidt step


@standard_promotion
def fit(
    x: Table, y: Table, components: int, *, weights: Table | None = None, scale: bool = False
) -> PLS:
    """Fit PLS regression by the fastest algorithm for the shape of the data.

    Each component's weight vector maximises `‖YᵀX w‖` over unit vectors w, where X and Y are
    centred and deflated by the earlier components. A tall table is reduced to `XᵀX` first, unless
    its columns are too collinear for that. The fit is differentiable in x, y and the weights.

    Reference: Dayal and MacGregor (1997), "Improved PLS algorithms".

    With `scale=True`, variances divide by the total weight n, and not by n - 1. A constant column
    gets a zero coefficient. Padding to a size class copies the table, so one of over 2²² entries is
    left as it is, and compiles for each length.

    Args:
        x: The inputs, (rows, features).
        y: The targets, (rows, targets) or (rows,).
        components: The number of components. Those beyond the rank of x are zeros.
        weights: Row weights, (rows,). A row of weight zero is left out, and may hold NaN.
        scale: Whether to give every column of x and y unit variance. Both are always centred.

    Returns:
        The fitted model, in the units of x and y.

    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = fit(x, y, components=2)
    >>> [round(value, 3) for value in model.coef.tolist()], round(float(model.intercept), 3)
    ([2.0, 1.0], 7.0)
    """
    checks.count("components", components)
    rows, schema = training_rows(x, y, weights)
    if rows.x.size <= _LARGEST_PADDED:
        rows = rows.padded()
    if _gram_is_faster(rows, components):
        rows = rows._replace(x=cast(Array, in_place(rows.x)))
    return fit_rows(rows, schema, components, bool(scale))


@partial(jax.jit, static_argnums=(2, 3, 4))
def fit_rows(
    rows: Rows, schema: Schema, components: int, scale: bool, collinear: bool = False
) -> PLS:
    """The compiled part of `fit`, for data that has already been checked.

    If the columns are known to be `collinear`, a fit from `XᵀX` is neither tried nor compiled.
    """
    rows = rows.promoted()
    scaling = fit_scaling(rows, scale)
    if collinear or not _gram_is_faster(rows, components):
        products = from_rows(rows, scaling)
        return build(_extract(products, scaling, components), products.squares, scaling, schema)

    products = from_gram(rows, scaling)
    fast = _extract(products, scaling, components)
    small = scaling.row_count * rows.x.shape[1] <= _SMALL_TABLE_ENTRIES
    tolerance = jnp.where(small, _SMALL_TABLE_TOLERANCE, _LARGE_TABLE_TOLERANCE)
    inaccurate = _gram_is_inaccurate(fast, products.squares, tolerance)

    def refit() -> Component:
        by_rows = products._replace(of_score=streamed(rows, scaling))
        return select(inaccurate, _extract(by_rows, scaling, components), fast)

    # Under `vmap`, `cond` runs both branches unless the whole batch shares its predicate.
    found = lax.cond(largest_in_batch(inaccurate), refit, lambda: fast)
    return build(found, products.squares, scaling, schema)


def _gram_is_faster(rows: Rows, components: int) -> bool:
    """Whether forming `XᵀX` costs less than two passes over the rows for each component."""
    count, features = rows.x.shape
    tall = features < min(count / 2, _GRAM_FEATURES_PER_COMPONENT * components)
    return tall and count * features * components > _GRAM_MIN_WORK


def _gram_is_inaccurate(found: Component, squares: SumsOfSquares, tolerance: Array) -> Array:
    """Whether rounding in `XᵀX` may have changed a score by over `tolerance`, or lost one."""
    changed = epsilon(squares.x) * amplification(found, squares) > tolerance
    lost = (found.score_norm == 0) & found.weight.any(1)
    return (changed | lost).any()


def _extract(products: Products, scaling: Scaling, components: int) -> Component:
    """`_components`, as one kernel where the data is small."""
    return in_one_kernel(partial(_components, components=components), products, scaling)


def _components(products: Products, scaling: Scaling, components: int) -> Component:
    """Find the components one after another, and stack them. Only `cross = YᵀX` is deflated."""
    variance = rounding_variance(scaling, products.squares)

    def step(k: Array, state: tuple[Array, Component]) -> tuple[Array, Component]:
        cross, found = state
        weight, converged = _next_weight(cross, found.weight)
        rotation = project_out(weight, found.rotation, found.x_loading)
        squared_norm, p, q = products.of_score(rotation)  # p and q are the x- and y-loadings
        overlap = dot(found.rotation, p)  # with the earlier scores: zero in exact arithmetic
        q = q - dot(overlap, found.y_loading)
        # Beyond the rank of x, a score is either rounding error or a mix of the earlier scores.
        repeated = dot(overlap, overlap) > _MAX_OVERLAP * squared_norm
        beyond_rank = repeated | is_rounding(squared_norm, weight, rotation, variance)
        norm = jnp.where(beyond_rank, 0, safe_sqrt(squared_norm))
        rotation, p, q = (part * reciprocal(norm) for part in (rotation, p, q))
        found = found.put(k, Component(weight, rotation, p, q, norm, converged))
        cross = project_out(cross - jnp.outer(q, p), found.weight, found.weight)
        return jnp.where(beyond_rank, 0, cross), found

    targets, features = products.cross.shape
    empty = Component.zeros(components, features, targets, products.cross.dtype)
    _, found = lax.fori_loop(0, components, step, (products.cross, empty))
    return without_noise_loadings(found, variance, products.squares, scaling)


def _next_weight(cross: Array, earlier: Array) -> tuple[Array, Array]:
    """Return the unit w that maximises `‖cross w‖`, and whether it converged.

    `cross` is (targets, features), and `earlier` holds the weights so far, (components, features).
    The result is zero if no direction orthogonal to them is left.
    """
    chex.assert_equal_shape_suffix([cross, earlier], 1)
    weight, converged = leading_direction(rescaled(cross))
    # In exact arithmetic the weight is already orthogonal to the earlier ones. Enforcing that
    # keeps late components accurate in float32.
    weight = project_out(weight, earlier, earlier)
    squared_norm = dot(weight, weight)
    exhausted = squared_norm <= (_WEIGHT_ROUNDING * epsilon(weight)) ** 2
    return weight * reciprocal(jnp.where(exhausted, 0, safe_sqrt(squared_norm))), converged
