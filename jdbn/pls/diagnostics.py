"""Which inputs a PLS model relies on, and how unusual a row is to it."""

import jax
from jax import Array

from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.pls.algebra import safe_sqrt
from jdbn.pls.model import PLS, on_rows, projected, truncate


@standard_promotion
def vip(model: PLS, components: int | Array | None = None) -> Array:
    """Compute each input's variable importance in projection.

    `VIP_j = √(features Σ_k e_k w_jk² / Σ_k e_k)`, where w is `x_weights` and e is `y_explained`.
    The squares average one, so an input above one matters more than average.

    Args:
        model: A fitted model.
        components: The number of components to use, which may be traced. None uses all.

    Returns:
        The importances, (features,). They are zeros if the model explains none of y.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> [round(value, 2) for value in pls.vip(pls.fit(x, y, components=1)).tolist()]
    [1.39, 0.26]
    """
    model = _checked(model, components)
    return _vip(model.x_weights, model.y_explained)


@standard_promotion
def t2(model: PLS, x: Table, components: int | Array | None = None) -> Array:
    """Compute Hotelling's T²: how far each row lies from the mean, along the components.

    `T² = Σ_k (t_k / s_k)²`, where t is the row's scores and s is their sample standard deviation in
    training. Components that are zeros, from truncation or beyond the rank of x, add nothing.

    Args:
        model: A fitted model.
        x: The inputs, (rows, features), or a single row.
        components: The number of components to use, which may be traced. None uses all.

    Returns:
        T², (rows,), or a scalar for a single row.

    Raises:
        ValueError: The model was saved without `score_std`.

    >>> from jdbn import pls
    >>> x, y = [[0, 1], [1, 0], [2, 2], [3, 0]], [8, 9, 13, 13]
    >>> model = pls.fit(x, y, components=2)
    >>> round(float(pls.t2(model, x).sum()), 3)  # components * (rows - 1)
    6.0
    """
    model = _checked(model, components, needs="score_std")
    return on_rows(_t2, model.schema, x, model.x_mean, model.rotations, model.score_std)


@standard_promotion
def spe(model: PLS, x: Table, components: int | Array | None = None) -> Array:
    """Compute the squared prediction error, or Q: how much of each row the components miss.

    `SPE = ‖(x - x_mean - t @ x_loadings.T) / x_scale‖²`, where t is the row's scores. It is in the
    squared units of x, or in variances if the model was fitted with `scale=True`.

    Args:
        model: A fitted model.
        x: The inputs, (rows, features), or a single row.
        components: The number of components to use, which may be traced. None uses all.

    Returns:
        The squared errors, (rows,), or a scalar for a single row.

    Raises:
        ValueError: The model was saved without `x_scale`.

    >>> from jdbn import pls
    >>> model = pls.fit([[0, 0], [1, 1], [2, 2]], [0, 1, 2], components=1)
    >>> [round(value, 3) for value in pls.spe(model, [[9, 9], [0, 2]]).tolist()]
    [0.0, 2.0]
    """
    model = _checked(model, components, needs="x_scale")
    arrays = model.x_mean, model.rotations, model.x_loadings, model.x_scale
    return on_rows(_spe, model.schema, x, *arrays)


def _checked(model: PLS, components: int | Array | None, needs: str | None = None) -> PLS:
    """The first `components` of `model`, which must be a `PLS` that has the field `needs`."""
    if not isinstance(model, PLS):
        raise ValueError(f"model is a {type(model).__name__}: give what pls.fit returned")
    if needs and getattr(model, needs) is None:
        raise ValueError(
            f"this PLS model has no {needs}, since an older jdbn saved it: fit it again to use t2 "
            "and spe. It can still predict, and give scores and vip"
        )
    return model if components is None else truncate(model, components)


@jax.jit
def _vip(weights: Array, explained: Array) -> Array:
    return safe_sqrt(len(weights) * dot(weights**2, explained * reciprocal(explained.sum())))


@jax.jit
def _t2(x: Array, mean: Array, rotations: Array, std: Array) -> Array:
    return ((projected(x, mean, rotations) * reciprocal(std)) ** 2).sum(1)


@jax.jit
def _spe(x: Array, mean: Array, rotations: Array, loadings: Array, scale: Array) -> Array:
    residual = x - mean - dot(projected(x, mean, rotations), loadings.T)
    return ((residual / scale) ** 2).sum(1)
