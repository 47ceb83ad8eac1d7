"""One PLS component, and the rules that tell it from rounding error."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jdbn.pls.algebra import dot, epsilon, root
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


class Sizes(NamedTuple):
    """Sums of squares of each column of standardised x and y."""

    x: Array
    y: Array


def rounding_variance(scaling: Scaling, sizes: Sizes) -> Array:
    """A bound on the squared rounding error in each column of x: the arithmetic's and the data's."""
    offset = scaling.x.mean * scaling.x.gain
    return epsilon(offset) ** 2 * (16 * sizes.x + scaling.weight * offset**2 / 2)


def blur(rotation: Array, variance: Array) -> Array:
    """The length of the rounding error in `X rotation`. No shorter score is real."""
    return root(dot(rotation**2, variance))


def significant(
    y_loading: Array, error: Array, residual: Array, sizes: Sizes, scaling: Scaling
) -> Array:
    """`y_loading`, with zeros where rounding could have made it.

    A unit score whose rounding `error` meets a `residual` sum of squares picks up about
    `error √(residual / rows)`. Kept, that would give collinear columns huge coefficients.
    """
    chance = error**2 * residual * jnp.minimum(1, 16 / scaling.used)
    floor = (epsilon(y_loading) / 4) ** 2 * sizes.y
    return jnp.where(y_loading**2 <= chance + floor, 0, y_loading)
