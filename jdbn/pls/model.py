"""The fitted model, and what can be read from it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.data.schema import Schema
from jdbn.pls.component import Component, Sizes
from jdbn.pls.scaling import Scaling


@pytree
class PLS:
    """A PLS regression, `y ≈ x @ coef + intercept`, in the data's own units.

    With `scores = (x - x_mean) @ rotations`, the model is `y ≈ y_mean + scores @ y_loadings.T`
    and `x ≈ x_mean + scores @ x_loadings.T`. Components beyond the rank of x are all zeros.

    Attributes:
        coef: (features, targets), or (features,) if y was (rows,).
        intercept: (targets,), or () if y was (rows,).
        x_mean: (features,).
        y_mean: (targets,).
        x_weights: (features, components), orthonormal, each with its largest entry positive.
        rotations: (features, components).
        x_loadings: (features, components).
        y_loadings: (targets, components).
        x_explained: (components,), each one's share of the variance of x, after any scaling.
        y_explained: (components,), the same for y.
        converged: (components,), whether each weight vector was found to full accuracy.
        schema: the inputs' number and names, and whether y was (rows,).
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


def build(found: Component, sizes: Sizes, scaling: Scaling, schema: Schema) -> PLS:
    """The model of a stack of components, taken back to the data's units."""
    x, y = scaling.x, scaling.y
    sign = jnp.where(found.weight.max(1) < -found.weight.min(1), -1, 1)
    length = sign * found.length * x.unit
    inverse_length = sign * reciprocal(found.length * x.unit)
    rotations = found.rotation.T * x.gain[:, None] * length
    y_loadings = found.y_loading.T * reciprocal(y.gain)[:, None] * inverse_length
    return PLS(
        **_regression(rotations, y_loadings, x.mean, y.mean, schema),
        x_mean=x.mean,
        y_mean=y.mean,
        x_weights=found.weight.T * jnp.sign(length),
        rotations=rotations,
        x_loadings=found.x_loading.T * reciprocal(x.gain)[:, None] * inverse_length,
        y_loadings=y_loadings,
        x_explained=(found.x_loading**2).sum(1) * reciprocal(sizes.x.sum()),
        y_explained=(found.y_loading**2).sum(1) * reciprocal(sizes.y.sum()),
        converged=(found.converged | (found.length == 0)) & jnp.isfinite(found.length),
        schema=schema,
    )


@standard_promotion
def predict(model: PLS, x: Any, components: Any = None) -> Array:
    """`x @ coef + intercept`, from all components or from the first `components`.

    x is (rows, features) or one row, and the result is shaped like the y of training.
    """
    model = model if components is None else truncate(model, components)
    predicted = _affine(model.schema.check(x), model.coef, model.intercept)
    return predicted[0] if model.schema.is_row(x) else predicted


@standard_promotion
def scores(model: PLS, x: Any) -> Array:
    """`(x - x_mean) @ rotations`: the coordinates (rows, components) of x, or of one row."""
    projected = dot(model.schema.check(x) - model.x_mean, model.rotations)
    return projected[0] if model.schema.is_row(x) else projected


@standard_promotion
def truncate(model: PLS, components: Any) -> PLS:
    """The model of the first `components`, which may be traced. The rest become zeros."""
    fitted = model.rotations.shape[1]
    if not checks.traced(components):
        checks.count("components", np.asarray(components).tolist(), least=0)
        if int(components) > fitted:
            raise ValueError(f"components={components}: the model has {fitted}, so fit more")
    return _truncate(model, components)


@standard_promotion
@jax.jit
def coefficients(model: PLS) -> tuple[Array, Array]:
    """`coef` and `intercept` for 0, 1, ... and all components, stacked along a first axis."""
    models = jax.vmap(_truncate, (None, 0))(model, jnp.arange(model.rotations.shape[1] + 1))
    return models.coef, models.intercept


@jax.jit
def _truncate(model: PLS, components: Array) -> PLS:
    kept = jnp.arange(model.rotations.shape[1]) < components
    names = "x_weights", "rotations", "x_loadings", "y_loadings", "x_explained", "y_explained"
    cut = {name: jnp.where(kept, getattr(model, name), 0) for name in names}
    line = _regression(
        cut["rotations"], cut["y_loadings"], model.x_mean, model.y_mean, model.schema
    )
    return dataclasses.replace(model, **cut, **line)


def _regression(
    rotations: Array, y_loadings: Array, x_mean: Array, y_mean: Array, schema: Schema
) -> dict[str, Array]:
    coef = dot(rotations, y_loadings.T)
    return {"coef": schema.shaped(coef), "intercept": schema.shaped(y_mean - dot(x_mean, coef))}


@jax.jit
def _affine(x: Array, coef: Array, intercept: Array) -> Array:
    return dot(x, coef) + intercept
