"""The settings of contrastive divergence. An option left at None is not compiled in."""

from dataclasses import replace
from typing import cast

import jax.numpy as jnp
import optax
from jax import Array

from jdbn.core import checks, rates
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar

DEFAULT_RATE = 0.01  # the customary CD rate for minibatches of tens of rows


@pytree
class VariableRate:
    """An adaptive factor on each parameter's learning rate, which starts at one.

    The factor is multiplied by `1 + rise` when the gradient has the same sign as the last update,
    and by `1 - fall` when it has the opposite sign.

    Attributes:
        rise: The relative increase when the signs agree.
        fall: The relative decrease when they differ.
        limit: The factor is kept within `[1 / limit, limit]`.

    >>> rule = VariableRate(rise=0.5, fall=0.5)
    >>> rule.next(jnp.ones(2), gradient=jnp.array([1.0, -1.0]), last=jnp.ones(2)).tolist()
    [1.5, 0.5]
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
        """The new factors, from the current ones, the `gradient` and the `last` update."""
        agreement = gradient * last
        change = 1 + self.rise * (agreement > 0) - self.fall * (agreement < 0)
        return jnp.clip(factor * change, 1 / self.limit, self.limit).astype(factor.dtype)


@pytree
class CD:
    """Contrastive divergence with `k` Gibbs steps, on shuffled minibatches.

    Each step adds the velocity to the parameters, where
    `velocity = momentum · velocity + learning_rate · (gradient - weight_decay · w)`.

    Hinton, "Training Products of Experts by Minimizing Contrastive Divergence" (2002).
    Tieleman, "Training Restricted Boltzmann Machines using Approximations to the Likelihood
    Gradient" (2008), for `persistent`.

    Attributes:
        k: The number of Gibbs steps for each update.
        epochs: The number of passes over the rows.
        batch_size: The largest number of rows in a minibatch.
        learning_rate: A number, or an optax schedule of the number of steps taken. With unbounded
            visible units, training caps a rate of 0.01 or less at `2 / hidden units` to stay
            stable. A higher rate is used as given.
        momentum: The fraction of the last update that is added to the next. None means zero.
        weight_decay: The strength of the L2 penalty on the weights. Biases are not penalised.
        persistent: Whether the Gibbs chains continue between updates, or restart at the data.
        centred: Whether to step as if each unit's mean over the batch were subtracted from it.
            The weights then need not model the means, which improves the likelihood.
        final_learning_rate: If given, the rate moves linearly to this by the last step.
        final_momentum: The same for the momentum.
        variable_rate: A `VariableRate`, which adapts each parameter's rate separately.
        dropout: The probability that a hidden unit is dropped for one row in one step. The others
            are scaled by `1 / (1 - dropout)`, so the trained RBM needs no rescaling.
        sparsity: A target for each hidden unit's mean over a batch. The target less that mean is
            added to the gradient of its bias, as in Lee, Ekanadham and Ng (2008).
        discriminative: For an RBM with label units, the weight of `log p(label | features)` in the
            objective, beside `log p(features, label)`. Its gradient is exact. This is the hybrid
            objective of Larochelle and Bengio (2008). Other RBMs ignore it.

    >>> CD(k=5, persistent=True)
    CD(k=5, persistent=True)
    """

    k: int = static(1)
    epochs: int = static(10)
    batch_size: int = static(64)
    learning_rate: Scalar | optax.Schedule | rates.StaticRate = DEFAULT_RATE
    momentum: float | None = 0.0
    weight_decay: float = 0.0
    persistent: bool = static(False)
    centred: bool = static(False)
    final_learning_rate: float | None = None
    final_momentum: float | None = None
    variable_rate: VariableRate | None = None
    dropout: float | None = None
    sparsity: Scalar | None = None
    discriminative: float | None = None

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
        limits = dict.fromkeys(("final_learning_rate", "discriminative"), jnp.inf)
        limits |= dict.fromkeys(("final_momentum", "dropout", "sparsity"), 1)
        for name, below in limits.items():
            if getattr(self, name) is not None:
                checks.rate(name, getattr(self, name), below)
        if self.variable_rate is not None:
            checks.plug_in("variable_rate", self.variable_rate, "next")

    def at(self, progress: Scalar, steps: Array | int = 1) -> "CD":
        """The settings at one step of training, with every schedule evaluated.

        Args:
            progress: 0 at the first step, and 1 at the last.
            steps: The total number of steps, which only an optax schedule needs.

        Returns:
            A `CD` that holds this step's learning rate and momentum.

        >>> CD(learning_rate=0.5, final_learning_rate=0.0).at(0.5).learning_rate
        0.25
        """
        rate = rates.plain(self.learning_rate)
        if callable(rate):
            rate = cast(Scalar, rate(jnp.round(progress * (steps - 1))))
        momentum = self.momentum
        return replace(
            self,
            learning_rate=_ramp(rate, self.final_learning_rate, progress),
            momentum=None if momentum is None else _ramp(momentum, self.final_momentum, progress),
        )


def _ramp(first: Scalar, last: Scalar | None, progress: Scalar) -> Scalar:
    """Interpolate linearly from `first` to `last`, or stay at `first` if there is no `last`."""
    return first if last is None else (1 - progress) * first + progress * last
