"""The rules for redundant inputs, against brute force."""

from itertools import combinations

import jax
import numpy as np
import pytest

from jdbn.selection import OneOfEach, VertexCover

NODES = 24


def graphs(joined, count=30):
    """Random graphs in which at most `joined` of the nodes have edges."""
    rng = np.random.default_rng(joined)
    live = rng.permuted(np.tile(np.arange(NODES) < joined, (count, 1)), axis=1)
    edges = np.triu(rng.random((count, NODES, NODES)) < rng.uniform(0.05, 0.7, (count, 1, 1)), 1)
    edges &= live[:, None] & live[..., None]
    return edges | edges.transpose(0, 2, 1), rng.random((count, NODES))


@jax.jit
def apply(rule, joined, relevance):
    return jax.lax.map(lambda graph: rule(*graph), (joined, relevance))


def covers(joined, kept):
    return not joined[~kept][:, ~kept].any()


def best_cover(joined, relevance):
    nodes, edges = np.flatnonzero(joined.any(1)), np.argwhere(np.triu(joined)).tolist()
    for size in range(len(nodes) + 1):
        subsets = map(set, combinations(nodes.tolist(), size))
        found = [s for s in subsets if all(a in s or b in s for a, b in edges)]
        if found:
            return max(found, key=lambda subset: relevance[list(subset)].sum())


@pytest.mark.parametrize("size", [2, 7, 16])
def test_the_cover_is_the_smallest_and_then_the_most_relevant(size):
    cases = graphs(size)
    for joined, relevance, kept in zip(*cases, np.array(apply(VertexCover(), *cases)), strict=True):
        alone = set(np.flatnonzero(~joined.any(1)))
        assert set(np.flatnonzero(kept)) == best_cover(joined, relevance) | alone


def test_a_large_cover_touches_every_edge_and_has_no_spare_node():
    cases = graphs(NODES)
    for joined, kept in zip(cases[0], np.array(apply(VertexCover(), *cases)), strict=True):
        assert covers(joined, kept)
        assert ((joined & ~kept).any(1) | ~joined.any(1))[kept].all()


def test_one_of_each_drops_an_input_only_for_a_more_relevant_one_that_is_kept():
    cases = graphs(NODES)
    for joined, relevance, kept in zip(*cases, np.array(apply(OneOfEach(), *cases)), strict=True):
        outranked = (joined & kept & (relevance > relevance[:, None])).any(1)
        np.testing.assert_array_equal(kept, ~outranked)
