"""The border for series: users' records become tables with NaN in their gaps."""

from typing import Any

import numpy as np

from jdbn import checks
from jdbn.schema import Schema
from jdbn.series import timeline
from jdbn.tree import pytree


@pytree
class SeriesSchema(Schema):
    """The columns of a series, whose rows must be evenly spaced in time, and may have gaps."""

    def check(self, x: Any, name: str = "x", used: Any = None) -> Any:
        return table(name, self.arranged(x, name), self, used=used)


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
    names = checks.column_names(u), checks.column_names(y)
    return SeriesSchema(inputs, names[0], flat), SeriesSchema(outputs, names[1])


def aligned(u: Any, y: Any, known: Schemas, used: Any = None) -> tuple[Any, Any]:
    """One record's u and y as tables of one length. In training, `used` flags the rows to keep."""
    y_table = table("y", y, known[1], used=used)
    rows = len(y_table)
    if u is not None and checks.row_count("u", u) != rows:
        raise ValueError(f"u has {checks.row_count('u', u)} rows and y {rows}: they must match")
    timeline.require_same_start(u, y)
    return table("u", u, known[0], rows, used), y_table


def table(name: str, value: Any, schema: Schema, rows: int = 0, used: Any = None) -> Any:
    """`value` as (rows, columns), with NaN in its gaps. No inputs are `rows` rows of nothing."""
    if not schema.inputs:
        if value is not None and np.size(value):
            raise ValueError(f"{name} was given, but the model has no inputs: give None")
        return np.zeros((rows, 0), np.float32)
    if value is None:
        raise ValueError(f"{name} is None, but the model reads {schema.inputs} column(s) of it")
    timeline.require_even_steps(name, value)
    value = schema.ordered(value, name)
    array = checks.numeric(name, value)
    present = None
    if array.ndim in (1, 2) and not checks.traced(array, used):
        present = ~np.isnan(np.asarray(array)).any(tuple(range(1, array.ndim)))
        empty = np.flatnonzero(np.isnan(np.asarray(array)).all(0))
        if used is not None and len(array) and len(empty):
            column = schema.columns[empty[0]] if schema.columns else int(empty[0])
            raise ValueError(f"{name} holds only NaN in column {column!r}: drop it")
        present &= True if used is None else np.asarray(used)
    training = used is not None and (present is None or bool(present.any()))
    result = checks.table(name, value, used if present is None else present, training=training)
    result = schema.sized(result, name)
    if used is None:
        return result
    return checks.arrays(result, used).where(used[:, None], result, np.nan)
