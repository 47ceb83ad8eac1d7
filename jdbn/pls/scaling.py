"""Centre and scale the data, so that PLS works on numbers near one whatever the user's units."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import reciprocal
from jdbn.data.scaling import Scaler
from jdbn.pls.algebra import epsilon, safe_sqrt
from jdbn.pls.rows import Rows, sum_over_rows


class Scaling(NamedTuple):
    """How x and y are standardised for a fit.

    Attributes:
        x: The scaler of x, centred on the weighted means.
        y: The scaler of y, likewise.
        score_unit: The factor that converts scores to the units in which the model reports them:
            one with `scale=True`, and otherwise the scale that all columns of x share.
        residual_unit: (features,), the unit in which each column's residual is reported: its
            standard deviation with `scale=True`, and otherwise one. A constant column's is one.
        total_weight: The sum of the row weights.
        row_count: The number of rows of positive weight.
    """

    x: Scaler
    y: Scaler
    score_unit: Array
    residual_unit: Array
    total_weight: Array
    row_count: Array

    def apply(self, rows: Rows) -> tuple[Array, Array]:
        """Return x and y, both `standardised`."""
        return standardised(rows, rows.x, self.x), standardised(rows, rows.y, self.y)


def standardised(rows: Rows, values: Array, scaler: Scaler) -> Array:
    """Compute `√weight (values - centre) / scale`, where `values` are some columns of `rows`.

    With the factor `√weight`, plain products such as `XᵀX` are the weighted ones.
    """
    scaled = scaler.apply(rows.masked(values))
    return scaled if rows.weights is None else scaled * safe_sqrt(rows.weights)[:, None]


def fit_scaling(rows: Rows, scale: bool) -> Scaling:
    """Find the weighted mean and the scale of each column of x and y.

    With `scale`, each column is divided by its standard deviation. Without it, all columns of a
    table are divided by one number, which keeps their squares in range and leaves the model as is.
    """
    x = _fit_scaler(rows, lambda rows: rows.x, scale)
    y = _fit_scaler(rows, lambda rows: rows.y, scale)
    score_unit = jnp.ones((), x.scale.dtype) if scale else x.scale.max()
    residual_unit = jnp.where(scale & (x.scale > 0), x.scale, 1)
    weights = rows.weights_or_ones()
    row_count = (weights > 0).sum(dtype=rows.x.dtype)
    return Scaling(x, y, score_unit, residual_unit, weights.sum(), row_count)


def _fit_scaler(rows: Rows, table_of: Callable[[Rows], Array], scale: bool) -> Scaler:
    def averages(origin: Array, *functions: Callable[[Array], Array]) -> list[Array]:
        """The weighted column means of `f(table - origin)` for each f, in one pass."""

        def term(chunk: Rows) -> list[Array]:
            shifted = chunk.masked(table_of(chunk) - origin)
            return [(chunk.weights_or_ones()[:, None] * f(shifted)).sum(0) for f in functions]

        return [sums / rows.weights_or_ones().sum() for sums in sum_over_rows(term, rows)]

    # Subtracting one of the rows first makes the mean of a constant column exact.
    heaviest = 0 if rows.weights is None else jnp.argmax(rows.weights)
    origin = lax.stop_gradient(table_of(rows.window(heaviest, 1))[0])
    offset, spread = averages(origin, jnp.positive, jnp.abs)
    mean, constant = origin + offset, spread <= epsilon(origin) * jnp.abs(origin)
    spread = lax.stop_gradient(jnp.where(constant, 0, spread))
    if not scale:
        return Scaler(mean, jnp.where(constant, 0, spread.max()))
    inverse = reciprocal(spread)  # applied before squaring, so that the squares cannot overflow
    [relative_variance] = averages(mean, lambda centred: (centred * inverse) ** 2)
    return Scaler(mean, spread * safe_sqrt(relative_variance))
