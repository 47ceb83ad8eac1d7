"""Data frames: their values, their column names and their row labels.

narwhals gives one interface to pandas, Polars, Arrow and the other frame libraries. A NumPy record
array counts as a frame too. Only pandas and the libraries that copy its API have row labels.
"""

from typing import TYPE_CHECKING, Any, TypeGuard, cast

import narwhals
import narwhals.stable.v2 as nw
import numpy as np
from jax import Array

if TYPE_CHECKING:
    import pandas

Names = tuple[str, ...]
type Column = narwhals.Series[Any]


def values(value: object) -> np.ndarray | None:
    """A frame or one of its columns as numbers, with NaN for missing; None for anything else."""
    if _is_record_array(value):
        columns = [_floats(name, value[name]) for name in value.dtype.names or ()]
        return np.stack(columns, -1)
    wrapped = _as_narwhals(value)
    if wrapped is None:
        return None
    frame = _as_frame(wrapped)
    if all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.dtypes()):
        array = frame.to_numpy()
    else:
        array = np.stack([floats(column.name, column) for column in frame.iter_columns()], -1)
    return array[:, 0] if isinstance(wrapped, nw.Series) else array


def floats(name: str, column: Column | np.ndarray) -> np.ndarray:
    """One of the `columns` as floats, with NaN for its missing values."""
    if isinstance(column, np.ndarray):
        missing = np.array([is_missing(value) for value in column], bool)
        known = column[~missing]
    else:
        missing, known = column.is_null().to_numpy(), column.drop_nulls().to_numpy()
    array = np.full(len(column), np.nan)
    array[~missing] = _floats(name, known)
    return array


def is_missing(value: object) -> bool:
    """Whether one value is None, NaN, or pandas's NA or NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def cells(value: Any) -> np.ndarray:
    """A table, a row or one value as an array of objects, so that text and numbers stay apart."""
    return np.array(value.tolist() if _is_record_array(value) else value, object)


def columns(value: object) -> list[Column] | list[np.ndarray]:
    """The columns of a frame, or of any other table. A vector is one column."""
    if (wrapped := _as_narwhals(value)) is not None:
        return list(_as_frame(wrapped).iter_columns())
    table = cells(value)
    if table.ndim not in (1, 2):
        raise ValueError(f"a table has shape {table.shape}: give (rows,) or (rows, columns)")
    return list(table.T) if table.ndim == 2 else [table]


def categorical_columns(value: object) -> list[Column | None]:
    """Each column of a frame, or None in its place if it is not categorical. No frame has none."""
    if (wrapped := _as_narwhals(value)) is None:
        return []
    frame = _as_frame(wrapped)
    return [
        frame.get_column(name) if dtype in (nw.Categorical, nw.Enum) else None
        for name, dtype in frame.schema.items()
    ]


def has_words(value: object) -> bool:
    """Whether `value` is a frame with a column of categories or of text."""
    frame, kinds = _as_narwhals(value), (nw.Categorical, nw.Enum, nw.String)
    return isinstance(frame, nw.DataFrame) and any(d in kinds for d in frame.schema.dtypes())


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


def _as_frame(wrapped: nw.DataFrame | nw.Series) -> nw.DataFrame:
    return wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped


def _is_record_array(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def _column_order(name: str, names: Names, wanted: Names) -> list[int]:
    if sorted(names) != sorted(wanted) or len(set(names)) < len(names):
        raise ValueError(f"{name} has columns {names}, but the model has {wanted}")
    return [names.index(column) for column in wanted]


def _floats(name: str, column: np.ndarray) -> np.ndarray:
    try:
        if column.dtype.kind in "cmM":  # NumPy would cast these with no error
            raise TypeError(f"it holds {column.dtype}")
        return column.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"column {name!r} is not numeric ({error}): drop it, or encode it as real numbers. "
            "jdbn.fit encodes a column of x itself if it is categorical, as after "
            '.astype("category") in pandas or .cast(polars.Categorical)'
        ) from None
