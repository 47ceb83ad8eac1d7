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
_UPSET_STEPS = 200  # of each run from an upset: half to recover, and half to be judged
_UPSET_SHARE = 0.2  # its weight: the linear model then takes over only if it errs by under 0.36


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

        runs = _both_runs(model, record.x, record.y, weights, _STEPS)
        errors = _relative_errors(runs, record.y, weights)
        if record.y.shape[1] > 1:
            upset = _after_upsets(model, record, weights)
            errors = jnp.sqrt((1 - _UPSET_SHARE) * errors**2 + _UPSET_SHARE * upset**2)
    own, theirs = errors
    # Where the linear model cannot follow the record either, long runs tell nothing.
    failed = (theirs < _SIMULATES) & ~(own <= _HEAD_START * theirs)
    scored = table.eval_weights if table.validation_fraction is None else weights
    error = record.error(jnp.where(failed, runs[1], runs[0]), scored)
    return replace(model, fallback=failed.astype(x.dtype), follower=follower), error


def _both_runs(model: NARXModel, u: Array, y: Array, weights: Array, steps: int) -> Array:
    """The free runs of the learner and of the linear model, stacked."""

    def run(fallback: Array) -> Array:
        return replace(model, fallback=fallback).in_windows(u, y, weights > 0, steps)

    return jax.vmap(run)(jnp.array([0, 1], y.dtype))


def _relative_errors(runs: Array, y: Array, weights: Array) -> Array:
    """Each run's RMSE as a share of y's spread, averaged over the outputs."""
    spread = deviation(y - average(y, weights), weights)
    return (jax.vmap(deviation, (0, None))(runs - y, weights) * reciprocal(spread)).mean(1)


def _after_upsets(model: NARXModel, record: Record, weights: Array) -> Array:
    """Both models' errors, at most one, long after starting each output from a different time.

    Outputs move together in training. A learner may have a false attractor where they do not, which
    a new record can fall into although the training record never does.
    """
    rows, outputs = record.y.shape
    time = jnp.arange(rows)
    shifts = record.length // (outputs + 1) * jnp.arange(1, outputs + 1)
    mixed = jnp.take_along_axis(record.y, (time[:, None] - shifts) % record.length, 0)
    mixed = jnp.where(jnp.isnan(mixed + record.y), record.y, mixed)
    runs = _both_runs(model, record.x, mixed, weights, _UPSET_STEPS)
    late = weights * (time % _UPSET_STEPS >= _UPSET_STEPS // 2)
    return jnp.where(late.any(), jnp.fmin(_relative_errors(runs, record.y, late), 1), 0)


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
        shifted = past_y + model.span.undo(edge) - model.lags.picked(past_y)[:, :1]
        predicted = model.summed(model.tables(past_u, shifted[None]))
        return deviation(predicted.reshape(table.y.shape) - table.y, table.refit_weights)

    return lax.map(error, jnp.array([-0.5, 0.5], past_y.dtype))
