"""Natural cubic splines whose knots depend on the data, computed with fixed shapes.

On a CPU, the spline's tridiagonal system is solved by the Thomas algorithm, with one scan over the
slots for forward elimination and one for back substitution. This needs no gather and no sort, and
each step is vectorised over all the splines. An accelerator uses cyclic reduction instead.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import one_kernel
from jdbn.core.machine import on_accelerator
from jdbn.core.tree import select
from jdbn.emd.knots import Knot, hermite, span
from jdbn.emd.reduction import by_reduction


class Left(NamedTuple):
    """The state of forward elimination: a knot, and a condition on the spline `s` there.

    The equations of all earlier knots reduce to `s'' = a s' - b`.
    """

    knot: Knot
    a: Array
    b: Array


class Right(NamedTuple):
    """The state of back substitution: a knot, and the spline's slope there."""

    knot: Knot
    slope: Array


def spline(first: Knot, knots: Knot, last: Knot) -> Array:
    """The natural spline through `first`, `knots` and `last`, at the times 0 to 2 · slots - 1."""
    chex.assert_shape([*first, *last], knots.time.shape[1:])
    solve = by_reduction if on_accelerator() else _by_scans
    return lax.collapse(jnp.stack(solve(first, knots, last), 1), 0, 2)


def _by_scans(*knots: Knot) -> tuple[Array, Array]:
    """`_scans`, in one kernel where XLA allows it."""
    checked = one_kernel.CHECKED
    return lax.platform_dependent(*knots, cpu=_in_one_kernel if checked else _scans, default=_scans)


def _in_one_kernel(*knots: Knot) -> tuple[Array, Array]:
    """`_scans`, marked so that XLA's CPU backend compiles both loops into a single kernel.

    Unasked, XLA does that only for loops over very small arrays, and otherwise launches several
    kernels in each iteration. Use the attribute only on elementwise work that returns a tuple: jax
    0.10 fails to compile it on a matrix product, on a reduction, or on one large result.
    """
    return one_kernel.mark(_scans(*knots))


@jax.jit
def _scans(first: Knot, knots: Knot, last: Knot) -> tuple[Array, Array]:
    """The spline at the even times and at the odd ones."""

    def eliminate(left: Left, knot: Knot) -> tuple[Left, Left]:
        # An empty slot's result is discarded, but it still needs a time after the left knot: a
        # piece of zero length would put NaN in the gradient.
        filled = Knot(jnp.maximum(knot.time, left.knot.time + 1), knot.value)
        return select(knot.time > 0, _advance(left, filled), left), left

    def substitute(right: Right, slot: tuple[Left, Array]) -> tuple[Right, tuple[Array, Array]]:
        left, time = slot
        passed = left.knot.time >= time - 1  # the previous slot holds the left knot
        start = Right(left.knot, _slope(left, right))
        values = hermite(*start, *right, time), hermite(*start, *right, time + 1)
        return select(passed, start, right), values

    zero = jnp.zeros_like(first.value)
    left, lefts = lax.scan(eliminate, Left(first, zero, zero), knots)
    end, times = _advance(left, last), 2 * jnp.arange(len(knots.time), dtype=zero.dtype)
    return lax.scan(substitute, Right(last, end.b / end.a), (lefts, times), reverse=True)[1]


def _advance(left: Left, knot: Knot) -> Left:
    """One step of forward elimination: move the condition `s'' = a s' - b` to the next knot."""
    (h, rise), (_, a, b) = span(left.knot, knot), left
    scale = h * h * (a * h + 4)
    return Left(knot, 4 * h * (a * h + 3) / scale, (6 * rise * (a * h + 2) - 2 * b * h * h) / scale)


def _slope(left: Left, right: Right) -> Array:
    """The slope at a piece's left knot that keeps s'' continuous there."""
    h, rise = span(left.knot, right.knot)
    return (6 * rise + left.b * h * h - 2 * right.slope * h) / (h * (left.a * h + 4))
