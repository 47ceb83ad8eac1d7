"""The settings of contrastive divergence. An option left at None costs nothing."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jdbn.core import checks, rates
from jdbn.core.tree import pytree, static

DEFAULT_RATE = 0.01  # usual for minibatches of tens of rows


@pytree
class VariableRate:
    """A factor on each parameter's learning rate, kept within `[1 / limit, limit]`.

    It is multiplied by `1 + rise` while the gradient has the sign of the last update, and by
    `1 - fall` when it has the other.
    """

    rise: float = 0.1
    fall: float = 0.1
    limit: float = 10.0

    def __post_init__(self) -> None:
        checks.rate("rise", self.rise)
        checks.rate("fall", self.fall, below=1)
        checks.rate("limit", self.limit)
        if not checks.traced(self.limit) and jnp.ndim(self.limit) == 0 and self.limit < 1:
            raise ValueError(f"limit={self.limit!r}: give a number of at least 1")

    def next(self, factor: Array, gradient: Array, last: Array) -> Array:
        """The factors for this `gradient`, which follows the update `last`."""
        agreement = gradient * last
        change = 1 + self.rise * (agreement > 0) - self.fall * (agreement < 0)
        return jnp.clip(factor * change, 1 / self.limit, self.limit).astype(factor.dtype)


@pytree
class CD:
    """Contrastive divergence with `k` Gibbs steps, on shuffled minibatches.

    `velocity = momentum · velocity + learning_rate · (gradient - weight_decay · w)`.

    Attributes:
        learning_rate: A number, or an optax schedule, which counts steps. With unbounded visible
            units, training lowers a rate of 0.01 or less to `2 / hidden units` if it is above that.
        persistent: Whether the chains go on from step to step instead of restarting at the data.
        centred: Whether to step as if each unit's mean over the batch were subtracted from it.
            This keeps the weights from doing the biases' work, and raises the likelihood.
        final_learning_rate: If given, the rate moves linearly to this by the last step.
        final_momentum: The same for the momentum.
        variable_rate: A `VariableRate`, which scales each parameter's rate on its own.
        dropout: The chance that a hidden unit is left out for one row in one step. The others
            are scaled by `1 / (1 - dropout)`, so the trained RBM is used as it is.
    """

    k: int = static(1)
    epochs: int = static(10)
    batch_size: int = static(64)
    learning_rate: Any = DEFAULT_RATE
    momentum: float | None = 0.0
    weight_decay: float = 0.0
    persistent: bool = static(False)
    centred: bool = static(False)
    final_learning_rate: float | None = None
    final_momentum: float | None = None
    variable_rate: VariableRate | None = None
    dropout: float | None = None

    def __post_init__(self) -> None:
        for name in ("k", "epochs", "batch_size"):
            checks.count(name, getattr(self, name))
        rate = rates.checked("learning_rate", self.learning_rate)
        if isinstance(rate, rates.StaticRate) and self.final_learning_rate is not None:
            raise ValueError("learning_rate is a schedule: drop final_learning_rate")
        object.__setattr__(self, "learning_rate", rate)
        if self.momentum is not None or self.final_momentum is not None:
            checks.rate("momentum", self.momentum, below=1)
        checks.rate("weight_decay", self.weight_decay)
        for name, below in ("final_learning_rate", jnp.inf), ("final_momentum", 1), ("dropout", 1):
            if getattr(self, name) is not None:
                checks.rate(name, getattr(self, name), below)
        if self.variable_rate is not None:
            checks.plug_in("variable_rate", self.variable_rate, "next")

    def at(self, progress: Any, steps: int = 1) -> "CD":
        """The settings for one of so many `steps`. `progress` is 0 at the first, 1 at the last."""
        rate = rates.plain(self.learning_rate)
        rate = rate(jnp.round(progress * (steps - 1))) if callable(rate) else rate
        return replace(
            self,
            learning_rate=_ramp(rate, self.final_learning_rate, progress),
            momentum=_ramp(self.momentum, self.final_momentum, progress),
        )


def _ramp(first: Any, last: Any, progress: Any) -> Any:
    return first if last is None else (1 - progress) * first + progress * last
