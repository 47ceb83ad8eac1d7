"""NIPALS as the textbooks give it: iterate for each component, then deflate x and y."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.data.schema import Schema
from jdbn.pls.algebra import epsilon, reject, rescaled, root, unit
from jdbn.pls.component import Component, Sizes, is_rounding, rounding_variance, significant
from jdbn.pls.model import PLS, build
from jdbn.pls.rows import Rows, training_rows
from jdbn.pls.scaling import measure


@standard_promotion
def nipals(
    x: Any,
    y: Any,
    components: int,
    *,
    weights: Any = None,
    scale: bool = False,
    iterations: int = 2000,
) -> PLS:
    """Fit PLS by nonlinear iterative partial least squares. `fit` gives the same model faster.

    For each component, repeat `w ∝ Xᵀu, t = Xw, u = Y Yᵀt` until w settles, at most
    `iterations` times; then subtract from X and Y what t explains. Other arguments are `fit`'s.
    """
    checks.count("components", components)
    checks.count("iterations", iterations)
    rows, schema = training_rows(x, y, weights)
    return _nipals(rows, schema, components, bool(scale), iterations)


@partial(jax.jit, static_argnums=(2, 3))
def _nipals(rows: Rows, schema: Schema, components: int, scale: bool, limit: int) -> PLS:
    rows = rows.in_one_precision()
    scaling = measure(rows, scale)
    x, y = scaling.apply(rows)
    sizes = Sizes.of(x, y)
    variance = rounding_variance(scaling, sizes)

    def step(k: Array, state: tuple[Array, Array, Component]) -> tuple[Array, Array, Component]:
        x, y, found = state
        weight, converged = _iterate(x, y, limit)
        score, rotation = dot(x, weight), reject(weight, found.rotation, found.x_loading)
        square = dot(score, score)
        length = jnp.where(is_rounding(square, weight, rotation, variance), 0, root(square))
        score, rotation = score * reciprocal(length), rotation * reciprocal(length)
        p, q = dot(score, x), dot(score, y)
        found = found.put(k, Component(weight, rotation, p, q, length, converged))
        return x - jnp.outer(score, p), y - jnp.outer(score, q), found

    none = Component.zeros(components, x.shape[1], y.shape[1], x.dtype)
    *_, found = lax.fori_loop(0, components, step, (x, y, none))
    return build(significant(found, variance, sizes, scaling), sizes, scaling, schema)


def _iterate(x: Array, y: Array, limit: int) -> tuple[Array, Array]:
    """The weight vector, and whether it settled. One target needs no iteration."""
    cross = rescaled(dot(y.T, x))
    start = unit(cross[jnp.argmax((cross**2).sum(1))])
    if len(cross) == 1:
        return start, jnp.array(True)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weight, _, done = state
        # XᵀY YᵀX w, with YᵀX taken once: rounding then repeats itself, and w can settle.
        better = unit(dot(dot(cross, weight), cross))
        return better, jnp.abs(better - weight).max() <= 4 * epsilon(x), done + 1

    first = start, jnp.array(False), jnp.array(0)
    weight, settled, _ = lax.while_loop(lambda s: ~s[1] & (s[2] < limit), improve, first)
    return weight, settled
