import itertools
from fractions import Fraction

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr

from jdbn.core import machine
from jdbn.selection import mic, mic_matrix
from jdbn.selection.grids import clumps, sorted_axis

ROWS = 100  # shared, so that most tests reuse one compilation
seeds = st.integers(0, 2**32 - 1)


def sample(seed, levels=10**6, rows=ROWS):
    """Two related variables, with ties where `levels` is small."""
    generator = np.random.default_rng(seed)
    x = generator.uniform(0, 1, rows)
    y = np.sin(generator.uniform(0, 9) * x) + generator.normal(0, generator.uniform(0, 2), rows)
    return np.floor(x * levels), np.floor(y * levels / 3)


def equal_parts(groups, parts):
    """The paper's equipartition, in fractions: a part for each point, from its group's number."""
    sizes = np.bincount(groups).tolist()
    part, size, left, aim, labels = 0, 0, len(groups), Fraction(len(groups), parts), []
    for group in sizes:
        if size and abs(size + group - aim) >= abs(size - aim):
            part, size, aim = part + 1, 0, Fraction(left, parts - part - 1)
        labels.append(part)
        size, left = size + group, left - group
    return np.array(labels)[groups]


def grid_tables(x, y):
    """For each number of rows, the most columns and a count for each x value and row."""
    cells = max(b for b in range(len(x) + 5) if b <= 4 or b**5 <= len(x) ** 3)
    for a, b in (x, y), (y, x):
        for rows in range(2, cells // 2 + 1):
            row = equal_parts(np.unique_inverse(b)[1], rows)
            if row.any():
                yield (
                    cells // rows,
                    np.array(
                        [np.bincount(row[a == v], minlength=row.max() + 1) for v in np.unique(a)]
                    ),
                )


def information(counts):
    p = counts / counts.sum()
    return entr(p.sum(0)).sum() + entr(p.sum(1)).sum() - entr(p).sum()


def mic_by_enumeration(x, y):
    """Try every set of column edges. With under 30 distinct values, no superclumps arise."""
    best = 0
    for most, counts in grid_tables(x, y):
        for columns in range(2, most + 1):
            for cuts in itertools.combinations(range(1, len(counts)), columns - 1):
                merged = np.add.reduceat(counts, (0, *cuts))
                best = max(best, information(merged) / np.log(min(merged.shape)))
    return best


def mic_by_the_paper(x, y):
    """The paper's search with superclumps, unpadded and in float64."""
    best = 0
    for most, counts in grid_tables(x, y):
        kind = np.where((counts > 0).sum(1) == 1, counts.argmax(1), -1 - np.arange(len(counts)))
        clump = np.cumsum(np.r_[False, kind[1:] != kind[:-1]])
        if clump[-1] + 1 > 15 * most:
            part = equal_parts(np.repeat(clump, counts.sum(1)), 15 * most)
            clump = part[counts.sum(1).cumsum() - 1]
        edges = np.r_[0, np.flatnonzero(np.diff(clump)) + 1, len(counts)]
        before = np.vstack([0 * counts[0], counts.cumsum(0)])[edges] / len(x)
        inside = before[None] - before[:, None]  # negative for a backward column
        cost = entr(abs(inside)).sum(2) - entr(abs(inside.sum(2)))
        cost[np.tril_indices(len(cost), -1)] = np.inf
        least = cost[0]
        for columns in range(2, most + 1):
            least = (least[:, None] + cost).min(0)
            best = max(best, (cost[0, -1] - least[-1]) / np.log(min(columns, counts.shape[1])))
    return best


def test_all_spellman_reference_values(data_file):
    genes = pd.read_csv(data_file("reference/spellman.csv"), index_col=0).T
    reference = pd.read_csv(data_file("reference/spellman_mic.csv"), index_col="Y var")
    assert genes.shape == (23, 4381)
    expected = reference.loc[genes.columns, "MIC (strength)"]
    np.testing.assert_allclose(mic(genes, genes.index.astype(float)), expected, rtol=0, atol=1e-4)


@given(seeds, st.integers(1, 12), st.integers(1, 32))
def test_small_samples_match_every_grid(seed, levels, rows):
    x, y = sample(seed, levels)
    y = np.clip(y, -12, 12)
    expected = mic_by_enumeration(x[:rows], y[:rows])
    assert mic(x, y, weights=np.arange(ROWS) < rows) == pytest.approx(expected, abs=1e-5)


@given(seeds, st.sampled_from([3, 40, 10**6]), st.floats(0.1, 1))
def test_rows_of_weight_zero_are_absent(seed, levels, share):
    x, y = sample(seed, levels, rows=400)
    used = np.random.default_rng(seed + 1).uniform(size=400) < share
    expected = mic_by_the_paper(x[used], y[used])
    x[~used], y[~used] = np.nan, np.resize([0, np.inf, -1e300], (~used).sum())
    assert mic(x, y, weights=used * np.arange(1, 401)) == pytest.approx(expected, abs=1e-5)


def test_points_left_out_do_not_split_the_last_clump():
    x = np.array([0, 1, 2, 2, 3, 4, np.nan])
    row = np.array([0, 0, 0, 1, 1, 1, 2])
    edges = jax.jit(lambda x: clumps(sorted_axis(x, x == x).ties, row).edges)(x)
    assert np.unique(edges).tolist() == [0, 2, 4, 6]


def test_float64_is_exact_to_rounding(x64):
    x, y = sample(0, rows=40)
    assert float(mic(x, y)) == pytest.approx(mic_by_the_paper(x, y), abs=1e-12)


def test_ties_are_never_split():
    x = np.arange(ROWS) >= 90
    assert mic(x, x) == pytest.approx(0.469, abs=1e-4)


def test_a_constant_scores_zero():
    x, constant = sample(0)[0], np.full(ROWS, 7)
    assert mic(x, constant) == mic(constant, x) == mic(constant, constant) == 0
    assert mic([1], [2]) == 0


@given(seeds, st.sampled_from([2, 10, 10**6]))
def test_row_order_symmetry_and_rising_maps_change_nothing(seed, levels):
    x, y = sample(seed, levels)
    order = np.random.default_rng(seed).permutation(ROWS)
    assert 0 <= mic(x, y) == mic(x[order], y[order]) == mic(y, x) == mic(x**3, 1e-9 * y) <= 1


@pytest.mark.parametrize(
    "x", [1.7e9 + np.arange(ROWS), 1e300 * np.arange(ROWS), 2**62 + np.arange(ROWS)]
)
def test_values_that_float32_would_merge_stay_apart(x):
    assert mic(x, np.arange(ROWS) // 25 % 2) == pytest.approx(1)


def test_columns_meet_columns():
    table = np.column_stack([*sample(1), sample(2, levels=2)[0]])
    expected = np.array([[mic(a, b) for b in table.T] for a in table.T])
    np.testing.assert_allclose(mic_matrix(pd.DataFrame(table)), expected, atol=1e-6)
    np.testing.assert_allclose(mic(table, table[:, 1:]), expected[:, 1:], atol=1e-6)


def test_jit_and_vmap_agree_with_the_paper_and_flag_bad_members():
    x, y = np.stack([sample(seed, rows=40) for seed in range(4)], 1)
    weights = np.arange(40) < np.array([[40], [25], [40], [0]])
    x[1:3, 30] = np.nan
    scores = jax.jit(jax.vmap(lambda x, y, w: mic(x, y, weights=w)))(x, y, weights)
    expected = [mic_by_the_paper(x[0], y[0]), mic_by_the_paper(x[1, :25], y[1, :25])]
    np.testing.assert_allclose(scores, [*expected, np.nan, np.nan], atol=1e-5)


def test_a_new_length_compiles_nothing_and_padding_changes_no_score(caplog):
    mic(*sample(0))
    for rows in (65, 77, 127, 128):
        x, y = sample(rows, levels=rows, rows=rows)
        with jax.log_compiles():
            scores = [mic(x, y, weights=w) for w in (None, jax.device_put(np.ones(rows, bool)))]
        assert scores == pytest.approx([mic_by_the_paper(x, y)] * 2, abs=1e-5)
    assert "Compiling" not in caplog.text


def test_the_accelerator_form_agrees_with_the_paper_in_fixed_trips():
    with machine.as_accelerator():
        for seed, levels in enumerate([3, 40, 10**6]):
            x, y = sample(seed, levels)
            assert mic(x, y) == pytest.approx(mic_by_the_paper(x, y), abs=1e-5)
        assert "while[" not in str(jax.make_jaxpr(mic)(x, y))


@pytest.mark.slow
def test_40000_rows_run_in_little_memory():
    x = np.linspace(-1, 1, 40_000, dtype=np.float32)
    noise = np.random.default_rng(0).normal(0, 0.1, 40_000).astype(np.float32)
    y = np.where(abs(x) < 0.5, 1 + noise, noise - 1)  # one bit about x, at the median of y
    compiled = jax.jit(mic).lower(x, y).compile({"xla_backend_optimization_level": 2})
    assert compiled.memory_analysis().temp_size_in_bytes < 50e6
    assert compiled(x, y) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("x", "y", "weights", "message"),
    [
        ([1, np.nan], [1, 2], None, "x holds NaN in row 1"),
        ([1, 2], [np.inf, 2], [1, 0], "y holds infinity.* row 0"),
        (pd.DataFrame({"a": [1, 2], "b": [np.nan, 1]}), [1, 2], None, "row 0, column 1"),
        ([1, 2], [1, 2, 3], None, "y has 3 rows, but 2"),
        ([], [], None, "at least one row"),
        (1, 2, None, "at least one row"),
        (np.ones((2, 2, 2)), [1, 2], None, r"give \(rows,\) or \(rows, columns\)"),
        (["a", "b"], [1, 2], None, "encode them"),
        ([1, 2], [1, 2], [1], "one for each of the 2 rows"),
        ([1, 2], [1, 2], [0, 0], "positive for at least one row"),
        (np.zeros(50_001), np.zeros(50_001), None, "at most 50,000.*random sample"),
    ],
)
def test_bad_input_is_named(x, y, weights, message):
    with pytest.raises(ValueError, match=message):
        mic(x, y, weights=weights)
