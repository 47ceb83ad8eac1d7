"""What users do with a model of a series: predict one step, simulate, and forecast."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.data import convert, frames
from jdbn.series import reading, timeline
from jdbn.series.narx.lags import present
from jdbn.series.narx.model import leading, mean


class DivergenceError(checks.FitError):
    """A free run blew up. `run` holds it, with NaN from there on."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


@standard_promotion
def one_step(model: Any, u: Any, y: Any = None) -> Any:
    """Predict each row of y from the rows before it, and from u; NaN where the lags do not exist.

    A list of records gives a list. A soft sensor needs no y.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> print(np.asarray(one_step(model, None, y)[:3], float).round(1))
    [nan 0.9 0.8]
    """
    own = leading(model)
    if y is None and own.lags.reads_y:
        raise ValueError("y is None, but the model reads its past values: give y, or use simulate")
    results = []
    for inputs, outputs in reading.records(u, y):
        if outputs is None:
            outputs = np.full((convert.row_count("u", inputs), own.outputs.inputs), np.nan, "f")
        tables = reading.aligned(inputs, outputs, (own.schema, own.outputs))
        results.append(ahead(model, *tables, 1))
    return results if reading.several(u if y is None else y) else results[0]


@standard_promotion
def simulate(model: Any, u: Any, y_start: Any = None) -> Array:
    """The free run over the rows of u: it begins with `y_start`, and then reads its own outputs.

    It is differentiable in u, `y_start` and the model.

    Raises:
        DivergenceError: The run left a thousand times the range of y. Under a transformation it
            is NaN from there on instead.
    """
    own = leading(model)
    if u is None:
        raise ValueError("u is None: for a model with no inputs, use jdbn.series.forecast")
    if y_start is not None and not own.outputs.is_row(y_start):
        frames.require_same_rows(u=u, y_start=y_start)
    u = reading.table("u", u, own.schema, convert.row_count("u", u))
    if y_start is None and not own.lags.reads_y:
        return one_step(model, u)
    y_start = np.zeros((0, own.outputs.inputs)) if y_start is None else y_start
    y = own.outputs.check(y_start, "y_start")
    if len(y) > len(u):
        raise ValueError(f"y_start has {len(y)} rows and u {len(u)}: they begin at the same time")
    return _run(model, u, y, 0)


@standard_promotion
def forecast(model: Any, y: Any, steps: int, u: Any = None) -> Array:
    """The `steps` values that follow y. It raises as `simulate` does.

    Args:
        u: Inputs that begin with y and go on for `steps` more rows, less the model's delay. If
            the model reads only the present input, those `steps` rows alone will do.
    """
    own = leading(model)
    checks.count("steps", steps)
    given, y = (u, y), own.outputs.check(y, "y")
    rows = len(y) + steps
    checks.size(f"steps={steps:,}", rows * (own.lags.u * own.schema.inputs + 1), "forecast fewer")
    u = reading.table("u", u, own.schema, rows)
    only_future = len(u) == steps and own.lags.u + own.lags.delay <= 1
    if not only_future and not rows - own.lags.delay <= len(u) <= rows:
        raise ValueError(
            f"u has {len(u)} rows: give the {len(y)} rows of y's time and the next {steps}"
        )
    if not own.outputs.is_row(given[1]):
        if only_future:
            timeline.require_sequel(*given)
        else:
            frames.require_same_rows(u=given[0], y=given[1])
    padding = (len(y), 0) if only_future else (0, rows - len(u))
    u = checks.array_namespace(u).pad(u, (padding, (0, 0)), constant_values=np.nan)
    return _run(model, u, y, len(y))


@jax.jit(static_argnums=(3, 4))
def ahead(model: Any, u: Array, y: Array, steps: int, hold: bool = False) -> Array:
    """`NARXModel.ahead` on checked tables, shaped like y."""
    u, y = _promoted(model, u, y)
    return leading(model).schema.shaped(mean(lambda one: one.ahead(u, y, steps, hold), model))


def _run(model: Any, u: Any, y: Any, first: int) -> Array:
    """Rows from `first` on of the free run that follows y."""
    lags = leading(model).lags
    if checks.traced(lags):  # only the data can tell how many of a padded model's lags are real
        return _continued(model, u, y, first)
    lags = jax.tree.map(lambda real: np.max(real.reshape(-1, 2), 0), jax.device_get(lags))
    # Gaps in traced values cannot be seen, but too few rows can.
    inputs, outputs = (np.zeros(a.shape) if checks.traced(a) else np.asarray(a) for a in (u, y))
    rows = len(u) if np.isnan(inputs).any() else min(len(y) + 1, len(u))  # or only one can fail
    missing = ~lags.complete(inputs[:rows], np.pad(outputs, ((0, rows - len(y)), (0, 0))))[len(y) :]
    if missing.any():
        raise ValueError(
            f"row {len(y) + missing.argmax()} lacks some of its lags: a free run needs at least "
            f"{lags.reach} starting values of y, and no NaN in the last of them or in u"
        )
    run = _continued(model, u, y, first)
    if checks.traced(run):
        return run
    lost = ~present(np.reshape(np.asarray(run), (len(run), -1)))[len(y) - first :]
    if lost.any():
        raise DivergenceError(
            f"the free run diverged after {lost.argmax()} steps: train the model with horizon=, "
            "or keep u within the range of training",
            run,
        )
    return run


@jax.jit(static_argnums=3)
def _continued(model: Any, u: Array, y: Array, first: int) -> Array:
    u, y = _promoted(model, u, y)
    run = jnp.concatenate([y, mean(lambda one: one.continued(u, y), model)])
    return leading(model).schema.shaped(run[first:])


def _promoted(model: Any, u: Array, y: Array) -> tuple[Array, Array]:
    dtype = jnp.result_type(leading(model).span.centre, u, y)
    return u.astype(dtype), y.astype(dtype)
