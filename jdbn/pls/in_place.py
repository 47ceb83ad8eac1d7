"""Pass a large NumPy table to a compiled function without copying it.

On a CPU, JAX shares a NumPy array's memory only if its address is a multiple of 64 bytes, which is
seldom true of large arrays. The copy that it makes otherwise takes half as long as a PLS fit. So we
pass a view that starts at the first aligned entry, and a separate copy of the first row.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.tree import pytree, static
from jdbn.core.types import Values

_ALIGNMENT = 64  # bytes: what XLA requires of a buffer on a CPU
_MIN_ENTRIES = 2**20  # a smaller table is cheap to copy
_MAX_ENTRIES = 2**31  # from here on, a flat int32 index would overflow


@pytree
class InPlace:
    """A table split into two views, of which the large one is aligned. Read it with `window`.

    Attributes:
        first: (1, columns), the first row.
        rest: The flattened table from its first aligned entry on, which lies in the first row or
            directly after it.
        shape: The shape of the whole table.
    """

    first: Values
    rest: Values
    shape: tuple[int, int] = static()

    @property
    def dtype(self) -> np.dtype:
        """The type of the entries."""
        return self.rest.dtype


def in_place(table: Values) -> Values | InPlace:
    """Wrap `table` as an `InPlace` if that avoids a large copy. Otherwise return it unchanged."""
    if not isinstance(table, np.ndarray) or not _MIN_ENTRIES <= table.size < _MAX_ENTRIES:
        return table
    rows, columns = table.shape
    skipped = -table.ctypes.data % _ALIGNMENT // table.itemsize  # entries before the aligned one
    if not table.flags.c_contiguous or skipped > columns or jax.default_backend() != "cpu":
        return table
    return InPlace(table[:1], table.reshape(-1)[skipped:], (rows, columns))


def window(table: Array | InPlace, start: Array | int, size: int) -> Array:
    """Return `table[start : start + size]`.

    For an `InPlace` with `size > 1`, a traced `start` must not be zero. Reading the first row with
    others needs a separate code path, which only the Python integer 0 selects.
    """
    if not isinstance(table, InPlace):
        return lax.dynamic_slice_in_dim(table, start, size)
    if isinstance(start, int) and start == 0 and size > 1:
        return jnp.vstack([table.first, window(table, 1, size - 1)])
    rows, width = table.shape
    skipped = rows * width - len(table.rest)
    entries = lax.dynamic_slice_in_dim(table.rest, start * width - skipped, size * width)
    entries = entries.reshape(size, width)
    return jnp.where(start == 0, table.first, entries) if size == 1 else entries
