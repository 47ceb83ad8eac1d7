"""Linear algebra for PLS, at full precision and without LAPACK."""

import chex
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal

_SQUARINGS = 24  # enough to separate singular values that differ by one part in a million


def epsilon(array: Array) -> float:
    """The machine epsilon of `array`'s type."""
    return float(jnp.finfo(array.dtype).eps)


def safe_sqrt(value: Array) -> Array:
    """The square root. Where `value <= 0`, the result and its gradient are zero."""
    return jnp.where(value <= 0, 0, jnp.sqrt(jnp.where(value <= 0, 1, value)))


def normalised(vector: Array) -> Array:
    """Scale `vector` to unit length. A zero vector stays zero."""
    return vector * reciprocal(safe_sqrt(dot(vector, vector)))


def rescaled(array: Array) -> Array:
    """Divide `array` by its largest magnitude, so that squares neither overflow nor underflow."""
    return array * lax.stop_gradient(reciprocal(jnp.abs(array).max()))


def project_out(vectors: Array, basis: Array, dual: Array) -> Array:
    """Compute `v - Σ_k (dual_k · v) basis_k` for each v in `vectors` (..., n).

    `basis` and `dual` are both (k, n). If they are the same orthonormal set, this is one
    Gram-Schmidt step.
    """
    chex.assert_shape([basis, dual], (len(basis), vectors.shape[-1]))
    return vectors - dot(dot(dual, vectors.T).T, basis)


def leading_direction(matrix: Array) -> tuple[Array, Array]:
    """Return the first right singular vector, not normalised, and whether it converged."""
    rows, columns = matrix.shape
    if rows == 1:
        return matrix[0], jnp.array(True)
    if rows > columns:
        return _leading_eigenvector(dot(matrix.T, matrix))
    left, converged = _leading_eigenvector(dot(matrix, matrix.T))
    return dot(left, matrix), converged


def _leading_eigenvector(gram: Array) -> tuple[Array, Array]:
    """Square `gram` until it has rank one: n squarings make 2ⁿ steps of the power method."""
    tolerance = epsilon(gram) ** 0.5  # the last squaring takes an error this size down to epsilon

    def square(power: Array) -> tuple[Array, Array]:
        power = dot(power, power)
        # The eigenvalues summed to 1 before squaring, so their squares do only at rank one.
        trace = jnp.trace(power)
        return power * reciprocal(trace), (trace > 1 - tolerance) | (trace == 0)

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        power, done = state
        return lax.cond(done, lambda power: (power, done), square, power), None

    gram = gram * reciprocal(jnp.trace(gram))
    (power, _), _ = lax.scan(step, (gram, jnp.array(False)), length=_SQUARINGS)
    vector = normalised(power[jnp.argmax(jnp.diagonal(power))])
    # Judge convergence by the residual. With tied eigenvalues the power never reaches rank one,
    # although every vector in their eigenspace is a correct answer.
    return vector, jnp.abs(normalised(dot(gram, vector)) - vector).max() < tolerance
