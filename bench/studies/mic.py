"""The speed of the maximal information coefficient."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import jax
import numpy as np

import jdbn.selection
from bench.harness import Row, clock, figure, installed, seconds, study, timed


def related_columns(rows: int, columns: int) -> np.ndarray:
    """Noisy waves of two independent causes, so that some pairs are related and some are not."""
    generator = np.random.default_rng(0)
    causes = generator.uniform(-1, 1, (rows, 2))[:, np.arange(columns) % 2]
    return np.sin(causes * np.arange(1, columns + 1)) + generator.normal(0, 0.3, (rows, columns))


def fast_mine_pairs(x: np.ndarray) -> np.ndarray:
    """The peer's MIC for each pair of distinct columns. It is GPL, and only ever called."""
    import fast_mine as mine

    settings = mine.MineParameter(alpha=0.6, c=15, est=mine.EST_MIC_APPROX)
    problems = (mine.MineProblem(x=a, y=b, n=len(x)) for a, b in combinations(x.T.copy(), 2))
    return np.array([mine.mine_mic(mine.mine_compute_score(p, settings)) for p in problems])


@study
def mic(
    quick: bool, rows: tuple[int, ...] = (1000, 827, 1101), columns: tuple[int, ...] = (12, 14, 10)
) -> Iterator[Row]:
    """MIC of all pairs of a table's columns, beside fast-mine.

    Both use grids of n^0.6 cells and a clump factor of 15. The peer does each pair of distinct
    columns once; jdbn also does the diagonal. Each flag gives one size for each shape, and the
    last row holds the worst ratio.
    """
    ratios = []
    for length, width in [(60, 3)] if quick else zip(rows, columns, strict=True):
        x = related_columns(length, width)
        first, warm = timed(partial(jdbn.selection.mic_matrix, x), quick)
        row = {"shape": f"{length} x {width}", "first call": seconds(first), "warm": seconds(warm)}
        if installed("fast_mine"):
            theirs = timed(partial(fast_mine_pairs, x), quick).warm
            ours = np.asarray(jdbn.selection.mic_matrix(x))[np.triu_indices(width, 1)]
            ratios.append(theirs / warm)
            row |= {
                "fast-mine": seconds(theirs),
                "jdbn is faster by": figure(ratios[-1]),
                "largest difference": figure(np.abs(ours - fast_mine_pairs(x)).max()),
            }
        yield row
    if ratios:
        yield {"shape": "the worst", "jdbn is faster by": figure(min(ratios))}


@study
def mic_growth(quick: bool, rows: tuple[int, ...] = (1000, 10_000, 40_000)) -> Iterator[Row]:
    """Time and memory of MIC on one pair, as the rows grow.

    Each size is compiled and then run once. Memory is the working space that XLA reserves.
    """
    for size in (60,) if quick else rows:
        pair = related_columns(size, 3)[:, ::2].T.astype(np.float32)
        compiled, compiling = clock(lambda p=pair: jax.jit(jdbn.selection.mic).lower(*p).compile())
        yield {
            "rows": size,
            "compile": seconds(compiling),
            "run": seconds(clock(partial(compiled, *pair))[1]),
            "memory (MB)": figure(compiled.memory_analysis().temp_size_in_bytes / 1e6),
        }
