"""Radial basis functions, and the network that they form."""

from dataclasses import replace
from typing import Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.tree import pytree
from jdbn.learners.network import Layer
from jdbn.rbf.kmeans import squared_distances


class Basis(Protocol):
    """A radial basis function: any `jdbn.pytree` that can be called."""

    def __call__(self, squared: Array) -> Array:
        """The response at `r² = |x - centre|² / width²`."""
        ...


@pytree
class GaussianBasis:
    """`exp(-r² / 2)`. Like every basis, it is called on `r² = |x - centre|² / width²`.

    >>> float(GaussianBasis()(jnp.zeros(())))
    1.0
    """

    def __call__(self, squared: Array) -> Array:
        return jnp.exp(-squared / 2)


@pytree
class ReflectedSigmoid:
    """`1 / (1 + exp(r²))`.

    >>> float(ReflectedSigmoid()(jnp.zeros(())))
    0.5
    """

    def __call__(self, squared: Array) -> Array:
        return jax.nn.sigmoid(-squared)


@pytree
class InverseMultiquadric:
    """`1 / sqrt(1 + r²)`.

    >>> float(InverseMultiquadric()(jnp.array(3.0)))
    0.5
    """

    def __call__(self, squared: Array) -> Array:
        return lax.rsqrt(1 + squared)


@pytree
class RBFNetwork:
    """Radial units under a linear output layer. It works in scaled units.

    Attributes:
        params: The output layer.
        centres: (units, inputs).
        widths: (units,).
        mask: One for each unit in use, and zero for the others.
        basis: The units' response.

    >>> one, head = jnp.ones(1), Layer(jnp.ones((1, 1)), jnp.ones(1))
    >>> RBFNetwork(head, jnp.zeros((1, 2)), one, one, GaussianBasis())(jnp.zeros((1, 2)))
    Array([[2.]], dtype=float32)
    """

    params: Layer
    centres: Array
    widths: Array
    mask: Array
    basis: Basis

    reads_inputs = False

    def __call__(self, x: Array) -> Array:
        """The outputs, (rows, outputs)."""
        return self.params(self.activations(x)[-1])

    def activations(self, x: Array) -> list[Array]:
        """The inputs, then the units' responses."""
        return [x, self.basis(squared_distances(x, self.centres) / self.widths**2) * self.mask]

    @property
    def head(self) -> Layer:
        """The output layer."""
        return self.params

    def head_inputs(self, x: Array) -> Array:
        """What the output layer reads."""
        return self.activations(x)[-1]

    def with_head(self, head: Layer) -> Self:
        """The same network with another output layer."""
        return replace(self, params=head)

    def padding(self) -> np.ndarray:
        """The units that no member of its batch uses."""
        return np.flatnonzero(~np.reshape(self.mask, (-1, self.mask.shape[-1])).any(0))

    def trimmed(self) -> Self:
        """A concrete network without the units that no member of its batch uses."""

        def cut(values: Array, axis: int = -1) -> Array:
            return jax.device_put(np.delete(values, self.padding(), axis))

        head, centres = Layer(cut(self.params.w, -2), self.params.b), cut(self.centres, -2)
        return replace(
            self, params=head, centres=centres, widths=cut(self.widths), mask=cut(self.mask)
        )
