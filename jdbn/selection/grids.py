"""The approximate search for the grid with the most mutual information, which MIC is defined by.

For each number of grid rows, y is split into rows with equal counts of points, and dynamic
programming finds the best column edges on x. "Row" and "column" here always refer to the grid.

The algorithm and the terms "clump" and "superclump" are those of Reshef et al., "Detecting Novel
Associations in Large Data Sets" (2011).
"""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.machine import on_accelerator
from jdbn.core.numerics import even_parts, largest_in_batch
from jdbn.core.tree import take
from jdbn.selection.partition import Runs, equipartition, part_of, runs

CLUMP_FACTOR = 15
"""The number of candidate edges for each column of a grid: the paper's default for c."""

# Pairs are searched in batches whose tables hold about this many numbers, which bounds the memory.
_BATCH_ENTRIES = 2**21
_ACCELERATOR_BATCH_ENTRIES = 2**25  # 128 MB of float32: each batch repeats thousands of launches


class Axis(NamedTuple):
    """One variable, sorted.

    Attributes:
        order: The indices that sort its points, (points,).
        rank: Each point's position in that order, (points,).
        ties: The runs of equal values among the sorted points.
    """

    order: Array
    rank: Array
    ties: Runs


def sorted_axis(values: Array, used: Array) -> Axis:
    """Sort one variable, with the points that are left out last."""
    chex.assert_equal_shape([values, used])
    order = jnp.argsort(jnp.where(used, values, jnp.inf))
    rank = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)))
    ordered = values[order]
    return Axis(order, rank, runs(ordered[1:] != ordered[:-1], used.sum()))


def cell_limits(points: int) -> np.ndarray:
    """The most cells in a grid, max(⌊n^0.6⌋, 4), for every n up to `points`."""
    epsilon = 1e-9  # 32 ** 0.6 comes out just under 8
    return np.maximum(np.arange(points + 1) ** 0.6 + epsilon, 4).astype(int)


def clumps(ties: Runs, row: Array) -> Runs:
    """Runs of points, in x order, that lie in the same `row`. An optimal edge never splits one.

    Points with the same x that lie in different rows form a clump of their own.
    """
    n = ties.edges[-1]
    changes = (row[1:] != row[:-1]) & (jnp.arange(1, len(row)) < n)
    tied = ties.label[1:] == ties.label[:-1]
    mixed = jnp.zeros(len(row), bool).at[ties.label[1:]].max(changes & tied)[ties.label]
    return runs(~tied & (changes | mixed[1:] | mixed[:-1]), n)


def superclumps(groups: Runs, limit: Array, capacity: int) -> Array:
    """The candidate column edges: those of the clumps, merged into `limit` parts if more."""
    few = groups.label[-1] < limit
    # Asking for more parts than there are points puts each clump in a part of its own.
    return equipartition(groups, jnp.where(few, len(groups.label) + capacity, limit), capacity)


def counts_before(edges: Array, row: Array, rows: int) -> Array:
    """How many points of each row lie before each edge: shape (rows, edges)."""
    next_edge = part_of(edges, len(row)) + 1
    return jnp.zeros((rows, len(edges))).at[row, next_edge].add(1, mode="drop").cumsum(1)


def column_scores(before: Array, t: Array) -> Array:
    """The score of each column that ends at edge t, given `before` from `counts_before`.

    For a column of m points, of which m_r lie in row r, it is -m times the entropy of their rows:

        score = Σ_r m_r log m_r - m log m
    """

    def m_log_m(counts: Array) -> Array:
        m = counts[..., t, None] - counts
        return m * jnp.log(jnp.maximum(m, 1))

    return m_log_m(before).sum(0) - m_log_m(before.sum(0))


def best_information(before: Array, columns: int, last: Array | int) -> Array:
    """n I(X; Y) of the best grids of at most 2, 3, ... `columns` columns.

        best[l, t] = max over s < t of best[l - 1, s] + score(s, t)

    Here `best[l, t]` is the best total score of l + 1 columns that end at edge t. Scores are
    computed for one t at a time, so that no (edges, edges) table is held in memory. The edges
    after number `last` must be padding.
    """

    def add_edge(t: Array, best: Array) -> Array:
        scores = column_scores(before, t)
        # Slicing after the maximum, and not before it, spares XLA a copy of the table.
        return best.at[:, t].set(jnp.append(scores[0], (best + scores).max(1)[:-1]))

    chex.assert_rank(before, 2)
    start = jnp.full((columns, before.shape[1]), -jnp.inf).at[:, 0].set(0)
    best = lax.fori_loop(1, last + 1, add_edge, start)[:, last]
    return best[1:] - best[0]


def best_with_rows(x: Axis, y: Axis, rows: Array, most_rows: int, most_columns: int) -> Array:
    """max I(X; Y) / log min(rows, columns), over the grids that cut y into `rows` equal rows."""
    points, n = len(x.order), x.ties.edges[-1]
    columns = jnp.asarray(cell_limits(points))[n] // rows
    row_edges = equipartition(y.ties, rows, most_rows)
    row = part_of(row_edges, points)[y.rank[x.order]]
    capacity = min(CLUMP_FACTOR * most_columns, points)
    edges = superclumps(clumps(x.ties, row), CLUMP_FACTOR * columns, capacity)
    # A CPU skips the edges that are padding. An accelerator needs a fixed trip count.
    last = capacity if on_accelerator() else largest_in_batch((edges < n).sum())
    information = best_information(counts_before(edges, row, most_rows), most_columns, last) / n
    width = jnp.arange(2, most_columns + 1)
    side = jnp.minimum(width, (row_edges < n).sum())  # ties can leave fewer rows than asked for
    return jnp.where((width <= columns) & (side > 1), information / jnp.log(side), 0).max()


def best_grid(x: Axis, y: Axis, cells: int) -> Array:
    """The best of `best_with_rows` over every number of rows, for grids padded to `cells` cells."""
    best, low = [], 2
    # Row counts within a factor of two share one padded shape, so that compile time grows as log n.
    while low <= cells // 2:
        high = min(2 * (low - 1), cells // 2)
        search = partial(best_with_rows, x, y, most_rows=high, most_columns=cells // low)
        rows = jnp.arange(low, high + 1)
        best.append(jax.vmap(search)(rows) if on_accelerator() else lax.map(search, rows))
        low = high + 1
    return jnp.minimum(jnp.concatenate(best).max(), 1)


def _pairs_per_batch(points: int, cells: int) -> int:
    """How many pairs to search at once."""
    entries = CLUMP_FACTOR * (cells // 2) ** 2
    if on_accelerator():  # it searches up to cells / 4 row counts at once, each over all points
        return max(_ACCELERATOR_BATCH_ENTRIES // (entries + cells // 4 * points), 1)
    return max(_BATCH_ENTRIES // entries, 1)


@jax.jit
def pair_scores(table: Array, used: Array, pairs: Array) -> Array:
    """`best_grid` for pairs of variables. MIC is the larger score of (i, j) and (j, i).

    Args:
        table: The variables, (points, variables).
        used: Which points count, (points,).
        pairs: The indices (i, j) of the variables to use as x and y, (pairs, 2).

    Returns:
        The scores, (pairs,); NaN where either variable has a used value that is not finite.
    """
    chex.assert_shape(table, (len(used), None))
    chex.assert_shape(pairs, (None, 2))
    axes = jax.vmap(sorted_axis, (1, None))(table, used)
    cells = int(cell_limits(len(table))[-1])
    batches, size = even_parts(len(pairs), _pairs_per_batch(len(table), cells))
    # Repeated pairs fill the last batch, since a shorter one would be compiled anew.
    batched = jnp.resize(pairs, (batches, size, 2))
    search = jax.vmap(lambda pair: best_grid(take(axes, pair[0]), take(axes, pair[1]), cells))
    scores = lax.map(search, batched).ravel()[: len(pairs)]
    finite = jnp.isfinite(table).all(0, where=used[:, None]) & used.any()
    return jnp.where(finite[pairs].all(1), scores, jnp.nan)
