"""Linear algebra that is fast on a CPU, and safe under `vmap` and beside other threads.

On a CPU, jax 0.10 splits a batched LAPACK call over its thread pool and waits, so as many such
calls as there are cores hang for good. Ours run one matrix at a time there.

OpenBLAS starts threads of its own from 32 rows on, and they spin while they wait. When the cores
are busy, as in a sweep, that made a whole fit 50 times slower. So a middling matrix is given to
it in blocks below that size.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jdbn.core.numerics import ceil_div
from jdbn.core.promotion import standard_promotion

_BLOCK, _LARGEST_BLOCKED = 31, 1536
_PART, _MOST_PARTS = 4 * _BLOCK, 4  # each part is compiled on its own


@jax.jit
def dot(a: Array, b: Array) -> Array:
    """`a @ b`, never in a GPU's or TPU's reduced precision."""
    return _precisely(jnp.matmul, a, b)


@jax.jit
def inner(a: Array, b: Array) -> Array:
    """`aᵀb` likewise, with no transposed copy of `a`."""
    return _precisely(partial(jnp.tensordot, axes=(0, 0)), a, b)


def _precisely(product: Callable[..., Array], a: Array, b: Array) -> Array:
    """A CPU is precise unasked. Asked, jax 0.12 multiplies by a vector up to 25 times slower."""
    asked, unasked = (partial(product, precision=p) for p in ("highest", "default"))
    if a.size in a.shape or b.size in b.shape:
        return lax.platform_dependent(a, b, cpu=unasked, default=asked)
    return asked(a, b)


def _unbatched_on_cpu(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    function = standard_promotion(function)  # vmap may trace it after jdbn has returned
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
    if _BLOCK < len(matrix) <= _LARGEST_BLOCKED:
        return lax.platform_dependent(matrix, cpu=_by_blocks, default=_at_once)
    return _at_once(matrix)


def _at_once(matrix: Array) -> Array:
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return solve_triangular(factor, jnp.eye(len(matrix), dtype=matrix.dtype), lower=True)


def _by_blocks(matrix: Array) -> Array:
    """Block elimination of `[matrix | I]`, which leaves `R` on the right."""
    size, blocks = len(matrix), ceil_div(len(matrix), _BLOCK)
    width = ceil_div(size, blocks)
    index = jnp.arange(blocks * width)
    padded = jnp.pad(matrix, (0, len(index) - size)) + jnp.diag(index >= size)

    def eliminate(block: int, table: Array) -> Array:
        start = block * width
        rows, columns = (lax.dynamic_slice_in_dim(table, start, width, axis) for axis in (0, 1))
        root = _at_once(lax.dynamic_slice_in_dim(rows, start, width, 1))
        rows, below = root @ rows, jnp.where(index[:, None] >= start + width, columns, 0) @ root.T
        return lax.dynamic_update_slice_in_dim(table - below @ rows, rows, start, 0)

    table = jnp.hstack([padded, jnp.eye(len(index), dtype=matrix.dtype)])
    return lax.fori_loop(0, blocks, eliminate, table)[:size, len(index) : len(index) + size]


def solve(matrix: Array, sides: Array) -> tuple[Array, Array]:
    """`matrix⁻¹ @ sides`, and the matrix's `inverse_root`, which under `jit` is free if unused."""

    def eliminate(matrix: Array, sides: Array, parts: int) -> tuple[Array, Array]:
        width = len(matrix) // parts
        first = inverse_root(matrix[:width, :width])
        reduced = first @ sides[:width]
        if parts == 1:
            return first.T @ reduced, first
        below = matrix[width:, :width] @ first.T
        schur = matrix[width:, width:] - below @ below.T
        tail, last = eliminate(schur, sides[width:] - below @ reduced, parts - 1)
        root = jnp.block([[first, jnp.zeros_like(below.T)], [-last @ (below @ first), last]])
        return jnp.concatenate([first.T @ (reduced - below.T @ tail), tail]), root

    return eliminate(matrix, sides, _parts(len(matrix)))


def transposed(matrix: Array) -> Array:
    """`matrix.T` as a copy. XLA's CPU products are slow on a transpose that it folds into them."""
    return lax.optimization_barrier(lax.optimization_barrier(matrix).T)


def symmetric_product(left: Array, right: Array) -> Array:
    """`left @ right.T`, if that is symmetric: only a triangle of blocks is multiplied."""
    parts = _parts(len(left))
    rows, columns = jnp.array_split(left, parts), jnp.array_split(right, parts)
    lower = {(i, j): rows[i] @ columns[j].T for i in range(parts) for j in range(i + 1)}
    return jnp.block(
        [[lower[i, j] if j <= i else lower[j, i].T for j in range(parts)] for i in range(parts)]
    )


def _parts(size: int) -> int:
    return min(ceil_div(size, _PART), _MOST_PARTS)


@_unbatched_on_cpu
def eigh(matrix: Array) -> tuple[Array, Array]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
    return values, vectors
