"""The fitted PLS model, with its predictions, scores and truncations."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, sizes
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.core.types import Table
from jdbn.data.schema import Schema
from jdbn.pls.algebra import safe_sqrt
from jdbn.pls.component import Component, SumsOfSquares
from jdbn.pls.scaling import Scaling


@pytree
class PLS:
    """A PLS regression, `y ≈ x @ coef + intercept`, in the data's own units.

    With `scores = (x - x_mean) @ rotations`, the model is `y ≈ y_mean + scores @ y_loadings.T`
    and `x ≈ x_mean + scores @ x_loadings.T`. Components beyond the rank of x are all zeros.

    Attributes:
        coef: (features, targets), or (features,) if y was (rows,).
        intercept: (targets,), or () if y was (rows,).
        x_mean: (features,), the weighted mean of the training inputs.
        y_mean: (targets,), the weighted mean of the training targets.
        x_weights: (features, components), orthonormal, each with its largest entry positive.
        rotations: (features, components), the map from the centred x to the scores.
        x_loadings: (features, components), the regression of x on the scores.
        y_loadings: (targets, components), the regression of y on the scores.
        x_explained: (components,), each one's fraction of the variance of x, after any scaling.
        y_explained: (components,), the same for y.
        converged: (components,), whether each weight vector was found to full accuracy.
        schema: The number and names of the inputs, and whether y was (rows,).
        score_std: (components,), the sample standard deviation of each score in training.
        x_scale: (features,), each input's standard deviation with `scale=True`, and otherwise one.
            A constant input has one. This and `score_std` are None in a model saved without them.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> model.coef.shape, model.y_loadings.shape
    ((2,), (1, 2))
    """

    coef: Array
    intercept: Array
    x_mean: Array
    y_mean: Array
    x_weights: Array
    rotations: Array
    x_loadings: Array
    y_loadings: Array
    x_explained: Array
    y_explained: Array
    converged: Array
    schema: Schema
    score_std: Array | None = None
    x_scale: Array | None = None


def build(found: Component, squares: SumsOfSquares, scaling: Scaling, schema: Schema) -> PLS:
    """Convert the stacked components of standardised data into a model in the data's units."""
    x, y = scaling.x, scaling.y
    # A component's sign is arbitrary. Choose the one that makes its largest weight positive.
    sign = jnp.where(found.weight.max(1) < -found.weight.min(1), -1, 1)
    norm = found.score_norm * scaling.score_unit
    signed_norm, signed_inverse = sign * norm, sign * reciprocal(norm)
    rotations = found.rotation.T * reciprocal(x.scale)[:, None] * signed_norm
    y_loadings = found.y_loading.T * y.scale[:, None] * signed_inverse
    # The divisor of a sample variance: `rows - 1`, in units of the mean weight.
    divisor = scaling.total_weight * (1 - 1 / scaling.row_count)
    return PLS(
        **_regression(rotations, y_loadings, x.centre, y.centre, schema),
        x_mean=x.centre,
        y_mean=y.centre,
        x_weights=found.weight.T * jnp.sign(signed_norm),
        rotations=rotations,
        x_loadings=found.x_loading.T * x.scale[:, None] * signed_inverse,
        y_loadings=y_loadings,
        x_explained=(found.x_loading**2).sum(1) * reciprocal(squares.x.sum()),
        y_explained=(found.y_loading**2).sum(1) * reciprocal(squares.y.sum()),
        converged=(found.converged | (found.score_norm == 0)) & jnp.isfinite(found.score_norm),
        schema=schema,
        score_std=norm * reciprocal(safe_sqrt(divisor)),
        x_scale=scaling.residual_unit,
    )


@standard_promotion
def predict(model: PLS, x: Table, components: int | Array | None = None) -> Array:
    """Predict `x @ coef + intercept`, from all components or from the first few.

    Args:
        model: A fitted model.
        x: The inputs, (rows, features), or a single row.
        components: The number of components to use, which may be traced. None uses all.

    Returns:
        (rows, targets), or (rows,) if the model was fitted to a 1-D y. For a single row, the first
        axis is dropped.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> [round(value, 3) for value in pls.predict(model, x).tolist()]
    [8.0, 9.0, 13.0, 13.0]
    """
    model = model if components is None else truncate(model, components)
    return on_rows(_affine, model.schema, x, model.coef, model.intercept)


@standard_promotion
def scores(model: PLS, x: Table) -> Array:
    """Project x onto the components: `(x - x_mean) @ rotations`.

    Args:
        model: A fitted model.
        x: The inputs, (rows, features), or a single row.

    Returns:
        The scores, (rows, components), or (components,) for a single row.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> pls.scores(model, x).shape
    (4, 2)
    """
    return on_rows(projected, model.schema, x, model.x_mean, model.rotations)


@standard_promotion
def truncate(model: PLS, components: int | Array) -> PLS:
    """Keep only the first few components of a model, without refitting.

    Args:
        model: A fitted model.
        components: The number to keep, from 0 to the number fitted. It may be traced.

    Returns:
        A model with the same shapes, whose later components are zeros. Its `coef` and `intercept`
        are those of a fit with that many components.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> float(pls.truncate(model, 0).intercept)  # the mean of y
    10.75
    """
    fitted = model.rotations.shape[1]
    if not checks.traced(components):
        checks.count("components", np.asarray(components).tolist(), least=0)
        if int(components) > fitted:
            raise ValueError(f"components={components}: the model has {fitted}, so fit more")
    return _truncate(model, components)


@standard_promotion
@jax.jit
def coefficients(model: PLS) -> tuple[Array, Array]:
    """Compute `coef` and `intercept` for every number of components, from zero to all.

    With k components, `coef = rotations[:, :k] @ y_loadings[:, :k].T` and
    `intercept = y_mean - x_mean @ coef`.

    Args:
        model: A fitted model.

    Returns:
        The coefficients (components + 1, features, targets) and the intercepts
        (components + 1, targets). The last axis is dropped if the model was fitted to a 1-D y.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> coefs, intercepts = pls.coefficients(model)
    >>> coefs.shape, intercepts.shape
    ((3, 2), (3,))
    """
    models = jax.vmap(_truncate, (None, 0))(model, jnp.arange(model.rotations.shape[1] + 1))
    return models.coef, models.intercept


@jax.jit
def _truncate(model: PLS, components: Array) -> PLS:
    kept = jnp.arange(model.rotations.shape[1]) < components
    names = "x_weights", "rotations", "x_loadings", "y_loadings", "x_explained", "y_explained"
    cut = {name: jnp.where(kept, getattr(model, name), 0) for name in names}
    if model.score_std is not None:
        cut["score_std"] = jnp.where(kept, model.score_std, 0)
    regression = _regression(
        cut["rotations"], cut["y_loadings"], model.x_mean, model.y_mean, model.schema
    )
    return dataclasses.replace(model, **cut, **regression)


def _regression(
    rotations: Array, y_loadings: Array, x_mean: Array, y_mean: Array, schema: Schema
) -> dict[str, Array]:
    """The `coef` and `intercept` fields of a `PLS`."""
    coef = dot(rotations, y_loadings.T)
    return {"coef": schema.shaped(coef), "intercept": schema.shaped(y_mean - dot(x_mean, coef))}


def on_rows(function: Callable[..., Array], schema: Schema, x: Table, *arrays: object) -> Array:
    """`function(x, *arrays)` for a user's table or row, computed in its size class."""
    table = schema.check(x)
    pads = sizes.worth_padding(table) and not checks.traced(arrays)
    result = sizes.unpadded(function(sizes.padded(table) if pads else table, *arrays), len(table))
    return result[0] if schema.is_row(x) else result


@jax.jit
def projected(x: Array, mean: Array, rotations: Array) -> Array:
    """The scores of a checked table."""
    return dot(x - mean, rotations)


@jax.jit
def _affine(x: Array, coef: Array, intercept: Array) -> Array:
    return dot(x, coef) + intercept
