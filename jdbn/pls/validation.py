"""Held-out error for every number of components, and cross-validation to choose one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks, sizes
from jdbn.core.linalg import dot, inner
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.core.types import Table, Values
from jdbn.data import convert, frames
from jdbn.data.schema import Schema
from jdbn.pls.algebra import safe_sqrt
from jdbn.pls.kernel import fit_rows
from jdbn.pls.model import PLS
from jdbn.pls.rows import Rows, checked_rows, checked_weights, sum_over_rows, training_rows


@pytree
class CrossValidation:
    """The result of `cross_validate`.

    Attributes:
        rmse: (components + 1,). `rmse[k]` is the held-out error with k components, in y's units.
        best: The number of components with the lowest `rmse`.
        mse_se: (components + 1,), the standard error of `rmse ** 2`, from the spread of the folds.
        one_se: The fewest components whose mean squared error is within one standard error of
            that of `best`. This and `mse_se` are None in a result saved without them.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> result = pls.cross_validate(x, y, components=2, folds=4)
    >>> result.rmse.shape, int(result.best), int(result.one_se)
    ((3,), 2, 2)
    """

    rmse: Array
    best: Array
    mse_se: Array | None = None
    one_se: Array | None = None


class _FoldErrors(NamedTuple):
    """The running weighted mean and spread of the folds' errors, by Welford's update.

    Attributes:
        folds: The number of folds that hold any weight.
        weight: Their total weight.
        mean: (components + 1,), the weighted mean of their errors.
        spread: `√Σ weight (error - mean)²`. It is kept as a root, since errors are squares already
            and their own squares could overflow.
    """

    folds: Array
    weight: Array
    mean: Array
    spread: Array

    def add(self, error: Array, weight: Array) -> "_FoldErrors":
        total, change = self.weight + weight, error - self.mean
        share = weight * reciprocal(total)
        spread = jnp.hypot(self.spread, safe_sqrt(self.weight * share) * change)
        return _FoldErrors(self.folds + (weight > 0), total, self.mean + share * change, spread)

    def standard_error(self) -> Array:
        return self.spread * reciprocal(safe_sqrt(self.weight * (self.folds - 1)))


@standard_promotion
def errors(model: PLS, x: Table, y: Table, *, weights: Table | None = None) -> Array:
    """Compute the mean squared error for every number of components, from zero to all.

    Entry k is `Σ_i w_i ‖y_i - ŷ_ik‖² / (targets Σ_i w_i)`, where `ŷ_ik` predicts row i from k
    components. No predictions are stored, so the working memory does not grow with the rows.

    Args:
        model: A fitted model.
        x: The inputs, (rows, features).
        y: The targets, (rows, targets) or (rows,).
        weights: Row weights, (rows,). A row of weight zero is left out, and may hold NaN.

    Returns:
        The errors, (components + 1,), in the squared units of y.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> [round(error, 2) for error in pls.errors(model, x, y).tolist()]
    [5.19, 0.27, 0.0]
    """
    checked = checked_weights(weights, x, y)
    targets = convert.table("y", model.schema.paired(x, y), checked, training=False)
    if targets.shape[1] != len(model.y_mean) or not len(targets):
        raise ValueError(f"y has shape {targets.shape}: give rows of {len(model.y_mean)} targets")
    rows = checked_rows(model.schema.check(x, used=checked), targets, checked)
    return _errors(model, rows if checks.traced(model) else rows.padded())


@standard_promotion
def cross_validate(
    x: Table,
    y: Table,
    components: int,
    *,
    folds: int | Table = 5,
    weights: Table | None = None,
    scale: bool = False,
) -> CrossValidation:
    """Cross-validate every number of components, from zero to `components`.

    Each fold is predicted by a model whose components, centring and scaling all come from the other
    folds. The squared errors of all folds are pooled before the root is taken.

    Reference: Stone (1974), "Cross-validatory choice and assessment of statistical predictions".

    Args:
        x: The inputs, (rows, features).
        y: The targets, (rows, targets) or (rows,).
        components: The largest number of components to try.
        folds: Either a number of blocks of consecutive rows, or a fold label for each row, (rows,).
            `folds=len(x)` is leave-one-out. It must not be traced.
        weights: Row weights, (rows,), for both the fits and the errors. A row of weight zero is
            left out, and may hold NaN.
        scale: Whether to give every column of x and y unit variance in each fit.

    Returns:
        The held-out RMSE for each number of components, the best number, and the number that the
        one-standard-error rule chooses.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> int(pls.cross_validate(x, y, components=2, folds=4).best)
    2
    """
    checks.count("components", components)
    frames.require_same_rows(x=x, folds=folds)
    rows, schema = training_rows(x, y, weights)
    fold, count = _assign_folds(folds, rows)
    rows = rows.padded()
    call = _with_static_folds if checks.traced(rows) else _with_any_folds
    fold = sizes.padded(fold, length=len(rows.y))
    return call(rows, schema, fold, count, components, bool(scale))


def _assign_folds(folds: int | Table, rows: Rows) -> tuple[Values, int]:
    """Return the index of each row's fold, and the number of folds."""
    if checks.traced(folds):
        raise ValueError("folds is traced: close over it, or make it a static argument")
    known = rows.weights is not None and not checks.traced(rows.weights)
    used = np.asarray(rows.weights) > 0 if known else np.ones(len(rows.x), bool)
    given = np.asarray(folds)
    if given.ndim == 0:
        checks.count("folds", folds, least=2)
        count = int(given)
        if count > len(used) or used.sum() < 2:
            raise ValueError(f"folds={count}, for {used.sum()} rows: give more rows or fewer folds")
        # Only rows of positive weight count towards the size of a fold.
        xp = checks.array_namespace(rows.weights)
        position = xp.cumsum(used if rows.weights is None else xp.asarray(rows.weights) > 0)
        size, extra = xp.divmod(position[-1], count)
        ends = xp.cumsum(size + (xp.arange(count) < extra))
        return xp.searchsorted(ends, position), count
    labels, fold = np.unique(given, return_inverse=True)
    if fold.shape != used.shape or len(np.unique(fold[used])) < 2:
        raise ValueError(f"folds must label each of the {len(used)} rows, with at least two labels")
    return fold, len(labels)


def _cross_validate(
    rows: Rows, schema: Schema, fold: Array, folds: int | Array, components: int, scale: bool
) -> CrossValidation:
    weights = rows.weights_or_ones()

    def add_fold(index: Array, so_far: _FoldErrors) -> _FoldErrors:
        held_out = jnp.where(fold == index, weights, 0)
        training = rows._replace(weights=weights - held_out)
        model = fit_rows(training, schema, components, scale)
        return so_far.add(_errors(model, rows._replace(weights=held_out)), held_out.sum())

    zeros = jnp.zeros(components + 1, jnp.result_type(rows.x, rows.y, weights))
    found = lax.fori_loop(0, folds, add_fold, _FoldErrors(zeros[0], zeros[0], zeros, zeros))
    mse, mse_se, best = found.mean, found.standard_error(), jnp.argmin(found.mean)
    return CrossValidation(jnp.sqrt(mse), best, mse_se, jnp.argmax(mse <= (mse + mse_se)[best]))


# In leave-one-out the number of folds follows the rows. Only a static one has reverse derivatives.
_with_any_folds = jax.jit(_cross_validate, static_argnums=(4, 5))
_with_static_folds = jax.jit(_cross_validate, static_argnums=(3, 4, 5))


@jax.jit
def _errors(model: PLS, rows: Rows) -> Array:
    # `_squared_errors` suffers cancellation for errors far below that of its reference model. So
    # a first pass finds the best number of components, and a second uses that as the reference.
    best = jnp.argmin(_squared_errors(model, rows, len(model.converged)))
    squares = jnp.maximum(_squared_errors(model, rows, best), 0)
    return squares * reciprocal(rows.weights_or_ones().sum() * rows.y.shape[1])


def _squared_errors(model: PLS, rows: Rows, reference: Array | int) -> Array:
    """Compute the weighted sum of squared errors for every number of components, in one pass.

    Let E be the residual with `reference` components, t the scores and q the y-loadings. The error
    with k components is `‖E - Σ_j d_j t_j q_jᵀ‖²`, where `d_j` is 1 for a component that k adds to
    the reference, -1 for one that it drops, and otherwise 0. We expand this quadratic in d.
    """
    q, index = model.y_loadings, jnp.arange(len(model.converged))

    def term(chunk: Rows) -> tuple[Array, Array, Array]:
        weight = chunk.weights_or_ones()[:, None]
        t = dot(chunk.masked(chunk.x) - model.x_mean, model.rotations)
        residual = chunk.masked(chunk.y) - model.y_mean - dot(t * (index < reference), q.T)
        weighted = weight * t
        return (
            (weight * residual**2).sum(),
            (weighted * dot(residual, q)).sum(0),
            inner(weighted, t),
        )

    constant, linear, score_gram = sum_over_rows(term, rows)
    d = jnp.tri(len(index) + 1, len(index), -1, dtype=q.dtype) - (index < reference)
    return constant - 2 * dot(d, linear) + (dot(d, score_gram * dot(q.T, q)) * d).sum(1)
