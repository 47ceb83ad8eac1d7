"""The best linear model: where a network starts, and what it must beat."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks, linalg
from jdbn.core.numerics import average, deviation, reciprocal
from jdbn.data.dataset import Data
from jdbn.data.losses import REWEIGHTINGS, Loss
from jdbn.data.scaling import moments
from jdbn.learners.network import Layer

_PENALTIES = np.logspace(-7, 2, 28)  # as shares of the largest eigenvalue: from none to all
_LEAST_FREEDOM = 1e-2  # of the mean of `1 - h`; below it, a row has a leverage of nearly one
_LOGISTIC_STEPS = 150  # a start and a baseline need not converge fully, and each step is cheap


def linear_models(data: Data) -> Layer:
    """Two linear models, stacked: that of the training rows, and that of the refit rows.

    Outliers are found among the residuals of a first, plain fit, so a far row that a line can
    reach is not one.
    """
    loss, every = data.loss, data.refit_weights

    def refit(outputs: Array, weights: Array) -> tuple[Array, Layer]:
        kept = loss.without_outliers(loss.deviance(outputs, data.y), every) > 0
        layer = linear_model(data.x, data.y, weights * kept, loss.base)
        return layer(data.x), layer

    first = [] if loss.max_outliers is None else [every]
    layers = lax.scan(refit, data.y, jnp.stack([*first, every, data.weights]))[1]
    return Layer(layers.w[:-3:-1], layers.b[:-3:-1])


def linear_model(x: Array, y: Array, weights: Array, loss: Loss) -> Layer:
    """The penalised linear model with the least `loss`, for y that is scaled or one-hot."""
    if loss.categorical:
        return logistic(x, y, weights)
    start = ridge(x, y, weights)
    if loss.quadratic:
        return start

    def one_output(columns: tuple[Array, Array]) -> Layer:
        target, factors = columns
        return ridge(x, target[:, None], weights * factors)

    def reweighted(_: int, layer: Layer) -> Layer:
        found = lax.map(one_output, (y.T, loss.reweighting(layer(x), y, weights).T))
        return Layer(found.w[..., 0].T, found.b[:, 0])

    return lax.fori_loop(0, REWEIGHTINGS, reweighted, start)


def ridge(x: Array, y: Array, weights: Array) -> Layer:
    """Ridge on standardised columns, with each output's penalty chosen by leave-one-out.

    With `X = U S Vᵀ`, row i left out has the residual `e_i / (1 - h_i)`, for leverage
    `h_i = Σ_j U_ij² s_j² / (s_j² + penalty)`.
    """
    left, power, layer = _principal(x, weights)
    mean = average(y, weights)
    size = deviation(y - mean, weights)
    target = (y - mean) * reciprocal(size) * jnp.sqrt(weights)[:, None]
    penalties = power[-1] * _PENALTIES.astype(x.dtype)
    # The share of each principal direction that each penalty removes, (directions, penalties).
    lost = penalties * reciprocal(power[:, None] + penalties)
    along = left.T @ target

    # Both e and 1 - h are what least squares leaves plus what the penalty adds. With more columns
    # than rows the first is only rounding, which would swamp the second.
    freedom = (1 - weights / weights.sum() - (left**2).sum(1))[:, None]
    free = freedom > 1e3 * jnp.finfo(x.dtype).eps
    residual = jnp.tensordot(left, lost[..., None] * along[:, None], 1)
    residual += (free * (target - left @ along))[:, None]
    errors = residual * reciprocal(free * freedom + left**2 @ lost)[..., None]
    # A row that alone fixes a direction cannot be predicted without it, at any penalty.
    predictable = free * freedom >= _LEAST_FREEDOM * average(free * freedom, weights > 0)
    best = (predictable[..., None] * errors**2).sum(0).argmin(0)
    return layer((1 - lost[:, best]) * along * size * reciprocal(jnp.sqrt(power))[:, None], mean)


def logistic(x: Array, y: Array, weights: Array) -> Layer:
    """Softmax regression on standardised columns, with a penalty of one or as the evidence asks.

    The curvature is at most `XᵀX / 2`, so in the principal axes a safe step is one division.
    """
    left, power, layer = _principal(x, weights)
    scores = left * jnp.sqrt(power) * reciprocal(jnp.sqrt(weights))[:, None]
    scores = jnp.pad(scores, ((0, 0), (0, 1)), constant_values=1)
    power = jnp.append(power, weights.sum())[:, None]
    decay = jnp.ones_like(power).at[-1].set(0)

    def step(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        now, last, penalty = state
        ahead = now + 0.9 * (now - last)
        p = jax.nn.softmax(scores @ ahead)
        gradient = (((y - p).T * weights) @ scores).T - penalty * decay * ahead
        new = ahead + gradient / (power / 2 + penalty * decay)
        curvature = decay * power * average(p * (1 - p), weights)
        wanted = (curvature / (curvature + penalty)).sum() * reciprocal((decay * new**2).sum())
        return new, now, jnp.maximum(jnp.clip(wanted, penalty / 1.1, penalty * 1.1), 1)

    zeros = jnp.zeros((len(power), y.shape[1]), x.dtype)
    best = lax.fori_loop(0, _LOGISTIC_STEPS, step, (zeros, zeros, jnp.ones((), x.dtype)))[0]
    return layer(best[:-1], best[-1])


class _Principal(NamedTuple):
    left: Array  # U of the weighted, standardised columns
    power: Array  # S², rising
    layer: Callable[[Array, Array], Layer]  # from coefficients along V, and the fit at the mean


def _principal(x: Array, weights: Array) -> _Principal:
    """The principal axes, from the smaller of the two Gram matrices."""
    checks.size(f"A linear model of {x.shape} inputs", min(x.shape) ** 2, "select fewer inputs")
    mean, spread = moments(x, weights)
    design, wide = (x - mean) * reciprocal(spread) * jnp.sqrt(weights)[:, None], x.shape[1] > len(x)
    power, vectors = linalg.eigh(design @ design.T if wide else design.T @ design)
    power = jnp.where(power > 4 * jnp.finfo(x.dtype).eps * power[-1], power, 0)
    scaled = vectors * reciprocal(jnp.sqrt(power))

    def layer(coefficients: Array, level: Array) -> Layer:
        w = design.T @ (scaled @ coefficients) if wide else vectors @ coefficients
        w = w * reciprocal(spread)[:, None]
        return Layer(w, level - mean @ w)

    return _Principal(vectors * (power > 0) if wide else design @ scaled, power, layer)
