"""The textbook NIPALS algorithm: iterate to find each component, then deflate X and Y."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.data.schema import Schema
from jdbn.pls.algebra import epsilon, normalised, project_out, rescaled, safe_sqrt
from jdbn.pls.component import (
    Component,
    SumsOfSquares,
    is_rounding,
    rounding_variance,
    without_noise_loadings,
)
from jdbn.pls.model import PLS, build
from jdbn.pls.rows import Rows, training_rows
from jdbn.pls.scaling import fit_scaling

_TOLERANCE = 4  # machine epsilons: rounding alone moves a converged unit vector by about this much


@standard_promotion
def nipals(
    x: Table,
    y: Table,
    components: int,
    *,
    weights: Table | None = None,
    scale: bool = False,
    iterations: int = 2000,
) -> PLS:
    """Fit PLS by nonlinear iterative partial least squares. `fit` gives the same model faster.

    For each component, repeat `w ∝ Xᵀu, t = Xw, u = Y Yᵀt` until w converges. Then deflate:
    `X ← X - t tᵀX / tᵀt`, and likewise Y. In float32, late components are more accurate than
    those of `fit`.

    Reference: Wold, Sjöström and Eriksson (2001), "PLS-regression: a basic tool of chemometrics".

    Args:
        x: The inputs, (rows, features).
        y: The targets, (rows, targets) or (rows,).
        components: The number of components. Those beyond the rank of x are zeros.
        weights: Row weights, (rows,). A row of weight zero is left out, and may hold NaN.
        scale: Whether to give every column of x and y unit variance. Both are always centred.
        iterations: The most iterations for each component. A single target needs none.

    Returns:
        The fitted model. Its `converged` is false for a component that ran out of iterations.

    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> [round(value, 3) for value in nipals(x, y, components=2).coef.tolist()]
    [2.0, 1.0]
    """
    checks.count("components", components)
    checks.count("iterations", iterations)
    rows, schema = training_rows(x, y, weights)
    return _nipals(rows.padded(), schema, components, bool(scale), iterations)


@partial(jax.jit, static_argnums=(2, 3))
def _nipals(rows: Rows, schema: Schema, components: int, scale: bool, iterations: int) -> PLS:
    rows = rows.promoted()
    scaling = fit_scaling(rows, scale)
    x, y = scaling.apply(rows)
    squares = SumsOfSquares.of(x, y)
    variance = rounding_variance(scaling, squares)

    def step(k: Array, state: tuple[Array, Array, Component]) -> tuple[Array, Array, Component]:
        x, y, found = state
        weight, converged = _power_iteration(x, y, iterations)
        score, rotation = dot(x, weight), project_out(weight, found.rotation, found.x_loading)
        squared_norm = dot(score, score)
        beyond_rank = is_rounding(squared_norm, weight, rotation, variance)
        norm = jnp.where(beyond_rank, 0, safe_sqrt(squared_norm))
        score, rotation = score * reciprocal(norm), rotation * reciprocal(norm)
        p, q = dot(score, x), dot(score, y)  # the x- and y-loadings
        found = found.put(k, Component(weight, rotation, p, q, norm, converged))
        return x - jnp.outer(score, p), y - jnp.outer(score, q), found

    empty = Component.zeros(components, x.shape[1], y.shape[1], x.dtype)
    *_, found = lax.fori_loop(0, components, step, (x, y, empty))
    found = without_noise_loadings(found, variance, squares, scaling)
    return build(found, squares, scaling, schema)


def _power_iteration(x: Array, y: Array, iterations: int) -> tuple[Array, Array]:
    """Return the next weight vector, and whether it converged. One target needs no iteration."""
    cross = rescaled(dot(y.T, x))
    start = normalised(cross[jnp.argmax((cross**2).sum(1))])
    if len(cross) == 1:
        return start, jnp.array(True)

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        _, converged, count = state
        return ~converged & (count < iterations)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weight, _, count = state
        # This is XᵀY YᵀX w. Computing YᵀX only once gives it the same rounding error in every
        # iteration, which lets w converge to machine precision.
        better = normalised(dot(dot(cross, weight), cross))
        return better, jnp.abs(better - weight).max() <= _TOLERANCE * epsilon(x), count + 1

    first = start, jnp.array(False), jnp.array(0)
    weight, converged, _ = lax.while_loop(unfinished, improve, first)
    return weight, converged
