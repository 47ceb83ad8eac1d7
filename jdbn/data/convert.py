"""Conversion of users' arrays, lists and data frames into checked floating arrays.

Concrete values are checked in NumPy before any cast. Traced values have only their shapes checked.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jdbn.core.checks import array_namespace, traced
from jdbn.core.types import Values
from jdbn.data import frames

# Weights are rescaled if the largest is not within this factor of one, so that their powers
# neither overflow nor underflow in float32.
_WEIGHT_RANGE = 1e4
# The largest rounding error that a cast to float32 may cause, as a fraction of a column's standard
# deviation. Beyond it, rounding would be a noticeable source of noise in the data.
_ROUNDING_LIMIT = 2e-3
# A column that varies by less than this fraction of its size is constant but for float64 rounding.
_CONSTANT = 1e-14
_INPUTS = "x", "validation x", "unlabelled"  # the arguments whose gaps `jdbn.Impute` fills


def numeric(name: str, value: Any) -> Values:
    """Convert a user's value to a real array of any shape, keeping its precision.

    Args:
        name: The argument's name, for error messages.
        value: Whatever the user gave: an array, nested lists, a data frame or a column.

    Returns:
        A JAX array if `value` was one, and otherwise a NumPy array. Missing values become NaN.

    Raises:
        ValueError: `value` is not a dense, rectangular table of real numbers.
    """
    if isinstance(value, list | tuple) and traced(value):
        value = jnp.asarray(value)
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    if value is None or hasattr(value, "toarray"):
        raise ValueError(f"{name} is {type(value).__name__}: give a dense array of numbers")
    try:
        array = frames.values(value)
        if array is None:
            array = _unsharded(value) if isinstance(value, Array) else np.asarray(value)
        if array.dtype.kind == "O":  # pandas.NA cannot be cast to float
            missing = getattr(value, "isna", lambda: False)()
            array = np.where(missing, np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular table of numbers: {error}") from None
    if array.dtype.kind in "cmMSU":
        raise ValueError(f"{name} holds {array.dtype} values: encode them as real numbers")
    return array


def shape(name: str, value: Any) -> tuple[int, ...]:
    """The shape of `numeric(name, value)`, without converting a value that has a `shape`."""
    known = hasattr(value, "shape") and not getattr(getattr(value, "dtype", None), "names", None)
    return value.shape if known else numeric(name, value).shape


def row_count(name: str, value: object) -> int:
    """The number of rows of a table or vector."""
    return (*shape(name, value), 0)[0]


def table(
    name: str,
    value: object,
    used: ArrayLike | None = None,
    *,
    training: bool = True,
    gaps: bool = False,
    labels: frames.Names | None = None,
) -> Array:
    """Convert a user's value to a finite floating array of shape (rows, columns).

    Args:
        name: The argument's name, for error messages.
        value: Anything that `numeric` takes. A vector becomes one column.
        used: Row weights or flags, (rows,). A row where this is zero is not checked.
        training: Also require at least one row and column, and that the cast to JAX's precision
            does not round away a column's variation.
        gaps: Allow NaN, though not infinity.
        labels: The columns' names for error messages, if `value` no longer has them.

    Returns:
        The table in the precision of `float_type`. Concrete NumPy data stays in NumPy.

    Raises:
        ValueError: A check failed. The message names the row or column.
    """
    array = numeric(name, value)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}: give (rows,) or (rows, columns)")
    if array.ndim == 1:  # in JAX, even a new axis would compile for each length
        array = array_namespace(array).asarray(array)[:, None]
    if training and 0 in array.shape:
        raise ValueError(f"{name} has shape {array.shape}: it has no rows or no columns")
    if used is not None and (needed := np.shape(used)[0]) != len(array):
        raise ValueError(f"{name} has {len(array)} rows, but {needed} are needed")
    dtype = float_type(array)
    with np.errstate(over="ignore"):
        cast = array if array.dtype == dtype else array.astype(dtype)
    if not traced(array, used):
        rows = slice(None) if used is None else np.flatnonzero(np.asarray(used))
        label = partial(_column_label, value, labels)
        _require_finite(name, label, np.asarray(cast), rows, gaps)
        if training and array.dtype.itemsize >= dtype.itemsize and array.dtype != dtype:
            _require_resolution(name, label, np.asarray(array)[rows], np.asarray(cast)[rows])
    return cast  # pyright: ignore[reportReturnType]  # JAX takes a NumPy array for an Array


def row_weights(name: str, value: object, rows: int) -> Array:
    """`value` as one weight for each of `rows` rows: finite, not negative, and not all zero."""
    weights = numeric(name, value)
    if weights.shape != (rows,):
        raise ValueError(f"{name} has shape {weights.shape}: give one for each of the {rows} rows")
    weights = table(name, _rescaled(weights), training=False)[:, 0]
    if not traced(weights) and (np.min(np.asarray(weights)) < 0 or not np.asarray(weights).any()):
        raise ValueError(f"{name} must not be negative, and must be positive for at least one row")
    return weights


def float_type(array: Values) -> np.dtype:
    """The dtype to compute in: float32 for floats of at most 32 bits, else JAX's widest float."""
    small = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize <= 4
    return np.dtype(np.float32 if small else jax.dtypes.canonicalize_dtype(np.float64))


def _unsharded(array: Array) -> Values:
    """Gather an array that is sharded over explicit mesh axes, which sorts and scans reject."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    array = jax.sharding.reshard(array, sharding.update(spec=jax.sharding.PartitionSpec()))
    return array if traced(array) else np.asarray(array)


def _rescaled(weights: Values) -> Values:
    """Weights in the same ratios, scaled so that their sums and squares stay within float32."""
    if weights.dtype.kind != "f":
        return weights
    xp = array_namespace(weights)
    weights = xp.asarray(weights)
    largest = xp.where(xp.isfinite(weights), weights, 0).max(initial=0)
    extreme = (largest > _WEIGHT_RANGE) | ((largest > 0) & (largest < 1 / _WEIGHT_RANGE))
    return weights / xp.where(extreme, largest, 1)


def _column_label(value: object, labels: frames.Names | None, index: int) -> str:
    names = labels or frames.column_names(value)
    return f"column {names[index]!r}" if names and index < len(names) else f"column {index}"


def _require_finite(
    name: str, label: Callable[[int], str], array: np.ndarray, rows: slice | np.ndarray, gaps: bool
) -> None:
    allowed = ~np.isinf(array) if gaps else np.isfinite(array)
    if allowed.all() or allowed[rows].all():
        return
    row, column = np.argwhere(~allowed[rows])[0]
    row = np.arange(len(array))[rows][row]
    missing = np.isnan(array[row, column])
    cause = "NaN" if missing else f"infinity, or too much for {array.dtype},"
    hint = ". For a model that takes gaps in its inputs, fit jdbn.Impute(config)"
    raise ValueError(
        f"{name} holds {cause} in row {row}, {label(int(column))}: "
        "fill it in, or leave the row out (in training, give it weight zero)"
        + (hint if missing and name in _INPUTS else "")
    )


def _require_resolution(
    name: str, label: Callable[[int], str], exact: np.ndarray, cast: np.ndarray
) -> None:
    """Raise if rounding `exact` to `cast` loses too much of some column's variation."""
    # About 16 rows give a cheap lower bound on each column's range. A column is checked in full
    # unless that bound is large beside the rounding step, with a safety factor of 8.
    sample = exact[:: len(exact) // 16 + 1].astype(float, copy=False)
    step = np.finfo(cast.dtype).eps * np.abs(sample).max(0) + np.finfo(cast.dtype).tiny
    safe = step * 8 <= _ROUNDING_LIMIT * np.ptp(sample, axis=0)  # false if the sample has a gap
    for column in np.flatnonzero(~safe).tolist():
        known = ~np.isnan(cast[:, column])
        if not known.any():
            continue
        values = exact[known, column].astype(float)
        spread, rounding = values.std(), np.abs(values - cast[known, column]).max()
        if spread > _CONSTANT * np.abs(values).max() and rounding > _ROUNDING_LIMIT * spread:
            raise ValueError(
                f"{name}, {label(column)}, varies by {spread:.3g} around "
                f"{values.mean():.6g}, which {cast.dtype} cannot resolve: subtract that offset, "
                "or turn on jax_enable_x64"
            )
