"""A network and its Jacobian with the rows last, (units, rows), so that narrow layers vectorise.

Weights, and steps in them, are one matrix for each layer: (outputs, inputs + 1), biases last.
Outputs and residuals are (rows, outputs), as a loss takes them.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.linalg import dot, transposed
from jdbn.learners.network import Network

Matrices = list[Array]


class Factors(NamedTuple):
    """An output's derivative in a layer's matrix is the outer product of these two.

    With one output, they also give the products of a `Jacobian` in fewer operations.

    Attributes:
        inputs: What each layer reads, above a row of ones: (inputs + 1, rows).
        sensitivities: `∂ output / ∂ pre-activation` of each hidden layer: (units, outputs · rows).
    """

    inputs: list[Array]
    sensitivities: list[Array]

    def forward(self, step: Matrices) -> Array:
        """The change in the one output."""

        def change(matrix: Array, a: Array, s: Array) -> Array:
            return (transposed(matrix) @ s * a if _narrow(a, s) else matrix @ a * s).sum(0)

        return sum(map(change, step, self.inputs, self.sensitivities), step[-1] @ self.inputs[-1]).T

    def backward(self, residual: Array) -> Matrices:
        """The transpose of `forward`."""

        def pull(a: Array, s: Array) -> Array:
            return transposed(a * residual.T @ s.T) if _narrow(a, s) else s * residual.T @ a.T

        return [*map(pull, self.inputs, self.sensitivities), dot(residual.T, self.inputs[-1].T)]


class Jacobian(NamedTuple):
    """The linearised network. The cost of its products hardly grows with the number of outputs.

    Attributes:
        inputs: As in `Factors`.
        activations: Each hidden layer's linear map from its pre-activations and its input.
        weights: Those by which the next layer reads it.
    """

    inputs: list[Array]
    activations: list[Callable[[Array, Array], Array]]
    weights: list[Array]

    def forward(self, step: Matrices) -> Array:
        """The change in the outputs."""
        pre, *direct = map(jnp.matmul, step, self.inputs)
        active = jnp.zeros_like(self.inputs[0][:-1])
        for activate, weights, own in zip(self.activations, self.weights, direct, strict=True):
            active = activate(pre, active)
            pre = weights @ active + own
        return pre.T

    def backward(self, residual: Array) -> Matrices:
        """The transpose of `forward`."""
        deltas = self._deltas(transposed(residual))
        return [delta @ a.T for delta, a in zip(deltas, self.inputs, strict=True)]

    def factors(self) -> Factors:
        """The Jacobian's entries, in factors."""
        each = jnp.eye(len(self.weights[-1]), dtype=self.inputs[0].dtype)[..., None]

        def hidden(output: Array) -> list[Array]:
            return self._deltas(output * self.inputs[0][-1])[:-1]

        found = hidden(each[0]) if len(each) == 1 else jax.vmap(hidden, out_axes=1)(each)
        return Factors(self.inputs, [lax.collapse(s, 1) for s in found])

    def _deltas(self, top: Array) -> list[Array]:
        """A gradient in the outputs, taken back to every layer's pre-activations."""
        deltas, passed = [top], 0
        for index in reversed(range(len(self.weights))):
            active = transposed(self.weights[index]) @ deltas[0] + passed
            pull = jax.linear_transpose(self.activations[index], active, self.inputs[index][:-1])
            delta, passed = pull(active)
            deltas.insert(0, delta)
        return deltas


def outputs(network: Network, matrices: Matrices, x: Array) -> Array:
    """The outputs at these weights, for x of shape (inputs, rows)."""
    return _affine(matrices[-1], _inputs(network, matrices, x)[-1]).T


def linearised(network: Network, matrices: Matrices, x: Array) -> tuple[Array, Jacobian]:
    """The `outputs`, and their Jacobian in the weights."""
    inputs = _inputs(network, matrices, x)
    *hidden, head = map(_affine, matrices, inputs)
    activations = [
        jax.linearize(partial(network.activate, index, axis=0), pre, inputs[index])[1]
        for index, pre in enumerate(hidden)
    ]
    weights = [above[:, : len(below)] for below, above in pairwise(matrices)]
    return head.T, Jacobian([with_ones(a) for a in inputs], activations, weights)


def with_ones(inputs: Array) -> Array:
    """A layer's inputs above a row of ones."""
    return jnp.concatenate([inputs, jnp.ones_like(inputs[:1])])


def _inputs(network: Network, matrices: Matrices, x: Array) -> list[Array]:
    layers: Any = [partial(_affine, matrix) for matrix in matrices]
    return network.with_params(layers).layer_inputs(x, axis=0)


def _affine(matrix: Array, x: Array) -> Array:
    return matrix[:, :-1] @ x + matrix[:, -1:]


def _narrow(inputs: Array, sensitivities: Array) -> bool:
    """The two factors commute, and a temporary is best the size of the smaller."""
    return len(inputs) <= len(sensitivities) + 1
