"""The spline's accelerator form: every knot's slope at once, by parallel cyclic reduction.

A scan along time would launch several kernels for each slot. Here the knots are packed into
consecutive rows, and a few steps over whole arrays solve the tridiagonal system, at any length.

Reference: Hockney and Jesshope (1981), "Parallel Computers".
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import reciprocal
from jdbn.core.tree import take
from jdbn.emd.knots import Knot, hermite, span


class Equations(NamedTuple):
    """For each row i, `s[i] + before · s[i - stride] + after · s[i + stride] = target`."""

    before: Array
    after: Array
    target: Array


def by_reduction(first: Knot, knots: Knot, last: Knot) -> tuple[Array, Array]:
    """The natural spline through these knots, at the even times and at the odd ones."""
    slots = jax.tree.map(lambda a, b, c: jnp.concatenate([a[None], b, c[None]]), first, knots, last)
    row = jnp.cumsum(slots.time >= 0, 0, jnp.int32) - 1
    packed = _pack(slots, row)
    ends = packed, _solve(_continuity(packed))
    # Times 2j and 2j + 1 lie in the piece that starts at the last knot before slot j.
    start, stop = (_rows(ends, row[:-2] + offset) for offset in (0, 1))
    time = 2 * lax.broadcasted_iota(knots.time.dtype, knots.time.shape, 0)
    return hermite(*start, *stop, time), hermite(*start, *stop, time + 1)


def _pack(slots: Knot, row: Array) -> Knot:
    """Move each knot up to its `row`. The rows after the last knot are empty."""
    slot, *others = jnp.indices(row.shape, jnp.int32, sparse=True)
    # Each empty slot goes to its own row past the end, so that the indices are unique.
    place = jnp.where(slots.time >= 0, row, len(row) + slot), *others
    source = jnp.full_like(row, -1).at[place].set(slot, mode="drop", unique_indices=True)
    time, value = _rows(slots, source)
    return Knot(jnp.where(source >= 0, time, -1), value)


def _rows[T](tree: T, index: Array) -> T:
    """`leaf[index[i, j], j]` for each leaf."""
    return jax.tree.map(lambda leaf: jnp.take_along_axis(leaf, index, 0, mode="clip"), tree)


def _continuity(knots: Knot) -> Equations:
    """The equations for the slopes s that make s'' continuous at each knot, and zero at the ends.

    Each piece, of length h, adds `(2 s + s_other - 3 rise / h) / h` to the equations at both of its
    knots. An empty row has no piece, and gets the equation s = 0.
    """
    h, rise = span(take(knots, slice(-1)), take(knots, slice(1, None)))
    weight = jnp.where(knots.time[1:] >= 0, reciprocal(h), 0)
    after, pull = (jnp.concatenate([a, 0 * a[:1]]) for a in (weight, 3 * rise * weight**2))
    before = _shifted(after, 1)
    scale = reciprocal(2 * (before + after))
    return Equations(before * scale, after * scale, (_shifted(pull, 1) + pull) * scale)


def _solve(equations: Equations) -> Array:
    """The solution, to rounding.

    `|before| + |after|` starts at 1/2 or less, and each step at least squares it. So 5 steps
    suffice in float32, and 6 in float64.
    """
    steps = math.ceil(math.log2(jnp.finfo(equations.target.dtype).nmant))
    for stride in (2**step for step in range(steps) if 2**step < len(equations.target)):
        equations = _eliminate(equations, stride)
    return equations.target


def _eliminate(own: Equations, stride: int) -> Equations:
    """Substitute the equations `stride` rows away into each one, which doubles its stride."""
    earlier, later = (Equations(*(_shifted(a, by) for a in own)) for by in (stride, -stride))
    scale = 1 / (1 - own.before * earlier.after - own.after * later.before)
    return Equations(
        -own.before * earlier.before * scale,
        -own.after * later.after * scale,
        (own.target - own.before * earlier.target - own.after * later.target) * scale,
    )


def _shifted(x: Array, by: int) -> Array:
    """`x[i - by]` in row i, or zero where there is no such row."""
    return lax.pad(x, jnp.zeros((), x.dtype), [(by, -by, 0)] + [(0, 0, 0)] * (x.ndim - 1))
