"""A loss as a learner meets it: with the units of y, a weight for each output, and outliers."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
from jax import Array

from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.data import outliers
from jdbn.data.losses import Loss, Squared

_MOST_WEIGHT = 1e3  # beyond it, float32 loses the noisy outputs in the steps for the clean ones


@pytree
class ScaledLoss:
    """What `Data.loss` holds.

    Attributes:
        base: The loss itself.
        units: Each output's size in the user's units, for reporting errors.
        max_outliers: How many rows may be left out as outliers, or None to keep every row.
        output_weights: Each output's weight in `deviance`.
    """

    base: Loss = Squared()
    units: Scalar = 1.0
    max_outliers: Array | None = None
    output_weights: Scalar = 1.0

    @property
    def categorical(self) -> bool:
        """Whether the outputs are logits, and y is one-hot."""
        return self.base.categorical

    def deviances(self, outputs: Array, y: Array) -> Array:
        """Each row's loss in each output, unweighted."""
        return self.base.deviances(outputs, y)

    def deviance(self, outputs: Array, y: Array) -> Array:
        """Each row's loss."""
        return (self.output_weights * self.deviances(outputs, y)).sum(-1)

    def residual(self, outputs: Array, y: Array) -> Array:
        """Minus half the gradient of `deviance` in the outputs."""
        return self.output_weights * self.base.residual(outputs, y)

    def curvature(self, outputs: Array, y: Array, change: Array) -> Array:
        """Half the Hessian of `deviance` in the outputs, or a stand-in, times `change`."""
        return self.output_weights * self.base.curvature(outputs, y, change)

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        """The score to report, in the user's units."""
        return self.base.error(outputs * self.units, y * self.units, weights)

    def outlier_limit(self, deviance: Array, weights: Array) -> Array:
        """The deviance beyond which rows are outliers, or infinity if none is."""
        if self.max_outliers is None:
            return jnp.full((), jnp.inf, deviance.dtype)
        # An outlier is defined by the rows around it, so most rows must remain.
        most = jnp.minimum(self.max_outliers, (weights > 0).sum() // 3)
        return outliers.limit(jnp.where(weights > 0, deviance, 0), most, outliers.GAP**2)

    def without_outliers(self, deviance: Array, weights: Array) -> Array:
        """`weights`, with zero for the rows whose deviance is beyond the `outlier_limit`."""
        return jnp.where(deviance > self.outlier_limit(deviance, weights), 0, weights)

    def balanced(self, noise: Array) -> Self:
        """Weigh each output by the inverse of its `noise`, so that a noisy one drowns no other.

        With `max_outliers=None`, as under `robust=False`, the outputs keep equal weights.
        """
        if len(noise) == 1 or self.max_outliers is None:
            return self
        level = noise.mean() + jnp.finfo(noise.dtype).tiny * _MOST_WEIGHT
        return replace(self, output_weights=level / jnp.maximum(noise, level / _MOST_WEIGHT))
