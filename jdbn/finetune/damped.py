"""The damped descent that the second-order fine-tuners share. They differ only in the step.

It lowers `Σ weight · loss + penalty · excess(theta)`. Each step is proposed from a point
ahead of the current one, along the last step, so that it also corrects that extrapolation: in
the curved valleys of a small network this lowers the error for the same work.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import progress
from jdbn.finetune.problem import Problem
from jdbn.finetune.protocol import TuneInfo
from jdbn.loss import average, softened, trust
from jdbn.network import Network
from jdbn.tree import all_finite, pytree, select, take

_MOMENTUM = 0.8
_LENGTHS = (1.0, 0.4)  # each step is tried whole and shortened
_MOST_LAST_STEPS = 10


@pytree
class Point:
    """Where the descent stands: weights, their outputs, and the settings for the next step."""

    theta: Array
    outputs: Array
    velocity: Array
    damping: Array
    penalty: Array


Propose = Callable[[Point, Array, Array, Array], tuple[Array, Array]]
"""`propose(point, ahead, row_weights, noise)` gives a step from `ahead`, and its penalty."""


@pytree
class _Search:
    steps: Array
    end: Array  # zero until the best point is known
    now: Point
    cap: Array
    best: Point
    best_steps: Array
    history: Array


def descend(
    problem: Problem, propose: Propose, steps: int, patience: int, penalty: Array | float
) -> tuple[Network, TuneInfo]:
    """Descend for up to `steps` steps, and keep the point with the least validation loss.

    It stops after `patience` steps with no new best. If `fit` split the validation rows off
    itself, they then join a few last steps. One loop runs both phases, to compile only once.
    """
    data, loss = problem.data, problem.data.loss

    def advance(search: _Search) -> _Search:
        choosing, count = search.end == 0, search.steps + 1
        weights = jnp.where(choosing, data.weights, data.pool)
        deviance = loss.deviance(search.now.outputs, data.y)
        cap, judges_cap = jax.vmap(loss.cap, (None, 0))(deviance, jnp.stack([weights, data.judges]))
        cap = jnp.where(choosing, jnp.minimum(cap, search.cap), cap)
        now, objective = _step(problem, propose, search.now, weights, cap)
        # The first step fits the output layer from nothing: that is no trend to follow.
        now = replace(now, velocity=now.velocity * (count > 1))

        outputs = jnp.stack([now.outputs, search.best.outputs])
        new, old = _losses(problem, outputs, judges_cap, data.judges)
        best, best_steps = select(
            choosing & (new < old), (now, count), (search.best, search.best_steps)
        )
        both = jnp.stack([data.weights, data.judges])
        record = jnp.append(jax.vmap(data.error, (None, 0))(now.outputs, both), objective)
        later = choosing & (jnp.arange(steps) >= search.steps)
        history = jnp.where(later, record[:, None], search.history)

        chosen = choosing & ((count == steps) | (count - best_steps >= patience))
        last = jnp.clip(best_steps // 3, 1, _MOST_LAST_STEPS) * (data.pool > data.weights).any()
        end = jnp.where(chosen, count + last, search.end)
        progress.tick("damped steps", count, steps)
        return _Search(count, end, select(chosen, best, now), cap, best, best_steps, history)

    theta, zero = problem.start, jnp.zeros((), int)
    damping, penalty, cap = (jnp.asarray(value, theta.dtype) for value in (3e-3, penalty, jnp.inf))
    start = Point(theta, problem.outputs(theta), jnp.zeros_like(theta), damping, penalty)
    search = _Search(zero, zero, start, cap, start, zero, jnp.zeros((3, steps), theta.dtype))
    search = lax.while_loop(lambda s: (s.end == 0) | (s.steps < s.end), advance, search)

    # No validation rows watch the last steps, so they are dropped if they trade fit for penalty.
    now, best, (train, validation, objective) = search.now, search.best, search.history
    after, before = _losses(problem, jnp.stack([now.outputs, best.outputs]), search.cap, data.pool)
    theta = jnp.where(after < 1.1 * before, now.theta, best.theta)
    ok, score = all_finite((theta, search.history)), data.error(best.outputs)
    info = TuneInfo(ok, score, train, validation, objective, search.best_steps, best.outputs)
    return problem.at(theta), info


def _losses(problem: Problem, outputs: Array, cap: Array, weights: Array) -> Array:
    """The summed loss of each of a stack of outputs."""
    return softened(problem.data.loss.deviance(outputs, problem.data.y), cap) @ weights


def _step(
    problem: Problem, propose: Propose, now: Point, weights: Array, cap: Array
) -> tuple[Point, Array]:
    """The next point and its objective. A step that would not lower the objective is dropped."""
    loss, y = problem.data.loss, problem.data.y
    ahead = now.theta + _MOMENTUM * now.velocity
    deviance = loss.deviance(now.outputs, y)
    noise = average(jnp.minimum(deviance, cap), weights) / y.shape[1]
    step, penalty = propose(now, ahead, weights * trust(deviance, cap), noise)

    trials = ahead + jnp.array(_LENGTHS, step.dtype)[:, None] * step
    thetas = jnp.concatenate([now.theta[None], trials])
    outputs = jnp.concatenate([now.outputs[None], jax.vmap(problem.outputs)(trials)])
    objectives = _losses(problem, outputs, cap, weights) + penalty * problem.excess(thetas)
    pick = jnp.where(jnp.isnan(objectives), jnp.inf, objectives).argmin()
    theta, outputs, objective = take((thetas, outputs, objectives), pick)

    # A failed step is first blamed on the extrapolation, which it drops.
    factor = jnp.where(pick == 1, 0.5, jnp.where((pick > 0) | now.velocity.any(), 4, 10))
    damping = jnp.clip(now.damping * factor, 1e-7, 1e4).astype(step.dtype)
    return Point(theta, outputs, theta - now.theta, damping, penalty.astype(step.dtype)), objective
