"""Readers: they check the arguments of `jdbn.fit`, and gather them as `Data`."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeGuard, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.types import Scalar, Table, Values
from jdbn.data import convert, frames
from jdbn.data.dataset import Data
from jdbn.data.losses import CrossEntropy, Squared
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.data.schema import Schema

_MOST_CLASSES = 30_000  # the largest image sets have about 22,000

type Validation = float | Table | tuple[Table | None, Table] | None
"""The rows that choose when to stop: a fraction, a row mask, `(x, y)`, or False for none."""


class Reader(Protocol):
    """How a learner's data is read. Learners with equal readers share their data in a sweep."""

    def read(
        self,
        x: Table | None,
        y: Table | None,
        weights: Table | None = None,
        validation: Validation = False,
        unlabelled: Table | None = None,
    ) -> Data:
        """The arguments of `jdbn.fit`, checked. Nothing is split yet."""
        ...

    def read_test(self, x: Table | None, y: Table, model: Any) -> Data:
        """Rows to `score` a fitted model on, with their columns matched to the model's."""
        ...


@dataclass(frozen=True)
class TableReader:
    """The `Reader` of independent rows.

    Attributes:
        classes: The number of classes, if y holds labels.
        gaps: Whether x may hold NaN.
        known: A schema whose levels encode x, in place of the levels that x has.
    """

    classes: int | None = None
    gaps: bool = False
    known: Schema | None = None

    def read(
        self,
        x: Table | None,
        y: Table | None,
        weights: Table | None = None,
        validation: Validation = False,
        unlabelled: Table | None = None,
    ) -> Data:
        rows = convert.row_count("x", x)
        frames.require_same_rows(x=x, y=y, weights=weights, validation=validation)
        given = None if weights is None else convert.row_weights("weights", weights, rows)
        trained = np.ones(rows, np.float32) if given is None else given

        held, fraction = np.zeros(rows, np.float32), None
        if validation is False or validation is None:
            fraction = 0.0
        elif _is_pair(validation):
            pass  # its rows are read below, once the schema is known
        elif convert.shape("validation", validation):
            mask = _row_mask(cast(Table, validation), trained)
            trained, held = trained * (1 - mask), trained * mask
        else:
            fraction = cast(Scalar, validation)
            checks.rate("validation", fraction, below=1)

        schema = self._schema(x, y, trained)
        inputs = schema.converted(x, "x", given, training=True)
        targets = inputs[:, :0] if y is None else self._targets("y", y, rows, given)
        if _is_pair(validation):
            x_val = schema.check(validation[0], "validation x")
            y_val = schema.paired(validation[0], validation[1], "validation y")
            y_val = self._targets("validation y", y_val, len(x_val))
            if y_val.shape[1] != targets.shape[1]:
                raise ValueError(f"validation y has {y_val.shape[1]} outputs, y {targets.shape[1]}")
            inputs, targets = _join(inputs, x_val), _join(targets, y_val)
            trained, held = _join(trained, np.zeros(len(x_val))), _join(held, np.ones(len(x_val)))

        extra = np.zeros((0, schema.inputs))
        extra = extra if unlabelled is None else schema.check(unlabelled, "unlabelled")
        return self._gathered(inputs, targets, trained, held, fraction, extra, schema)

    def read_test(self, x: Table | None, y: Table, model: Any) -> Data:
        inputs = model.schema.check(x)
        targets = self._targets("y", model.schema.paired(x, y), len(inputs))
        ones = np.ones(len(inputs))
        return self._gathered(inputs, targets, ones, 0 * ones, None, inputs[:0], model.schema)

    def _schema(self, x: Table | None, y: Table | None, trained: Values) -> Schema:
        schema = replace(Schema.of(x, y), gaps=self.gaps)
        if (known := self.known) is None:
            return schema.with_levels(x, trained)
        return replace(schema, inputs=known.inputs, columns=known.columns, levels=known.levels)

    def _gathered(
        self,
        x: Any,
        y: Any,
        weights: Any,
        held: Any,
        fraction: Scalar | None,
        unlabelled: Any,
        schema: Schema,
    ) -> Data:
        """The arrays as `Data` of one dtype. Concrete ones stay in NumPy until a fit needs them."""
        dtype = np.promote_types(x.dtype, x.dtype if self.classes else y.dtype)
        given = x, y, weights, held, unlabelled
        x, y, weights, held, unlabelled = (
            a if a.dtype == dtype else a.astype(dtype) for a in given
        )
        loss = ScaledLoss(CrossEntropy() if self.classes else Squared())
        return Data(x, y, weights, held, fraction, unlabelled, loss, schema)

    def _targets(self, name: str, y: Table, rows: int, used: Values | None = None) -> Array:
        """`y` as a checked table for `rows` rows; labels become one-hot."""
        shape = convert.shape(name, y)
        if shape[:1] != (rows,):
            raise ValueError(
                f"{name} has shape {shape}, but x has {rows} rows: the lengths must match"
            )
        table = convert.table(name, y, used)
        return one_hot(name, table, self.classes, used) if self.classes else table


def continuing(reader: Reader, schema: Schema | None) -> Reader:
    """`reader`, set to encode categories as a model with this schema does, to train it further."""
    keeps = isinstance(reader, TableReader) and schema is not None and schema.levels is not None
    return replace(cast(TableReader, reader), known=schema) if keeps else reader


def one_hot(name: str, table: Array, classes: int, used: Values | None) -> Array:
    """A column of labels as one-hot rows. A bad label raises, or gives NaN if it is traced."""
    rows = len(table)
    if table.shape[1] != 1:
        raise ValueError(f"{name} has {table.shape[1]} columns: give one label a row")
    if classes > _MOST_CLASSES:
        raise ValueError(
            f"classes={classes:,}, and the limit is {_MOST_CLASSES:,}: merge rare ones"
        )
    checks.size(f"classes={classes:,} on {rows:,} rows", rows * classes, "use fewer rows")
    hot = table == np.arange(classes)
    if checks.traced(hot, used):
        return jnp.where(hot.any(1, keepdims=True), hot, jnp.nan).astype(table.dtype)
    bad = ~np.asarray(hot).any(1) & (True if used is None else np.asarray(used) > 0)
    if bad.any():
        raise ValueError(
            f"{name} has the label {table[bad.argmax(), 0]:g} in row {bad.argmax()}, "
            f"but classes={classes} takes whole numbers from 0 to {classes - 1}"
        )
    return hot.astype(table.dtype)


def _is_pair(validation: Any) -> TypeGuard[tuple[Table, Table]]:
    sequence = isinstance(validation, tuple | list) and len(validation) == 2
    return sequence and hasattr(validation[0], "__len__") and not np.isscalar(validation[0])


def _join(first: Values, second: Values) -> Values:
    return checks.array_namespace(first, second).concatenate([first, second])


def _row_mask(validation: Table, weights: Values) -> Values:
    mask = convert.row_weights("validation", validation, len(weights))
    if not checks.traced(mask, weights):
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("validation must be a fraction, a boolean row mask or (x, y)")
        if not np.any(weights * (1 - mask)):
            raise ValueError("validation holds every row: leave some to train on")
    return mask
