"""What a fine-tuner is, and what the built-in ones report."""

from typing import Any, Protocol

from jax import Array

from jdbn.core.tree import pytree
from jdbn.data.dataset import Data
from jdbn.learners.network import Network


class FineTuner(Protocol):
    """Any `pytree` with this method."""

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, Any]:
        """Train `network.params` on scaled `data`. The info has `ok` and `score`."""
        ...


@pytree
class TuneInfo:
    """How a fine-tuner fared. Errors are RMSE in the user's units, or error rates.

    Attributes:
        ok: Whether the result is finite.
        score: The validation error of the step that was kept.
        train_error: The training error after each step; after an early stop it stays level.
        validation_error: The same on the validation rows.
        objective: The penalised loss after each step, in scaled units.
        best: How many steps led to the one that was kept.
        outputs: The outputs that gave `score`, if validation rows were trained on afterwards.
    """

    ok: Array
    score: Array
    train_error: Array
    validation_error: Array
    objective: Array
    best: Array
    outputs: Array | None = None
