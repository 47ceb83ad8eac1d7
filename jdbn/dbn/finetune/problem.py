"""A network and its data, seen as a function of one vector of weights."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jdbn.core import chunks
from jdbn.data.dataset import Data
from jdbn.dbn.finetune import jacobian
from jdbn.learners.network import Layer, Network


class Problem:
    """The vector `theta` joins one matrix for each layer, (outputs, inputs + 1), biases last.

    Attributes:
        x: The inputs, as (chunks, inputs, rows).
        start: The network's own `theta`.
        decay: Each entry's share of the weight penalty. Biases have none, and the first layer's
            grows with its inputs, as the prior N(0, 1 / inputs) does.
        skipping: Whether each entry is on the skip path.
        anchor: Where the penalty pulls: to zero, but to the start on the skip path and from the
            third hidden layer up. A deep stack of small weights passes no signal, and would stall.
            A network that is trained further is pulled to its start throughout.
    """

    def __init__(self, network: Network, data: Data) -> None:
        self.network, self.data, self.x = network, data, chunks.split(data.x).mT
        layers, self.layout = jax.tree.flatten(network.params, lambda n: isinstance(n, Layer))
        matrices = [jacobian.to_matrix(layer) for layer in layers]
        self.start, self.matrices = ravel_pytree(matrices)
        inputs = (layers[0].w != 0).any(1).sum().astype(self.start.dtype)
        shares = [inputs / 2] + [1] * (len(matrices) - 1)
        self.decay = joined(
            [jnp.full_like(m, s).at[:, -1].set(0) for m, s in zip(matrices, shares, strict=True)]
        )
        path = [np.zeros(matrix.shape, bool) for matrix in matrices]
        if getattr(network, "skip", False):
            path[-1][:, -1 - len(layers[0].w) : -1] = True
        self.skipping = np.concatenate(path, None)
        deep = [np.full(m.size, 2 <= i < len(matrices) - 1) for i, m in enumerate(matrices)]
        self.anchor = jnp.where(self.skipping | np.concatenate(deep) | data.resumed, self.start, 0)

    def redundancy(self, outputs: Array, weights: Array) -> Array | float:
        """How many rows count as one independent observation: more than one if errors correlate."""
        return 1.0

    def squared_weights(self, theta: Array, decay: Array) -> Array:
        """`Σ decay · (theta - anchor)²` over the last axis: what the penalty multiplies."""
        return (theta - self.anchor) ** 2 @ decay

    def at(self, theta: Array) -> Network:
        """The network with these weights."""
        layers = [jacobian.to_layer(m) for m in self.matrices(theta)]
        return replace(self.network, params=self.layout.unflatten(layers))

    def outputs(self, theta: Array) -> Array:
        """What is compared with `data.y`."""
        outputs = chunks.each(partial(jacobian.outputs, self.network, self.matrices(theta)), self.x)
        return lax.collapse(outputs, 0, 2)[: len(self.data.x)]


def joined(matrices: list[Array]) -> Array:
    """The inverse of `Problem.matrices`."""
    return ravel_pytree(matrices)[0]
