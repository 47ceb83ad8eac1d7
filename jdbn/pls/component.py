"""One PLS component, and the rules that tell it from rounding error."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.linalg import dot
from jdbn.pls.algebra import epsilon
from jdbn.pls.scaling import Scaling


class Component(NamedTuple):
    """A component of standardised data, or a stack of them along a first axis.

    With the score `t = X rotation` of length one, `x_loading = Xᵀt` and `y_loading = Yᵀt`.
    `length` is that of the textbook score, `X_deflated weight`, and is zero past the rank.
    """

    weight: Array
    rotation: Array
    x_loading: Array
    y_loading: Array
    length: Array
    converged: Array

    @classmethod
    def zeros(cls, count: int, features: int, targets: int, dtype: Any) -> Self:
        """A stack of `count` components that are yet to be found."""
        wide, length = jnp.zeros((count, features), dtype), jnp.zeros(count, dtype)
        return cls(wide, wide, wide, jnp.zeros((count, targets), dtype), length, length == 0)

    def put(self, index: Array, component: Self) -> Self:
        """This stack with `component` at `index`."""
        update = partial(lax.dynamic_update_index_in_dim, index=index, axis=0)
        return jax.tree.map(update, self, component)


class Sizes(NamedTuple):
    """Sums of squares of each column of standardised x and y."""

    x: Array
    y: Array

    @classmethod
    def of(cls, x: Array, y: Array) -> Self:
        """The sizes of x (rows, features) and y (rows, targets)."""
        return cls((x**2).sum(0), (y**2).sum(0))


def rounding_variance(scaling: Scaling, sizes: Sizes) -> Array:
    """A bound on each column's squared rounding error, from arithmetic and in the data itself."""
    offset = scaling.x.mean * scaling.x.gain
    return epsilon(offset) ** 2 * (16 * sizes.x + scaling.weight * offset**2 / 2)


def is_rounding(square: Array, weight: Array, rotation: Array, variance: Array) -> Array:
    """Whether the score `X rotation`, of squared length `square`, is only rounding error.

    The weight counts too, because the rotation is what cancellation leaves of it.
    """
    return square <= dot((jnp.abs(rotation) + jnp.abs(weight)) ** 2, variance)


def amplification(found: Component, sizes: Sizes) -> Array:
    """`Σ_j r_j² ‖x_j‖²` for each unit score: how far it relies on columns that cancel."""
    return dot(found.rotation**2, sizes.x)


def significant(found: Component, variance: Array, sizes: Sizes, scaling: Scaling) -> Component:
    """A stack of components, with zeros for the y-loadings that rounding could have made.

    Kept, those would give collinear columns huge coefficients. A loading is uncertain by its
    score's rounding error times `√(residual / rows)`, and by the arithmetic of the fit so far.
    """
    squares, error = found.y_loading**2, dot(found.rotation**2, variance)[:, None]
    before = jnp.tri(len(squares), k=-1, dtype=squares.dtype)
    residual = jnp.maximum(sizes.y - dot(before, squares), epsilon(squares) * sizes.y)
    chance = error * residual * jnp.minimum(1, 16 / scaling.used)
    inherited = dot(before, amplification(found, sizes)[:, None] * squares) * epsilon(squares) ** 2
    noise = chance + 16 * inherited
    return found._replace(y_loading=jnp.where(squares <= noise, 0, found.y_loading))
