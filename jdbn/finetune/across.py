"""A network and its derivatives with the rows last, (units, rows), so that narrow layers vectorise.

Weights, and steps in them, are one matrix for each layer: (outputs, inputs + 1), biases last.
Outputs and residuals are (rows, outputs), as a loss takes them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.linalg import transposed
from jdbn.network import Network

Matrices = list[Array]


class Factors(NamedTuple):
    """An output's derivative in a layer's matrix is the outer product of these two.

    For a network with one output, they are also the fastest way to multiply by the Jacobian.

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

        return [*map(pull, self.inputs, self.sensitivities), residual.T @ self.inputs[-1].T]


class Propagation(NamedTuple):
    """The products of `Factors` for any number of outputs, at a cost that hardly grows with it."""

    forward: Callable[[Matrices], Array]
    pull: Callable[[Array], tuple[Matrices]]

    @classmethod
    def of(cls, network: Network, matrices: Matrices, x: Array) -> "Propagation":
        """The Jacobian at these weights."""
        return cls(
            jax.linearize(lambda m: outputs(network, m, x), matrices)[1],
            jax.vjp(lambda m: outputs(network, m, x, _reversible), matrices)[1],
        )

    def backward(self, residual: Array) -> Matrices:
        """The transpose of `forward`."""
        return self.pull(transposed(residual).T)[0]


def with_ones(inputs: Array) -> Array:
    """A layer's inputs above a row of ones."""
    return jnp.concatenate([inputs, jnp.ones_like(inputs[:1])])


def _affine(matrix: Array, x: Array) -> Array:
    return matrix[:, :-1] @ x + matrix[:, -1:]


def _affine_pull(saved: tuple[Array, Array], delta: Array) -> tuple[Array, Array]:
    matrix, x = saved
    return delta @ with_ones(x).T, transposed(matrix[:, :-1]) @ delta


_reversible = jax.custom_vjp(_affine)  # JAX's own rule would put the rows first
_reversible.defvjp(lambda *saved: (_affine(*saved), saved), _affine_pull)


def outputs(network: Network, matrices: Matrices, x: Array, affine: Any = _affine) -> Array:
    """The outputs at these weights, for x of shape (inputs, rows)."""
    return _run(network, [partial(affine, matrix) for matrix in matrices], x)[0]


def linearised(network: Network, matrices: Matrices, x: Array) -> tuple[Array, Factors]:
    """The `outputs`, and the factors of their derivatives."""

    def layer(matrix: Array, nudge: Any, x: Array) -> Array:
        return _reversible(matrix, x) + nudge

    def nudged(nudges: list[Array]) -> tuple[Array, list[Array]]:
        layers = [partial(layer, *own) for own in zip(matrices, [*nudges, 0], strict=True)]
        return _run(network, layers, x)

    def slopes(output: Array) -> list[Array]:
        return pull(jnp.broadcast_to(output, fitted.shape))[0]

    zeros = [jnp.zeros((len(matrix), x.shape[1]), x.dtype) for matrix in matrices[:-1]]
    fitted, pull, inputs = jax.vjp(nudged, zeros, has_aux=True)
    each = jnp.eye(fitted.shape[1], dtype=fitted.dtype)
    found = slopes(each) if len(each) == 1 else jax.vmap(slopes, out_axes=1)(each)
    return fitted, Factors([with_ones(a) for a in inputs], [lax.collapse(s, 1) for s in found])


def _run(network: Network, layers: Any, x: Array) -> tuple[Array, list[Array]]:
    inputs = network.with_params(layers).layer_inputs(x, axis=0)
    return layers[-1](inputs[-1]).T, inputs


def _narrow(inputs: Array, sensitivities: Array) -> bool:
    """The two factors commute, and a temporary is best the size of the smaller."""
    return len(inputs) <= len(sensitivities) + 1
