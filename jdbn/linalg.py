"""Factorisations that are safe under `vmap`.

On a CPU, jax 0.10 splits a batched LAPACK call over its thread pool and waits, so as many such
calls as there are cores hang for good. These run one matrix at a time there.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular


def _unbatched_on_cpu(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def _(size: int, batched: Any, matrices: Array) -> tuple[Any, Any]:
        results = lax.platform_dependent(
            matrices, cpu=lambda m: lax.map(wrapped, m), default=jax.vmap(function)
        )
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


@_unbatched_on_cpu
def inverse_root(matrix: Array) -> Array:
    """The inverse `R` of the Cholesky factor, so that `Rᵀ R` inverts `matrix`; NaN if none does."""
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return solve_triangular(factor, jnp.eye(len(matrix), dtype=matrix.dtype), lower=True)


@_unbatched_on_cpu
def eigh(matrix: Array) -> tuple[Array, Array]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
    return values, vectors
