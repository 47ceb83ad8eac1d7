"""Small pieces of linear algebra, at full precision and without LAPACK."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal

_SQUARINGS = 24  # enough to part singular values that differ by one in a million


def epsilon(array: Array) -> float:
    """The relative spacing of the numbers that `array` can hold."""
    return float(jnp.finfo(array.dtype).eps)


def root(value: Array) -> Array:
    """The square root, but zero with a zero gradient at or below zero."""
    return jnp.where(value <= 0, 0, jnp.sqrt(jnp.where(value <= 0, 1, value)))


def unit(vector: Array) -> Array:
    """`vector` at length one; zero stays zero."""
    return vector * reciprocal(root(dot(vector, vector)))


def rescaled(array: Array) -> Array:
    """`array` with its largest entry at ±1, so that its squares stay in range."""
    return array * lax.stop_gradient(reciprocal(jnp.abs(array).max()))


def reject(vectors: Array, basis: Array, dual: Array) -> Array:
    """`v - Σ_k (dual_k · v) basis_k`, for vectors (..., n) and both sets (k, n)."""
    return vectors - dot(dot(dual, vectors.T).T, basis)


def leading_direction(matrix: Array) -> tuple[Array, Array]:
    """The first right singular vector of `matrix`, at any length, and whether it converged."""
    rows, columns = matrix.shape
    if rows == 1:
        return matrix[0], jnp.array(True)
    if rows > columns:
        return _leading_eigenvector(dot(matrix.T, matrix))
    left, converged = _leading_eigenvector(dot(matrix, matrix.T))
    return dot(left, matrix), converged


def _leading_eigenvector(gram: Array) -> tuple[Array, Array]:
    """Square `gram` until it has rank one: n squarings make 2ⁿ steps of the power method."""
    tolerance = epsilon(gram) ** 0.5

    def square(power: Array) -> tuple[Array, Array]:
        power = dot(power, power)
        purity = jnp.trace(power)  # 1 at rank one, since the trace was 1 before
        return power * reciprocal(purity), (purity > 1 - tolerance) | (purity == 0)

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        power, done = state
        return lax.cond(done, lambda power: (power, done), square, power), None

    gram = gram * reciprocal(jnp.trace(gram))
    (power, _), _ = lax.scan(step, (gram, jnp.array(False)), length=_SQUARINGS)
    vector = unit(power[jnp.argmax(jnp.diagonal(power))])
    # Tied eigenvalues never reach rank one, yet any of their vectors is right.
    return vector, jnp.abs(unit(dot(gram, vector)) - vector).max() < tolerance


@jax.custom_batching.custom_vmap
def in_any_member(flag: Array) -> Array:
    """`flag`, or under `vmap` one flag for the batch, so that `lax.cond` can still skip work."""
    return flag


@in_any_member.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_member(flags.any()), False
