"""The border for series: users' records become tables with NaN in their gaps."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jdbn import checks
from jdbn.checks import Schema

Schemas = tuple[Schema, Schema]
"""Those of u and of y."""


def several(value: Any) -> bool:
    """Whether `value` is a list of records, rather than one record as a list of rows."""
    if not isinstance(value, list | tuple):
        return getattr(value, "ndim", 0) == 3
    first = value[0] if value else 0
    return np.ndim(first) > 0 and (
        hasattr(first, "shape") or np.ndim(first) > 1 or max(map(len, value)) > len(value)
    )


def records(u: Any, y: Any) -> list[tuple[Any, Any]]:
    """Each record's u and y. Either may be None."""
    lead = u if y is None else y
    if not several(lead):
        return [(u, y)]
    columns = [[None] * len(lead) if value is None else value for value in (u, y)]
    if len(columns[0]) != len(columns[1]):
        raise ValueError(f"y is a list of {len(lead)} records, but u has length {len(columns[0])}")
    return list(zip(*columns, strict=True))


def schemas(u: Any, y: Any) -> Schemas:
    """What a model remembers of its first record."""
    shapes = [(0, 0) if u is None else checks.numeric("u", u).shape, checks.numeric("y", y).shape]
    inputs, outputs = (shape[1] if len(shape) > 1 else 1 for shape in shapes)
    flat = len(shapes[1]) == 1
    return Schema(inputs, checks.column_names(u), flat), Schema(outputs, checks.column_names(y))


def aligned(u: Any, y: Any, known: Schemas, used: Any = None) -> tuple[Any, Any]:
    """One record's u and y as tables of one length. In training, `used` flags the rows to keep."""
    y_table = table("y", y, known[1], used=used)
    rows = len(y_table)
    if u is not None and checks.row_count("u", u) != rows:
        raise ValueError(f"u has {checks.row_count('u', u)} rows and y {rows}: they must match")
    if u is not None and _has_index(u) and _has_index(y) and not u.index.equals(y.index):
        raise ValueError("u and y have different indexes: align them, as by u.reindex(y.index)")
    return table("u", u, known[0], rows, used), y_table


def table(name: str, value: Any, schema: Schema, rows: int = 0, used: Any = None) -> Any:
    """`value` as (rows, columns), with NaN in its gaps. No inputs are `rows` rows of nothing."""
    if not schema.inputs:
        if value is not None and np.size(value):
            raise ValueError(f"{name} was given, but the model has no inputs: give None")
        return np.zeros((rows, 0), np.float32)
    _require_even_steps(name, value)
    value = schema.ordered(value, name)
    array = checks.numeric(name, value)
    present = None
    if array.ndim in (1, 2) and not checks.traced(array, used):
        present = ~np.isnan(np.asarray(array)).any(tuple(range(1, array.ndim)))
        present &= True if used is None else np.asarray(used)
    training = used is not None and (present is None or bool(present.any()))
    result = checks.table(name, value, used if present is None else present, training=training)
    if result.shape[1] != schema.inputs:
        raise ValueError(f"{name} has {result.shape[1]} columns, but {schema.inputs} are needed")
    return result if used is None else numbers(result, used).where(used[:, None], result, np.nan)


def numbers(*values: Any) -> Any:
    """NumPy, which needs no compilation, unless a value is traced."""
    return jnp if checks.traced(values) else np


def _has_index(value: Any) -> bool:
    return hasattr(getattr(value, "index", None), "inferred_type")


def _require_even_steps(name: str, value: Any) -> None:
    """Lags count rows, so a pandas index of dates or numbers must rise evenly."""
    if not _has_index(value) or len(value) < 3:
        return
    index, kind = value.index, value.index.inferred_type
    remedy = "sort it, and put NaN in the absent rows, as by .asfreq('D') or .reindex(...)"
    if kind in ("integer", "floating"):
        steps = np.diff(np.asarray(index, float))
        even = np.allclose(steps, np.median(steps), rtol=0.25, atol=0)  # times may be rounded
        remedy += "; if the index is not time, use .reset_index(drop=True)"
    elif kind in ("period", "date", "datetime", "datetime64", "timedelta64"):
        even = any(np.ptp(np.diff(ticks)) == 0 < ticks[1] - ticks[0] for ticks in _clocks(index))
        even |= kind != "period" and getattr(index, "freq", None) is not None  # as business days
    else:
        return
    if not (even and index.is_monotonic_increasing and index.is_unique):
        raise ValueError(f"the index of {name} skips, repeats or reverses steps of time: {remedy}")


def _clocks(index: Any) -> list[np.ndarray]:
    """An index of times as whole numbers: on its own clock, on the local one, and in months."""
    import pandas

    if index.inferred_type in ("period", "timedelta64"):
        return [index.asi8]
    dates: Any = pandas.DatetimeIndex(index)
    return [dates.asi8, dates.tz_localize(None).asi8, np.array(dates.year * 12 + dates.month)]
