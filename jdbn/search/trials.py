"""The record of a search's trials, which also enforces its bounds and its budget."""

from collections.abc import Callable, Iterable

import numpy as np

Structure = tuple[int, ...]
"""The hidden layers' widths, from the bottom up."""

Bounds = tuple[int, int]
"""An inclusive range: (least, most)."""

Measure = Callable[[list[Structure]], np.ndarray]
"""A function that gives each structure's score and reconstruction error, (structures, 2)."""

# A search ends after this many generations in a row with no new structure. Otherwise one that has
# converged, or whose bounds hold fewer structures than its budget, would never end.
_MOST_IDLE = 200


class Trials:
    """Scores structures for a search, and records the results. `Search.explore` is given one.

    Call it on a generation of structures to get an array of their scores; lower is better. Each
    structure is measured only once. It scores infinity if it failed, is out of bounds, or is new
    after the budget is spent.

    Args:
        measure: Gives the score and the reconstruction error of each structure in a list.
        width: The least and the most units in a layer.
        depth: The least and the most layers.
        budget: The most structures to measure.

    Attributes:
        width: The bounds of every layer's width.
        depth: The bounds of the number of layers.
        scores: The score of each structure that was measured, in order.
        reconstruction: The reconstruction error of each one's top RBM, or NaN.

    >>> def measure(structures):
    ...     return np.array([(sum(widths), np.nan) for widths in structures])
    >>> trials = Trials(measure, width=(1, 8), depth=(1, 2), budget=10)
    >>> trials([(4,), (4, 2), (9,)]).tolist()
    [4.0, 6.0, inf]
    >>> trials.spent
    0.2
    """

    def __init__(self, measure: Measure, width: Bounds, depth: Bounds, budget: int) -> None:
        self.width, self.depth = width, depth
        self.scores: dict[Structure, float] = {}
        self.reconstruction: dict[Structure, float] = {}
        self._measure, self._budget, self._idle = measure, budget, 0

    def __call__(self, structures: Iterable[Iterable[int]]) -> np.ndarray:
        requested = [tuple(map(int, structure)) for structure in structures]
        new = [s for s in dict.fromkeys(requested) if s not in self.scores and self.allows(s)]
        new = new[: self._budget - len(self.scores)]
        self._idle = 0 if new else self._idle + 1
        for structure, (score, error) in zip(new, self._measure(new) if new else (), strict=True):
            self.scores[structure] = float(score) if np.isfinite(score) else np.inf
            self.reconstruction[structure] = float(error)
        return np.array([self.scores.get(structure, np.inf) for structure in requested])

    def include(self, structure: Structure) -> None:
        """Score one more structure within the bounds, even if the budget is spent."""
        self._budget = max(self._budget, len(self.scores) + 1)
        self([structure])

    @property
    def spent(self) -> float:
        """The fraction of the budget that has been used."""
        return len(self.scores) / self._budget

    @property
    def open(self) -> bool:
        """Whether to go on: some budget is left, and recent generations found new structures."""
        return self.spent < 1 and self._idle < _MOST_IDLE

    def allows(self, structure: Structure) -> bool:
        """Whether `structure` is within the bounds."""
        (low, high), (least, most) = self.width, self.depth
        return least <= len(structure) <= most and all(low <= w <= high for w in structure)

    def nearest(self, structure: Structure) -> Structure:
        """Bring `structure` within the bounds: clip its widths, and drop or repeat top layers."""
        least, most = self.depth
        layers = (structure + structure[-1:] * (least - len(structure)))[:most]
        return tuple(np.clip(layers, *self.width).tolist())

    def ranked(self, among: Iterable[Structure]) -> list[Structure]:
        """Those of the structures with a finite score, best first. Ties go to fewer units."""
        finite = [s for s in dict.fromkeys(among) if np.isfinite(self.scores.get(s, np.inf))]
        return sorted(finite, key=lambda structure: (self.scores[structure], sum(structure)))
