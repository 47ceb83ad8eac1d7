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
_PRIOR = 3.0  # the penalty is this times the squared error, and its `redundancy`
_REDUNDANCY = 3.0  # at most: more would count an unfinished model's misfit as noise, and flatten it
# The penalty follows the squared error, which at first is mostly misfit. So it has a ceiling: this
# share of the linear model's one-step variance, times this factor for each round.
_CEILING, _RISE = 1e-3, 1.5
_MOST_DAMPING = 1e3  # that a round hands on: with a new filter, a stalled descent may move again


class Round(NamedTuple):
    """One line of the plan."""

    horizon: float  # as a share of the whole one; zero is one step ahead
    free: Free = Free()  # with nothing free, the round only judges
    judges: bool = False  # whether the model that it is given competes with the best so far
    resets: bool = False  # whether that model becomes the best, whatever its error
    resumes: bool = False  # whether it starts from the best model
    refits: bool = False  # whether the validation rows join in


def _plan(one_step: bool) -> list[Round]:
    """The linear model, the network on ever longer runs, the gain, and all the rows."""
    whole = 0.0 if one_step else 1.0
    linear, every = Free(True, False, one_step), Free(True, True, one_step)
    return [
        Round(whole, linear, resets=True),
        Round(whole, judges=True),
        Round(whole / 64, every, resumes=True),
        *(Round(whole / part, every) for part in (64, 16, 16, 4, 4)),
        *[Round(whole, every, judges=True)] * 10,
        Round(whole, judges=True),
        Round(0.0, Free(gain=True), resumes=True),
        Round(whole, every, resets=True, refits=True),
        Round(whole, every, judges=True, refits=True),
        Round(whole, judges=True, refits=True),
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

    def advance(last: _Progress, now: tuple[Round, Array, Array]) -> tuple[_Progress, TuneInfo]:
        one, index, continues = now
        last = last._replace(damping=jnp.where(continues, last.damping, FIRST_DAMPING))
        ceiling = _CEILING * first.noise.mean() * _RISE ** (index - 1).astype(data.y.dtype)
        with progress.hidden():
            result = _round(last, one, data, starts, schedule._replace(steps=steps), ceiling)
        progress.tick("rounds of free runs", index + 1, len(plan))
        return result

    worst, damping = jnp.array([jnp.inf, FIRST_DAMPING], data.y.dtype)
    start = Candidate(first, worst, jnp.array(True))
    last = _Progress(start, start, first, damping, worst, jnp.zeros_like(data.y))
    last, infos = lax.scan(advance, last, (rounds, jnp.arange(len(plan)), continues))
    curves = (
        curve[descends].ravel()
        for curve in (infos.train_error, infos.validation_error, infos.objective)
    )
    ok = all_finite((last.best, last.score))
    return Trained(last.best, last.errors, TuneInfo(ok, last.score, *curves, infos.best.sum()))


def _round(
    last: _Progress, one: Round, data: Data, starts: Array, schedule: Schedule, ceiling: Array
) -> tuple[_Progress, TuneInfo]:
    now = select(one.resumes | ~all_finite(last.now.model), last.best, last.now)
    data, inputs, outputs = _cut(now.model, one, data, starts, schedule)
    now = now._replace(error=jnp.nan_to_num(data.error(outputs), nan=jnp.inf, posinf=jnp.inf))
    bar = last.best.error * jnp.where(last.best.linear & ~now.linear, _CLEARLY, 1)
    best = select(one.resets | (one.judges & (now.error < bar)), now, last.best)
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
    lm = LM(schedule.steps, penalty, evidence=False, patience=schedule.steps)

    def descended() -> tuple[Dynamics, TuneInfo]:
        problem = StateRuns(model, line, data, inputs, free)
        tuned, info = lm.solve(problem, problem.equations, last.damping, stops=False)
        return cast(Dynamics, tuned).stabilised(), info

    def skipped() -> tuple[Dynamics, TuneInfo]:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(descended)[1])
        return model, replace(blank, damping=last.damping)

    model, info = lax.cond(jnp.stack(one.free).any(), descended, skipped)
    # A model that the filter lost, or that the descent broke, gives way to the best one.
    tuned = now._replace(model=model, linear=now.linear & ~(free.network & bool(model.units)))
    now = select(jnp.isfinite(now.error) & all_finite(model), tuned, best)
    one_step = jnp.where(
        (data.weights + data.validation)[:, None] > 0, data.y - info.outputs, jnp.nan
    )
    errors = jnp.where(free.gain & ~free.linear, one_step, last.errors)
    score = jnp.where(one.refits, last.score, best.error)
    damping = jnp.minimum(info.damping, _MOST_DAMPING)
    return _Progress(now, best, line, damping, score, errors), replace(info, outputs=None)


def _cut(
    model: Dynamics, one: Round, data: Data, starts: Array, schedule: Schedule
) -> tuple[Data, Inputs, Array]:
    """The record as runs of this round's horizon: its scored rows, their inputs and outputs.

    The filter reads the first values of y in a run, and the rest are scored.
    """
    used, whole = data.refit_weights > 0, schedule.horizon or 0
    longest = jnp.minimum(
        used.sum() // (_WARM_SHARE * jnp.maximum((starts & used).sum(), 1)), _WARM
    ).astype(int)
    horizon = jnp.maximum((one.horizon * whole).astype(int), min(_SHORTEST, whole))
    horizon = jnp.where(one.horizon > 0, horizon, len(used))
    warm = jnp.maximum(jnp.minimum(horizon, longest), model.least_rows)

    joins = one.refits & (data.validation_fraction is not None)
    weights, held = select(joins, (data.refit_weights, 0), (data.weights, data.validation))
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
