"""Data frames: their values, their column names and their row labels.

narwhals reads pandas, Polars, Arrow and the other frame libraries alike. A NumPy record array
counts as a frame too. Only pandas and its relatives label their rows.
"""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from jax import Array

Names = tuple[str, ...]


def values(value: Any) -> np.ndarray | None:
    """A frame or one of its columns as numbers, with NaN for missing; None for anything else."""
    if _is_record_array(value):
        columns = [_floats(name, value[name]) for name in value.dtype.names]
        return np.stack(columns, -1)
    wrapped = _wrapped(value)
    if wrapped is None:
        return None
    frame = wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped
    plain = all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.dtypes())
    array = frame.to_numpy() if plain else np.stack(list(_columns(frame)), -1)
    return array[:, 0] if isinstance(wrapped, nw.Series) else array


def column_names(value: Any) -> Names | None:
    """A frame's column names as text, or None for anything else."""
    if _is_record_array(value):
        return value.dtype.names
    frame = _wrapped(value)
    return tuple(map(str, frame.columns)) if isinstance(frame, nw.DataFrame) else None


def row_labels(value: Any) -> Any:
    """The pandas index of a frame or a column, or None if it has none."""
    wrapped = _wrapped(value)
    return None if wrapped is None else nw.maybe_get_index(wrapped)


def in_order(name: str, value: Any, wanted: Names | None) -> Any:
    """A frame with its columns in the order `wanted`. Without names on both sides, `value`."""
    names = column_names(value) if wanted else None
    if not wanted or not names or names == wanted:
        return value
    order = _order(name, names, wanted)
    if _is_record_array(value):
        return value[list(wanted)]
    return nw.from_native(value, eager_only=True)[:, order].to_native()


def row_in_order(name: str, row: Any, wanted: Names | None) -> Any:
    """One row of a frame with its entries in the order `wanted`. Any other row as it is."""
    labels = row_labels(row) if wanted else None
    if not wanted or labels is None:
        return row
    names = tuple(map(str, labels))
    numbered = names == tuple(map(str, range(len(names))))  # as pandas labels a bare list
    if numbered and sorted(names) != sorted(wanted):
        return row
    return nw.from_native(row, series_only=True)[_order(name, names, wanted)].to_native()


def require_same_rows(**named: Any) -> None:
    """Require the arguments that label their rows to label them alike, as far as both go."""
    labelled = [(name, row_labels(value)) for name, value in named.items()]
    labelled = [(name, labels) for name, labels in labelled if labels is not None]
    for name, labels in labelled[1:]:
        first, reference = labelled[0]
        ours, theirs = reference[: len(labels)], labels[: len(reference)]
        if ours.equals(theirs):
            continue
        # Single labels can be equal where their indexes are not, as one instant in two zones is.
        for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            if one != other:
                raise ValueError(
                    f"{first} and {name} have different indexes: row {row} is {one} in one and "
                    f"{other} in the other. Align them, as by {name}.loc[{first}.index], or give "
                    f"{name}.to_numpy() to pair the rows by position"
                )


def _wrapped(value: Any) -> "nw.DataFrame[Any] | nw.Series[Any] | None":
    if isinstance(value, np.ndarray | Array | list | tuple | float | int | None):
        return None  # narwhals takes longer to say so than a one-row prediction does
    wrapped: Any = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError("a lazy frame has no values yet: call .collect() on it")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _is_record_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def _order(name: str, names: Names, wanted: Names) -> list[int]:
    if sorted(names) != sorted(wanted) or len(set(names)) < len(names):
        raise ValueError(f"{name} has columns {names}, but the model has {wanted}")
    return [names.index(column) for column in wanted]


def _columns(frame: "nw.DataFrame[Any]") -> Iterator[np.ndarray]:
    for column in frame.iter_columns():
        array = np.full(len(column), np.nan)
        array[~column.is_null().to_numpy()] = _floats(column.name, column.drop_nulls().to_numpy())
        yield array


def _floats(name: Any, column: np.ndarray) -> np.ndarray:
    try:
        if column.dtype.kind in "cmM":  # NumPy would cast these without a word
            raise TypeError(f"it holds {column.dtype}")
        return column.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"column {name!r} is not numeric ({error}): drop it, or encode it as real numbers"
        ) from None
