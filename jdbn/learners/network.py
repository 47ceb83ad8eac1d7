"""The feed-forward network that a stack of RBMs unrolls into. It works in scaled units."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.tree import pytree, static
from jdbn.rbm.units import Units


@pytree
class Layer:
    """The affine map `x @ w + b`.

    Attributes:
        w: The weights, (inputs, outputs).
        b: The biases, (outputs,).

    >>> Layer(jnp.ones((2, 1)), jnp.ones(1))(jnp.array([[2.0, 3.0]]))
    Array([[6.]], dtype=float32)
    """

    w: Array
    b: Array

    def __call__(self, x: Array) -> Array:
        return jnp.matmul(x, self.w, precision="highest") + self.b


Params = tuple[Layer, ...]
"""The hidden layers from the bottom up, then the linear output layer."""


@pytree
class Network:
    """Hidden layers under a linear output layer. Only `params` is trained.

    Attributes:
        params: The layers.
        units: Each hidden layer's unit type, whose `mean` is its activation.
        masks: None, or for a padded network each layer's real units as ones. A layer with no
            real unit passes its input on.
        skip: Whether the output layer also sees the inputs, after the top features.
        tame: Whether the first layer sees `3 asinh(x / 3)`, which shortens long tails.

    >>> from jdbn.rbm import Bernoulli
    >>> hidden, head = Layer(jnp.ones((1, 4)), jnp.zeros(4)), Layer(jnp.ones((4, 1)), jnp.zeros(1))
    >>> Network((hidden, head), (Bernoulli(),), None, skip=False, tame=False)(jnp.zeros((1, 1)))
    Array([[2.]], dtype=float32)
    """

    params: Params
    units: tuple[Units, ...]
    masks: tuple[Array, ...] | None
    skip: bool = static()
    tame: bool = static()

    def __call__(self, x: Array) -> Array:
        """The outputs, (rows, outputs)."""
        return self.params[-1](self.layer_inputs(x)[-1])

    @property
    def head(self) -> Layer:
        """The output layer."""
        return self.params[-1]

    @property
    def reads_inputs(self) -> bool:
        """Whether the `head_inputs` end in the network's own inputs."""
        return self.skip or len(self.params) == 1

    def head_inputs(self, x: Array) -> Array:
        """What the output layer reads."""
        return self.layer_inputs(x)[-1]

    def padding(self) -> np.ndarray:
        """The positions of the `head_inputs` that `trimmed` removes."""
        if self.masks is None:
            return np.arange(0)
        top = [mask for mask in self.masks if mask.any()][-1]
        return np.arange(int(top.sum(-1).max()), self.masks[-1].shape[-1])

    def with_params(self, params: Params) -> "Network":
        """The same network with other weights."""
        return replace(self, params=params)

    def with_head(self, head: Layer) -> Self:
        """The same network with another output layer."""
        return replace(self, params=(*self.params[:-1], head))

    def trimmed(self) -> Self:
        """A concrete padded network at its real size. Ensemble members keep their leading axis."""
        if self.masks is None:
            return self
        if any(np.ptp(np.reshape(mask, (-1, mask.shape[-1])), axis=0).any() for mask in self.masks):
            raise ValueError(
                "this batch holds networks of different sizes: pick one member first, as by "
                "jax.tree.map(lambda leaf: leaf[0], models)"
            )
        widths = [int(mask.sum(-1).max()) for mask in self.masks if mask.any()]
        *hidden, head = self.params
        reads = [hidden[0].w.shape[-2], *widths]
        layers = [
            Layer(layer.w[..., :inputs, :width], layer.b[..., :width])
            for layer, inputs, width in zip(hidden, reads, widths, strict=False)
        ]
        head = Layer(jax.device_put(np.delete(head.w, self.padding(), -2)), head.b)

        def cut(units: Units, mask: Array, width: int) -> Units:
            return jax.tree.map(lambda a: a[..., :width] if a.shape == mask.shape else a, units)

        units = tuple(map(cut, self.units, self.masks, widths))
        return replace(self, params=(*layers, head), units=units, masks=None)

    def activate(self, index: int, pre: Array, below: Array, axis: int = 1) -> Array:
        """The activations of hidden layer `index`, from its pre-activations and its input.

        Here and below, units lie along `axis` and rows along the other.
        """
        mean = self.units[index].mean
        active = mean(pre) if axis else jax.vmap(mean, 1, 1)(pre)
        if self.masks is None:
            return active
        mask, extra = self.masks[index], np.subtract(pre.shape, below.shape).tolist()
        passed = lax.pad(below, jnp.zeros((), below.dtype), [(0, size, 0) for size in extra])
        return jnp.where(mask[0] > 0, active * jnp.expand_dims(mask, 1 - axis), passed)

    def activations(self, x: Array, axis: int = 1) -> list[Array]:
        """The first layer's input, then each hidden layer's activations."""
        values = [tamed(x) if self.tame else x]
        for index, layer in enumerate(self.params[:-1]):
            values.append(self.activate(index, layer(values[-1]), values[-1], axis))
        return values

    def layer_inputs(self, x: Array, axis: int = 1) -> list[Array]:
        """What each layer of `params` reads."""
        *lower, top = self.activations(x, axis)
        return [*lower, jnp.concatenate([top, x], axis) if self.skip else top]


def tamed(x: Array) -> Array:
    """`3 asinh(x / 3)`: nearly `x` for ordinary values, and logarithmic for extreme ones."""
    return 3 * jnp.arcsinh(x / 3)
