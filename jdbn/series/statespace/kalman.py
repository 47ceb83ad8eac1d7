"""The extended Kalman filter and smoother that estimate a model's state from past u and y."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.tree import select
from jdbn.core.types import Scalar
from jdbn.series.statespace.dynamics import FARTHEST, Dynamics

_PASSES = 2  # the first linearises the network far from the state, and a third gains little
_ROUNDING = 100  # in multiples of eps: a smaller share of an output's variance is lost to rounding
_CLEARLY = 1.0  # of χ²: the prior's cost of a guess one standard deviation from zero


class Row(NamedTuple):
    """What the filter reads at one time."""

    u: Array
    y: Array  # NaN where it is not measured
    restart: Array  # whether all earlier rows are to be forgotten


class Trace(NamedTuple):
    """What the filter found at one time."""

    x: Array  # the state, from the rows before
    covariance: Array
    y: Array  # the prediction
    gain: Array  # it tends to the steady gain as the first state becomes known
    closed: Array  # how an error in this state passes to the next
    surprise: Array  # the gradient of the row's log likelihood in the state


def rows_of(u: Array, y: Array, breaks: Array) -> tuple[Row, Array]:
    """A scaled record as the filter reads it, and how many measured rows it has by each.

    It starts anew at the `breaks` and after a gap in u, from the first row with a measurement.
    """
    known = jnp.isfinite(u).all(1)
    measured = known & ~jnp.isnan(y).all(1)
    before = jnp.cumsum(measured) - measured
    count = before - lax.cummax(jnp.where(breaks | ~known, before, 0))
    u, y = jnp.where(known[:, None], u, 0), jnp.where(known[:, None], y, jnp.nan)
    return Row(u, y, count == 0), count


def filtered(model: Dynamics, rows: Row, guesses: Array | None = None) -> Trace:
    """The filter's pass over consecutive rows. It restarts from the `guesses`, or from zero."""
    guesses = _zeros(model, rows) if guesses is None else guesses
    start = guesses[0], jnp.diag(model.prior).astype(guesses.dtype)
    return lax.scan(partial(_advance, model), start, (rows, guesses))[1]


def smoothed(model: Dynamics, rows: Row, guess: Scalar = 0.0) -> tuple[Array, Trace]:
    """Each state given all the rows up to the next restart, and the last pass of the filter.

    Each pass of the filter restarts from the states that the one before it smoothed, and the
    first from the `guess`.
    """

    def again(_: int, last: tuple[Array, Trace]) -> tuple[Array, Trace]:
        trace = filtered(model, rows, last[0])
        return _backward(trace, rows.restart), trace

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(filtered, model, rows))
    return lax.fori_loop(0, _PASSES, again, (_zeros(model, rows) + jnp.atleast_2d(guess), blank))


def estimated(model: Dynamics, rows: Row) -> Array:
    """The state after the last row.

    A few rows may fit several states, as when y does not show a state's sign. So the smoother also
    starts one standard deviation away in each direction, and the best fit since the restart wins.
    """
    eye = jnp.diag(model.prior == 1).astype(rows.y.dtype)
    restarts = jnp.cumsum(rows.restart)
    latest = restarts == restarts[-1]

    def attempt(guess: Array) -> tuple[Array, Array]:
        trace = smoothed(model, rows, guess)[1]
        errors = jnp.where(latest[:, None] & ~jnp.isnan(rows.y), rows.y - trace.y, 0)
        x = model.corrected(trace.x[-1], rows.u[-1], rows.y[-1], trace.gain[-1])[0]
        return x, (errors**2 / model.noise[None]).sum()

    states, misfits = jax.vmap(attempt)(jnp.vstack([0 * eye[:1], eye, -eye]))
    misfits = jnp.where(jnp.isnan(misfits), jnp.inf, misfits)
    return states[misfits.at[1:].add(_CLEARLY).argmin()]


def _zeros(model: Dynamics, rows: Row) -> Array:
    return jnp.zeros((len(rows.y), len(model.prior)), rows.y.dtype)


def _advance(
    model: Dynamics, belief: tuple[Array, Array], now: tuple[Row, Array]
) -> tuple[tuple[Array, Array], Trace]:
    row, guess = now
    x, p = select(row.restart, (guess, jnp.diag(model.prior)), belief)
    f, h = jax.jacfwd(model.step)(x, row.u)
    doubt_x, doubt_y = _linearisation_error(model, x, row.u, p, (f, h))
    doubt_y += _ROUNDING * jnp.finfo(p.dtype).eps * _product(h**2, jnp.diag(p)[:, None])[:, 0]
    measured, noise, spread = ~jnp.isnan(row.y), model.noise[None], _product(p, h.T)
    variance = _product(h, spread) + jnp.diag(model.noise + doubt_y)
    weights = _inverse(variance, measured, model.noise)
    gain = _product(_product(f, spread) + model.gain * noise, weights)
    following, y = model.corrected(x, row.u, row.y, gain)
    # Joseph's form, which rounding cannot make indefinite.
    closed, excess = f - _product(gain, h), gain - model.gain
    after = _product(closed, _product(p, closed.T)) + _product(excess * noise, excess.T)
    after += _product(gain * doubt_y[None], gain.T) + jnp.diag(doubt_x)
    surprise = _product(h.T, _product(weights, jnp.where(measured, row.y - y, 0)[:, None]))
    trace = Trace(x, p, y, gain, closed, surprise[:, 0])
    return (following, jnp.clip(after, -FARTHEST, FARTHEST)), trace


def _linearisation_error(
    model: Dynamics, x: Array, u: Array, p: Array, slopes: tuple[Array, Array]
) -> tuple[Array, Array]:
    """The mean squared error of the `slopes`, one standard deviation either way in each state.

    Counted as noise, it keeps the filter from growing sure of a state at a sharp bend. It is zero
    for a linear model, and fades as the state becomes known.
    """
    variances = jnp.diag(p)[:, None]
    known = variances < jnp.finfo(p.dtype).eps ** 2
    offsets = jnp.where(known, 0, p * lax.rsqrt(jnp.where(known, 1, variances)))
    offsets = jnp.vstack([offsets, -offsets])
    moved = jax.vmap(model.step, (0, None))(x[None] + offsets, u)

    def error(moved: Array, centre: Array, slope: Array) -> Array:
        return ((moved - centre[None] - _product(offsets, slope.T)) ** 2).sum(0) / 2

    return jax.tree.map(error, moved, model.step(x, u), slopes)


def _backward(trace: Trace, restart: Array) -> Array:
    """The smoothed states, by Bryson and Frazier's backward pass, which inverts nothing."""

    def back(later: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        closed, surprise, restart = now
        gradient = surprise + (closed * later[:, None]).sum(0)
        return jnp.where(restart, 0, gradient), gradient

    steps = trace.closed, trace.surprise, restart
    gradients = lax.scan(back, jnp.zeros_like(trace.x[0]), steps, reverse=True)[1]
    return trace.x + (trace.covariance * gradients[:, None]).sum(2)


def _product(a: Array, b: Array) -> Array:
    """`a @ b` for tiny matrices. XLA fuses this form with its neighbours, and a `dot` never."""
    return (a[:, :, None] * b[None]).sum(1)


def _inverse(matrix: Array, kept: Array, least: Array) -> Array:
    """The inverse of the `kept` rows and columns, with zeros elsewhere, by Gauss-Jordan sweeps.

    `least` bounds each pivot from below. LAPACK would cost more than the rest of a step.
    """
    both, eye = kept[:, None] & kept[None], jnp.eye(len(matrix), dtype=matrix.dtype)
    table = jnp.hstack([jnp.where(both, matrix, eye), eye])
    for index, unit in enumerate(eye):
        row = table[index] / jnp.maximum(table[index, index], least[index])
        table -= (table[:, index] - unit)[:, None] * row[None]
    return jnp.where(both, table[:, len(matrix) :], 0)
