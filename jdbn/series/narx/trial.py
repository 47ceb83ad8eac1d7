"""Trials of a fitted learner beside the linear model of the same lags, which stands in for it.

A learner is fitted one step ahead, within the range of training. That tells neither how it fares at
other levels, nor on its own outputs.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import average, deviation, reciprocal
from jdbn.data import scaling
from jdbn.learners import linear
from jdbn.learners.leverage import WIDEST
from jdbn.learners.network import Layer
from jdbn.learners.recursive import Follower
from jdbn.series.narx.model import NARXModel
from jdbn.series.narx.table import LagTable
from jdbn.series.record import Record

_STEPS = 1000  # of each run: many times the memory of a plant that a few lags can model
_CLEARLY = 0.95  # a learner that is itself linear ties with the linear model
_SIMULATES = 0.8  # of y's spread; a run that decays to the mean of a chaotic series scores one
_HEAD_START = 1.25  # the learner is the better guess over a few steps, so it is kept in a near tie


@jax.jit
def tried(model: NARXModel, record: Record, table: LagTable) -> tuple[NARXModel, Array]:
    """The model with its `linear`, `wanders` and `fallback`, and the error of its free runs.

    That is on the validation rows if the caller named any, or else on every row.
    """
    weights = table.weights + table.validation
    pasts = model.pasts(record.x, record.y)
    past_u, past_y = (jnp.where(weights[:, None, None] > 0, past, 0) for past in pasts)
    with jax.default_matmul_precision("highest"):
        x = model.lags.differenced(past_u, past_y)
        line = _linear_model(x, table)
        follower = Follower.start(line, x, table.refit_weights) if x.shape[1] <= WIDEST else None
        bar = _CLEARLY * deviation(line(x) - table.y, table.refit_weights)
        wanders = _at_edges(model, past_u, past_y, table) < bar
        model = replace(model, linear=line, wanders=wanders.all().astype(x.dtype))

        def run(fallback: Array) -> Array:
            own = replace(model, fallback=fallback)
            return own.in_windows(record.x, record.y, weights > 0, _STEPS)

        runs = jax.vmap(run)(jnp.array([0, 1], x.dtype))
    spread = deviation(record.y - average(record.y, weights), weights)
    own, theirs = (
        jax.vmap(deviation, (0, None))(runs - record.y, weights) * reciprocal(spread)
    ).mean(1)
    # Where the linear model cannot follow the record either, long runs tell nothing.
    failed = (theirs < _SIMULATES) & ~(own <= _HEAD_START * theirs)
    scored = table.eval_weights if table.validation_fraction is None else weights
    error = record.error(jnp.where(failed, runs[1], runs[0]), scored)
    return replace(model, fallback=failed.astype(x.dtype), follower=follower), error


def _linear_model(x: Array, table: LagTable) -> Layer:
    """The linear model under the learner's loss, which needs targets of unit spread."""
    loss, weights = table.loss.base, table.refit_weights
    if loss.quadratic:
        return linear.ridge(x, table.y, weights)
    scaler = scaling.standard_with_tails(table.y, weights > 0)
    line = linear.linear_model(x, scaler.apply(table.y), weights, loss)
    return Layer(line.w * scaler.scale, scaler.undo(line.b))


def _at_edges(model: NARXModel, past_u: Array, past_y: Array, table: LagTable) -> Array:
    """The learner's error in each output, with all rows shifted to either edge of y's range."""

    def error(edge: Array) -> Array:
        shifted = past_y + model.span.undo(edge) - past_y[:, :1]
        predicted = model.summed(model.tables(past_u, shifted[None]))
        return deviation(predicted.reshape(table.y.shape) - table.y, table.refit_weights)

    return lax.map(error, jnp.array([-0.5, 0.5], past_y.dtype))
