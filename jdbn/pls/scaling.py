"""Centring and scaling, which give PLS data of ordinary size whatever the user's units."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import reciprocal
from jdbn.pls.algebra import epsilon, root
from jdbn.pls.rows import Rows, total


class Scaler(NamedTuple):
    """The map `(values - mean) * gain`. A constant column has gain zero.

    `unit` is the length of one mapped unit on the scale in which scores are reported.
    """

    mean: Array
    gain: Array
    unit: Array


class Scaling(NamedTuple):
    """The scalers of x and y, with the total weight and the number of the rows in use."""

    x: Scaler
    y: Scaler
    weight: Array
    used: Array

    def apply(self, rows: Rows) -> tuple[Array, Array]:
        """x and y such that plain sums over their rows are the weighted sums."""
        return standardised(rows, rows.x, self.x), standardised(rows, rows.y, self.y)


def standardised(rows: Rows, values: Array, scaler: Scaler) -> Array:
    """`√weight (values - mean) gain`, for some columns of `rows`."""
    mapped = (rows.cleared(values) - scaler.mean) * scaler.gain
    return mapped if rows.weights is None else mapped * root(rows.weights)[:, None]


def measure(rows: Rows, scale: bool) -> Scaling:
    """Find the weighted means, and each column's deviation if `scale`."""
    x, y = _scaler(rows, lambda rows: rows.x, scale), _scaler(rows, lambda rows: rows.y, scale)
    return Scaling(x, y, rows.weight().sum(), (rows.weight() > 0).sum(dtype=rows.x.dtype))


def _scaler(rows: Rows, pick: Callable[[Rows], Array], scale: bool) -> Scaler:
    def averages(origin: Array, *functions: Callable[[Array], Array]) -> list[Array]:
        def term(chunk: Rows) -> list[Array]:
            shifted = chunk.cleared(pick(chunk) - origin)
            return [(chunk.weight()[:, None] * f(shifted)).sum(0) for f in functions]

        return [sums / rows.weight().sum() for sums in total(term, rows)]

    # Measured from one of its own rows, a constant column has its exact value as mean.
    heaviest = 0 if rows.weights is None else jnp.argmax(rows.weights)
    origin = lax.stop_gradient(pick(rows.window(heaviest, 1))[0])
    offset, spread = averages(origin, jnp.positive, jnp.abs)
    mean, constant = origin + offset, spread <= epsilon(origin) * jnp.abs(origin)
    spread = lax.stop_gradient(jnp.where(constant, 0, spread))
    if not scale:
        return Scaler(mean, jnp.where(constant, 0, reciprocal(spread.max())), spread.max())
    gain = reciprocal(spread)
    [variance] = averages(mean, lambda centred: (centred * gain) ** 2)
    return Scaler(mean, gain * reciprocal(root(variance)), jnp.ones((), mean.dtype))
