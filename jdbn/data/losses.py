"""Losses. Each gives a deviance for every row: squared error, or twice the cross-entropy."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import average, by_row, deviation, effective_rows
from jdbn.core.tree import pytree
from jdbn.data import outliers

_MOST_EMPHASIS = 1e3  # beyond it, float32 loses the noisy outputs in the steps for the clean ones
_NORMAL_KURTOSIS = 3  # so the squares of n normal errors have n / 3 effective rows


@pytree
class Squared:
    """Squared error.

    Attributes:
        units: Each output's size in the user's units, for reporting errors.
        slips: How many rows may be doubted as slips, or None to believe every row.
        emphasis: Each output's weight in the deviance.
    """

    units: Array | float = 1.0
    slips: Array | None = None
    emphasis: Array | float = 1.0

    def deviances(self, outputs: Array, y: Array) -> Array:
        """Each row's loss in each output, with no emphasis."""
        return (outputs - y) ** 2

    def deviance(self, outputs: Array, y: Array) -> Array:
        """Each row's loss."""
        return (self.emphasis * self.deviances(outputs, y)).sum(-1)

    def residual(self, outputs: Array, y: Array) -> Array:
        """Minus half the deviance's gradient in the outputs."""
        return self.emphasis * (y - outputs)

    def curvature(self, outputs: Array, change: Array) -> Array:
        """Half the deviance's Hessian in the outputs, times `change`."""
        return self.emphasis * change

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        """The root mean squared error, in the user's units."""
        each = deviation(outputs - y, weights) * self.units
        return deviation(each, jnp.ones_like(each))

    def cap(self, deviance: Array, weights: Array) -> Array:
        """The deviance beyond which rows are slips, or infinity if none is."""
        if self.slips is None:
            return jnp.full((), jnp.inf, deviance.dtype)
        most = jnp.minimum(self.slips, (weights > 0).sum() // 3)  # a slip needs a crowd beside it
        return outliers.limit(jnp.where(weights > 0, deviance, 0), most, outliers.GAP**2)

    def balanced(self, noise: Array) -> "Squared":
        """The likelihood of outputs with these variances, so that none drowns another.

        With `slips=None`, as under `robust=False`, it stays plain least squares.
        """
        if len(noise) == 1 or self.slips is None:
            return self
        level = noise.mean() + jnp.finfo(noise.dtype).tiny * _MOST_EMPHASIS
        return replace(self, emphasis=level / jnp.maximum(noise, level / _MOST_EMPHASIS))

    def gain(self, new: Array, old: Array) -> Array:
        """Twice a row's log likelihood ratio, from two mean `deviances`."""
        rounding = jnp.finfo(new.dtype).eps ** 2
        return jnp.log((old + rounding) / (new + rounding))

    def sample_size(self, deviances: Array, weights: Array) -> Array:
        """How many normal errors tell as much as these. Heavy tails and weights lower it."""
        tails = _NORMAL_KURTOSIS * effective_rows(by_row(weights, deviances) * deviances)
        return jnp.minimum(effective_rows(weights), tails)

    def calibration(self, fitted: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """The gain and offset that turn least-squares fits of y into outputs: none are needed."""
        return jnp.ones_like(y[0]), jnp.zeros_like(y[0])


@pytree
class CrossEntropy:
    """The loss of logits against one-hot labels. Its methods are those of `Squared`."""

    emphasis = 1.0

    def deviances(self, outputs: Array, y: Array) -> Array:
        """One column, since the classes share one likelihood."""
        return self.deviance(outputs, y)[..., None]

    def deviance(self, outputs: Array, y: Array) -> Array:
        return -2 * (y * jax.nn.log_softmax(outputs)).sum(-1)

    def residual(self, outputs: Array, y: Array) -> Array:
        return y - jax.nn.softmax(outputs)

    def curvature(self, outputs: Array, change: Array) -> Array:
        p = jax.nn.softmax(outputs)
        # Summed by a product: on a CPU, jax 0.10 miscompiles the plain sum for a stack of changes.
        return p * change - p * ((p * change) @ jnp.ones((p.shape[-1], 1), p.dtype))

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        """The share of wrong labels."""
        wrong = jnp.where(jnp.isnan(outputs[:, 0]), jnp.nan, outputs.argmax(-1) != y.argmax(-1))
        return average(wrong.astype(y.dtype), weights)

    def cap(self, deviance: Array, weights: Array) -> Array:
        return jnp.full((), jnp.inf, deviance.dtype)

    def balanced(self, noise: Array) -> "CrossEntropy":
        return self

    def gain(self, new: Array, old: Array) -> Array:
        return old - new

    def sample_size(self, deviances: Array, weights: Array) -> Array:
        return effective_rows(weights)

    def calibration(self, fitted: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """`logit = log prior + heat · (fitted / prior - 1)`, at the heat with the least loss.

        At heat one this is the first-order expansion of `log fitted`.
        """
        prior = (weights @ y + 1) / (weights.sum() + y.shape[1])
        heats = 2 ** jnp.arange(-3, 5, 0.125, y.dtype)

        def loss(heat: Array) -> Array:
            return average(self.deviance(jnp.log(prior) + heat * (fitted / prior - 1), y), weights)

        heat = heats[lax.map(loss, heats).argmin()]
        return heat / prior, jnp.log(prior) - heat


Loss = Squared | CrossEntropy


def trusted(loss: Loss, deviance: Array, weights: Array) -> Array:
    """`weights`, with none for the slips among these deviances."""
    return jnp.where(deviance > loss.cap(deviance, weights), 0, weights)
