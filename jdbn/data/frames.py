"""Data frames: their values, their column names and their row labels.

narwhals gives one interface to pandas, Polars, Arrow and the other frame libraries. A NumPy record
array counts as a frame too. Only pandas and the libraries that copy its API have row labels.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import narwhals.stable.v2 as nw
import numpy as np
from jax import Array

if TYPE_CHECKING:
    import pandas

Names = tuple[str, ...]


def values(value: object) -> np.ndarray | None:
    """A frame or one of its columns as numbers, with NaN for missing; None for anything else."""
    if _is_record_array(value):
        columns = [_floats(name, value[name]) for name in value.dtype.names or ()]
        return np.stack(columns, -1)
    wrapped = _as_narwhals(value)
    if wrapped is None:
        return None
    frame = wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped
    plain = all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.dtypes())
    array = frame.to_numpy() if plain else np.stack(list(_columns(frame)), -1)
    return array[:, 0] if isinstance(wrapped, nw.Series) else array


def column_names(value: object) -> Names | None:
    """A frame's column names as text, or None for anything else."""
    if _is_record_array(value):
        return value.dtype.names
    frame = _as_narwhals(value)
    return tuple(map(str, frame.columns)) if isinstance(frame, nw.DataFrame) else None


def row_labels(value: object) -> "pandas.Index | None":
    """The pandas index of a frame or a column, or None if it has none."""
    wrapped = _as_narwhals(value)
    return None if wrapped is None else nw.maybe_get_index(wrapped)


def in_order[T](name: str, value: T, wanted: Names | None) -> T:
    """Reorder a frame's columns to `wanted`. If either has no names, return `value` unchanged."""
    names = column_names(value) if wanted else None
    if not wanted or not names or names == wanted:
        return value
    order = _column_order(name, names, wanted)
    if _is_record_array(value):
        return cast(T, value[list(wanted)])
    return cast(nw.DataFrame, _as_narwhals(value))[:, order].to_native()


def row_in_order[T](name: str, row: T, wanted: Names | None) -> T:
    """Reorder one labelled row of a frame to `wanted`. Return any other row unchanged."""
    labels = row_labels(row) if wanted else None
    if not wanted or labels is None:
        return row
    names = tuple(map(str, labels))
    numbered = names == tuple(map(str, range(len(names))))  # pandas's default labels
    if numbered and sorted(names) != sorted(wanted):
        return row
    return cast(nw.Series, _as_narwhals(row))[_column_order(name, names, wanted)].to_native()


def require_same_rows(**named: object) -> None:
    """Raise unless the arguments that have row labels agree on them, up to the shorter length."""
    labelled = [(name, row_labels(value)) for name, value in named.items()]
    labelled = [(name, labels) for name, labels in labelled if labels is not None]
    for name, labels in labelled[1:]:
        first, reference = labelled[0]
        ours, theirs = reference[: len(labels)], labels[: len(reference)]
        if ours.equals(theirs):
            continue
        # Unequal indexes can still have equal labels, such as the same instants in two time zones.
        for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            if one != other:
                raise ValueError(
                    f"{first} and {name} have different indexes: row {row} is {one} in one and "
                    f"{other} in the other. Align them, as by {name}.loc[{first}.index], or give "
                    f"{name}.to_numpy() to pair the rows by position"
                )


def _as_narwhals(value: Any) -> nw.DataFrame | nw.Series | None:
    """`value` as a narwhals frame or column, or None if it is neither."""
    if isinstance(value, np.ndarray | Array | list | tuple | float | int | None):
        return None  # a shortcut: narwhals's own type test is slower than a one-row prediction
    wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError("a lazy frame has no values yet: call .collect() on it")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _is_record_array(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def _column_order(name: str, names: Names, wanted: Names) -> list[int]:
    if sorted(names) != sorted(wanted) or len(set(names)) < len(names):
        raise ValueError(f"{name} has columns {names}, but the model has {wanted}")
    return [names.index(column) for column in wanted]


def _columns(frame: nw.DataFrame) -> Iterator[np.ndarray]:
    """Each column as floats, with NaN for its missing values."""
    for column in frame.iter_columns():
        array = np.full(len(column), np.nan)
        array[~column.is_null().to_numpy()] = _floats(column.name, column.drop_nulls().to_numpy())
        yield array


def _floats(name: str, column: np.ndarray) -> np.ndarray:
    try:
        if column.dtype.kind in "cmM":  # NumPy would cast these with no error
            raise TypeError(f"it holds {column.dtype}")
        return column.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"column {name!r} is not numeric ({error}): drop it, or encode it as real numbers"
        ) from None
