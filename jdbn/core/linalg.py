"""Linear algebra that is fast on a CPU, and safe under `vmap` and with concurrent threads.

The factorisations here work around two problems on a CPU:

- jax 0.10 splits a batched LAPACK call over its thread pool and blocks until the pieces finish, so
  one such call on every core at once deadlocks. Under `vmap` we factor one matrix at a time.
- OpenBLAS starts its own threads for matrices of 32 rows or more, and those threads busy-wait.
  With every core in use, as in a sweep, that makes a whole fit up to 50 times slower. So we factor
  a medium-sized matrix in blocks of fewer than 32 rows.
"""

from collections.abc import Callable, Sequence
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jdbn.core.numerics import ceil_div, even_parts, even_slices
from jdbn.core.promotion import standard_promotion

_LAPACK_ROWS = 31  # the largest matrix that OpenBLAS factors on a single thread
_LARGEST_BLOCKED = 1536  # blocking does extra arithmetic, so larger matrices go to LAPACK whole
_PANEL_ROWS = 4 * _LAPACK_ROWS  # large enough for fast products, and a whole number of blocks
_MAX_PANELS = 4  # panels are unrolled, so each one adds to the compile time


@jax.jit
def dot(a: Array, b: Array) -> Array:
    """Compute `a @ b` at full precision, which is not the default on a GPU or TPU."""
    return _at_full_precision(jnp.matmul, a, b)


@jax.jit
def inner(a: Array, b: Array) -> Array:
    """Compute `aᵀb` at full precision, without making a transposed copy of `a`."""
    return _at_full_precision(partial(jnp.tensordot, axes=(0, 0)), a, b)


def _at_full_precision(product: Callable[..., Array], a: Array, b: Array) -> Array:
    """Call `product` with `precision="highest"`, except for products with a vector on a CPU.

    A CPU always uses full precision, and requesting it makes those products up to 25 times slower
    in jax 0.12.
    """
    highest, default = (partial(product, precision=p) for p in ("highest", "default"))
    has_vector = a.size in a.shape or b.size in b.shape  # a single row or column counts too
    if has_vector:
        return lax.platform_dependent(a, b, cpu=default, default=highest)
    return highest(a, b)


def _unbatched_on_cpu[T](function: Callable[[Array], T]) -> Callable[[Array], T]:
    """Make `vmap(function)` loop over the matrices on a CPU, and batch them on other devices."""
    function = standard_promotion(function)  # vmap may trace it after jdbn has returned
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def _(size: int, batched: Sequence[bool], matrices: Array) -> tuple[T, object]:
        results = lax.platform_dependent(
            matrices, cpu=lambda m: lax.map(wrapped, m), default=jax.vmap(function)
        )
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


@_unbatched_on_cpu
def inverse_root(matrix: Array) -> Array:
    """Invert the lower Cholesky factor of `matrix` (n, n): the result `R` has `RᵀR = matrix⁻¹`.

    The result holds NaN if `matrix` is not positive definite.
    """
    chex.assert_shape(matrix, (len(matrix), len(matrix)))
    if _LAPACK_ROWS < len(matrix) <= _LARGEST_BLOCKED:
        return lax.platform_dependent(matrix, cpu=_blocked_inverse_root, default=_inverse_cholesky)
    return _inverse_cholesky(matrix)


def _inverse_cholesky(matrix: Array) -> Array:
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return solve_triangular(factor, jnp.eye(len(matrix), dtype=matrix.dtype), lower=True)


def _blocked_inverse_root(matrix: Array) -> Array:
    """Run block Gaussian elimination on `[matrix | I]`, which leaves `R` in the right half."""
    size = len(matrix)
    blocks, width = even_parts(size, _LAPACK_ROWS)
    index = jnp.arange(blocks * width)
    padded = jnp.pad(matrix, (0, len(index) - size)) + jnp.diag(index >= size)

    def eliminate(block: int, table: Array) -> Array:
        start = block * width
        rows, columns = (lax.dynamic_slice_in_dim(table, start, width, axis) for axis in (0, 1))
        root = _inverse_cholesky(lax.dynamic_slice_in_dim(rows, start, width, 1))
        rows, below = root @ rows, jnp.where(index[:, None] >= start + width, columns, 0) @ root.T
        return lax.dynamic_update_slice_in_dim(table - below @ rows, rows, start, 0)

    table = jnp.hstack([padded, jnp.eye(len(index), dtype=matrix.dtype)])
    return lax.fori_loop(0, blocks, eliminate, table)[:size, len(index) : len(index) + size]


def solve(matrix: Array, sides: Array) -> tuple[Array, Array]:
    """Solve a positive definite system by block Cholesky elimination.

    Args:
        matrix: (n, n), symmetric and positive definite.
        sides: The right-hand sides, (n,) or (n, k).

    Returns:
        `matrix⁻¹ @ sides`, and `inverse_root(matrix)`. Under `jit` the latter costs nothing unless
        it is used.
    """
    chex.assert_shape(matrix, (len(sides), len(sides)))

    def eliminate(matrix: Array, sides: Array, panels: int) -> tuple[Array, Array]:
        width = len(matrix) // panels
        first = inverse_root(matrix[:width, :width])
        reduced = first @ sides[:width]
        if panels == 1:
            return first.T @ reduced, first
        below = matrix[width:, :width] @ first.T
        schur = matrix[width:, width:] - below @ below.T
        tail, last = eliminate(schur, sides[width:] - below @ reduced, panels - 1)
        root = jnp.block([[first, jnp.zeros_like(below.T)], [-last @ (below @ first), last]])
        return jnp.concatenate([first.T @ (reduced - below.T @ tail), tail]), root

    return eliminate(matrix, sides, _panel_count(len(matrix)))


def transposed(matrix: Array) -> Array:
    """Copy `matrix.T` into memory. On a CPU, a product is slow if XLA fuses a transpose into it."""
    return lax.optimization_barrier(lax.optimization_barrier(matrix).T)


def symmetric_product(left: Array, right: Array) -> Array:
    """Compute `left @ right.T` for two (n, k) arrays whose product is known to be symmetric."""
    chex.assert_rank(left, 2)
    chex.assert_equal_shape([left, right])
    panels = even_slices(len(left), _panel_count(len(left)))
    rows, columns = [left[panel] for panel in panels], [right[panel] for panel in panels]
    return from_lower_blocks(lower_blocks(lambda a, b: a @ b.T, rows, columns))


def lower_blocks(
    product: Callable[[Array, Array], Array], left: Sequence[Array], right: Sequence[Array]
) -> list[list[Array]]:
    """Compute the blocks `product(left[i], right[j])` with `j <= i` of a symmetric matrix.

    XLA cannot tell that a product is symmetric. Skipping the blocks above the diagonal saves up to
    half of the arithmetic.
    """
    return [[product(a, b) for b in right[: i + 1]] for i, a in enumerate(left)]


def from_lower_blocks(lower: Sequence[Sequence[Array]]) -> Array:
    """Assemble the whole symmetric matrix from its `lower_blocks`."""
    indices = range(len(lower))
    return jnp.block([[lower[i][j] if j <= i else lower[j][i].T for j in indices] for i in indices])


def _panel_count(rows: int) -> int:
    """The number of groups of rows into which `solve` and `symmetric_product` split a matrix."""
    return min(ceil_div(rows, _PANEL_ROWS), _MAX_PANELS)


@_unbatched_on_cpu
def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return a symmetric matrix's eigenvalues, ascending, and its eigenvectors as columns."""
    values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
    return values, vectors
