"""Conformal prediction intervals, from the residuals of held-out rows.

The half-width at x is `q · σ(x)`, where q is a quantile of the held-out `|residual| / σ`. Lei,
G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-Free Predictive Inference for Regression"
(2018). Here `σ = exp(s(x)) · √(1 + leverage)`, and s is a linear model of the log residuals.
"""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core.numerics import average, order_statistics, reciprocal
from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.learners.leverage import LEAST_FREEDOM

# The levels whose quantiles are kept. Any other gets the next one up, which errs on the wide side.
LEVELS = np.r_[np.arange(1, 200) / 200, 0.998, 0.999]
_SLACK = 1e-6  # so that a level in float32 does not round up to the next rank
_FLOOR = 0.3  # of the typical residual, added before the log so that near-zero ones do not dominate
_MEMORY = 50  # labels in the moving mean of errors: enough to estimate the width to about 8 %
_CAP = 10  # errors are capped at so many means, so one bad label widens intervals by under a fifth


@pytree
class Intervals:
    """What sets the intervals of each output. Its methods take rows from `Leverage.whitened`.

    Attributes:
        slopes: The coefficients of s, (1 + features, outputs).
        bounds: The least and the greatest s in training, which it is kept within: (2, outputs).
        quantiles: q at each of `LEVELS`, in y's units: (levels, outputs).
        rows: How many held-out rows they rest on.
    """

    slopes: Array
    bounds: Array
    quantiles: Array
    rows: Array

    @classmethod
    def of(cls, whitened: Array, residuals: Array, weights: Array, held: Array) -> Self:
        """Fit s on the rows with these `weights`, and q on the `held` rows, in the user's units."""
        used, sizes = weights > 0, jnp.abs(residuals)
        whitened = jnp.where((used | held)[:, None], whitened, 0)
        typical = average(jnp.sqrt(sizes), used) ** 2  # a mean that one outlier hardly moves
        logs = jnp.log(_FLOOR + sizes * reciprocal(typical))
        logs = jnp.where(used[:, None], logs - average(logs, weights), 0)
        slopes = whitened.T @ (weights[:, None] * logs)
        leverage = (whitened**2).sum(1, keepdims=True)
        own = weights[:, None] * leverage
        freedom = jnp.maximum(1 - own, LEAST_FREEDOM)
        left_out = (whitened @ slopes - own * logs) / freedom
        # Keep as much of s as predicts rows that were left out, so that even noise gets none.
        overlap, size = (average(left_out * other, weights) for other in (logs, left_out))
        share = jnp.clip(overlap * reciprocal(size), 0, 1)
        inside = jnp.where(used[:, None], share * (whitened @ slopes), 0)
        bounds = jnp.stack([inside.min(0), inside.max(0)])

        scores = sizes / _spread(share * left_out, bounds, leverage / freedom)
        rows = held.sum()
        ranks = jnp.ceil((rows + 1) * (LEVELS - _SLACK).astype(sizes.dtype)).astype(int)
        quantiles = order_statistics(scores, held, jnp.minimum(ranks, rows) - 1)
        quantiles = jnp.where(rows > 0, quantiles, 0)
        return cls(share * slopes, bounds, quantiles, rows.astype(sizes.dtype))

    def half_width(self, whitened: Array, level: Scalar) -> Array:
        """(rows, outputs). It is infinite if the held-out rows are too few for this level."""
        index = (LEVELS.astype(whitened.dtype) < level - _SLACK).sum()
        enough = (level - _SLACK <= self.rows / (self.rows + 1)) & (index < len(LEVELS))
        quantile = jnp.asarray(self.quantiles)[index]
        return jnp.where(enough, quantile * self._sigma(whitened), jnp.inf)

    def updated(self, whitened: Array, errors: Array) -> Self:
        """The intervals, scaled to follow a moving mean of these errors. NaN marks no label."""
        scores, known = jnp.abs(errors) / self._sigma(whitened), ~jnp.isnan(errors).any(1)
        relative = jnp.minimum(scores * reciprocal(self.quantiles.mean(0))[None], _CAP)
        later = (known.sum() - jnp.cumsum(known)).astype(errors.dtype)
        shares = (1 - 1 / _MEMORY) ** later / _MEMORY
        change = jnp.where(known[:, None], shares[:, None] * (relative - 1), 0).sum(0)
        grown = self.quantiles * (1 + change[None])
        return replace(self, quantiles=grown.astype(self.quantiles.dtype))

    def without(self, padding: np.ndarray) -> Self:
        """Concrete values without these features."""
        return replace(self, slopes=jax.device_put(np.delete(self.slopes, padding + 1, -2)))

    def _sigma(self, whitened: Array) -> Array:
        leverage = (whitened**2).sum(1, keepdims=True)
        return _spread(whitened @ self.slopes, self.bounds, leverage)


def _spread(logs: Array, bounds: Array, leverage: Array) -> Array:
    return jnp.exp(jnp.clip(logs, bounds[0], bounds[1])) * jnp.sqrt(1 + leverage)
