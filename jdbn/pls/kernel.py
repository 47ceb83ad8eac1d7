"""PLS without deflating x: the kernel algorithm, with its weights kept orthogonal."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import checks
from jdbn.pls.algebra import (
    dot,
    epsilon,
    in_any_member,
    leading_direction,
    reciprocal,
    reject,
    rescaled,
    root,
    unit,
)
from jdbn.pls.component import Component, Sizes, blur, rounding_variance, significant
from jdbn.pls.model import PLS, build
from jdbn.pls.routes import Direct, Gram
from jdbn.pls.rows import Rows, training_rows
from jdbn.pls.scaling import Scaling, measure
from jdbn.tree import select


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
    return fit_rows(rows, schema, components, bool(scale))


@partial(jax.jit, static_argnums=(2, 3))
def fit_rows(rows: Rows, schema: checks.Schema, components: int, scale: bool) -> PLS:
    """`fit`, for data that has been checked."""
    rows = rows.in_one_precision()
    scaling = measure(rows, scale)

    def by(route: type[Direct] | type[Gram]) -> tuple[Component, Sizes, Array]:
        return _extract(*route.start(rows, scaling), scaling, components)

    if not _gram_pays(*rows.x.shape, rows.y.shape[1], components):
        found, sizes, _ = by(Direct)
        return build(found, sizes, scaling, schema)
    quick, sizes, blurred = by(Gram)
    found = lax.cond(
        in_any_member(blurred), lambda: select(blurred, by(Direct)[0], quick), lambda: quick
    )
    return build(found, sizes, scaling, schema)


def _gram_pays(rows: int, features: int, targets: int, components: int) -> bool:
    return rows * (features + targets) > 2**17 and rows > features and features < 64 * components


class _State(NamedTuple):
    route: Direct | Gram
    cross: Array  # YᵀX, deflated
    weights: Array
    rotations: Array
    loadings: Array
    blurred: Array


def _extract(
    route: Direct | Gram, cross: Array, scaling: Scaling, components: int
) -> tuple[Component, Sizes, Array]:
    """The components, and whether the route met a score too short for it to resolve."""
    sizes = route.sizes
    variance = rounding_variance(scaling, sizes)

    def step(state: _State, k: Array) -> tuple[_State, Component]:
        weight, converged = leading_direction(rescaled(state.cross))
        weight = reject(weight, state.weights, state.weights)
        weight = jnp.where(dot(weight, weight) <= (64 * epsilon(weight)) ** 2, 0, unit(weight))
        rotation = reject(weight, state.rotations, state.loadings)
        advanced, products = state.route.advance(rotation, state.cross)
        length, error = root(products.square), blur(jnp.abs(rotation) + jnp.abs(weight), variance)
        blurred = length < blur(rotation, route.floor())
        length = jnp.where((length <= error) | blurred, 0, length)
        rotation, p, q, error = (
            v * reciprocal(length) for v in (rotation, products.x, products.y, error)
        )
        kept = significant(q, error, state.route.unexplained(), sizes, scaling)
        weights = state.weights.at[k].set(weight)
        cross = jnp.where(length == 0, 0, reject(state.cross - jnp.outer(q, p), weights, weights))
        state = _State(
            advanced,
            cross,
            weights,
            state.rotations.at[k].set(rotation),
            state.loadings.at[k].set(p),
            state.blurred | blurred,
        )
        return state, Component(weight, rotation, p, kept, length, converged)

    empty = jnp.zeros((components, cross.shape[1]), cross.dtype)
    state, found = lax.scan(
        step, _State(route, cross, empty, empty, empty, jnp.array(False)), jnp.arange(components)
    )
    return found, sizes, state.blurred
