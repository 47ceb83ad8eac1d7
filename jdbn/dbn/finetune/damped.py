"""The damped descent that the second-order fine-tuners share. They differ only in the step.

It lowers `Σ weight · loss + penalty · Σ decay · (theta - anchor)²`. Each step is proposed from a
point ahead of the current one, along the last step, so that it also corrects that extrapolation:
in the curved valleys of a small network this lowers the error for the same work.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import progress
from jdbn.core.numerics import average, capped_weights
from jdbn.core.tree import all_finite, pytree, select, take
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune.problem import Problem
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Network

_MOMENTUM = 0.8  # the share of the last step by which the next starts ahead: about 5 steps' memory
_LENGTHS = (1.0, 0.4)  # each step is tried whole and shortened
_MOST_LAST_STEPS = 10  # on all rows; they start near the optimum, so few are needed
_MOST_OVERFIT = 100.0  # beyond this, held-out rows measure holes in the data, and not its noise
FIRST_DAMPING = 4e-3  # small beside the whitened curvature of one, so that first steps are long
_DAMPING_RANGE = 1e-7, 1e4  # from float32's rounding of that curvature to a step of nearly nothing
# Its factors after a whole step, after a shortened one, and after a failure with no momentum.
_RELAX, _TIGHTEN, _RETREAT = 0.5, 4, 10
# A stop chosen on fewer held-out rows fits their noise, and the gate then takes that for a gain.
_FEWEST_TO_STOP = 200
_LAST_LOSS = 0.1  # the share of the loss that the last steps may trade for penalty


@pytree
class Point:
    """Where the descent stands: weights, their outputs, and the settings for the next step.

    `steps` counts those taken on the training rows. `overfit` is each output's validation loss over
    its training loss.
    """

    theta: Array
    outputs: Array
    velocity: Array
    damping: Array
    penalty: Array
    steps: Array
    overfit: Array


class Objective(NamedTuple):
    """What a step is to lower."""

    theta: Array  # where it starts from
    loss: ScaledLoss
    weights: Array
    noise: Array  # the mean deviance of an output on the training rows
    held_out_noise: Array  # and on new rows


class Step(NamedTuple):
    """A change of `Objective.theta`, for the penalty `penalty · Σ decay · (theta - anchor)²`."""

    change: Array
    penalty: Array
    decay: Array


Propose = Callable[[Point, Objective], Step]


@pytree
class _Search:
    steps: Array
    end: Array  # zero until the best point is known
    now: Point
    best: Point
    history: Array


def descend(
    problem: Problem,
    propose: Propose,
    steps: int,
    patience: int,
    penalty: Array | float = 0.0,
    least: int = 0,
    damping: Array | float = FIRST_DAMPING,
    stops: bool = True,
) -> tuple[Network, TuneInfo]:
    """Descend for up to `steps` steps, and keep the point with the least validation loss.

    It keeps at least `least` steps, and stops after `patience` with no new best. Validation rows
    that `fit` split off itself choose the step only if there are `_FEWEST_TO_STOP` of them, and
    then join a few last steps. One loop runs both phases, to compile only once. Unless it `stops`,
    it keeps the last step.
    """
    data = problem.data
    fewest = 1 if data.validation_fraction is None else _FEWEST_TO_STOP
    choosy = stops & ((data.validation > 0).sum() >= fewest)

    def advance(search: _Search) -> _Search:
        choosing, count = search.end == 0, search.steps + 1
        weights = jnp.where(choosing, data.weights, data.refit_weights)
        now, value = _step(problem, propose, search.now, weights, choosing)
        # The first step fits the output layer from nothing: that is no trend to follow.
        now = replace(now, velocity=now.velocity * (count > 1))

        better = (
            ~choosy | (count <= least) | (_gain(problem, now, search.best, data.eval_weights) > 0)
        )
        best = select(choosing & better, now, search.best)
        both = jnp.stack([data.weights, data.eval_weights])
        record = jnp.append(jax.vmap(data.error, (None, 0))(now.outputs, both), value)
        later = choosing & (jnp.arange(steps) >= search.steps)
        history = jnp.where(later, record[:, None], search.history)

        chosen = choosing & ((count == steps) | (count - best.steps >= patience))
        last = (
            jnp.clip(best.steps // 3, 1, _MOST_LAST_STEPS)
            * (data.refit_weights > data.weights).any()
        )
        end = jnp.where(chosen, count + last, search.end)
        progress.tick("damped steps", count, steps)
        return _Search(count, end, select(chosen, best, now), best, history)

    theta, zero = problem.start, jnp.zeros((), int)
    damping, penalty = (jnp.asarray(value, theta.dtype) for value in (damping, penalty))
    outputs = problem.outputs(theta)
    overfit = jnp.ones_like(data.loss.deviances(outputs, data.y)[0])
    start = Point(theta, outputs, jnp.zeros_like(theta), damping, penalty, zero, overfit)
    search = _Search(zero, zero, start, start, jnp.zeros((3, steps), theta.dtype))
    search = lax.while_loop(lambda s: (s.end == 0) | (s.steps < s.end), advance, search)

    # No validation rows watch the last steps, so they are dropped if they trade fit for penalty.
    now, best, (train, validation, objective) = search.now, search.best, search.history
    theta = jnp.where(
        _gain(problem, now, best, data.refit_weights) > -_LAST_LOSS, now.theta, best.theta
    )
    ok, score = all_finite((theta, search.history)), data.error(best.outputs)
    info = TuneInfo(ok, score, train, validation, objective, best.steps, best.outputs)
    return problem.at(theta), replace(info, damping=best.damping)


def _gain(problem: Problem, new: Point, old: Point, weights: Array) -> Array:
    """The mean gain in log likelihood on these rows, without the outliers that both points miss."""
    loss = problem.data.loss
    both = loss.deviances(jnp.stack([new.outputs, old.outputs]), problem.data.y)
    weights = loss.without_outliers(both.sum(2).min(0), weights)
    return loss.base.gain(average(both[0], weights), average(both[1], weights)).mean()


def _objective(
    problem: Problem, now: Point, weights: Array, choosing: Array
) -> tuple[Objective, Array]:
    """The objective of the next step, and the `overfit` that it rests on.

    Rows that the caller named for validation choose among the steps, and never change them.
    """
    data, overfit = problem.data, now.overfit
    deviances = data.loss.deviances(now.outputs, data.y)
    both = jnp.stack([weights, data.eval_weights])
    both = jax.vmap(data.loss.without_outliers, (None, 0))(deviances.sum(1), both)
    noise, held = jax.vmap(average, (None, 0))(deviances, jax.vmap(capped_weights)(both))
    if data.validation_fraction is not None:
        overfit = jnp.where(
            choosing & (noise > 0), jnp.clip(held / noise, 1, _MOST_OVERFIT), overfit
        )
    loss = data.loss.balanced(noise * overfit)
    levels = ((loss.output_weights * one).mean() for one in (noise, noise * overfit))
    return Objective(now.theta + _MOMENTUM * now.velocity, loss, both[0], *levels), overfit


def _step(
    problem: Problem, propose: Propose, now: Point, weights: Array, choosing: Array
) -> tuple[Point, Array]:
    """The next point and its objective. A step that would not lower the objective is dropped."""
    objective, overfit = _objective(problem, now, weights, choosing)
    change, penalty, decay = propose(now, objective)

    trials = objective.theta + jnp.array(_LENGTHS, change.dtype)[:, None] * change
    thetas = jnp.concatenate([now.theta[None], trials])
    outputs = jnp.concatenate([now.outputs[None], jax.vmap(problem.outputs)(trials)])
    values = objective.loss.deviance(outputs, problem.data.y) @ objective.weights
    values += penalty * problem.squared_weights(thetas, decay)
    pick = jnp.where(jnp.isnan(values), jnp.inf, values).argmin()
    theta, outputs, value = take((thetas, outputs, values), pick)

    # A failed step also drops the momentum, which may have been the cause, so it damps less then.
    mild = (pick > 0) | now.velocity.any()
    factor = jnp.where(pick == 1, _RELAX, jnp.where(mild, _TIGHTEN, _RETREAT))
    damping = jnp.clip(now.damping * factor, *_DAMPING_RANGE).astype(change.dtype)
    settings = damping, penalty.astype(change.dtype), now.steps + choosing, overfit
    return Point(theta, outputs, theta - now.theta, *settings), value
