"""`Data` whose rows follow each other in time."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.data import convert, dataset, frames
from jdbn.data.dataset import Data
from jdbn.series import reading
from jdbn.series.narx.lags import Lags, present
from jdbn.series.narx.model import mean
from jdbn.series.reading import Schemas, SeriesSchema

_BLOCKS = 5


@pytree
class LagTable(Data):
    """What the learner inside a `NARX` sees. Neighbours are alike, so it is split in blocks."""

    caution = 5.0  # series drift, and a gain that is barely significant does not outlast that
    reach = 1e4  # a trend may go anywhere, until it counts as diverged

    def originals(self) -> Array:
        """Equal rows at different times are no copies."""
        return jnp.arange(len(self.weights))

    def draw(self, key: Array, used: Array, share: Any) -> Array:
        """`share` of the used rows, in evenly spaced blocks with a random offset."""
        phase = (jnp.cumsum(used) * _BLOCKS / used.sum() + random.uniform(key, ())) % 1
        held = used & (phase < share)
        return held & (held != used).any()


@pytree
class Record(Data):
    """Series as they were measured: x is u, and both it and y have NaN in their gaps.

    Attributes:
        outputs: The number and names of the outputs.
        age: How many rows of its own record precede each row.
        scored: The rows that all the models to be compared can predict.
        horizon: The length of the free runs that `score` judges, or None for one step.
    """

    schema: SeriesSchema  # pyright: ignore[reportIncompatibleVariableOverride]
    outputs: SeriesSchema
    age: Array
    scored: Array
    horizon: int | None = static()

    originals = LagTable.originals

    def usable(self, lags: Lags) -> Array:
        """The rows that have a target and all their lags."""
        return present(self.y) & self.readable(lags)

    def readable(self, lags: Lags) -> Array:
        """The rows that have all their lags."""
        return lags.complete(self.x, self.y) & (self.age >= lags.reach)

    def comparing(self, configs: list[Any]) -> "Record":
        """Score on the rows that every config can predict, over the longest horizon of any."""
        narxes, scored = [config.reader for config in configs], True
        for narx in narxes:
            scored = scored & self.usable(narx.lags_for(self.schema))
        if not checks.traced(scored, self.weights) and not np.any(scored * self.weights):
            raise ValueError(
                f"none of the {len(self.y)} rows, in {np.sum(self.age == 0)} record(s), has a "
                "target and all its lags: use fewer lags, or y_lags=0 if labels are sparse. "
                "A row of weight zero is a gap, and a list of arrays is a list of records"
            )
        return replace(self, scored=scored, horizon=max(n.horizon or 0 for n in narxes) or None)

    def score(self, model: Any, weights: Array | None = None) -> Array:
        """The RMSE of a model's predictions one step ahead, or in free runs."""
        weights = self.eval_weights if weights is None else weights

        def predicted(one: Any) -> Array:
            if self.horizon is None:
                return one.ahead(self.x, self.y)
            return one.in_windows(self.x, self.y, self.scored, self.horizon)

        return self.error(mean(predicted, model), weights * self.scored)

    def rows(self, index: Any) -> tuple[Any, Any]:
        """u and y from the first of these rows to the last, with NaN for any others between."""
        first, last = np.flatnonzero(index)[[0, -1]]
        u, y = (np.where(index[:, None], a, np.nan)[first : last + 1] for a in (self.x, self.y))
        return u if self.schema.inputs else None, y[:, 0] if self.schema.flat else y

    def draw(self, key: Array, used: Array, share: Any) -> Array:
        """The last `share` of the record, so that a sweep scores on the future."""
        rank = jnp.cumsum(used & self.scored)
        return used & (rank > jnp.ceil((1 - share) * rank[-1] - 1e-3))

    def assign_folds(self, key: Array, rows: int, folds: int) -> np.ndarray:
        """Folds as blocks of time."""
        return np.arange(rows) * folds // rows

    def cleared(self) -> "Record":
        """Make gaps of the unused rows, so that no lag reads them."""
        return self.within(self.weights + self.validation)

    def within(self, weights: Array) -> "Record":
        """The record with gaps for the rows that have no weight."""
        x, y = (jnp.where(weights[:, None] > 0, values, jnp.nan) for values in (self.x, self.y))
        return replace(self, x=x, y=y)


def build(u: Any, y: Any, weights: Any, validation: Any, known: Schemas | None = None) -> Record:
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

    known = known or reading.schemas(*records[0])
    lengths = [convert.row_count("y", y) for _, y in records]
    used = checks.array_namespace(weights).split(weights > 0, np.cumsum(lengths)[:-1])
    tables = [reading.aligned(*r, known, keep) for r, keep in zip(records, used, strict=True)]
    x, y = (checks.array_namespace(parts).concatenate(parts) for parts in zip(*tables, strict=True))
    dtype = np.promote_types(x.dtype, y.dtype)
    blank = np.zeros((len(y), 1), dtype)
    plain = vars(dataset.build(blank, blank, weights, validation))
    own = {"x": x.astype(dtype), "y": y.astype(dtype), "schema": known[0], "outputs": known[1]}
    age: Any = np.concatenate([np.arange(length) for length in lengths])
    return Record(**plain | own, age=age, scored=present(y), horizon=None)


def _per_row(name: str, value: Any, rows: int) -> Any:
    """Weights for the joined records, given as one vector or as one for each record."""
    if isinstance(value, list | tuple) and value and np.ndim(value[0]):
        value = checks.array_namespace(value).concatenate(
            [convert.numeric(name, part) for part in value]
        )
    return convert.row_weights(name, value, rows)
