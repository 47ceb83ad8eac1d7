"""An RBF network's output layer for many ridges at once, with its leave-one-out errors.

Each function takes features (rows, units), y (rows, outputs), weights (rows,) and ridges. It
returns an output layer for each ridge, stacked, and the squared error of each row of positive
weight had it been left out, (rows, ridges). One eigendecomposition serves all the ridges.
"""

import jax.numpy as jnp
from jax import Array

from jdbn.core import linalg
from jdbn.core.numerics import average, reciprocal
from jdbn.learners.network import Layer


def interpolation_path(
    features: Array, y: Array, weights: Array, ridges: Array
) -> tuple[Layer, Array]:
    """Solve `(Φ + ridge / weights) w = y - mean`, for a square Φ with a centre at each row.

    Row i, left out, has the residual `w_i / inverse_ii`, where `inverse` is that of the system.
    """
    root, mean = jnp.sqrt(weights)[:, None], average(y, weights)
    vectors, gains = _inverses(root * features * root.T, ridges)
    w = root * _applied(vectors, gains, root * (y - mean))
    diagonal = (root * vectors) ** 2 @ gains.T
    left_out = (w**2).sum(-1).T * reciprocal(diagonal) ** 2
    return Layer(w, jnp.tile(mean, (len(ridges), 1))), left_out


def regression_path(
    features: Array, y: Array, weights: Array, ridges: Array
) -> tuple[Layer, Array]:
    """Ridge regression with a free bias.

    Row i, left out, has the residual `e_i / (1 - h_i)`, for its residual e and its leverage h.
    """
    root, mean = jnp.sqrt(weights)[:, None], average(y, weights)
    level = weights @ features / weights.sum()
    design = (root * (features - level)).T
    vectors, gains = _inverses(design @ design.T, ridges)
    w = _applied(vectors, gains, design @ (root * (y - mean)))
    heads = Layer(w, mean - level @ w)

    squares = ((jnp.tensordot(features, w, (1, 1)) + heads.b - y[:, None]) ** 2).sum(-1)
    freedom = 1 - root**2 / weights.sum() - (gains @ (vectors.T @ design) ** 2).T
    # For a row that the fit interpolates, both e and 1 - h are only rounding. This term takes
    # their ratio to one, which is about the error of predicting the mean.
    rounding = jnp.finfo(y.dtype).eps
    return heads, (squares + rounding) / (jnp.maximum(freedom, 0) ** 2 + rounding)


def _inverses(gram: Array, ridges: Array) -> tuple[Array, Array]:
    """The eigenvectors of `gram`, and the eigenvalues of `(gram + ridge)⁻¹` for each ridge.

    A ridge is at least the rounding error of `gram`. It moves negative eigenvalues, which the
    reflected sigmoid has, away from zero too.
    """
    values, vectors = linalg.eigh(gram)
    rounding = jnp.finfo(gram.dtype).eps * values[-1]
    ridges = jnp.maximum(ridges, rounding)[:, None]
    return vectors, jnp.where(values < -rounding, -1, 1) / (jnp.abs(values) + ridges)


def _applied(vectors: Array, gains: Array, target: Array) -> Array:
    """`(gram + ridge)⁻¹ target` for each ridge, stacked."""
    return vectors @ (gains[..., None] * (vectors.T @ target))
