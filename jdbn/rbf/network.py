"""Radial basis functions, and the network that they form."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.tree import pytree
from jdbn.learners.network import Layer
from jdbn.rbf.kmeans import squared_distances


@pytree
class GaussianBasis:
    """`exp(-r² / 2)`. Like every basis, it is called on `r² = |x - centre|² / width²`."""

    def __call__(self, squared: Array) -> Array:
        return jnp.exp(-squared / 2)


@pytree
class ReflectedSigmoid:
    """`1 / (1 + exp(r²))`."""

    def __call__(self, squared: Array) -> Array:
        return jax.nn.sigmoid(-squared)


@pytree
class InverseMultiquadric:
    """`1 / sqrt(1 + r²)`."""

    def __call__(self, squared: Array) -> Array:
        return lax.rsqrt(1 + squared)


@pytree
class RBFNetwork:
    """Radial units under a linear output layer, `params`. It works in scaled units.

    `centres` is (units, inputs). `widths` and `mask`, zero for a unit not in use, are (units,).
    """

    params: Layer
    centres: Array
    widths: Array
    mask: Array
    basis: Any

    def __call__(self, x: Array) -> Array:
        """The outputs, (rows, outputs)."""
        return self.params(self.activations(x)[-1])

    def activations(self, x: Array) -> list[Array]:
        """The inputs, then the units' responses."""
        return [x, self.basis(squared_distances(x, self.centres) / self.widths**2) * self.mask]
