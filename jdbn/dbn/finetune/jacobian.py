"""A network's outputs, and products with their Jacobian `J` with respect to its weights.

Activations are stored as (units, rows). With the rows on the last axis, even a narrow layer fills
the processor's vector registers. Outputs and residuals are (rows, outputs), as a loss takes them.
Weights, and steps in the weights, are `Matrices`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, cast

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.linalg import dot, transposed
from jdbn.learners.network import Layer, Network, Params

Matrices = list[Array]
"""A network's weights, one matrix for each layer: (outputs, inputs + 1), with the biases last."""


def to_matrix(layer: Layer) -> Array:
    """A layer's weights and biases as one matrix, (outputs, inputs + 1), with the biases last."""
    chex.assert_shape(layer.w, (None, len(layer.b)))
    return jnp.concatenate([layer.w.T, layer.b[:, None]], 1)


def to_layer(matrix: Array) -> Layer:
    """The inverse of `to_matrix`."""
    chex.assert_rank(matrix, 2)
    return Layer(matrix[:, :-1].T, matrix[:, -1])


class Factors(NamedTuple):
    """The Jacobian in factored form.

    For one row, the derivative of an output with respect to a layer's matrix is the outer product
    of the layer's sensitivities and its inputs. For a network with one output, `forward` and
    `backward` give the same products as those of `Jacobian`, in fewer operations.

    Attributes:
        inputs: Each layer's inputs with a row of ones appended: (inputs + 1, rows).
        sensitivities: `∂ output / ∂ pre-activation` of each hidden layer: (units, outputs · rows).
    """

    inputs: list[Array]
    sensitivities: list[Array]

    def forward(self, step: Matrices) -> Array:
        """`J step`, the first-order change in the single output: (rows, 1)."""

        def change(matrix: Array, a: Array, s: Array) -> Array:
            terms = transposed(matrix) @ s * a if _fewer_inputs(a, s) else matrix @ a * s
            return terms.sum(0)

        return sum(map(change, step, self.inputs, self.sensitivities), step[-1] @ self.inputs[-1]).T

    def backward(self, residual: Array) -> Matrices:
        """`Jᵀ residual`, for a residual of shape (rows, 1)."""

        chex.assert_shape(residual, (self.inputs[0].shape[1], 1))

        def gradient(a: Array, s: Array) -> Array:
            if _fewer_inputs(a, s):
                return transposed(a * residual.T @ s.T)
            return s * residual.T @ a.T

        return [*map(gradient, self.inputs, self.sensitivities), dot(residual.T, self.inputs[-1].T)]


class Jacobian(NamedTuple):
    """The network linearised at some weights.

    A product with it costs one pass through the layers, whatever the number of outputs.

    Attributes:
        inputs: Each layer's inputs with a row of ones appended: (inputs + 1, rows).
        activations: For each hidden layer, the linear map from changes in its pre-activations and
            in its inputs to the change in its activations.
        weights: For each hidden layer, the weights from it to the next layer: (next units, units).
    """

    inputs: list[Array]
    activations: list[Callable[[Array, Array], Array]]
    weights: list[Array]

    def forward(self, step: Matrices) -> Array:
        """`J step`, the first-order change in the outputs: (rows, outputs)."""
        pre, *direct = map(jnp.matmul, step, self.inputs)
        active = jnp.zeros_like(self.inputs[0][:-1])
        for activate, weights, change in zip(self.activations, self.weights, direct, strict=True):
            active = activate(pre, active)
            pre = weights @ active + change
        return pre.T

    def backward(self, residual: Array) -> Matrices:
        """`Jᵀ residual`, for a residual of shape (rows, outputs)."""
        chex.assert_shape(residual, (self.inputs[0].shape[1], len(self.weights[-1])))
        deltas = self._deltas(transposed(residual))
        return [delta @ a.T for delta, a in zip(deltas, self.inputs, strict=True)]

    def factors(self) -> Factors:
        """The same Jacobian as `Factors`, by one backward pass for each output."""
        one_hot = jnp.eye(len(self.weights[-1]), dtype=self.inputs[0].dtype)[..., None]

        def hidden(output: Array) -> list[Array]:
            return self._deltas(output * self.inputs[0][-1])[:-1]  # times the row of ones

        one_output = len(one_hot) == 1
        deltas = hidden(one_hot[0]) if one_output else jax.vmap(hidden, out_axes=1)(one_hot)
        return Factors(self.inputs, [lax.collapse(s, 1) for s in deltas])

    def _deltas(self, top: Array) -> list[Array]:
        """Backpropagate `top`, a gradient in the outputs, to every layer's pre-activations."""
        # `passed` is the gradient through a padding layer, which passes its input on unchanged.
        deltas, passed = [top], 0
        for index in reversed(range(len(self.weights))):
            active = transposed(self.weights[index]) @ deltas[0] + passed
            vjp = jax.linear_transpose(self.activations[index], active, self.inputs[index][:-1])
            delta, passed = vjp(active)
            deltas.insert(0, delta)
        return deltas


def outputs(network: Network, matrices: Matrices, x: Array) -> Array:
    """The network's outputs, (rows, outputs), at these weights, for x of shape (inputs, rows)."""
    return affine(matrices[-1], _inputs(network, matrices, x)[-1]).T


def linearised(network: Network, matrices: Matrices, x: Array) -> tuple[Array, Jacobian]:
    """The result of `outputs`, and its Jacobian with respect to the weights."""
    inputs = _inputs(network, matrices, x)
    *hidden, head = map(affine, matrices, inputs)
    activations = [
        jax.linearize(partial(network.activate, index, axis=0), pre, inputs[index])[1]
        for index, pre in enumerate(hidden)
    ]
    weights = [above[:, : len(below)] for below, above in pairwise(matrices)]
    return head.T, Jacobian([with_ones(a) for a in inputs], activations, weights)


def with_ones(inputs: Array) -> Array:
    """`inputs`, (inputs, rows), with a row of ones appended for the biases to multiply."""
    return jnp.concatenate([inputs, jnp.ones_like(inputs[:1])])


def layer_inputs(
    network: Network, layers: Sequence[Callable[[Array], Array]], x: Array
) -> list[Array]:
    """Each layer's inputs, (inputs, rows), with the functions `layers` in place of the `Layer`s."""
    # The forward pass only calls its layers, so any function can stand in for one.
    return network.with_params(cast(Params, layers)).layer_inputs(x, axis=0)


def affine(matrix: Array, x: Array) -> Array:
    """A layer's pre-activations, (outputs, rows), for x of shape (inputs, rows)."""
    chex.assert_shape(x, (matrix.shape[1] - 1, None))
    return matrix[:, :-1] @ x + matrix[:, -1:]


def _inputs(network: Network, matrices: Matrices, x: Array) -> list[Array]:
    return layer_inputs(network, [partial(affine, matrix) for matrix in matrices], x)


def _fewer_inputs(inputs: Array, sensitivities: Array) -> bool:
    """True if a layer has no more inputs than units.

    Then contracting over the units first gives the smaller intermediate: (inputs + 1, rows).
    """
    return len(inputs) <= len(sensitivities) + 1
