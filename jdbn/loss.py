"""Losses. Each gives a deviance for every row: squared error, or twice the cross-entropy."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.tree import pytree, static

_CAP_FACTOR = 3.0**2  # on squared errors
_CAP_TAIL = 0.05


@pytree
class Squared:
    """Squared error. If `robust`, it is `softened` beyond the `cap`.

    `units` holds each output's size in the user's units, for reporting errors.
    """

    units: Array | float = 1.0
    robust: bool = static(False)

    def deviance(self, outputs: Array, y: Array) -> Array:
        """Each row's loss."""
        return ((outputs - y) ** 2).sum(-1)

    def residual(self, outputs: Array, y: Array) -> Array:
        """Minus half the deviance's gradient in the outputs."""
        return y - outputs

    def curvature(self, outputs: Array, change: Array) -> Array:
        """Half the deviance's Hessian in the outputs, times `change`."""
        return change

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        """The root mean squared error, in the user's units."""
        return jnp.sqrt(average((((outputs - y) * self.units) ** 2).mean(-1), weights))

    def cap(self, deviance: Array, weights: Array) -> Array:
        """The deviance of three times the residuals' 95th percentile, beyond which lie outliers."""
        if not self.robust:
            return jnp.full((), jnp.inf, deviance.dtype)
        most = min(int(_CAP_TAIL * len(deviance)) + 2, len(deviance))
        largest = lax.top_k(jnp.where(weights > 0, deviance, 0), most)[0]
        rank = jnp.ceil(_CAP_TAIL * ((weights > 0).sum() - 1)).astype(int)
        return _CAP_FACTOR * largest[rank] + jnp.finfo(deviance.dtype).eps ** 2

    def calibration(self, fitted: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """The gain and offset that turn least-squares fits of y into outputs: none are needed."""
        return jnp.ones_like(y[0]), jnp.zeros_like(y[0])


@pytree
class CrossEntropy:
    """The loss of logits against one-hot labels. Its methods are those of `Squared`."""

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


def average(values: Array, weights: Array) -> Array:
    """The weighted mean over rows. Rows with no weight may hold anything."""
    weights = _by_row(weights, values)
    return jnp.where(weights > 0, weights * values, 0).sum(0) / weights.sum()


def deviation(values: Array, weights: Array) -> Array:
    """The weighted root mean square over rows, also of values whose squares would overflow."""
    size = jnp.where(_by_row(weights, values) > 0, jnp.abs(values), 0).max(0)
    size = lax.stop_gradient(jnp.where(size > 0, size, 1))
    return size * jnp.sqrt(average((values / size) ** 2, weights))


def _by_row(weights: Array, values: Array) -> Array:
    return weights.reshape(-1, *[1] * (values.ndim - 1))


def softened(deviance: Array, cap: Array) -> Array:
    """Huber's loss: the deviance up to `cap`, and linear in the residual beyond."""
    return jnp.where(deviance > cap, 2 * jnp.sqrt(cap * deviance) - cap, deviance)


def trust(deviance: Array, cap: Array) -> Array:
    """The slope of `softened`: the row weights under which least squares descends it."""
    return jnp.where(deviance > cap, jnp.sqrt(cap / deviance), 1)
