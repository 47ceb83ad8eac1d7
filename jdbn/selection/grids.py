"""The approximate search for the most informative grid (Reshef et al. 2011).

For each number of rows, y is cut into equal rows, and dynamic programming finds the best columns.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.selection.partition import Runs, equipartition, part_of, runs
from jdbn.tree import take

CLUMP_FACTOR = 15  # candidate edges for each column of a grid
_BATCH_SCORES = 2**21  # pairs are searched together while their column scores number this many


class Axis(NamedTuple):
    """One variable: the `order` that sorts its points, their `place` in it, and the `ties`."""

    order: Array
    place: Array
    ties: Runs


def sorted_axis(values: Array, used: Array) -> Axis:
    """Sort one variable, with the points that are left out last."""
    order = jnp.argsort(jnp.where(used, values, jnp.inf))
    place = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)))
    ordered = values[order]
    return Axis(order, place, runs(ordered[1:] != ordered[:-1], used.sum()))


def cell_limits(points: int) -> np.ndarray:
    """The most cells in a grid, max(⌊n^0.6⌋, 4), for every n up to `points`."""
    nudge = 1e-9  # 32 ** 0.6 comes out just under 8
    return np.maximum(np.arange(points + 1) ** 0.6 + nudge, 4).astype(int)


def clumps(ties: Runs, row: Array) -> Runs:
    """Runs of points in one row, which no best edge splits. A tie across rows is its own clump."""
    changes = row[1:] != row[:-1]
    tied = ties.index[1:] == ties.index[:-1]
    mixed = jnp.zeros(len(row), bool).at[ties.index[1:]].max(changes & tied)[ties.index]
    return runs(~tied & (changes | mixed[1:] | mixed[:-1]), ties.edges[-1])


def superclumps(atoms: Runs, limit: Array, capacity: int) -> Array:
    """The candidate edges: every clump's, or where they exceed `limit`, that many equal parts."""
    few = atoms.index[-1] < limit
    # With more parts than points, each takes a single clump.
    return equipartition(atoms, jnp.where(few, len(atoms.index) + capacity, limit), capacity)


def column_scores(below: Array) -> Array:
    """-m H(row) of the m points in the column from edge s to edge t, or -inf where s > t.

        score[s, t] = Σ_r m_r log m_r - m log m

    `below`, of shape (rows, edges), counts each row's points before each edge.
    """

    def m_log_m(counts: Array) -> Array:
        m = counts[..., None, :] - counts[..., :, None]
        return m * jnp.log(jnp.maximum(m, 1))

    edge = jnp.arange(below.shape[1])
    scores = m_log_m(below).sum(0) - m_log_m(below.sum(0))
    return jnp.where(edge[:, None] <= edge, scores, -jnp.inf)


def best_information(scores: Array, columns: int) -> Array:
    """n I(X; Y) of the best grid of at most 2, 3, ... `columns` columns.

    best[l, t] = max_s best[l - 1, s] + score[s, t]
    """

    def add_column(best: Array, _: None) -> tuple[Array, Array]:
        best = (best[:, None] + scores).max(0)
        return best, best[-1]

    return lax.scan(add_column, scores[0], length=columns - 1)[1] - scores[0, -1]


def best_with_rows(x: Axis, y: Axis, rows: Array, shape: tuple[int, int]) -> Array:
    """max I(X; Y) / log min(rows, columns) over grids of equal rows, padded to `shape`."""
    most_rows, most_columns = shape
    points, n = len(x.order), x.ties.edges[-1]
    columns = jnp.asarray(cell_limits(points))[n] // rows
    row_edges = equipartition(y.ties, rows, most_rows)
    row = part_of(row_edges, points)[y.place[x.order]]
    capacity = min(CLUMP_FACTOR * most_columns, points)
    edges = superclumps(clumps(x.ties, row), CLUMP_FACTOR * columns, capacity)
    counts = (
        jnp.zeros((most_rows, capacity + 1)).at[row, part_of(edges, points) + 1].add(1, mode="drop")
    )
    information = best_information(column_scores(counts.cumsum(1)), most_columns) / n
    width = jnp.arange(2, most_columns + 1)
    side = jnp.minimum(width, (row_edges < n).sum())  # ties can leave fewer rows than asked for
    return jnp.where((width <= columns) & (side > 1), information / jnp.log(side), 0).max()


def best_grid(x: Axis, y: Axis) -> Array:
    """The best normalised information over every grid whose rows cut y equally."""
    cells = int(cell_limits(len(x.order))[-1])
    best, low = [], 2
    # Row counts within an octave share one padded shape, so that compile time grows as log n.
    while low <= cells // 2:
        high = min(2 * (low - 1), cells // 2)
        search = partial(best_with_rows, x, y, shape=(high, cells // low))
        best.append(lax.map(search, jnp.arange(low, high + 1)).max())
        low = high + 1
    return jnp.max(jnp.stack(best))


@jax.jit
def pair_scores(table: Array, used: Array, pairs: Array) -> Array:
    """`best_grid` for each pair (i, j) of a table's columns; NaN where either is not finite."""
    axes = jax.vmap(sorted_axis, (1, None))(table, used)
    most_edges = min(CLUMP_FACTOR * (int(cell_limits(len(table))[-1]) // 2), len(table))
    batches = math.ceil(len(pairs) / max(_BATCH_SCORES // most_edges**2, 1))
    # Repeated pairs fill the last batch, since a shorter one would be compiled anew.
    batched = jnp.resize(pairs, (batches, math.ceil(len(pairs) / batches), 2))
    search = jax.vmap(lambda pair: best_grid(take(axes, pair[0]), take(axes, pair[1])))
    scores = lax.map(search, batched).ravel()[: len(pairs)]
    finite = jnp.isfinite(table).all(0, where=used[:, None]) & used.any()
    return jnp.where(finite[pairs].all(1), jnp.minimum(scores, 1), jnp.nan)
