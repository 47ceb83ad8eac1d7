"""One PLS component, and the tests that distinguish a real component from rounding error."""

from functools import partial
from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.pls.algebra import epsilon
from jdbn.pls.scaling import Scaling

_MARGIN = 4**2  # multiplies a squared error: a real value must exceed four times the typical error


class Component(NamedTuple):
    """A PLS component of standardised data, or several stacked along a leading axis.

    Attributes:
        weight: (features,), the unit vector w that is applied to the deflated X.
        rotation: (features,), the vector r for which `t = Xr` is the score, scaled to unit norm.
        x_loading: (features,), `Xᵀt`.
        y_loading: (targets,), `Yᵀt`.
        score_norm: The norm of the unscaled score `X_deflated w`. It is zero beyond the rank of X.
        converged: Whether the iteration for w converged.
    """

    weight: Array
    rotation: Array
    x_loading: Array
    y_loading: Array
    score_norm: Array
    converged: Array

    @classmethod
    def zeros(cls, count: int, features: int, targets: int, dtype: DTypeLike) -> Self:
        """A stack of `count` zero components, to be filled in with `put`."""
        vectors, norms = jnp.zeros((count, features), dtype), jnp.zeros(count, dtype)
        return cls(vectors, vectors, vectors, jnp.zeros((count, targets), dtype), norms, norms == 0)

    def put(self, index: Array, component: Self) -> Self:
        """A copy of this stack with `component` at `index`."""
        update = partial(lax.dynamic_update_index_in_dim, index=index, axis=0)
        return jax.tree.map(update, self, component)


class SumsOfSquares(NamedTuple):
    """The sum of squares of each column of the standardised x and y."""

    x: Array
    y: Array

    @classmethod
    def of(cls, x: Array, y: Array) -> Self:
        """Sum the squares of x (rows, features) and y (rows, targets) over the rows."""
        chex.assert_shape([x, y], (len(x), None))
        return cls((x**2).sum(0), (y**2).sum(0))


def rounding_variance(scaling: Scaling, squares: SumsOfSquares) -> Array:
    """Bound the sum of squared rounding errors in each standardised column of x.

    The first term is the error of our arithmetic. The second is the error with which the data was
    stored, which is relative to the column's mean and so survives centring.
    """
    offset = scaling.x.centre * reciprocal(scaling.x.scale)
    return epsilon(offset) ** 2 * (_MARGIN * squares.x + scaling.total_weight * offset**2 / 2)


def is_rounding(squared_norm: Array, weight: Array, rotation: Array, variance: Array) -> Array:
    """Whether a score `X rotation` with this squared norm is no larger than its rounding error.

    The rotation is the weight minus a combination of earlier rotations. Even if these nearly
    cancel, it keeps an error in proportion to the weight, so the bound includes both.
    """
    return squared_norm <= dot((jnp.abs(rotation) + jnp.abs(weight)) ** 2, variance)


def amplification(found: Component, squares: SumsOfSquares) -> Array:
    """Compute `Σ_j r_j² ‖x_j‖²`, the factor by which each score amplifies squared errors in x.

    It is one for orthogonal columns, and large for a score made of columns that nearly cancel.
    """
    return dot(found.rotation**2, squares.x)


def without_noise_loadings(
    found: Component, variance: Array, squares: SumsOfSquares, scaling: Scaling
) -> Component:
    """Set to zero the y-loadings that rounding error alone could have produced.

    Such loadings would give collinear columns huge coefficients. A loading has two sources of
    error. Its score's rounding error correlates by chance with the residual of y, which adds that
    error times `√(residual sum of squares / rows)`. And it inherits the error of earlier loadings.
    """
    explained, score_error = found.y_loading**2, dot(found.rotation**2, variance)[:, None]
    eps = epsilon(explained)
    earlier = jnp.tri(len(explained), k=-1, dtype=explained.dtype)  # sums over earlier components
    residual = jnp.maximum(squares.y - dot(earlier, explained), eps * squares.y)
    chance = score_error * residual * jnp.minimum(1, _MARGIN / scaling.row_count)
    inherited = dot(earlier, amplification(found, squares)[:, None] * explained) * eps**2
    noise = chance + _MARGIN * inherited
    return found._replace(y_loading=jnp.where(explained <= noise, 0, found.y_loading))
