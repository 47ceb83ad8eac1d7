"""PLS without deflating x: the kernel algorithm, with its weights kept orthogonal."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import select
from jdbn.data.schema import Schema
from jdbn.pls.algebra import epsilon, in_any_member, leading_direction, reject, rescaled, root
from jdbn.pls.component import (
    Component,
    Sizes,
    amplification,
    is_rounding,
    rounding_variance,
    significant,
)
from jdbn.pls.in_place import in_place
from jdbn.pls.model import PLS, build
from jdbn.pls.routes import Route, direct, streamed, through_gram
from jdbn.pls.rows import Rows, training_rows
from jdbn.pls.scaling import Scaling, measure

_CACHED_ENTRIES = 2**17


@standard_promotion
def fit(x: Any, y: Any, components: int, *, weights: Any = None, scale: bool = False) -> PLS:
    """Fit PLS regression by the fastest route for the shape. It is differentiable.

    Each component's weights maximise `‖YᵀX w‖` over unit w, once X and Y have lost what the
    earlier components explain.

    Args:
        x: (rows, features).
        y: (rows, targets) or (rows,).
        components: how many to find. Those beyond the rank of x are zeros.
        weights: (rows,). A row of weight zero is left out, and may hold NaN.
        scale: whether to give every column of x and y unit variance. Both are always centred.

    >>> model = fit([[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13], components=2)
    >>> [round(float(value), 3) for value in (*model.coef, model.intercept)]
    [2.0, 1.0, 7.0]
    """
    checks.count("components", components)
    rows, schema = training_rows(x, y, weights)
    if _gram_pays(rows, components):
        rows = rows._replace(x=in_place(rows.x))
    return fit_rows(rows, schema, components, bool(scale))


@partial(jax.jit, static_argnums=(2, 3))
def fit_rows(rows: Rows, schema: Schema, components: int, scale: bool) -> PLS:
    """`fit`, for data that has been checked."""
    rows = rows.in_one_precision()
    scaling = measure(rows, scale)
    if not _gram_pays(rows, components):
        route = direct(rows, scaling)
        return build(_extract(route, scaling, components), route.sizes, scaling, schema)

    route = through_gram(rows, scaling)
    quick = _extract(route, scaling, components)
    # Where the rows fit in the cache a refit costs little, so less error is worth one.
    limit = 3e-5 if math.prod(rows.x.shape) <= _CACHED_ENTRIES else 1e-3
    blurred = _too_fine_for_gram(quick, route.sizes, limit)

    def refit() -> Component:
        careful = _extract(route._replace(products=streamed(rows, scaling)), scaling, components)
        return select(blurred, careful, quick)

    found = lax.cond(in_any_member(blurred), refit, lambda: quick)
    return build(found, route.sizes, scaling, schema)


def _gram_pays(rows: Rows, components: int) -> bool:
    """Whether forming `XᵀX` costs less than two passes over the rows for each component."""
    count, features = rows.x.shape
    return features < min(count / 2, 64 * components) and count * features * components > 2**18


def _too_fine_for_gram(found: Component, sizes: Sizes, limit: float) -> Array:
    """Whether rounding in `XᵀX` may have moved a unit score by over `limit`, or hidden one."""
    moved = epsilon(sizes.x) * amplification(found, sizes) > limit
    return (moved | (found.length == 0) & found.weight.any(1)).any()


def _extract(route: Route, scaling: Scaling, components: int) -> Component:
    """The stack of components. Only `cross = YᵀX` is deflated."""
    variance = rounding_variance(scaling, route.sizes)

    def step(k: Array, state: tuple[Array, Component]) -> tuple[Array, Component]:
        cross, found = state
        weight, converged = _next_weight(cross, found.weight)
        rotation = reject(weight, found.rotation, found.x_loading)
        square, p, q = route.products(rotation)
        overlap = dot(found.rotation, p)  # with the earlier scores: zero but for rounding
        q = q - dot(overlap, found.y_loading)
        # Past the rank of x, a score is rounding error or a trace of the earlier scores.
        repeated = dot(overlap, overlap) > square / 4
        spent = repeated | is_rounding(square, weight, rotation, variance)
        length = jnp.where(spent, 0, root(square))
        rotation, p, q = (part * reciprocal(length) for part in (rotation, p, q))
        found = found.put(k, Component(weight, rotation, p, q, length, converged))
        cross = reject(cross - jnp.outer(q, p), found.weight, found.weight)
        return jnp.where(spent, 0, cross), found

    targets, features = route.cross.shape
    none = Component.zeros(components, features, targets, route.cross.dtype)
    _, found = lax.fori_loop(0, components, step, (route.cross, none))
    return significant(found, variance, route.sizes, scaling)


def _next_weight(cross: Array, earlier: Array) -> tuple[Array, Array]:
    """The unit w that maximises `‖cross w‖`, or zero once `earlier` spans every direction."""
    weight, converged = leading_direction(rescaled(cross))
    # Exact arithmetic needs no such step. It is what keeps late components accurate in float32.
    weight = reject(weight, earlier, earlier)
    square = dot(weight, weight)
    exhausted = square <= (64 * epsilon(weight)) ** 2
    return weight * reciprocal(jnp.where(exhausted, 0, root(square))), converged
