"""`update`: follow a changing plant, one label at a time."""

from typing import Any, cast

import jax
import numpy as np
from jax import Array

from jdbn.core import checks, sizes
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Scalar, Table
from jdbn.data import convert
from jdbn.data.schema import Predictor, Schema
from jdbn.learners.model import lacks
from jdbn.series import reading
from jdbn.series.model import leading


@standard_promotion
def update[M: Predictor](model: M, x: Table | None, y: Table, memory: Scalar = np.inf) -> M:
    """Refit the output layer with new rows, in a time that does not grow with the old ones.

    The layer minimises `Σ weight · error²` over the training rows and every new one, with a small
    ridge. Each new label multiplies the weights before it by `1 - 1 / memory`.

    The width of `predict_interval` follows the errors on the latest 50 labels or so, each as if it
    had been left out.

    The training rows enter with the model's own fitted values, so its regularisation is kept. The
    ridge never fades. A `NARX` also updates its linear model, but not the `residuals` of
    `forecast_interval`. Classifiers, losses other than squared error, and a `NARX` with a
    decomposition are refused.

    Args:
        model: A regression model, which is left as it is.
        x: One row or a table, oldest first. For a `NARX`, it is u, or None if that has no inputs.
        y: The targets. A row with NaN has no label, and changes nothing. For a `NARX`, u and y are
            a stretch of the record, and each row whose lags lie within it is learnt.
        memory: About how many of the latest labels count. By default none is forgotten.

    Returns:
        The updated model, with the same structure, so that it can be the carry of `lax.scan`.

    >>> import jdbn
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = jdbn.fit(jax.random.key(0), x, x, jdbn.Linear())
    >>> model = update(model, x, x + 1, memory=20)
    >>> round(float(jdbn.predict(model, 2.0)), 1)
    3.0
    """
    if not hasattr(model, "updated"):
        lacks(model, "updated")
    if not checks.traced(memory) and not (np.ndim(memory) == 0 and memory > 1):
        raise ValueError(f"memory={memory!r}: give a number of rows above 1")
    schema = getattr(model, "schema", None) or lacks(model, "a schema")
    if isinstance(schema, reading.SeriesSchema):
        own = leading(model)
        rows = reading.aligned(x, y, (own.schema, own.outputs))
    else:
        rows = _table(schema, x, y)
    if not checks.traced(model) and sizes.worth_padding(rows[0]):
        rows = sizes.padded(rows, np.nan)
    return cast(M, _updated(model, *rows, memory))


def _table(schema: Schema, x: Table | None, y: Table) -> tuple[Array, Array]:
    inputs = schema.check(x)
    single = schema.is_row(x)
    targets = convert.numeric("y", y if single else schema.paired(x, y))
    targets = checks.array_namespace(targets).asarray(targets)
    if not single and targets.shape[:1] != inputs.shape[:1] and targets.size != len(inputs):
        raise ValueError(f"y has shape {targets.shape}, but x has {len(inputs)} rows")
    targets = targets.reshape(len(inputs), -1)
    labelled = None if checks.traced(targets) else ~np.isnan(targets).any(1)
    return inputs, convert.table("y", targets, labelled, training=False)


@jax.jit
def _updated(model: Any, x: Array, y: Array, memory: Scalar) -> Any:
    with jax.default_matmul_precision("highest"):
        return model.updated(x, y, memory)
