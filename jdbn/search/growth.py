"""Searches that settle one layer at a time, from the bottom up. They draw no random numbers."""

from typing import Any

import numpy as np

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.search.base import Search
from jdbn.search.rules import Bisection, Increments, WeightedError
from jdbn.search.trials import Structure, Trials


@pytree
class Greedy(Search):
    """Widen the newest layer while that helps, add layers while they help, then refine each width.

    Attributes:
        widen: How the newest layer grows. Refinement tries half of its step, then half of that.
        target: An error that is good enough. Growth stops there, and refinement then only shrinks.
    """

    widen: Increments = Increments(step=8)
    target: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.widen, Increments):
            raise ValueError(f"widen={self.widen!r}: give jdbn.search.Increments(...)")
        if self.target is not None:
            checks.rate("target", self.target)

    def explore(self, rng: np.random.Generator, trials: Trials) -> list[Structure] | None:
        best = self._grown(trials, (), trials.depth[0])
        while len(best) < trials.depth[1] and not self._met(trials, best):
            deeper = self._best(trials, [best, self._grown(trials, best, 1)])
            if deeper == best:
                break
            best = deeper
        for halvings in range(1, max(self.widen.step.bit_length(), 2)):
            best = self._refined(trials, best, max(self.widen.step >> halvings, 1))
        return [best] if self._met(trials, best) else None

    @property
    def _enough(self) -> float:
        return -np.inf if self.target is None else float(self.target)

    def _met(self, trials: Trials, structure: Structure) -> bool:
        return trials([structure])[0] <= self._enough

    def _costs(self, trials: Trials, structures: list[Structure]) -> np.ndarray:
        """The scores, with all that meet the target equal."""
        return np.maximum(trials(structures), self._enough)

    def _best(self, trials: Trials, structures: list[Structure]) -> Structure:
        """The best of them. Ties go to the smaller, but no failure displaces the first."""
        costs = self._costs(trials, structures)
        units = [sum(structure) for structure in structures]
        return structures[
            np.lexsort(np.array([units, costs]))[0] if np.isfinite(costs).any() else 0
        ]

    def _grown(self, trials: Trials, below: Structure, layers: int) -> Structure:
        def score(widths: list[int]) -> np.ndarray:
            return self._costs(trials, [below + (width,) * layers for width in widths])

        return below + (self.widen.width(score, trials.width),) * layers

    def _refined(self, trials: Trials, best: Structure, step: int) -> Structure:
        """Move each width by `step`, until no such move helps."""
        last = None
        while best != last:
            last = best
            for layer, width in enumerate(last):
                moves = [_with_width(best, layer, width + change) for change in (-step, step)]
                best = self._best(trials, [best, *map(trials.nearest, moves)])
        return best


@pytree
class LayerWise(Search):
    """Choose the depth with every layer as wide as the config's first, then each width in turn.

    Attributes:
        depth_rule: `WeightedError()` or `ReconstructionError()`.
        width_rule: `Bisection()` or `Increments()`.
    """

    seeds: int = static(3)
    depth_rule: Any = WeightedError()
    width_rule: Any = Bisection()

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.plug_in("depth_rule", self.depth_rule, "depth")
        checks.plug_in("width_rule", self.width_rule, "width")
        if self.config.pretrain is None and self.depth[0] < self.depth[1]:
            raise ValueError("the depth rules need RBMs: give the config a pretrain, or fix depth")

    def explore(self, rng: np.random.Generator, trials: Trials) -> list[Structure]:
        best = self._deep_enough(trials)
        for layer in range(len(best)):
            best = self._wide_enough(trials, best, layer)
        return [structure for structure in trials.scores if len(structure) == len(best)]

    def _deep_enough(self, trials: Trials) -> Structure:
        (least, most), first = trials.depth, trials.nearest(self.config.hidden)[:1]
        stacks = [first * depth for depth in range(least, most + 1)]
        scores = trials(stacks)
        sound = [stack for stack, score in zip(stacks, scores, strict=True) if np.isfinite(score)]
        if len(sound) < 2:
            return (sound or stacks)[0]
        errors = np.array([trials.reconstruction[stack] for stack in sound])
        if np.isnan(errors).any():
            raise ValueError("the depth rules need an objective that gives (score, reconstruction)")
        return sound[self.depth_rule.depth(trials(sound), errors)]

    def _wide_enough(self, trials: Trials, now: Structure, layer: int) -> Structure:
        def score(widths: list[int]) -> np.ndarray:
            return trials(_with_width(now, layer, width) for width in widths)

        found = _with_width(now, layer, self.width_rule.width(score, trials.width))
        return (trials.ranked([now, found]) or [now])[0]


def _with_width(structure: Structure, layer: int, width: int) -> Structure:
    return (*structure[:layer], width, *structure[layer + 1 :])
