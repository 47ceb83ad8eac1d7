"""Rules that choose one number: a network's depth, or a layer's width.

A depth rule's `depth(scores, reconstruction)` picks an index among depths in rising order. A width
rule's `width(score, bounds)` picks a width, where `score` takes a list of widths.
"""

from collections.abc import Callable

import numpy as np

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.search.trials import Bounds

Score = Callable[[list[int]], np.ndarray]


@pytree
class ReconstructionError:
    """The first depth whose top RBM reconstructs its input within `bound`, or else the deepest.

    The error is the mean square over units. With Gaussian visible units it is in standard units.
    """

    bound: float = 0.1

    def __post_init__(self) -> None:
        checks.rate("bound", self.bound)

    def depth(self, scores: np.ndarray, reconstruction: np.ndarray) -> int:
        within = reconstruction <= float(self.bound)
        return int(within.argmax()) if within.any() else len(scores) - 1


@pytree
class WeightedError:
    """The depth with the least `alpha · reconstruction + (1 - alpha) · score`.

    Each of the two is first divided by its largest size over the depths.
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
    """Widen by `step` from the least width, until `patience` sound widths in a row are no better.

    That many widths are tried at once.
    """

    step: int = static(4)
    patience: int = static(2)

    def __post_init__(self) -> None:
        checks.count("step", self.step)
        checks.count("patience", self.patience)

    def width(self, score: Score, bounds: Bounds) -> int:
        widths = [*range(*bounds, self.step), bounds[1]]
        best, least, waited = widths[0], np.inf, 0
        for start in range(0, len(widths), self.patience):
            batch = widths[start : start + self.patience]
            for width, value in zip(batch, score(batch), strict=True):
                waited += np.isfinite(value)
                if value < least:
                    best, least, waited = width, value, 0
            if waited >= self.patience:
                break
        return best


@pytree
class Bisection:
    """Try the middle of the range on each side of the best width, and keep the best's half.

    It assumes one valley, which seed noise breaks, so score each width over several seeds. A
    failed width says nothing of where the valley is, and is only struck out.
    """

    def width(self, score: Score, bounds: Bounds) -> int:
        left = list(range(bounds[0], bounds[1] + 1))
        best, known = left[(len(left) - 1) // 2], {}
        for _ in range(3 * len(left).bit_length()):  # one a halving, and some for failures
            sides = [w for w in left if w < best], [w for w in left if w > best]
            probes = [best, *(side[len(side) // 2] for side in sides if side)]
            known |= dict(zip(probes, score(probes), strict=True))
            best = min(probes, key=lambda width: (known[width], width))
            worse = [w for w, value in known.items() if w != best and np.isfinite(value)]
            low = max((w for w in worse if w < best), default=0)
            high = min((w for w in worse if w > best), default=np.inf)
            left = [w for w in left if low < w < high and (w == best or w not in known)]
            if len(left) == 1:
                break
        return best


def _relative(values: np.ndarray) -> np.ndarray:
    return values / (np.abs(values).max() or 1)
