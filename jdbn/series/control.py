"""A model of a series one row at a time, for control loops, filters and linear analysis."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import parallel
from jdbn.core import checks
from jdbn.core.numerics import by_row
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table, Values
from jdbn.data import convert, frames
from jdbn.many.ensemble import EnsembleModel
from jdbn.series import reading
from jdbn.series.model import stepping
from jdbn.series.predict import Fitted, promoted
from jdbn.series.reading import SeriesSchema

_ANY_PAST = 4096  # rows of the past that is traced, never computed, to find the size of a state


@standard_promotion
def start(model: Fitted, u_past: Table | None, y_past: Table | None) -> Array:
    """The state from which `step` predicts the row after this past.

    Args:
        model: A model of a series, or an ensemble of them.
        u_past: The inputs so far, or None if the model has none.
        y_past: The outputs of the same rows. A soft sensor needs none.

    Returns:
        The state, one flat vector. That of an ensemble joins those of its members.

    Raises:
        ValueError: The past is too short, or has a gap that the model would read.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> start(model, None, [1.0, 0.5]).tolist()
    [0.5]
    """
    own = stepping(model)
    if y_past is None and own.needs_past:
        raise ValueError("y_past is None, but the model reads its past values: give them")
    y = None if y_past is None else own.outputs.check(y_past, "y_past")
    if u_past is not None and own.schema.inputs:
        u = own.schema.check(u_past, "u_past")
    elif u_past is None and y is None:  # a soft sensor of the present input alone has no past
        u = np.zeros((0, own.schema.inputs), np.float32)
    else:
        u = reading.table("u_past", u_past, own.schema, 0 if y is None else len(y))
    y = np.full((len(u), own.outputs.inputs), np.nan, np.float32) if y is None else y
    if len(u) != len(y):
        raise ValueError(
            f"u_past has {len(u)} rows and y_past {len(y)}: give the same rows of both"
        )
    if len(y) > 1:  # a single row of a frame is labelled by its columns
        frames.require_same_rows(u_past=u_past, y_past=y_past)
    # Over so many steps, a run reads every value of the past that it ever will.
    own.require_start(checks.array_namespace(u).pad(u, ((0, len(y) + 1), (0, 0))), y)
    if not checks.traced(model, u, y):
        u, y = own.shortened(np.asarray(u), np.asarray(y))
    return _start(model, u, y)


@standard_promotion
def step(
    model: Fitted, state: Array, u_now: Table | None, y: Table | None = None
) -> tuple[Array, Array]:
    """Predict one row, and advance the state. It is pure, and differentiable in every argument.

    Repeated calls give `simulate`, or with `y`, `one_step`.

    A `NARX` whose `fallback` is one uses the learner for a step with a measurement. With none it
    uses the linear model, as `linearise` does. NaN in `u_now` gives NaN wherever it is read. Under
    a transformation, categorical inputs must already be encoded.

    Args:
        model: A model of a series, or an ensemble of them.
        state: From `start`, or from the last `step`.
        u_now: This row's inputs, or None if the model has none.
        y: This row's measured outputs, which correct the next state. NaN marks any that are
            missing.

    Returns:
        The next state, and the prediction of this row, shaped like a row of y.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> state, y_now = step(model, start(model, None, [1.0]), None)
    >>> round(float(y_now), 1)
    0.9
    """
    own = stepping(model)
    measured = None if y is None else _row("y", y, own.outputs)
    return _step(model, _vector(state), _row("u_now", u_now, own.schema), measured)


@standard_promotion
def linearise(
    model: Fitted, state: Array, u_now: Table | None
) -> tuple[Array, Array, Array, Array]:
    """The Jacobians of `step`: `δstate' = a δstate + b δu` and `δy = c δstate + d δu`.

    Args:
        model: A model of a series, or an ensemble of them.
        state: The state to linearise at.
        u_now: The inputs to linearise at, or None if the model has none.

    Returns:
        a, b, c and d, each a matrix even with one input or output. The eigenvalues of a are the
        poles.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=1))
    >>> a, b, c, d = linearise(model, start(model, None, [0.5]), None)
    >>> round(float(a[0, 0]), 1), b.shape
    (0.9, (1, 0))
    """
    return _linearise(model, _vector(state), _row("u_now", u_now, stepping(model).schema))


def _row(name: str, value: Table | None, schema: SeriesSchema) -> Values:
    """One row of u or of y, as a table."""
    if value is None or not schema.inputs:
        return reading.table(name, value, schema, 1)
    table = schema.check(value, name)
    if len(table) != 1:
        raise ValueError(f"{name} has {len(table)} rows: give one, of {schema.inputs} column(s)")
    return table


def _vector(state: Any) -> Values:
    if isinstance(state, tuple) and len(state) == 2 and np.ndim(state[0]):
        raise ValueError("state is a pair: step returns (state, y_now)")
    return state if isinstance(state, Array) else convert.numeric("state", state)


@jax.jit
def _start(model: Fitted, u: Array, y: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return _state_after(model, *promoted(model, u, y))


@jax.jit
def _step(model: Fitted, state: Array, u: Array, y: Array | None) -> tuple[Array, Array]:
    state, predicted = _advance(model, *_checked(model, state, u), y)
    return state, stepping(model).schema.shaped(predicted)


@jax.jit
def _linearise(model: Fitted, state: Array, u: Array) -> tuple[Array, Array, Array, Array]:
    (a, b), (c, d) = jax.jacfwd(partial(_advance, model), (0, 1))(*_checked(model, state, u))
    return a, b, c, d


def _checked(model: Fitted, state: Array, u: Array) -> tuple[Array, Array]:
    """The state and the row of u. u does not widen the state, which may be a `scan`'s carry."""
    if state.shape != (size := _size(model),):
        raise ValueError(
            f"state has shape {state.shape}, but this model's is ({size},): get one from "
            "jdbn.series.start, and use jax.vmap for many"
        )
    dtype = jnp.result_type(stepping(model).dtype, state)
    return state.astype(dtype), u[0].astype(dtype)


def _advance(model: Fitted, state: Array, u: Array, y: Array | None = None) -> tuple[Array, Array]:
    measured = jnp.full(stepping(model).outputs.inputs, jnp.nan) if y is None else y[0]
    with jax.default_matmul_precision("highest"):
        return _stepped(model, state, u, measured.astype(state.dtype))


def _size(model: Fitted) -> int:
    """The length of the model's state."""
    own = stepping(model)
    past = (jax.ShapeDtypeStruct((_ANY_PAST, s.inputs), "f") for s in (own.schema, own.outputs))
    return _start.eval_shape(model, *past).size


def _state_after(model: Any, u: Array, y: Array) -> Array:
    """`SteppingModel.state_after`, for an ensemble too."""
    if not isinstance(model, EnsembleModel):
        return model.state_after(u, y)
    each = jax.vmap(lambda member: _state_after(member, u, y))
    return _joined([each(group) for group in model.members.groups], model.votes)


def _stepped(model: Any, state: Array, u: Array, y: Array) -> tuple[Array, Array]:
    """`SteppingModel.stepped`, for an ensemble too, whose members each follow their own run."""
    if not isinstance(model, EnsembleModel):
        return model.stepped(state, u, y)
    each, results = jax.vmap(lambda member, own: _stepped(member, own, u, y)), []
    for group in model.members.groups:
        members = parallel.Members.of(group)
        count, size = len(members), _size(members[0])
        own, state = jnp.split(state, [count * size])
        results.append(each(group, own.reshape(count, size)))
    states, predictions = zip(*results, strict=True)
    return _joined(list(states), model.votes), model.combined(jnp.concatenate(predictions))


def _joined(groups: list[Array], votes: Array) -> Array:
    """The members' states as one vector. A failed member's is zero, where it might be NaN."""
    own = jnp.split(votes, np.cumsum([len(group) for group in groups[:-1]], dtype=int))
    pairs = zip(groups, own, strict=True)
    return jnp.concatenate([jnp.where(by_row(v, g) > 0, g, 0).ravel() for g, v in pairs])
