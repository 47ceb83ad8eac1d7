"""Learners that choose a DBN's widths and depth, and the same searches on any objective."""

from jdbn.search.base import Search, SearchInfo, minimise
from jdbn.search.growth import Greedy, LayerWise
from jdbn.search.rules import Bisection, Increments, ReconstructionError, WeightedError
from jdbn.search.stochastic import PSO, Annealing, RandomSearch
from jdbn.search.trials import Trials

__all__ = [
    "PSO",
    "Annealing",
    "Bisection",
    "Greedy",
    "Increments",
    "LayerWise",
    "RandomSearch",
    "ReconstructionError",
    "Search",
    "SearchInfo",
    "Trials",
    "WeightedError",
    "minimise",
]
