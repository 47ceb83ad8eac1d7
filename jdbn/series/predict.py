"""What users do with a model of a series: predict one step, simulate, and forecast."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, sizes
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table, Values
from jdbn.data import convert, frames
from jdbn.many.ensemble import EnsembleModel
from jdbn.series import reading, timeline
from jdbn.series.model import SeriesModel, leading, mean
from jdbn.series.reading import present

Fitted = SeriesModel | EnsembleModel


class DivergenceError(checks.FitError):
    """A free run left a thousand times the range of y.

    Attributes:
        run: The run, with NaN from there on.

    >>> issubclass(DivergenceError, checks.FitError)
    True
    """

    def __init__(self, message: str, run: Array | None = None) -> None:
        super().__init__(message)
        self.run = run


@standard_promotion
def one_step(model: Fitted, u: Table | None, y: Table | None = None) -> Any:
    """Predict each row of y from the rows before it, and from u.

    Args:
        model: A model of a series.
        u: The inputs, or None if it has none. A list of arrays is several records.
        y: The measured outputs. A soft sensor needs none.

    Returns:
        Predictions shaped like y, with NaN where too little past exists; a list for a list.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> print(np.asarray(one_step(model, None, y)[:3], float).round(1))
    [nan 0.9 0.8]
    """
    own = leading(model)
    if y is None and own.needs_past:
        raise ValueError("y is None, but the model reads its past values: give y, or use simulate")
    results = []
    for inputs, outputs in reading.records(u, y):
        if outputs is None:
            outputs = np.full((convert.row_count("u", inputs), own.outputs.inputs), np.nan, "f")
        tables = reading.aligned(inputs, outputs, (own.schema, own.outputs))
        results.append(ahead(model, *tables, 1))
    return results if reading.several(u if y is None else y) else results[0]


@standard_promotion
def simulate(model: Fitted, u: Table, y_start: Table | None = None) -> Array:
    """The free run over the rows of u: it begins with `y_start`, and then reads its own outputs.

    It is differentiable in u, `y_start` and the model.

    Args:
        model: A model of a series.
        u: The inputs of every row, from the first of `y_start` on.
        y_start: The first outputs, at least as many as the model needs to start.

    Returns:
        `y_start` and then the run, with a row for each of u.

    Raises:
        DivergenceError: The run left a thousand times the range of y. Under a transformation it
            is NaN from there on instead.

    >>> import jdbn
    >>> u = np.random.default_rng(0).normal(size=100)
    >>> y = np.convolve(u, 0.5 ** np.arange(30))[:100]
    >>> model, _ = jdbn.fit(jax.random.key(0), u, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> bool(np.abs(simulate(model, u, y[:1]) - y).max() < 0.1)
    True
    """
    own = leading(model)
    if u is None:
        raise ValueError("u is None: for a model with no inputs, use jdbn.series.forecast")
    if y_start is not None and not own.outputs.is_row(y_start):
        frames.require_same_rows(u=u, y_start=y_start)
    inputs = reading.table("u", u, own.schema, convert.row_count("u", u))
    if y_start is None and not own.needs_past:
        return one_step(model, inputs)
    y_start = np.zeros((0, own.outputs.inputs)) if y_start is None else y_start
    y = own.outputs.check(y_start, "y_start")
    if len(y) > len(inputs):
        raise ValueError(
            f"y_start has {len(y)} rows and u {len(inputs)}: they begin at the same time"
        )
    return _run(model, inputs, y, with_start=True)


@standard_promotion
def forecast(model: Fitted, y: Table, steps: int, u: Table | None = None) -> Array:
    """The `steps` values that follow y. It raises as `simulate` does.

    Args:
        model: A model of a series.
        y: The series so far.
        steps: How many values to forecast.
        u: Inputs that begin with y and go on for `steps` more rows, less the model's delay. If
            the model reads only the present input, those `steps` rows alone will do.

    Returns:
        The forecast, with `steps` rows.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> print(np.asarray(forecast(model, y[:1], 2), float).round(1))
    [0.9 0.8]
    """
    return _run(model, *forecast_tables(leading(model), y, steps, u), with_start=False)


def forecast_tables(
    own: SeriesModel, y: Table, steps: int, u: Table | None
) -> tuple[Values, Values]:
    """The arguments of `forecast` as tables: u through the last of the `steps`, and y."""
    checks.count("steps", steps)
    past = own.outputs.check(y, "y")
    rows, ages = len(past) + steps, own.input_ages
    checks.size(f"steps={steps:,}", rows * (len(ages) * own.schema.inputs + 1), "forecast fewer")
    inputs = reading.table("u", u, own.schema, rows)
    only_future = len(inputs) == steps and ages.stop <= 1
    if not only_future and not rows - ages.start <= len(inputs) <= rows:
        raise ValueError(
            f"u has {len(inputs)} rows: give the {len(past)} rows of y's time and the next {steps}"
        )
    if not own.outputs.is_row(y):
        if only_future:
            timeline.require_sequel(u, y)
        else:
            frames.require_same_rows(u=u, y=y)
    padding = (len(past), 0) if only_future else (0, rows - len(inputs))
    inputs = checks.array_namespace(inputs).pad(inputs, (padding, (0, 0)), constant_values=np.nan)
    return inputs, past


def ahead(model: Fitted, u: Array, y: Array, steps: int, hold: bool = False) -> Array:
    """`SeriesModel.ahead` on checked tables, shaped like y."""
    exact = checks.traced(model) or not all(map(sizes.worth_padding, (u, y)))
    tables = (u, y) if exact else sizes.padded((u, y), np.nan)
    return sizes.unpadded(_ahead(model, *tables, steps if steps > 1 else None, hold), len(y))


@jax.jit(static_argnums=4)
def _ahead(model: Fitted, u: Array, y: Array, steps: int | None, hold: bool) -> Array:
    u, y = promoted(model, u, y)
    lead = 1 if steps is None else steps
    return leading(model).schema.shaped(mean(lambda one: one.ahead(u, y, lead, hold), model))


def _run(model: Fitted, u: Values, y: Values, with_start: bool) -> Array:
    """The free run over the rows of u that follow y, shaped like y, and after it `with_start`."""
    own, steps = leading(model), len(u) - len(y)
    own.require_start(u, y)
    if checks.traced(model, u, y):
        run = _continued(model, u, y, steps)
    else:
        inputs, past = own.shortened(np.asarray(u), np.asarray(y))
        inputs = sizes.padded(inputs, np.nan, len(past) + sizes.size_class(steps))
        run = _continued(model, inputs, past, steps)
    xp = checks.array_namespace(run)  # it is also traced if `jit` closes over all the arguments
    run = xp.asarray(run)[:steps]
    whole = own.schema.shaped(xp.concatenate([y, run], dtype=run.dtype) if with_start else run)
    if checks.traced(run):
        return whole
    if (lost := ~present(run)).any():
        raise DivergenceError(
            f"the free run diverged after {lost.argmax()} steps: train the model with horizon=, "
            "or keep u within the range of training",
            jax.device_put(whole),
        )
    return jax.device_put(whole)


@jax.jit
def _continued(model: Fitted, u: Array, y: Array, steps: Array) -> Array:
    u, y = promoted(model, u, y)
    return mean(lambda one: one.continued(u, y, steps), model)


def promoted(model: Fitted, u: Array, y: Array) -> tuple[Array, Array]:
    """u and y in the widest precision among theirs and the model's."""
    dtype = jnp.result_type(leading(model).dtype, u, y)
    return u.astype(dtype), y.astype(dtype)
