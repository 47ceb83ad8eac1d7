"""What a fine-tuner is, and what the built-in ones report."""

from typing import Protocol

from jax import Array

from jdbn.core.info import Info
from jdbn.core.tree import pytree
from jdbn.data.dataset import Data
from jdbn.learners.network import Network


class FineTuner(Protocol):
    """A stage of supervised training: any `jdbn.pytree` with `tune`.

    >>> import jdbn
    >>> @jdbn.pytree
    ... class Unchanged:
    ...     def tune(self, key, network, data):
    ...         return network, jdbn.Info(data.ok, data.error(network(data.x)))
    >>> config = jdbn.DBN(finetune=Unchanged())
    """

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, Info]:
        """Train `network.params` on `data`, which is scaled as the network expects."""
        ...


@pytree
class TuneInfo(Info):
    """How a fine-tuner fared. Errors are the loss's score, such as RMSE in the user's units.

    Attributes:
        ok: Whether the result is finite.
        score: The validation error of the step that was kept.
        train_error: The training error after each step; after an early stop it stays level.
        validation_error: The same on the validation rows.
        objective: The penalised loss after each step, in scaled units.
        best: How many steps led to the one that was kept.
        outputs: The outputs that gave `score`, if validation rows were trained on afterwards.
        damping: For `LM` and `PLSR`, the damping at the step that was kept.

    >>> model, info = jdbn.fit(key, x, y)  # doctest: +SKIP
    >>> info.finetune[0].validation_error.shape  # doctest: +SKIP
    (30,)
    """

    train_error: Array
    validation_error: Array
    objective: Array
    best: Array
    outputs: Array | None = None
    damping: Array | None = None
