"""Deterministic searches that choose one layer at a time, from the bottom up."""

import jax
import numpy as np

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.rbm import CD
from jdbn.search.base import Search
from jdbn.search.rules import Bisection, DepthRule, Increments, WeightedError, WidthRule
from jdbn.search.trials import Structure, Trials


@pytree
class Greedy(Search):
    """Grow a network greedily: widen the top layer, add layers, and then refine each width.

    Each stage goes on while it lowers the score. The settings of `Search` apply too.

    Attributes:
        widen: How the top layer is widened. Refinement then moves each width by half of this
            rule's step, then by a quarter, and so on down to one unit.
        target: A score that is good enough. Growth stops on reaching it, and refinement then only
            looks for a smaller network that still reaches it.

    References:
        "Research on Deep Belief Networks Optimization Technology" (thesis).

    >>> import jax
    >>> from jdbn.search import minimise
    >>> minimise(jax.random.key(0), lambda h: abs(h[0] - 14) + len(h), Greedy()).hidden
    (14,)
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
        while len(best) < trials.depth[1] and not self._meets_target(trials, best):
            deeper = self._best(trials, [best, self._grown(trials, best, 1)])
            if deeper == best:
                break
            best = deeper
        for halvings in range(1, max(self.widen.step.bit_length(), 2)):
            best = self._refined(trials, best, max(self.widen.step >> halvings, 1))
        return [best] if self._meets_target(trials, best) else None

    @property
    def _target_score(self) -> float:
        return -np.inf if self.target is None else float(self.target)

    def _meets_target(self, trials: Trials, structure: Structure) -> bool:
        return trials([structure])[0] <= self._target_score

    def _costs(self, trials: Trials, structures: list[Structure]) -> np.ndarray:
        """The scores, raised to the target so that all structures that reach it are tied."""
        return np.maximum(trials(structures), self._target_score)

    def _best(self, trials: Trials, structures: list[Structure]) -> Structure:
        """The best structure, with ties going to fewer units. If all failed, the first."""
        costs = self._costs(trials, structures)
        units = [sum(structure) for structure in structures]
        return structures[
            np.lexsort(np.array([units, costs]))[0] if np.isfinite(costs).any() else 0
        ]

    def _grown(self, trials: Trials, below: Structure, layers: int) -> Structure:
        """`below`, plus `layers` new layers of the one width that `widen` chooses."""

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
    """Choose the depth by one rule, and then each layer's width in turn by another.

    Depths are compared with every layer as wide as the config's first. The settings of `Search`
    apply too.

    Attributes:
        seeds: Fits of each structure, whose errors are averaged. The default is 3, since noise in
            the scores misleads `Bisection`.
        depth_rule: `WeightedError()`, `ReconstructionError()`, or any value with their `depth`.
        width_rule: `Bisection()`, `Increments()`, or any value with their `width`.

    References:
        "Research on Deep Belief Networks Optimization Technology" (thesis).

    >>> import jax
    >>> from jdbn.search import minimise
    >>> def objective(hidden):  # the score, and the reconstruction error
    ...     return abs(hidden[0] - 7) + abs(hidden[-1] - 12), 1 / len(hidden)
    >>> minimise(jax.random.key(0), objective, LayerWise(depth=(1, 2))).hidden
    (7, 12)
    """

    seeds: int = static(3)
    depth_rule: DepthRule = WeightedError()
    width_rule: WidthRule = Bisection()

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.plug_in("depth_rule", self.depth_rule, "depth")
        checks.plug_in("width_rule", self.width_rule, "width")
        stages = jax.tree.leaves(self.config, lambda node: isinstance(node, CD))
        if self.depth[0] < self.depth[1] and not any(isinstance(stage, CD) for stage in stages):
            raise ValueError("the depth rules need RBMs: give the config a pretrain, or fix depth")

    def explore(self, rng: np.random.Generator, trials: Trials) -> list[Structure]:
        best = self._choose_depth(trials)
        for layer in range(len(best)):
            best = self._choose_width(trials, best, layer)
        return [structure for structure in trials.scores if len(structure) == len(best)]

    def _choose_depth(self, trials: Trials) -> Structure:
        (least, most), first = trials.depth, trials.nearest(self.start)[:1]
        stacks = [first * depth for depth in range(least, most + 1)]
        scores = trials(stacks)
        finite = [stack for stack, score in zip(stacks, scores, strict=True) if np.isfinite(score)]
        if len(finite) < 2:
            return (finite or stacks)[0]
        errors = np.array([trials.reconstruction[stack] for stack in finite])
        if np.isnan(errors).any():
            raise ValueError("the depth rules need an objective that gives (score, reconstruction)")
        return finite[self.depth_rule.depth(trials(finite), errors)]

    def _choose_width(self, trials: Trials, current: Structure, layer: int) -> Structure:
        def score(widths: list[int]) -> np.ndarray:
            return trials(_with_width(current, layer, width) for width in widths)

        found = _with_width(current, layer, self.width_rule.width(score, trials.width))
        return (trials.ranked([current, found]) or [current])[0]


def _with_width(structure: Structure, layer: int, width: int) -> Structure:
    return (*structure[:layer], width, *structure[layer + 1 :])
