"""Held-out error for every number of components, and cross-validation to choose one."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.linalg import dot, inner
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.data import convert, frames
from jdbn.data.schema import Schema
from jdbn.pls.kernel import fit_rows
from jdbn.pls.model import PLS
from jdbn.pls.rows import Rows, checked_weights, paired, total, training_rows


@pytree
class CrossValidation:
    """`rmse[k]` is the held-out error with k components, in y's units; `best` is its argmin."""

    rmse: Array
    best: Array


@standard_promotion
def errors(model: PLS, x: Any, y: Any, *, weights: Any = None) -> Array:
    """The mean squared error over rows and targets with 0, 1, ... and all components.

    The result is (components + 1,). Rows count by `weights`, and one of weight zero may hold
    NaN. No prediction is stored, so the memory needed does not grow with the rows.
    """
    weights = checked_weights(weights, x, y)
    targets = convert.table("y", model.schema.paired(x, y), weights, training=False)
    if targets.shape[1] != len(model.y_mean) or not len(targets):
        raise ValueError(f"y has shape {targets.shape}: give rows of {len(model.y_mean)} targets")
    return _errors(model, paired(model.schema.check(x, used=weights), targets, weights))


@standard_promotion
def cross_validate(
    x: Any, y: Any, components: int, *, folds: Any = 5, weights: Any = None, scale: bool = False
) -> CrossValidation:
    """Score 0 to `components` components on rows that each fit, and its centring, left out.

    `folds` is a number of blocks of consecutive rows, up to the number of rows for
    leave-one-out, or a label (rows,) for each row's fold. Other arguments are `fit`'s.
    """
    checks.count("components", components)
    frames.require_same_rows(x=x, folds=folds)
    rows, schema = training_rows(x, y, weights)
    fold, count = _assign(folds, rows)
    return _cross_validate(rows, schema, fold, count, components, bool(scale))


def _assign(folds: Any, rows: Rows) -> tuple[Array, int]:
    """Each row's fold, and the number of folds."""
    if checks.traced(folds):
        raise ValueError("folds is traced: close over it, or make it a static argument")
    known = rows.weights is not None and not checks.traced(rows.weights)
    used = np.asarray(rows.weights) > 0 if known else np.ones(len(rows.x), bool)
    if np.ndim(folds) == 0:
        checks.count("folds", folds, least=2)
        if folds > len(used) or used.sum() < 2:
            raise ValueError(f"folds={folds}, for {used.sum()} rows: give more rows or fewer folds")
        place = jnp.cumsum(rows.weight() > 0)
        size, extra = jnp.divmod(place[-1], folds)
        ends = jnp.cumsum(size + (jnp.arange(folds) < extra))
        return jnp.searchsorted(ends, place), folds
    labels, fold = np.unique(folds, return_inverse=True)
    if fold.shape != used.shape or len(np.unique(fold[used])) < 2:
        raise ValueError(f"folds must label each of the {len(used)} rows, with at least two labels")
    return jnp.asarray(fold), len(labels)


@partial(jax.jit, static_argnums=(3, 4, 5))
def _cross_validate(
    rows: Rows, schema: Schema, fold: Array, folds: int, components: int, scale: bool
) -> CrossValidation:
    def share_of_error(index: Array) -> Array:
        held_out = jnp.where(fold == index, rows.weight(), 0)
        kept = rows._replace(weights=rows.weight() - held_out)
        model = fit_rows(kept, schema, components, scale)
        return held_out.sum() * _errors(model, rows._replace(weights=held_out))

    rmse = jnp.sqrt(lax.map(share_of_error, jnp.arange(folds)).sum(0) / rows.weight().sum())
    return CrossValidation(rmse, jnp.argmin(rmse))


@jax.jit
def _errors(model: PLS, rows: Rows) -> Array:
    # An expansion loses digits where the error is far below its anchor's, so anchor at the least.
    anchor = jnp.argmin(_expand(model, rows, len(model.converged)))
    squares = jnp.maximum(_expand(model, rows, anchor), 0)
    return squares * reciprocal(rows.weight().sum() * rows.y.shape[1])


def _expand(model: PLS, rows: Rows, anchor: Array | int) -> Array:
    """`‖E - Σ_j d_j t_j q_jᵀ‖²` for every count, about the residual E of `anchor` components.

    `d_j` is 1 for a component that the count adds to the anchor's, and -1 for one that it drops.
    """
    q, index = model.y_loadings, jnp.arange(len(model.converged))

    def term(chunk: Rows) -> tuple[Array, Array, Array]:
        weight = chunk.weight()[:, None]
        t = dot(chunk.cleared(chunk.x) - model.x_mean, model.rotations)
        residual = chunk.cleared(chunk.y) - model.y_mean - dot(t * (index < anchor), q.T)
        weighted = weight * t
        return (
            (weight * residual**2).sum(),
            (weighted * dot(residual, q)).sum(0),
            inner(weighted, t),
        )

    square, slope, overlap = total(term, rows)
    d = jnp.tri(len(index) + 1, len(index), -1, dtype=q.dtype) - (index < anchor)
    return square - 2 * dot(d, slope) + (dot(d, overlap * dot(q.T, q)) * d).sum(1)
