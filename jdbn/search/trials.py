"""The ledger between a search and its objective. It alone enforces the bounds and the budget."""

from collections.abc import Callable, Iterable

import numpy as np

Structure = tuple[int, ...]
"""The hidden layers' widths, from the bottom up."""

Bounds = tuple[int, int]
"""The least and the most, both allowed."""

Measure = Callable[[list[Structure]], np.ndarray]
"""Each structure's score and reconstruction error, (structures, 2)."""

_MOST_IDLE = 200


class Trials:
    """Call it on a generation of structures to get their scores, lower being better.

    Each structure is measured once. One that failed, is out of bounds or comes after the budget
    is spent scores infinity.

    Attributes:
        width: The bounds of every layer's width.
        depth: The bounds of the number of layers.
        scores: The score of each structure that was measured, in order.
        reconstruction: Its top RBM's reconstruction error, or NaN.
    """

    def __init__(self, measure: Measure, width: Bounds, depth: Bounds, budget: int) -> None:
        self.width, self.depth = width, depth
        self.scores: dict[Structure, float] = {}
        self.reconstruction: dict[Structure, float] = {}
        self._measure, self._budget, self._idle = measure, budget, 0

    def __call__(self, structures: Iterable[Iterable[int]]) -> np.ndarray:
        asked = [tuple(map(int, structure)) for structure in structures]
        new = [s for s in dict.fromkeys(asked) if s not in self.scores and self.allows(s)]
        new = new[: self._budget - len(self.scores)]
        self._idle = 0 if new else self._idle + 1
        for structure, (score, error) in zip(new, self._measure(new) if new else (), strict=True):
            self.scores[structure] = float(score) if np.isfinite(score) else np.inf
            self.reconstruction[structure] = float(error)
        return np.array([self.scores.get(structure, np.inf) for structure in asked])

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        return len(self.scores) / self._budget

    @property
    def open(self) -> bool:
        """Whether some budget is left, and recent generations still found new structures."""
        return self.spent < 1 and self._idle < _MOST_IDLE

    def allows(self, structure: Structure) -> bool:
        """Whether `structure` is within the bounds."""
        (low, high), (least, most) = self.width, self.depth
        return least <= len(structure) <= most and all(low <= w <= high for w in structure)

    def nearest(self, structure: Structure) -> Structure:
        """`structure` within the bounds: widths are clipped, and top layers dropped or repeated."""
        least, most = self.depth
        layers = (structure + structure[-1:] * (least - len(structure)))[:most]
        return tuple(np.clip(layers, *self.width).tolist())

    def ranked(self, among: Iterable[Structure]) -> list[Structure]:
        """The sound ones of these structures, best first. Ties go to the one with fewer units."""
        sound = [s for s in dict.fromkeys(among) if np.isfinite(self.scores.get(s, np.inf))]
        return sorted(sound, key=lambda structure: (self.scores[structure], sum(structure)))
