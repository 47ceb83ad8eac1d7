"""The fitted members of a sweep, and their scores by a user's function."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from jdbn.data.dataset import Data

Score = Callable[[Any, Any, Any], SupportsFloat]
"""`score(model, x, y)`, which gives one number."""


class Fits(NamedTuple):
    """Every member of a sweep, in arrays of shape (configs, seeds, folds).

    Attributes:
        models: The models, with their padding.
        infos: Their infos.
        errors: Each config's own error; infinite where a member failed.
        seconds: The time to fit and score each.
        mixed: Whether it was padded or batched with other configs, which then affect its time.
    """

    models: np.ndarray
    infos: np.ndarray
    errors: np.ndarray
    seconds: np.ndarray
    mixed: np.ndarray

    @classmethod
    def gathered(cls, members: Mapping[int, tuple], shape: tuple[int, int, int]) -> "Fits":
        """Arrange members, each given by its flat index and its entry of every field."""
        fits = cls(*(np.empty(shape, kind) for kind in (object, object, float, float, bool)))
        for index, member in members.items():
            for array, value in zip(fits, member, strict=True):
                array.flat[index] = value
        return fits

    def measured(self, score: Score, x: object, y: object, part: Any = ...) -> np.ndarray:
        """`score` of the members at the index `part`; infinite for a failed one, and for NaN."""
        if not callable(score):
            raise ValueError(f"score={score!r}: give a function score(model, x, y)")
        models, ok = self.models[part], np.isfinite(self.errors[part])
        scores = np.full(models.shape, np.inf)
        scores[ok] = [_number(score(model, x, y)) for model in models[ok]]
        return np.where(np.isnan(scores), np.inf, scores)

    def measured_by_fold(self, score: Score, data: Data, held_out: np.ndarray) -> np.ndarray:
        """`score` of each member on its fold of `held_out`, or else on the training rows."""
        masks = np.pad(held_out, [(0, 0), (0, len(data.y) - held_out.shape[1])])
        masks = masks if masks.any() else [np.asarray(data.weights) > 0]
        folds = [self.measured(score, *data.rows(m), np.s_[..., k]) for k, m in enumerate(masks)]
        return np.stack(folds, -1)


def _number(value: Any) -> float:
    if np.ndim(value):
        raise ValueError(f"score returned shape {np.shape(value)}: make it return one number")
    return float(value)
