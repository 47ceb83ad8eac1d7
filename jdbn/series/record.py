"""`Data` whose rows follow each other in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, sizes
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar, Table, Values
from jdbn.data import convert, frames
from jdbn.data.dataset import Data
from jdbn.data.reader import TableReader, Validation
from jdbn.learners.learner import Learner
from jdbn.learners.wrapper import Wrapper
from jdbn.series import reading
from jdbn.series.model import SeriesModel, leading, mean
from jdbn.series.reading import Schemas, SeriesSchema, present


@pytree
class Record(Data):
    """Series as they were measured: x is u, and both it and y have NaN in their gaps.

    Attributes:
        outputs: The number and names of the outputs.
        age: How many rows of its own record precede each row, or -1 for padding.
        scored: The rows that all the models to be compared can predict.
        horizon: The length of the free runs that `score` judges, or None for one step.
    """

    schema: SeriesSchema
    outputs: SeriesSchema
    age: Array
    scored: Array
    horizon: int | None = static()

    @property
    def length(self) -> Array:
        """The number of rows before any padding."""
        return (self.age >= 0).sum()

    def padded(self) -> Self:
        """A concrete record with a gap of no weight at its end, up to its size class."""
        if checks.traced(self) or not sizes.worth_padding(self.x):
            return self
        fills = {"x": np.nan, "y": np.nan, "weights": 0, "validation": 0, "scored": 0, "age": -1}
        return replace(self, **{n: sizes.padded(getattr(self, n), f) for n, f in fills.items()})

    def originals(self) -> Array:
        """Equal rows at different times are not copies."""
        return jnp.arange(len(self.weights))

    def for_comparing(self, configs: Sequence[object]) -> Self:
        """Score on the rows that every config can predict, over the longest horizon of any."""
        learners, scored = [series_learner(config) for config in configs], present(self.y)
        for learner in learners:
            scored = scored & learner.predictable(self)
        if not checks.traced(scored, self.weights) and not np.any(scored * self.weights):
            raise ValueError(
                f"none of the {len(self.y)} rows, in {np.sum(self.age == 0)} record(s), has a "
                "target and all the past that the model reads: shorten that past, to none of y if "
                "labels are sparse. A row of weight zero is a gap, and a list of arrays is a list "
                "of records"
            )
        horizon = max(learner.horizon_for(self) or 0 for learner in learners)
        return replace(self, scored=scored, horizon=horizon or None)

    def score(self, model: object, weights: Array | None = None) -> Array:
        """The error of a model's predictions one step ahead, or in free runs."""
        weights = self.eval_weights if weights is None else weights

        def predicted(one: SeriesModel) -> Array:
            if isinstance(one, Filtering):
                return one.along(self)
            if self.horizon is None:
                return one.ahead(self.x, self.y)
            return one.in_windows(self.x, self.y, self.scored, self.horizon)

        return self.error(mean(predicted, model), weights * self.scored)

    def rows(self, mask: np.ndarray) -> tuple[Values | None, Values]:
        """u and y from the first of these rows to the last, with NaN for any others between."""
        first, last = np.flatnonzero(mask)[[0, -1]]
        u, y = (np.where(mask[:, None], a, np.nan)[first : last + 1] for a in (self.x, self.y))
        return u if self.schema.inputs else None, y[:, 0] if self.schema.flat else y

    def draw_rows(self, key: Array, used: Array, fraction: Scalar) -> Array:
        """The last `fraction` of the record, so that a sweep scores on the future."""
        rank = jnp.cumsum(used & self.scored)
        return used & (rank > jnp.ceil((1 - fraction) * rank[-1] - 1e-3))

    def assign_folds(self, key: Array, rows: int, folds: int) -> np.ndarray:
        """Folds as blocks of time."""
        return np.arange(rows) * folds // rows

    def cleared(self) -> Self:
        """Make gaps of the unused rows, so that no lag reads them."""
        return self.within(self.weights + self.validation)

    def within(self, weights: Array) -> Self:
        """The record with gaps for the rows that have no weight."""
        x, y = (jnp.where(weights[:, None] > 0, values, jnp.nan) for values in (self.x, self.y))
        return replace(self, x=x, y=y)


@runtime_checkable
class Filtering(Protocol):
    """A model with no limit to its memory, which must know where one record ends."""

    def along(self, record: Record) -> Array:
        """The predictions that `Record.score` judges."""
        ...


class SeriesLearner(Learner):
    """The base of a learner of a series. Its `fit` gets a `Record`, and returns a `SeriesModel`.

    Attributes:
        horizon: The length of the free runs that it is scored on, or None for one step ahead.

    >>> import jdbn
    >>> record = jdbn.NARX().reader.read(None, np.arange(5.0))
    >>> jdbn.NARX(y_lags=2).predictable(record).tolist()
    [False, False, True, True, True]
    """

    horizon: int | None = None

    @property
    def reader(self) -> "SeriesReader":
        return SeriesReader()

    def horizon_for(self, record: Record) -> int | None:
        """The `horizon`, for a learner whose default depends on the record."""
        return self.horizon

    def predictable(self, record: Record) -> Array:
        """The rows that have all the past that its model needs."""
        raise NotImplementedError(f"{type(self).__name__} must define predictable(record)")

    def linear(self) -> "SeriesLearner":
        """The linear learner of the same past, which `backtest` compares it with."""
        raise NotImplementedError(f"{type(self).__name__} must define linear()")


def series_learner(config: object) -> SeriesLearner:
    """The learner of a series that `config` is, or that it wraps."""
    while isinstance(config, Wrapper) and not isinstance(config, SeriesLearner):
        config = config.config
    if not isinstance(config, SeriesLearner):
        raise ValueError(f"{type(config).__name__} does not model a series: wrap it in jdbn.NARX")
    return config


@dataclass(frozen=True)
class SeriesReader:
    """The `Reader` of one record or several, with NaN in their gaps. x is u, and may be None."""

    def read(
        self,
        x: Table | None,
        y: Table | None,
        weights: Table | None = None,
        validation: Validation = False,
        unlabelled: Table | None = None,
    ) -> Record:
        if unlabelled is not None:
            raise ValueError("a series takes no unlabelled rows: keep them in place, with NaN in y")
        return _joined(x, y, weights, validation, None)

    def read_test(self, x: Table | None, y: Table, model: object) -> Record:
        return _joined(x, y, None, False, (leading(model).schema, leading(model).outputs))


def _joined(
    u: Table | None, y: Table | None, weights: Any, validation: Any, known: Schemas | None
) -> Record:
    """Check a user's records, and join them end to end. `known` are a fitted model's schemas."""
    if y is None:
        raise ValueError("y is None: give the series to model; it is u that may be None")
    records = reading.records(u, y)
    rows = sum(convert.row_count("y", y) for _, y in records)
    if rows == 0:
        raise ValueError("y has no rows")
    frames.require_same_rows(y=y, weights=weights, validation=validation)
    weights = np.ones(rows) if weights is None else _per_row("weights", weights, rows)
    pair = isinstance(validation, tuple) or (isinstance(validation, list) and len(records) == 1)
    if pair and len(validation) == 2:
        records += reading.records(*validation)
        extra = sum(convert.row_count("y", y) for _, y in records) - rows
        weights = checks.array_namespace(weights).append(weights, np.ones(extra))
        validation = np.arange(rows + extra) >= rows
    elif isinstance(validation, list | tuple):
        validation = _per_row("validation", validation, rows)

    lengths = [convert.row_count("y", y) for _, y in records]
    used = checks.array_namespace(weights).split(weights > 0, np.cumsum(lengths)[:-1])
    known = known or reading.schemas(records, used)
    tables = [reading.aligned(*r, known, keep) for r, keep in zip(records, used, strict=True)]
    inputs, outputs = (
        checks.array_namespace(parts).concatenate(parts) for parts in zip(*tables, strict=True)
    )
    dtype = np.promote_types(inputs.dtype, outputs.dtype)
    blank = np.zeros((len(outputs), 1), dtype)
    fields = vars(TableReader().read(blank, blank, weights, validation))
    fields = fields | {"x": inputs.astype(dtype), "y": outputs.astype(dtype), "schema": known[0]}
    age: Any = np.concatenate([np.arange(length) for length in lengths])
    return Record(**fields, outputs=known[1], age=age, scored=present(outputs), horizon=None)


def _per_row(name: str, value: Any, rows: int) -> Values:
    """Weights for the joined records, given as one vector or as one for each record."""
    if isinstance(value, list | tuple) and value and np.ndim(value[0]):
        value = checks.array_namespace(value).concatenate(
            [convert.numeric(name, part) for part in value]
        )
    return convert.row_weights(name, value, rows)
