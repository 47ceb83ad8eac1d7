"""Large NumPy tables, read where they lie.

On a CPU, JAX shares a NumPy array's memory only if it starts at a multiple of 64 bytes, which
large arrays seldom do. Copying one into fresh memory costs half of a PLS fit.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.tree import pytree, static

_ALIGNMENT = 64
_WORTHWHILE = 2**20  # entries; from 2³¹ on, a flat index would overflow


@pytree
class InPlace:
    """A table as its `first` row and, flat in `rest`, all from an aligned entry of that row on."""

    first: Array
    rest: Array
    shape: tuple[int, int] = static()

    @property
    def dtype(self) -> Any:
        """The type of the entries."""
        return self.rest.dtype


def in_place(table: Any) -> Any:
    """`table` as `InPlace` if that spares a large copy, and otherwise as it is."""
    if not isinstance(table, np.ndarray) or not _WORTHWHILE <= table.size < 2**31:
        return table
    skipped = -table.ctypes.data % _ALIGNMENT // table.itemsize
    if not table.flags.c_contiguous or skipped > table.shape[1] or jax.default_backend() != "cpu":
        return table
    parts: Any = table[:1], table.reshape(-1)[skipped:], table.shape
    return InPlace(*parts)


def window(table: Array | InPlace, start: Array | int, size: int) -> Array:
    """`table[start : start + size]`. A traced `start` may be zero only for a single row."""
    if not isinstance(table, InPlace):
        return lax.dynamic_slice_in_dim(table, start, size)
    if isinstance(start, int) and start == 0 and size > 1:
        return jnp.vstack([table.first, window(table, 1, size - 1)])
    rows, width = table.shape
    skipped = rows * width - len(table.rest)
    entries = lax.dynamic_slice_in_dim(table.rest, start * width - skipped, size * width)
    entries = entries.reshape(size, width)
    return jnp.where(start == 0, table.first, entries) if size == 1 else entries
