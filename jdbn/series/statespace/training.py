"""Training a state-space model on free runs, in rounds of growing horizon.

A round runs the Kalman filter for the first state of each run, judges the model that it was given,
and then takes a few Levenberg-Marquardt steps.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import progress
from jdbn.core.numerics import average, ceil_div
from jdbn.core.tree import all_finite, select
from jdbn.core.types import Scalar
from jdbn.data.dataset import Data
from jdbn.dbn.finetune.damped import FIRST_DAMPING
from jdbn.dbn.finetune.lm import LM
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.series import runs, sensitivities
from jdbn.series.statespace import kalman
from jdbn.series.statespace.dynamics import Dynamics
from jdbn.series.statespace.problem import Free, Inputs, StateRuns

_SHORTEST = 8  # of the horizons: shorter runs tell little of a plant's dynamics
_WARM = 50  # the most measured rows that start a run, and as many as benchmarks customarily give
_WARM_SHARE = 40  # in a short record, they are at most its length over this
_CLEARLY = 0.95  # of the linear model's error, which the network must beat
_CHANCE = 1.5  # or if rows are few, by two standard errors of a log RMSE: this over their root
_GAIN_MARGIN = 2.0  # a tuned gain is dropped only if it spoils the first states of free runs
_PRIOR = 3.0  # the penalty is this times the squared error, and its `redundancy`
_REDUNDANCY = 3.0  # at most: more would count an unfinished model's misfit as noise, and flatten it
# The penalty follows the squared error, which at first is mostly misfit. So it has a ceiling: this
# share of the linear model's one-step variance, times this factor for each round.
_CEILING, _RISE = 1e-3, 1.5
_LEAST_VARIANCE = 3e-6  # a finely sampled plant has next to none, yet its runs can overfit
_MOST_DAMPING = 1e3  # that a round hands on: with a new filter, a stalled descent may move again


class Round(NamedTuple):
    """One line of the plan."""

    horizon: float  # as a share of the whole one; zero is one step ahead
    free: Free = Free()  # with nothing free, the round only judges
    margin: float = 0.0  # the given model becomes the best if it errs less than this times the best
    resumes: bool = False  # whether it starts from the best model
    refits: bool = False  # whether the validation rows join in


def _plan(one_step: bool) -> list[Round]:
    """The linear model, the network on ever longer runs, the gain, and all the rows."""
    whole = 0.0 if one_step else 1.0
    linear, every = Free(True, False, one_step), Free(True, True, one_step)
    return [
        Round(whole, linear, np.inf),
        Round(whole, margin=1),
        Round(whole / 64, every, resumes=True),
        *(Round(whole / part, every) for part in (64, 16, 16, 4, 4)),
        *[Round(whole, every, 1)] * 10,
        Round(whole, margin=1),
        Round(0.0, Free(gain=True), resumes=True),
        Round(whole, margin=_GAIN_MARGIN),
        Round(whole, every, np.inf, resumes=True, refits=True),
        Round(whole, every, 1, refits=True),
        Round(whole, margin=1, refits=True),
    ]


class Candidate(NamedTuple):
    """A model, its error when it was last judged, and whether its network is still unused."""

    model: Dynamics
    error: Array
    linear: Array


class _Progress(NamedTuple):
    now: Candidate
    best: Candidate
    line: Dynamics  # the best linear model so far, which anchors the skip path
    damping: Array
    score: Array  # the best model's error before the validation rows joined in
    errors: Array  # its errors one step ahead, or NaN


class Trained(NamedTuple):
    """The best model, its held-out errors one step ahead, and how the descent went."""

    best: Candidate
    errors: Array
    info: TuneInfo


class Schedule(NamedTuple):
    """The settings of training. The record is cut into lanes, which run side by side."""

    horizon: int | None
    lane: int
    steps: int
    penalty: Scalar


def trained(first: Dynamics, data: Data, starts: Array, schedule: Schedule) -> Trained:
    """Train `first` on scaled `data` with NaN in its gaps, whose records begin at the `starts`."""
    plan = _plan(schedule.horizon is None)
    descends = np.array([any(one.free) for one in plan])
    steps = ceil_div(schedule.steps, int(descends.sum()))
    rounds = jax.tree.map(lambda *values: np.array(values), *plan)
    continues = rounds.horizon == np.roll(rounds.horizon, 1)

    variance = jnp.maximum(first.noise.mean(), _LEAST_VARIANCE)

    def advance(last: _Progress, now: tuple[Round, Array, Array]) -> tuple[_Progress, Array]:
        one, index, continues = now
        last = last._replace(damping=jnp.where(continues, last.damping, FIRST_DAMPING))
        ceiling = _CEILING * variance * _RISE ** (index - 1).astype(data.y.dtype)
        with progress.hidden():
            result = _round(last, one, data, starts, schedule._replace(steps=steps), ceiling)
        progress.tick("rounds of free runs", index + 1, len(plan))
        return result

    worst, damping = jnp.array([jnp.inf, FIRST_DAMPING], data.y.dtype)
    start = Candidate(first, worst, jnp.array(True))
    last = _Progress(start, start, first, damping, worst, jnp.zeros_like(data.y))
    last, curves = lax.scan(advance, last, (rounds, jnp.arange(len(plan)), continues))
    train, validation, objective = curves[descends].swapaxes(0, 1).reshape(3, -1)
    ok, count = all_finite((last.best.model, last.score)), jnp.array(len(train))
    info = TuneInfo(ok, last.score, train, validation, objective, count)
    return Trained(last.best, last.errors, info)


def _round(
    last: _Progress, one: Round, data: Data, starts: Array, schedule: Schedule, ceiling: Array
) -> tuple[_Progress, Array]:
    """The progress after one round, and its training and validation errors and objective."""
    now = select(one.resumes, last.best, last.now)
    data, inputs, outputs = _cut(now.model, one, data, starts, schedule)
    now = now._replace(error=jnp.nan_to_num(data.error(outputs), nan=jnp.inf, posinf=jnp.inf))
    clearly = jnp.minimum(jnp.exp(-_CHANCE / jnp.sqrt((data.eval_weights > 0).sum())), _CLEARLY)
    margin = one.margin * jnp.where(last.best.linear & ~now.linear, clearly, 1)
    wins = jnp.isinf(margin) | (now.error < margin * last.best.error)
    best = select(wins, now, last.best)
    line = select(best.linear, best.model, last.line)

    # The gain starts as the filter's mean one, which is stable even if the model's own is not.
    settled = ~inputs.warming & ~jnp.isnan(inputs.row.y).any(2)
    gain = average(lax.collapse(inputs.gain, 0, 2), settled.ravel())
    model = replace(now.model, gain=jnp.where(one.free.gain & settled.any(), gain, now.model.gain))

    free = one.free._replace(network=one.free.network & ~(one.refits & best.linear))
    errors = outputs - data.y
    noise = average(errors**2, data.weights).mean()
    noise = jnp.fmin(noise, jnp.where(free.network, ceiling, 1))
    penalty = _PRIOR * schedule.penalty * noise
    penalty *= sensitivities.redundancy(errors, data.weights, _REDUNDANCY)
    lm = LM(schedule.steps, cast(float, penalty), evidence=False, patience=schedule.steps)

    def descended() -> tuple[Dynamics, Array, Array, Array]:
        problem = StateRuns(model, line, data, inputs, free)
        tuned, info = lm.solve(problem, problem.equations, last.damping, stops=False)
        curves = jnp.stack([info.train_error, info.validation_error, info.objective])
        outputs, damping = cast(tuple[Array, Array], (info.outputs, info.damping))
        return cast(Dynamics, tuned).stabilised(), outputs, damping, curves

    unchanged = model, outputs, last.damping, jnp.zeros((3, schedule.steps), outputs.dtype)
    model, outputs, damping, curves = lax.cond(jnp.stack(free).any(), descended, lambda: unchanged)
    # A model that the filter lost, or that the descent broke, gives way to the best one.
    tuned = now._replace(model=model, linear=now.linear & ~(free.network & bool(model.units)))
    now = select(jnp.isfinite(now.error) & all_finite(model), tuned, best)
    scored = (data.weights + data.validation)[:, None] > 0
    errors = jnp.where(
        free.gain & ~free.linear, jnp.where(scored, data.y - outputs, jnp.nan), last.errors
    )
    score = jnp.where(one.refits, last.score, best.error)
    return _Progress(now, best, line, jnp.minimum(damping, _MOST_DAMPING), score, errors), curves


def _cut(
    model: Dynamics, one: Round, data: Data, starts: Array, schedule: Schedule
) -> tuple[Data, Inputs, Array]:
    """The record as runs of this round's horizon: its scored rows, their inputs and outputs.

    The filter reads the first values of y in a run, and the rest are scored.
    """
    used, whole = data.refit_weights > 0, schedule.horizon or 0
    length = used.sum() // jnp.maximum((starts & used).sum(), 1)  # of a record, on average
    longest = jnp.minimum(length // _WARM_SHARE, _WARM)
    horizon = jnp.maximum(jnp.asarray(one.horizon * whole, int), min(_SHORTEST, whole))
    horizon = jnp.where(one.horizon > 0, horizon, len(used))
    warm = jnp.maximum(jnp.minimum(horizon, longest), model.least_rows)

    joins = one.refits & (data.validation_fraction is not None)
    weights, held = jnp.where(joins, data.refit_weights, data.weights), data.validation * ~joins
    # No run carries a validation row's y into the training rows that follow it.
    latest = [lax.cummax(jnp.where(w > 0, jnp.arange(len(w)), -1)) for w in (held, weights)]
    returning = (weights > 0) & jnp.roll(latest[0] > latest[1], 1)
    breaks = starts | returning | (jnp.arange(len(used)) % schedule.lane == 0)
    rows, count = kalman.rows_of(data.x, data.y, breaks)
    phase = count % (warm + horizon)
    scored = phase >= warm
    hidden = scored & (one.horizon > 0)
    rows = kalman.Row(rows.u, jnp.where(hidden[:, None], jnp.nan, rows.y), phase == 0)

    rows, warming = runs.windows((rows, ~scored), schedule.lane)
    states, trace = jax.vmap(partial(kalman.smoothed, model), 1, 1)(rows)
    data = replace(
        data,
        y=jnp.nan_to_num(data.y),
        weights=weights * scored,
        validation=held * scored,
        validation_fraction=None,
    )
    inputs = Inputs(rows, warming, states, trace.gain, trace.closed)
    return data, inputs, runs.rejoined(trace.y, len(used))
