"""Losses: what a network is trained to lower, and the error that is reported."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.numerics import average, by_row, deviation, effective_rows
from jdbn.core.tree import pytree
from jdbn.core.types import Scalar

# In units of y's spread. Smaller errors are weighted as this one is, since the secant of a loss
# with a kink grows without bound near zero.
_LEAST_ERROR = 0.01
# The same for reweighted least squares, as a share of the mean error. Errors below it count as
# squared, which biases a quantile unless they are few.
_LEAST_SHARE = 0.01
_ROUNDING = 100  # in multiples of eps: an error must survive being subtracted from its target
REWEIGHTINGS = 40  # iteratively reweighted least squares needs about 30 to reach a 5 % quantile
_NORMAL_KURTOSIS = 3  # so the squares of n normal errors have n / 3 effective rows


class Loss:
    """The base of every loss. A subclass, under `jdbn.pytree`, needs only `deviances`.

    A regression loss sees outputs and targets that are centred, and scaled to a spread of one. It
    must be least where they are equal, and rise on either side.

    Attributes:
        categorical: Whether the outputs are logits, and y is one-hot.
        quadratic: Whether least squares minimises the loss exactly, with no reweighting.

    >>> import jdbn
    >>> @jdbn.pytree
    ... class LogCosh(jdbn.Loss):
    ...     def deviances(self, outputs, y):
    ...         return 2 * jnp.log(jnp.cosh(outputs - y))
    >>> print(LogCosh().residual(jnp.zeros(1), jnp.full(1, 10.0)).round(3))
    [1.]
    """

    categorical = False
    quadratic = False

    def deviances(self, outputs: Array, y: Array) -> Array:
        """The loss of each entry of `outputs`, (..., outputs), on the scale of a squared error."""
        raise NotImplementedError(f"{type(self).__name__} must define deviances(outputs, y)")

    def residual(self, outputs: Array, y: Array) -> Array:
        """Minus half the gradient in the outputs. For squared error, that is `y - outputs`."""
        return jax.grad(lambda at: -self.deviances(at, y).sum() / 2)(outputs)

    def secant(self, outputs: Array, y: Array, least: Scalar = _LEAST_ERROR) -> Array:
        """`residual / (y - outputs)`, with smaller errors than `least` raised to that size."""
        errors = y - outputs
        least = jnp.maximum(least, _ROUNDING * jnp.finfo(errors.dtype).eps * (1 + jnp.abs(y)))
        errors = jnp.where(errors < 0, -1, 1) * jnp.maximum(jnp.abs(errors), least)
        return self.residual(y - errors, y) / errors

    def reweighting(self, outputs: Array, y: Array, weights: Array) -> Array:
        """Each entry's factor on `weights` in reweighted least squares, with a mean of one."""
        secant = self.secant(outputs, y, _LEAST_SHARE * average(jnp.abs(y - outputs), weights))
        return secant / average(secant, weights)

    def curvature(self, outputs: Array, y: Array, change: Array) -> Array:
        """A positive stand-in for half the Hessian in the outputs, times `change`."""
        return self.secant(outputs, y) * change

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        """The score to report, from values in the user's units. By default it is the RMSE."""
        each = deviation(outputs - y, weights)
        return deviation(each, jnp.ones_like(each))

    def gain(self, new: Array, old: Array) -> Array:
        """Twice a row's log likelihood ratio of two models, from their mean `deviances`."""
        rounding = jnp.finfo(new.dtype).eps ** 2
        return jnp.log((old + rounding) / (new + rounding))

    def sample_size(self, deviances: Array, weights: Array) -> Array:
        """How many normal errors tell as much as these. Heavy tails and weights lower it."""
        tails = _NORMAL_KURTOSIS * effective_rows(by_row(weights, deviances) * deviances)
        return jnp.minimum(effective_rows(weights), tails)

    def calibration(self, fitted: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """The factor and offset that turn least-squares fits of y into outputs of least loss."""

        def reweighted(_: int, offset: Array) -> Array:
            return average(self.reweighting(fitted + offset, y, weights) * (y - fitted), weights)

        factor, offset = jnp.ones_like(y[0]), jnp.zeros_like(y[0])
        if self.quadratic:
            return factor, offset
        return factor, lax.fori_loop(0, REWEIGHTINGS, reweighted, offset)


@pytree
class Squared(Loss):
    """`(outputs - y)²`, which fits the mean. It is the default for regression.

    >>> Squared().deviances(jnp.array([3.0]), jnp.array([1.0]))
    Array([4.], dtype=float32)
    """

    quadratic = True

    def deviances(self, outputs: Array, y: Array) -> Array:
        return (outputs - y) ** 2

    def secant(self, outputs: Array, y: Array, least: Scalar = _LEAST_ERROR) -> Array:
        return jnp.ones((), outputs.dtype)


@pytree
class Huber(Loss):
    """`e²` for an error of size `e` up to `delta`, and `2 · delta · e - delta²` beyond.

    Use it when many targets are corrupt. The score is still the RMSE on every held-out row.
    Huber, "Robust Estimation of a Location Parameter" (1964).

    Attributes:
        delta: Where the loss turns linear, in units of y's spread.

    >>> Huber(1.0).deviances(jnp.array([0.5, 3.0]), jnp.zeros(2))
    Array([0.25, 5.  ], dtype=float32)
    """

    delta: Scalar = 0.1

    def __post_init__(self) -> None:
        _require_positive("delta", self.delta)

    def deviances(self, outputs: Array, y: Array) -> Array:
        size, delta = jnp.abs(outputs - y), jnp.asarray(self.delta, outputs.dtype)
        return jnp.where(size <= delta, size**2, delta * (2 * size - delta))


@pytree
class Quantile(Loss):
    """Twice the pinball loss `max(level · e, (level - 1) · e)`, for `e = y - outputs`.

    It fits a quantile of y, and the score is the mean pinball loss in y's units. Koenker and
    Bassett, "Regression Quantiles" (1978).

    Attributes:
        level: The share of the targets that should lie below the prediction.

    >>> Quantile(0.75).deviances(jnp.zeros(2), jnp.array([-1.0, 1.0]))
    Array([0.5, 1.5], dtype=float32)
    """

    level: Scalar = 0.5

    def __post_init__(self) -> None:
        _require_positive("level", self.level, below=1)

    def deviances(self, outputs: Array, y: Array) -> Array:
        errors = y - outputs
        return 2 * errors * (jnp.asarray(self.level, errors.dtype) - (errors < 0))

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        return average(self.deviances(outputs, y), weights).mean() / 2

    def gain(self, new: Array, old: Array) -> Array:
        """Under an asymmetric Laplace likelihood, whose scale is the mean loss itself."""
        return 2 * super().gain(new, old)


@pytree
class CrossEntropy(Loss):
    """`-2 Σ y log softmax(outputs)`, the default for classes. The score is the error rate.

    >>> print(CrossEntropy().deviances(jnp.zeros(2), jnp.array([0.0, 1.0])).round(3))
    [1.386]
    """

    categorical = True

    def deviances(self, outputs: Array, y: Array) -> Array:
        """One column, since the classes share one likelihood."""
        return -2 * (y * jax.nn.log_softmax(outputs)).sum(-1, keepdims=True)

    def curvature(self, outputs: Array, y: Array, change: Array) -> Array:
        p = jax.nn.softmax(outputs)
        # Summed by a product: on a CPU, jax 0.10 miscompiles the plain sum for a stack of changes.
        return p * change - p * ((p * change) @ jnp.ones((p.shape[-1], 1), p.dtype))

    def error(self, outputs: Array, y: Array, weights: Array) -> Array:
        wrong = jnp.where(jnp.isnan(outputs[:, 0]), jnp.nan, outputs.argmax(-1) != y.argmax(-1))
        return average(wrong.astype(y.dtype), weights)

    def gain(self, new: Array, old: Array) -> Array:
        return old - new

    def sample_size(self, deviances: Array, weights: Array) -> Array:
        return effective_rows(weights)

    def calibration(self, fitted: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """`logit = log prior + slope · (fitted / prior - 1)`, at the slope with the least loss.

        At slope one this is the first-order expansion of `log fitted`.
        """
        prior = (weights @ y + 1) / (weights.sum() + y.shape[1])
        slopes = 2 ** jnp.arange(-3, 5, 0.125, y.dtype)

        def loss(slope: Array) -> Array:
            logits = jnp.log(prior) + slope * (fitted / prior - 1)
            return average(self.deviances(logits, y), weights)

        slope = slopes[lax.map(loss, slopes).argmin()]
        return slope / prior, jnp.log(prior) - slope


def require_suitable(loss: Loss | None, classes: int | None) -> None:
    """Require None, or a `Loss` that is categorical exactly if there are classes."""
    if loss is None:
        return
    checks.plug_in("loss", loss, "deviances")
    if not isinstance(loss, Loss):
        raise ValueError(f"loss={loss!r}: make its class a subclass of jdbn.Loss")
    if loss.categorical != bool(classes):
        raise ValueError(
            f"loss={loss!r} does not go with classes={classes}: a classifier needs a categorical "
            "loss, and a regression any other"
        )


def _require_positive(name: str, value: Scalar, below: float = jnp.inf) -> None:
    checks.rate(name, value, below)
    if not checks.traced(value) and not np.all(value):
        raise ValueError(f"{name}={value!r}: give a number above zero")
