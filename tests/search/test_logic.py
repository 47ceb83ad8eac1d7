"""The searches on known objectives, with no networks."""

from dataclasses import replace
from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn.search import (
    PSO,
    Annealing,
    Bisection,
    Greedy,
    Increments,
    LayerWise,
    RandomSearch,
    ReconstructionError,
    Search,
    WeightedError,
    minimise,
)
from jdbn.search.stochastic import accepted

pytestmark = pytest.mark.core

KEY = jax.random.key(0)
GUIDED = [Annealing(), PSO(), Greedy(), LayerWise(), LayerWise(width_rule=Increments(step=1))]
ALL = [*GUIDED, RandomSearch(budget=256)]
each = pytest.mark.parametrize("search", ALL, ids=repr)


def valley(hidden, failure=np.nan):
    return failure if hidden[0] == 9 else abs(hidden[0] - 7) + abs(hidden[1] - 3)


def bowl(hidden):
    """Least at (25, 9), in the default bounds."""
    gaps = [abs(width - best) for width, best in zip(hidden, (25, 9, 9), strict=False)]
    return 20 * abs(len(hidden) - 2) + sum(gaps), 0.1


@each
@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_finds_the_valley_past_a_wall_of_failures(search, failure):
    search = replace(search, width=(1, 16), depth=2)
    for seed in range(5):
        info = minimise(jax.random.key(seed), lambda h: valley(h, failure), search)
        assert (info.hidden, info.score) == ((7, 3), 0)
        assert all(s == valley(h, np.inf) for h, s in info.candidates.items())


@each
@given(st.integers(1, 9), st.integers(0, 12), st.integers(1, 3), st.integers(0, 2), st.data())
def test_bounds_budget_and_memory_hold_on_rough_objectives(search, low, span, least, more, data):
    budget, seed = data.draw(st.integers(1, 40)), data.draw(st.integers(0, 99))
    rng, seen = np.random.default_rng(seed), {}

    def rough(hidden):
        assert hidden not in seen
        assert least <= len(hidden) <= least + more
        assert all(type(width) is int and low <= width <= low + span for width in hidden)
        seen[hidden] = np.inf if seen and rng.random() < 0.3 else rng.normal()
        return seen[hidden], rng.random()

    limits = {"width": (low, low + span), "depth": (least, least + more), "budget": budget}
    info = minimise(jax.random.key(seed), rough, replace(search, **limits))
    assert len(seen) <= budget
    assert list(info.candidates.items()) == list(seen.items())
    rivals = [h for h in seen if not isinstance(search, LayerWise) or len(h) == len(info.hidden)]
    assert info.score == seen[info.hidden] == min(seen[h] for h in rivals) < np.inf


@each
def test_raises_if_every_candidate_fails(search):
    with pytest.raises(jdbn.FitError, match="not finite"):
        minimise(KEY, lambda _: np.nan, search)


@pytest.mark.parametrize("search", [Annealing(), PSO()], ids=repr)
def test_guidance_beats_random_search(search):
    def mean(search):
        return np.mean([minimise(jax.random.key(s), bowl, search).score for s in range(20)])

    assert mean(search) < mean(RandomSearch()) / 3


@pytest.mark.parametrize("search", [Annealing(), PSO(), RandomSearch()], ids=repr)
def test_a_run_starts_at_the_config_and_depends_on_the_key_but_not_on_units(search):
    def path(seed, scale=1.0):
        return list(minimise(jax.random.key(seed), lambda h: scale * bowl(h)[0], search).candidates)

    assert path(0)[0] == jdbn.DBN().hidden
    assert path(0) == path(0, 2.0**-20) != path(1)


def test_a_small_space_ends_the_search_before_its_budget():
    for search in Annealing, PSO, RandomSearch:
        info = minimise(KEY, sum, search(width=(2, 3), depth=(1, 2), budget=10**6))
        assert info.hidden == (2,)
        assert set(info.candidates) <= {(2,), (3,), *product((2, 3), repeat=2)}


def test_worse_moves_are_accepted_with_boltzmanns_chance():
    rng, old = np.random.default_rng(0), np.zeros(100_000)
    assert accepted(rng, old, old + 1, 2.0).mean() == pytest.approx(np.exp(-0.5), abs=0.005)
    assert accepted(rng, old, old - 1, 0.0).all()
    assert not accepted(rng, old, old + np.inf, 1e9).any()


def test_mutation_frees_a_swarm_that_has_collapsed():
    def tried(mutation):
        search = PSO(inertia=0.0, final_inertia=0.0, own_pull=0.0, mutation=mutation, budget=300)
        return len(minimise(KEY, lambda h: bowl(h)[0], search).scores)

    assert tried(0.0) < 150
    assert tried(0.2) == 300


def test_greedy_growth_goes_from_the_bottom_up():
    info = minimise(KEY, bowl, Greedy())
    assert info.hidden == (25, 9)
    assert list(info.candidates)[:7] == [(4,), (12,), (20,), (28,), (32,), (28, 4), (28, 12)]


def test_greedy_growth_keeps_the_smallest_network_that_meets_its_target():
    info = minimise(KEY, lambda h: 1 / sum(h), Greedy(target=1 / 17.5))
    assert info.hidden == (18,)
    assert max(map(len, info.candidates)) == 1


@pytest.mark.parametrize(
    ("rule", "depth"),
    [
        (ReconstructionError(0.25), 3),
        (ReconstructionError(0.5), 2),
        (ReconstructionError(0.0), 4),
        (WeightedError(0.0), 1),
        (WeightedError(0.3), 2),  # 0.3 (1, .5, .2, .1) + 0.7 (.5, .6, .8, 1) = .65, .57, .62, .73
        (WeightedError(1.0), 4),
    ],
)
def test_depth_rules(rule, depth):
    def objective(hidden):
        return (50, 60, 80, 100)[len(hidden) - 1], (1, 0.5, 0.2, 0.1)[len(hidden) - 1]

    assert len(minimise(KEY, objective, LayerWise(depth=(1, 4), depth_rule=rule)).hidden) == depth


@given(st.integers(1, 1000), st.floats(0.1, 10), st.integers(1, 1000))
def test_bisection_finds_any_valley_in_logarithmic_time(best, slope, broken):
    def objective(hidden):
        gap = hidden[0] - best
        return np.nan if hidden[0] == broken != best else max(gap, -slope * gap)

    info = minimise(KEY, objective, LayerWise(width=(1, 1000), depth=1))
    assert info.hidden == (best,)
    assert len(info.scores) <= 24


def test_a_search_of_your_own_cannot_leave_its_bounds():
    @jdbn.pytree
    class Listed(Search):
        def explore(self, rng, trials):
            assert trials([(5,), (99,), (5,), (6,), (7,)]).tolist() == [5, np.inf, 5, 6, np.inf]

    assert minimise(KEY, sum, Listed(budget=2)).candidates == {(5,): 5, (6,): 6}


def test_progress_is_shown_on_request(capsys):
    minimise(KEY, sum, Annealing(budget=20))
    assert not capsys.readouterr().err
    minimise(KEY, sum, Annealing(budget=20, progress=True))
    assert "20/20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: PSO(width=(0, 4)), "width"),
        (lambda: PSO(width=(8, 4)), "width"),
        (lambda: PSO(depth=(1.0, 2.5)), "depth"),
        (lambda: PSO(budget=0), "budget"),
        (lambda: PSO(jdbn.RBF(None)), "widths"),
        (lambda: Annealing(cooling=1.0), "cooling"),
        (lambda: Greedy(widen=Bisection()), "Increments"),
        (lambda: WeightedError(1.5), "alpha"),
        (lambda: LayerWise(width_rule=Bisection), "call it"),
        (lambda: LayerWise(jdbn.DBN(pretrain=None)), "pretrain"),
        (lambda: minimise(KEY, sum, LayerWise()), "reconstruction"),
        (lambda: minimise(KEY, lambda _: (1, 2, 3), PSO()), "3 numbers"),
        (lambda: minimise(KEY, lambda _: None, PSO()), "objective"),
        (lambda: minimise(KEY, sum, Search()), "only a base"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
