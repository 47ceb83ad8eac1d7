"""Users' records of u and y, as checked tables with NaN in their gaps."""

from dataclasses import replace
from typing import Any

import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Table, Values
from jdbn.data import convert, frames
from jdbn.data.schema import Schema
from jdbn.series import timeline

NEEDS_PAST = (
    "this model reads past values of y, so predict and predict_std do not apply: use "
    "jdbn.series.one_step, simulate or forecast, and for an Ensemble's spread, jax.vmap them over "
    "model.members"
)


@pytree
class SeriesSchema(Schema):
    """The columns of a series, whose rows must be evenly spaced in time, and may have gaps.

    `step` is the seconds from one row to the next, if an index of times gave it.
    """

    step: float | None = static(None)

    def check(self, x: Table | None, name: str = "x", used: Values | None = None) -> Array:
        if not self.inputs:
            raise ValueError(NEEDS_PAST)
        return table(name, self.arranged(x, name), self, used=used)


Schemas = tuple[SeriesSchema, SeriesSchema]
"""Those of u and of y."""


def present(values: Values) -> Array:
    """Whether each row of a table is free of gaps."""
    return checks.array_namespace(values).isfinite(values).all(1)


def column_names(stem: str, schema: Schema) -> tuple[str, ...]:
    """The columns' own names, or else "u" for one and "u0", "u1", ... for several."""
    count = schema.inputs
    return schema.labels or tuple(stem + str(i) * (count > 1) for i in range(count))


def several(value: Any) -> bool:
    """Whether `value` holds several records. A list of lists of numbers is one, row by row."""
    if not isinstance(value, list | tuple):
        return getattr(value, "ndim", 0) == 3
    first = value[0] if value else 0
    if isinstance(first, list | tuple):
        return bool(first) and np.ndim(first[0]) > 0
    return len(getattr(first, "shape", ())) > 0


def records(u: Any, y: Any) -> list[tuple[Table | None, Table | None]]:
    """Each record's u and y. Either may be None."""
    lead = u if y is None else y
    if not several(lead):
        return [(u, y)]
    columns = [[None] * len(lead) if value is None else value for value in (u, y)]
    if len(columns[0]) != len(columns[1]):
        raise ValueError(f"y is a list of {len(lead)} records, but u has length {len(columns[0])}")
    return list(zip(*columns, strict=True))


def schemas(parts: list[tuple[Table | None, Table | None]], used: list[Values]) -> Schemas:
    """What a model remembers: the form of its first record, and the levels in the `used` rows."""
    u, y = parts[0]
    step = timeline.step("y", y) or timeline.step("u", u)
    inputs = SeriesSchema.of(np.zeros((0, 0)) if u is None else u, y)
    for (part, _), rows in zip(parts, used, strict=True):
        inputs = inputs.with_levels(inputs.ordered(part, "u"), rows)
    return replace(inputs, step=step), replace(SeriesSchema.of(y, None), step=step)


def aligned(
    u: Table | None, y: Table | None, known: Schemas, used: Values | None = None
) -> tuple[Array, Array]:
    """One record's u and y as tables of one length. In training, `used` flags the rows to keep."""
    y_table = table("y", y, known[1], used=used)
    rows = len(y_table)
    if u is not None and convert.row_count("u", u) != rows:
        raise ValueError(f"u has {convert.row_count('u', u)} rows and y {rows}: they must match")
    frames.require_same_rows(u=u, y=y)
    return table("u", u, known[0], rows, used), y_table


def table(
    name: str, value: Table | None, schema: SeriesSchema, rows: int = 0, used: Values | None = None
) -> Any:
    """`value` as (rows, columns), with NaN in its gaps. No inputs are `rows` rows of nothing."""
    if not schema.inputs:
        if value is not None and 0 not in convert.shape(name, value):
            raise ValueError(f"{name} was given, but the model has no inputs: give None")
        return np.zeros((rows, 0), np.float32)
    if value is None:
        raise ValueError(f"{name} is None, but the model reads {schema.inputs} column(s) of it")
    timeline.require_step(name, value, schema.step)
    value = schema.encoded(schema.ordered(value, name), name)
    array = convert.numeric(name, value)
    whole = None
    if array.ndim in (1, 2) and not checks.traced(array, used):
        whole = ~np.isnan(np.asarray(array)).any(tuple(range(1, array.ndim)))
        empty = np.flatnonzero(np.isnan(np.asarray(array)).all(0))
        if used is not None and len(array) and len(empty):
            column = schema.labels[empty[0]] if schema.labels else int(empty[0])
            raise ValueError(f"{name} holds only NaN in column {column!r}: drop it")
        whole &= True if used is None else np.asarray(used)
    training = used is not None and (whole is None or bool(whole.any()))
    result = schema.converted(value, name, used if whole is None else whole, training)
    if used is None:
        return result
    return checks.array_namespace(result, used).where(used[:, None], result, np.nan)
