"""Conversion of users' arrays, lists and data frames into checked floating arrays.

Concrete values are checked in NumPy before any cast. Traced values have only their shapes checked.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core.checks import array_namespace, traced
from jdbn.data import frames

_WEIGHT_RANGE = 1e4  # the largest weight is kept this near one, so that float32 holds its powers
_ROUNDING_LIMIT = 2e-3  # the share of a column's spread that a cast to float32 may blur


def numeric(name: str, value: Any) -> Any:
    """`value` as a real array of any shape, with its own precision and with NaN for missing."""
    if isinstance(value, list | tuple) and traced(value):
        value = jnp.asarray(value)
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    if value is None or hasattr(value, "toarray"):
        raise ValueError(f"{name} is {type(value).__name__}: give a dense array of numbers")
    try:
        array: Any = frames.values(value)
        if array is None:
            array = _whole(value) if isinstance(value, Array) else np.asarray(value)
        if array.dtype.kind == "O":  # pandas's own missing value has no float
            missing = getattr(value, "isna", lambda: False)()
            array = np.where(missing, np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular table of numbers: {error}") from None
    if array.dtype.kind in "cmMSU":
        raise ValueError(f"{name} holds {array.dtype} values: encode them as real numbers")
    return array


def shape(name: str, value: Any) -> tuple[int, ...]:
    """The shape that `numeric` gives, with no conversion where `value` knows it."""
    known = hasattr(value, "shape") and not getattr(getattr(value, "dtype", None), "names", None)
    return value.shape if known else numeric(name, value).shape


def row_count(name: str, value: Any) -> int:
    """The number of rows of a table or vector."""
    return (*shape(name, value), 0)[0]


def table(name: str, value: Any, used: Any = None, *, training: bool = True) -> Array:
    """`value` as a finite floating array of shape (rows, columns); a vector is one column.

    `used` holds row weights or flags, and a row where it is zero may hold anything. Training
    data must also have rows, and columns whose spread survives JAX's precision.
    """
    array = numeric(name, value)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}: give (rows,) or (rows, columns)")
    array = array[:, None] if array.ndim == 1 else array
    if training and 0 in array.shape:
        raise ValueError(f"{name} has shape {array.shape}: it has no rows or no columns")
    if used is not None and len(used) != len(array):
        raise ValueError(f"{name} has {len(array)} rows, but {len(used)} are needed")
    dtype = float_type(array)
    with np.errstate(over="ignore"):
        cast = array if array.dtype == dtype else array.astype(dtype)
    if not traced(array, used):
        rows = slice(None) if used is None else np.flatnonzero(np.asarray(used))
        _require_finite(name, value, np.asarray(cast), rows)
        if training and array.dtype.itemsize >= dtype.itemsize and array.dtype != dtype:
            _require_resolution(name, value, np.asarray(array)[rows], np.asarray(cast)[rows])
    return cast


def row_weights(name: str, value: Any, rows: int) -> Array:
    """`value` as one weight for each of `rows` rows: finite, not negative, and not all zero."""
    weights = numeric(name, value)
    if weights.shape != (rows,):
        raise ValueError(f"{name} has shape {weights.shape}: give one for each of the {rows} rows")
    weights = table(name, _moderate(weights), training=False)[:, 0]
    if not traced(weights) and (np.min(np.asarray(weights)) < 0 or not np.asarray(weights).any()):
        raise ValueError(f"{name} must not be negative, and must be positive for at least one row")
    return weights


def float_type(array: Any) -> np.dtype[Any]:
    """The precision to compute in: float64 where JAX allows it and `array` is not a small float."""
    small = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize <= 4
    return np.dtype(np.float32 if small else jax.dtypes.canonicalize_dtype(np.float64))


def _whole(array: Array) -> Any:
    """`array` in one piece, if explicit mesh axes split it. Sorts and scans need that."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    array = jax.sharding.reshard(array, sharding.update(spec=jax.sharding.PartitionSpec()))
    return array if traced(array) else np.asarray(array)


def _moderate(weights: Any) -> Any:
    """Weights in the same ratios, whose sums and squares neither overflow nor vanish."""
    if weights.dtype.kind != "f":
        return weights
    xp = array_namespace(weights)
    weights = xp.asarray(weights)
    largest = xp.where(xp.isfinite(weights), weights, 0).max(initial=0)
    extreme = (largest > _WEIGHT_RANGE) | ((largest > 0) & (largest < 1 / _WEIGHT_RANGE))
    return weights / xp.where(extreme, largest, 1)


def _column(value: Any, index: Any) -> str:
    names = frames.column_names(value)
    return f"column {names[index]!r}" if names else f"column {index}"


def _require_finite(name: str, value: Any, array: np.ndarray, rows: Any) -> None:
    finite = np.isfinite(array)
    if finite.all() or finite[rows].all():
        return
    row, column = np.argwhere(~finite[rows])[0]
    row = np.arange(len(array))[rows][row]
    cause = "NaN" if np.isnan(array[row, column]) else f"infinity, or too much for {array.dtype},"
    raise ValueError(
        f"{name} holds {cause} in row {row}, {_column(value, column)}: "
        "fill it in, or leave the row out (in training, give it weight zero)"
    )


def _require_resolution(name: str, value: Any, exact: np.ndarray, cast: np.ndarray) -> None:
    # A few rows bound each column's spread from below, which clears most columns at no cost.
    sample = exact[:: len(exact) // 16 + 1].astype(float, copy=False)
    step = np.finfo(cast.dtype).eps * np.abs(sample).max(0) + np.finfo(cast.dtype).tiny
    for column in np.flatnonzero(step * 8 > _ROUNDING_LIMIT * np.ptp(sample, axis=0)):
        values = exact[:, column].astype(float)
        spread, blur = values.std(), np.abs(values - cast[:, column]).max()
        if spread > 1e-14 * np.abs(values).max() and blur > _ROUNDING_LIMIT * spread:
            raise ValueError(
                f"{name}, {_column(value, column)}, varies by {spread:.3g} around "
                f"{values.mean():.6g}, which {cast.dtype} cannot resolve: subtract that offset, "
                "or turn on jax_enable_x64"
            )
