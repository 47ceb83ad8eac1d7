"""Rules that choose one number: a network's depth, or a layer's width."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.search.trials import Bounds

Score = Callable[[list[int]], np.ndarray]
"""A function that gives a score for each width in a list: lower is better, and infinity failed."""


class DepthRule(Protocol):
    """A rule that chooses the depth for `LayerWise`."""

    def depth(self, scores: np.ndarray, reconstruction: np.ndarray) -> int:
        """The index of the chosen depth, given the errors at each depth, shallowest first."""
        ...


class WidthRule(Protocol):
    """A rule that chooses a layer's width for `LayerWise`."""

    def width(self, score: Score, bounds: Bounds) -> int:
        """The chosen width within `bounds`, found by calling `score` on lists of widths."""
        ...


@pytree
class ReconstructionError:
    """Choose the first depth whose top RBM reconstructs its input well enough, or else the deepest.

    This needs RBMs that reconstruct well. After the two epochs of CD in `DBN()`, the error mostly
    reflects the initial weights.

    Attributes:
        bound: The largest acceptable reconstruction error, a mean square over the RBM's visible
            units. With Gaussian visible units it is measured on standardised inputs.

    `depth` returns an index into the depths that were tried:

    >>> scores, reconstruction = np.array([0.3, 0.2, 0.1]), np.array([0.4, 0.08, 0.05])
    >>> ReconstructionError(bound=0.1).depth(scores, reconstruction)
    1
    """

    bound: float = 0.1

    def __post_init__(self) -> None:
        checks.rate("bound", self.bound)

    def depth(self, scores: np.ndarray, reconstruction: np.ndarray) -> int:
        within = reconstruction <= float(self.bound)
        return int(within.argmax()) if within.any() else len(scores) - 1


@pytree
class WeightedError:
    """Choose the depth with the least weighted sum of reconstruction error and score.

        alpha · reconstruction / max |reconstruction| + (1 - alpha) · score / max |score|

    The maxima are over the depths. The source does not define its weighted error, so this formula
    is this library's.

    Attributes:
        alpha: The weight of the reconstruction error, from 0 to 1.

    References:
        "Research on Deep Belief Networks Optimization Technology" (thesis).

    `depth` returns an index into the depths that were tried:

    >>> scores, reconstruction = np.array([0.3, 0.1, 0.2]), np.array([0.4, 0.2, 0.1])
    >>> WeightedError(alpha=0.3).depth(scores, reconstruction)
    1
    """

    alpha: float = 0.3

    def __post_init__(self) -> None:
        checks.rate("alpha", self.alpha)
        if np.any(np.asarray(self.alpha) > 1):
            raise ValueError(f"alpha={self.alpha!r}: give a number from 0 to 1")

    def depth(self, scores: np.ndarray, reconstruction: np.ndarray) -> int:
        alpha = float(self.alpha)
        return int(np.argmin(alpha * _relative(reconstruction) + (1 - alpha) * _relative(scores)))


@pytree
class Increments:
    """Choose a width by increasing it from the lower bound until the score stops improving.

    Attributes:
        step: The difference between successive widths.
        patience: Stop after this many widths in a row with no improvement, not counting those that
            failed. This many widths are also scored at once.

    >>> Increments(step=4).width(lambda widths: np.abs(np.array(widths) - 13), (4, 32))
    12
    """

    step: int = static(4)
    patience: int = static(2)

    def __post_init__(self) -> None:
        checks.count("step", self.step)
        checks.count("patience", self.patience)

    def width(self, score: Score, bounds: Bounds) -> int:
        widths = [*range(*bounds, self.step), bounds[1]]
        best, least, stalled = widths[0], np.inf, 0
        for start in range(0, len(widths), self.patience):
            batch = widths[start : start + self.patience]
            for width, value in zip(batch, score(batch), strict=True):
                stalled += np.isfinite(value)
                if value < least:
                    best, least, stalled = width, value, 0
            if stalled >= self.patience:
                break
        return best


@pytree
class Bisection:
    """Choose a width by repeatedly halving the range around the best one so far.

    Each round scores the midpoint on either side of the best width, and discards everything beyond
    a worse one. This assumes that the score has a single minimum. Noise between seeds breaks that,
    so average each width over several seeds. A width that fails is discarded alone, since it says
    nothing about where the minimum lies. It has no settings.

    >>> Bisection().width(lambda widths: np.abs(np.array(widths) - 13), (4, 32))
    13
    """

    def width(self, score: Score, bounds: Bounds) -> int:
        remaining = list(range(bounds[0], bounds[1] + 1))
        best, scores = remaining[(len(remaining) - 1) // 2], {}
        # Each halving takes one round. The factor of 3 leaves room for rounds lost to failures.
        for _ in range(3 * len(remaining).bit_length()):
            sides = [w for w in remaining if w < best], [w for w in remaining if w > best]
            probes = [best, *(side[len(side) // 2] for side in sides if side)]
            scores |= dict(zip(probes, score(probes), strict=True))
            best = min(probes, key=lambda width: (scores[width], width))
            worse = [w for w, value in scores.items() if w != best and np.isfinite(value)]
            low = max((w for w in worse if w < best), default=0)
            high = min((w for w in worse if w > best), default=np.inf)
            remaining = [w for w in remaining if low < w < high and (w == best or w not in scores)]
            if len(remaining) == 1:
                break
        return best


def _relative(values: np.ndarray) -> np.ndarray:
    """`values` divided by their largest magnitude, unless all are zero."""
    return values / (np.abs(values).max() or 1)
