"""Size classes: concrete rows are padded to one of a few lengths, so that few programs compile.

A class depends on the length alone, so no result depends on earlier calls. Padding and its removal
run in NumPy, since JAX would compile each of them anew for every length. Traced arrays are left as
they are: the caller's own program is compiled for their shapes in any case.
"""

import jax
import numpy as np
from jax.typing import ArrayLike

from jdbn.core import checks
from jdbn.core.numerics import ceil_div

_SMALLEST = 64  # below this many rows, a call's time is nearly all overhead
_DOUBLING = 1024  # up to here, twice the rows cost milliseconds, and a compilation costs seconds
_CLASSES_PER_DOUBLING = 4  # beyond it, padding adds at most a quarter, and a ninth on average
_LARGEST = 2**24  # entries: beyond it, the work that padding adds can cost more than compiling


def size_class(rows: int) -> int:
    """The padded length for so many rows. A single row stays one, since its latency matters.

    >>> [size_class(rows) for rows in (1, 2, 600, 1000, 1120, 1_000_000)]
    [1, 64, 1024, 1024, 1280, 1048576]
    """
    if rows <= 1:
        return rows
    power = max(1 << (rows - 1).bit_length(), _SMALLEST)
    step = power if power <= _DOUBLING else power // (2 * _CLASSES_PER_DOUBLING)
    return ceil_div(rows, step) * step


def worth_padding(table: jax.Array) -> bool:
    """Whether `table` is concrete, on one device at most, and not so large that padding loses."""
    if checks.traced(table) or table.size > _LARGEST:
        return False
    return not isinstance(table, jax.Array) or len(table.devices()) == 1


def padded[T](tree: T, fill: ArrayLike = 0, length: int | None = None) -> T:
    """Each concrete array with rows of `fill` at its end, up to `length` or else its size class.

    If any leaf is traced, the whole tree is returned as it is.
    """

    def pad(array: jax.Array) -> jax.Array | np.ndarray:
        rows = size_class(len(array)) if length is None else length
        if rows == len(array):
            return array
        result = np.empty((rows, *array.shape[1:]), array.dtype)
        result[: len(array)], result[len(array) :] = array, fill
        return jax.device_put(result, array.sharding) if _placed(array) else result

    return tree if checks.traced(tree) else jax.tree.map(pad, tree)


def unpadded[T](tree: T, rows: int) -> T:
    """The first `rows` rows of each array of results."""

    def cut(array: jax.Array) -> jax.Array:
        if len(array) == rows:
            return array
        if checks.traced(array):
            return array[:rows]
        return jax.device_put(np.asarray(array)[:rows], array.sharding if _placed(array) else None)

    return jax.tree.map(cut, tree)


def _placed(array: object) -> bool:
    """Whether the user chose one device for `array`, so that its computation must stay there."""
    return isinstance(array, jax.Array) and array.committed and len(array.devices()) == 1
