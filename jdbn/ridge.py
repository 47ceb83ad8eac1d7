"""Ridge regression whose penalty is chosen by exact leave-one-out error."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import checks, linalg
from jdbn.data import Data
from jdbn.loss import average, trust
from jdbn.network import Layer
from jdbn.scaling import inverse, moments

_PENALTIES = np.logspace(-7, 2, 28)  # as shares of the largest eigenvalue


def ridge(x: Array, y: Array, weights: Array) -> tuple[Layer, Array]:
    """The best ridge fit of each output on standardised columns, and its leave-one-out fits.

    With `X = U S Vᵀ`, row i left out has the residual `e_i / (1 - h_i)`, for leverage
    `h_i = Σ_j U_ij² s_j² / (s_j² + penalty)`.
    """
    checks.size(f"A linear model of {x.shape} inputs", min(x.shape) ** 2, "select fewer inputs")
    root = jnp.sqrt(weights)[:, None]
    (x_mean, spread), y_mean = moments(x, weights), average(y, weights)
    gain = inverse(spread)
    design, target = (x - x_mean) * gain * root, (y - y_mean) * root

    wide = x.shape[1] > len(x)
    power, vectors = linalg.eigh(design @ design.T if wide else design.T @ design)
    power = jnp.where(power > 4 * jnp.finfo(x.dtype).eps * power[-1], power, 0)
    size = inverse(jnp.sqrt(power))
    left = vectors * (power > 0) if wide else design @ (vectors * size)
    keep = power[:, None] * inverse(power[:, None] + power[-1] * _PENALTIES.astype(x.dtype))
    along = left.T @ target

    room = (1 - weights / weights.sum())[:, None] - left**2 @ keep
    fitted = jnp.einsum("rc,cpo->rpo", left, keep[:, :, None] * along[:, None])
    # A row that is fitted to within rounding tells nothing of its left-out error.
    known = room > 1e3 * jnp.finfo(x.dtype).eps
    errors = jnp.where(
        known[..., None], (target[:, None] - fitted) / room[..., None], target[:, None]
    )
    best = (errors**2).sum(0).argmin(0)

    scores = keep[:, best] * along * size[:, None]
    w = design.T @ (left @ (scores * size[:, None])) if wide else vectors @ scores
    w = w * gain[:, None]
    left_out = jnp.take_along_axis(errors, best[None, None], 1)[:, 0] * inverse(root)
    return Layer(w, y_mean - x_mean @ w), y - left_out


def linear_models(data: Data) -> Layer:
    """The best linear model of the training rows, stacked on that of the whole pool.

    Under a robust loss each fit weighs the rows by the residuals of the one before.
    """

    def refit(outputs: Array, weights: Array) -> tuple[Array, Layer]:
        deviance = data.loss.deviance(outputs, data.y)
        weights = weights * trust(deviance, data.loss.cap(deviance, weights))
        layer, left_out = ridge(data.x, data.y, weights)
        gain, offset = data.loss.calibration(left_out, data.y, weights)
        layer = Layer(layer.w * gain, layer.b * gain + offset)
        return layer(data.x), layer

    rounds = [data.weights] * (1 + getattr(data.loss, "robust", False)) + [data.pool]
    layers = lax.scan(refit, jnp.zeros_like(data.y), jnp.stack(rounds))[1]
    return Layer(layers.w[-2:], layers.b[-2:])
