"""The linear model that training starts from, by subspace identification.

The states are the directions of the past that best predict the future, and the matrices follow by
least squares: Van Overschee and De Moor, "N4SID: Subspace algorithms for the identification of
combined deterministic-stochastic systems" (1994). Several views of the past and every order are
tried, and free runs choose among them.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core import chunks, linalg
from jdbn.core.numerics import average, ceil_div, reciprocal
from jdbn.core.tree import take
from jdbn.series import runs
from jdbn.series.statespace.dynamics import stable

# Each view of the past is so many blocks of so many rows. Long blocks are averaged, so that a
# finely sampled plant moves within the view.
_VIEWS = (2, 1), (4, 1), (8, 1), (16, 1), (8, 4), (16, 4), (8, 16)
_ROWS_A_WEIGHT = 3  # a view needs this many rows for each regressor
_TOO_FEW = 100.0  # the cost of a view that lacks them, which then serves only if all do
_ROUNDING = 8  # in multiples of eps: smaller eigenvalues of a correlation matrix are noise
_ORDER_COST = 30.0  # a state must lower the log of the squared error by this over the rows
_EXACT = 1e-6  # a scaled squared error below which a higher order gains nothing
_UNIT_ROOT = 15.0  # of rows · (1 - pole): about the 5 % point of Dickey and Fuller's test
_SPARE_RATE = 0.2  # a spare state then forgets its start within the rows that start a run
_LEVEL = 0.5  # an integrator's least weight in some output: a real one outgrows all else
_INTEGRATOR_START = 1.2  # an integrator holds at any level, so it wins a near tie in squared error


class Line(NamedTuple):
    """`[y, x' - x] = [1, u, x] @ w`, with states of about unit variance."""

    w: Array
    gain: Array
    noise: Array
    integrating: Array  # the states that no state's change depends on
    used: Array  # the states of the order that was chosen


class Rows(NamedTuple):
    """A scaled record with no NaN."""

    u: Array
    y: Array  # interpolated over its gaps
    weights: Array  # zero for those gaps
    age: Array  # how many rows without a break precede each row, or -1


def linear_model(key: Array, rows: Rows, real: Array, horizon: int) -> tuple[Line, Array]:
    """The linear model of the `real` states, a mask, and those states in its free runs."""
    least = ceil_div(real.sum(), rows.y.shape[1]) + 1
    blocks, strides = jnp.array(_VIEWS).T
    width = max(np.max(_VIEWS, 0)[0], ceil_div(len(real), rows.y.shape[1]) + 1)
    views = jnp.maximum(blocks, least), strides
    lines, starts, costs = lax.map(lambda v: _best_order(rows, real, horizon, width, *v), views)
    line, start = take((lines, starts), costs.argmin())
    line = _with_spare_states(key, line, real)
    return line, _free_runs(line.w, start, rows, horizon)[1]


def _best_order(
    rows: Rows, real: Array, horizon: int, width: int, blocks: Array, stride: Array
) -> tuple[Line, Array, Array]:
    """The best model that one view gives, the states that it starts runs from, and its cost."""
    x, known, enough = _states(rows, len(real), width, blocks, stride)
    pairs = rows.weights * known * jnp.roll(known, -1)
    table = jnp.hstack([jnp.ones_like(x[:, :1]), rows.u, x, rows.y, jnp.roll(x, -1, 0) - x])
    gram = linalg.inner(table * pairs[:, None], table) / jnp.maximum(pairs.sum(), 1)
    count = (rows.weights > 0).sum()

    def candidate(order: Array, integrates: Array) -> tuple[Line, Array, Array]:
        used = (jnp.arange(len(real)) < order) & real & x.any(0)
        line, basis = _regressed(gram, used, rows.u.shape[1], integrates * _UNIT_ROOT / count)
        start = jnp.where(known[:, None], x @ basis, jnp.nan)
        outputs = _free_runs(line.w, start, rows, horizon)[0]
        errors = average((outputs - rows.y) ** 2, rows.weights * known)
        cost = jnp.log(errors + _EXACT).mean() + _ORDER_COST * used.sum() / count
        cost -= np.log(_INTEGRATOR_START) * line.integrating.any()
        return line, basis, jnp.where(jnp.isnan(cost), jnp.inf, cost)

    grid = jnp.divmod(jnp.arange(2, 2 * len(real) + 2), 2)
    lines, bases, costs = lax.map(lambda pair: candidate(*pair), grid)
    line, basis, cost = take((lines, bases, costs), costs.argmin())
    return line, jnp.where(known[:, None], x @ basis, jnp.nan), cost + _TOO_FEW * ~enough


def _states(
    rows: Rows, states: int, width: int, blocks: Array, stride: Array
) -> tuple[Array, Array, Array]:
    """Each row's whitened state, whether it has one, and whether the view has rows enough."""
    length, inputs, outputs = len(rows.y), rows.u.shape[1], rows.y.shape[1]
    means, span = _trailing_means(jnp.hstack([rows.u, rows.y]), stride), blocks * stride
    time, live = jnp.arange(length), (jnp.arange(width) < blocks)[:, None]
    known = rows.age >= span
    whole = known & (jnp.take(rows.age, time + span - 1, fill_value=-1) >= 2 * span - 1)

    def table(time: Array) -> Array:
        """The past, then the future's u and y. y is taken less its latest past value."""
        offsets = stride * jnp.stack([-jnp.arange(width), 1 + jnp.arange(width)]) - 1
        u, y = jnp.split(
            jnp.take(means, time[:, None, None] + offsets, 0, mode="clip"), [inputs], 3
        )
        y = (y - y[:, :1, :1]).at[:, 0, 0].set(y[:, 0, 0])
        parts = (part * live for part in (y[:, 0], u[:, 0], u[:, 1], y[:, 1]))
        return jnp.hstack([jnp.ones_like(y[:, 0, 0, :1]), *(lax.collapse(p, 1) for p in parts)])

    def moments(chunk: tuple[Array, Array]) -> Array:
        values = table(chunk[0])
        return linalg.inner(values * chunk[1][:, None], values)

    weights = rows.weights * whole
    gram = chunks.total(moments, chunks.split((time, weights))) / jnp.maximum(weights.sum(), 1)
    mean, covariance = gram[0, 1:], gram[1:, 1:] - jnp.outer(gram[0, 1:], gram[0, 1:])
    past, read = width * (inputs + outputs), width * (2 * inputs + outputs)
    effect = _least_squares(covariance[:read, :read], covariance[:read, read:])[:past]
    level = jnp.tile(jnp.eye(past, outputs), width) * jnp.repeat(live, outputs)[None]
    effect += level.astype(effect.dtype)
    values, vectors = linalg.eigh(effect.T @ covariance[:past, :past] @ effect)
    values, vectors = values[::-1][:states], vectors[:, ::-1][:, :states]
    sound = values > _ROUNDING * jnp.finfo(values.dtype).eps * values[0]
    # An eigenvector's sign is arbitrary, and would otherwise change with padding.
    signs = jnp.sign(vectors[jnp.abs(vectors).argmax(0), jnp.arange(states)])
    projection = effect @ vectors * (signs * jnp.where(sound, lax.rsqrt(values), 0))[None]
    x = chunks.each(
        lambda t: (table(t)[:, 1 : 1 + past] - mean[None, :past]) @ projection, chunks.split(time)
    )
    enough = (weights > 0).sum() >= _ROWS_A_WEIGHT * blocks * (2 * inputs + outputs)
    return lax.collapse(x, 0, 2)[:length] * known[:, None], known, enough


def _trailing_means(values: Array, stride: Array) -> Array:
    """The mean of the `stride` rows that end at each row, for a power of two."""
    for shift in 2 ** np.arange(int(np.log2(np.max(_VIEWS, 0)[1]))):
        values = jnp.where(shift < stride, (values + jnp.roll(values, shift, 0)) / 2, values)
    return values


def _least_squares(gram: Array, cross: Array) -> Array:
    """`gram⁻¹ cross`, without the directions that only rounding fills."""
    scale = jnp.sqrt(reciprocal(jnp.diag(gram)))[:, None]
    values, vectors = linalg.eigh(gram * scale * scale.T)
    floor = _ROUNDING * jnp.finfo(gram.dtype).eps * values[-1]
    inverse = values * reciprocal(values**2 + floor**2)
    return scale * (vectors * inverse[None]) @ (vectors.T @ (scale * cross))


def _regressed(gram: Array, used: Array, inputs: int, slowest: Array) -> tuple[Line, Array]:
    """The stable model of the `used` states, and its basis, in which the slowest come first.

    A state that decays by less than `slowest` in a step becomes an exact integrator.
    """
    states, read = len(used), 1 + inputs + len(used)
    outputs, eye = len(gram) - read - states, jnp.diag(used.astype(gram.dtype))
    mask = jnp.concatenate([jnp.ones(1 + inputs, bool), used, jnp.ones(outputs, bool), used])
    gram = jnp.where(mask[:, None] & mask[None], gram, 0)
    w = _least_squares(gram[:read, :read], gram[:read, read:])
    residual = gram[read:, read:] - gram[read:, :read] @ w
    noise = residual[:outputs, :outputs]
    gain = _least_squares(noise, residual[:outputs, outputs:]).T

    change = stable(w[-states:, outputs:], used)
    # Unused states are given the largest eigenvalues, so that they stay last.
    square = change @ change.T
    _, basis = linalg.eigh(square + jnp.diag(jnp.where(used, 0, 2 * jnp.trace(square) + 1e-9)))
    basis = eye @ basis @ eye
    basis *= jnp.sign(basis[jnp.abs(basis).argmax(0), jnp.arange(states)])[None]
    change = basis.T @ change @ basis
    w = w.at[-states:].set(basis.T @ w[-states:])
    shown = jnp.abs(w[-states:, :outputs]).max(1) > _LEVEL
    integrating = shown & (jnp.linalg.norm(change, axis=1) < slowest)
    w = w.at[:, outputs:].set(w[:, outputs:] @ basis)
    w = w.at[-states:, outputs:].set(jnp.where(integrating[:, None], 0, change))
    return Line(w, basis.T @ gain, jnp.diag(noise), integrating, used), basis


def _with_spare_states(key: Array, line: Line, real: Array) -> Line:
    """Each state beyond the chosen order as a low-pass filter of a random mix of the others and u.

    The output does not read it yet. A state that nothing drove would have no gradient.
    """
    states, outputs, spare = len(real), len(line.noise), real & ~line.used
    inputs = len(line.w) - 1 - states
    drivers = jnp.concatenate([jnp.arange(1 + inputs) > 0, line.used & ~line.integrating])
    mix = random.normal(key, (len(drivers), states), line.w.dtype) * drivers[:, None]
    mix *= reciprocal(jnp.linalg.norm(mix, axis=0))[None]
    change = _SPARE_RATE * mix.at[-states:].add(-jnp.eye(states, dtype=mix.dtype))
    return line._replace(w=line.w.at[:, outputs:].add(jnp.where(spare[None], change, 0)))


def _free_runs(w: Array, start: Array, rows: Rows, horizon: int) -> tuple[Array, Array]:
    """The outputs and states of runs that begin at `start`, anew after each NaN in it."""
    outputs = rows.y.shape[1]

    def advance(x: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        x = jnp.where(jnp.isnan(x + now[1]), now[1], x)
        result = w[:1] + jnp.hstack([now[0], x]) @ w[1:]
        return x + result[:, outputs:], (result[:, :outputs], x)

    steps = runs.windows((rows.u, start), horizon)
    results = lax.scan(advance, steps[1][0], steps)[1]
    return jax.tree.map(partial(runs.rejoined, rows=len(start)), results)
