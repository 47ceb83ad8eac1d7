"""Where the training rows lie among a model's features, for novelty, intervals and updates."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import linalg
from jdbn.core.numerics import average, capped_weights, order_statistics
from jdbn.core.tree import pytree

WIDEST = 1024  # features: the matrices grow with the square of their number, to 4 MB each here
_EDGE = 0.99  # the quantile of the training rows' distances that counts as their edge
_ROUNDING = 4e-6  # as a share of a feature's own variance: what a float32 Cholesky needs
_LEAST_RIDGE = 1e-6  # of the rows; a feature that never varied needs some
# With more features than rows, this share of each variance keeps `1 - h` well above rounding.
_WIDE_RIDGE = 0.01
LEAST_FREEDOM = 1e-4  # of `1 - h`, for a row that alone fixes a feature: float32 resolves no less


@pytree
class Leverage:
    """The whitening of the design `[1, features - centre]`, whose weighted Gram matrix is G.

    Attributes:
        centre: The features' mean, (features,).
        ridge: What was added to the diagonal of G, (1 + features,).
        root: The lower triangular R with `RᵀR = (G + ridge)⁻¹`. So its leading block whitens the
            leading features alone.
        rows: The total weight of the rows.
        edge: The squared distance at the edge of the rows, each as if it had been left out.
    """

    centre: Array
    ridge: Array
    root: Array
    rows: Array
    edge: Array

    @classmethod
    def of(cls, features: Array, weights: Array, noise: Array | float) -> Self:
        """The leverage under a unit Gaussian prior on each weight, at this noise variance."""
        weights = capped_weights(weights)
        centre, rows = average(features, weights), weights.sum()
        design = _design(jnp.where(weights[:, None] > 0, features, centre), centre)
        gram = linalg.inner(design * weights[:, None], design)
        used, variances = weights > 0, jnp.diag(gram)
        wide = (variances > 0).sum() >= used.sum()
        ridge = (
            noise
            + (_ROUNDING + _WIDE_RIDGE * wide.astype(gram.dtype)) * variances
            + _LEAST_RIDGE * rows
        )
        ridge = ridge.at[0].set(0).astype(gram.dtype)
        root = linalg.inverse_root(gram + jnp.diag(ridge))
        # The first whitened column is the constant, which is no part of a distance.
        own = ((design @ root[1:].T) ** 2).sum(1)
        left_out = own / jnp.maximum(1 - weights * (own + 1 / rows), LEAST_FREEDOM)
        rank = jnp.floor(_EDGE * (used.sum() - 1)).astype(int)
        return cls(centre, ridge, root, rows, order_statistics(left_out[:, None], used, rank)[0])

    def whitened(self, features: Array) -> Array:
        """The design of these features, or of the leading ones, whitened: (rows, 1 + features)."""
        count = features.shape[1]
        return _design(features, self.centre[:count]) @ self.root[: count + 1, : count + 1].T

    def novelty(self, features: Array) -> Array:
        """Each row's Mahalanobis distance from the centre, over that at the edge."""
        squared = (self.whitened(features)[:, 1:] ** 2).sum(1)
        return jnp.sqrt(squared / jnp.maximum(self.edge, _LEAST_RIDGE / self.rows))

    def without(self, padding: np.ndarray) -> "Leverage":
        """Concrete values without these features, which are zero in every row."""
        root = np.delete(np.delete(self.root, padding + 1, -1), padding + 1, -2)
        centre, ridge = np.delete(self.centre, padding, -1), np.delete(self.ridge, padding + 1, -1)
        centre, ridge, root = jax.device_put((centre, ridge, root))
        return Leverage(centre, ridge, root, self.rows, self.edge)


def narrow(features: Array) -> Array:
    """`features`, or none of them if they are too many."""
    return features if features.shape[1] <= WIDEST else features[:, :0]


def require_narrow(is_narrow: bool, work: str) -> None:
    """Refuse `work` for a model that kept none of its features."""
    if not is_narrow:
        raise ValueError(f"{work} takes a model of at most {WIDEST:,} features: use a narrower one")


def _design(features: Array, centre: Array) -> Array:
    return jnp.pad(features - centre, ((0, 0), (1, 0)), constant_values=1)
