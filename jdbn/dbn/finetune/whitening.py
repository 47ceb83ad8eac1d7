"""The whitening of `PLSR`'s predictors, whose covariance in a layer is taken as `cov(S) ⊗ cov(A)`.

A is the layer's inputs, and S its sensitivities. A very wide factor is only its diagonal.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import block_diag

from jdbn.core import linalg
from jdbn.dbn.finetune.jacobian import Factors, Matrices

_INPUT_RIDGE, _SENSITIVITY_RIDGE = 1e-3, 1e-2  # as shares of the mean variance
_ROUNDING_RIDGE = 2e-6  # as a share of the total variance: what a float32 Cholesky needs
_TYPICAL_VARIANCE = 1.5  # a rarely active input has far more, and must not set the others' ridge
# Approximate A ⊗ S + λI by adding λ / 0.1 to each factor; 0.1 is the other's typical variance.
_FACTOR_RIDGE = 10
_WIDEST_WHITENED = 1024  # wider layers are only scaled, since whitening costs the width cubed
_WIDEST_BATCHED = 48  # up to here, padding a factor costs less than the kernels that it saves


def grams(factors: Factors, shares: Array, output_weights: Array) -> Factors:
    """Each factor's weighted Gram matrix, or only its diagonal if it is wide."""

    def gram(values: Array, weights: Array) -> Array:
        wide = len(values) > _WIDEST_WHITENED
        return values**2 @ weights if wide else (values * weights) @ values.T

    each = jnp.outer(output_weights, shares).ravel()
    return Factors(
        [gram(a, shares) for a in factors.inputs], [gram(s, each) for s in factors.sensitivities]
    )


class Roots(NamedTuple):
    """For each layer, the map `M ↦ L M Rᵀ` of its matrix, with `LᵀL = cov(S)⁻¹`, `RᵀR = cov(A)⁻¹`.

    A vector stands for a diagonal matrix.
    """

    lefts: list[Array]
    rights: list[Array]

    @classmethod
    def of(cls, grams: Factors, output_weights: Array, ridge: Array, head_ridges: Array) -> Self:
        """The roots of ridged Gram matrices. `head_ridges` go with the output layer's inputs."""
        floor, layers = _FACTOR_RIDGE * ridge, len(grams.inputs)
        # The first layer has no ridge of its own: weak directions, such as differences of lags,
        # matter.
        shares = [0.0] + [_INPUT_RIDGE] * (layers - 1) + [_SENSITIVITY_RIDGE] * (layers - 1)
        matrices = [*grams.inputs, *grams.sensitivities]
        floors = [jnp.full(len(matrix), floor) for matrix in matrices]
        floors[layers - 1] = head_ridges
        roots = _inverse_roots(matrices, shares, floors)
        return cls([*roots[layers:], lax.rsqrt(output_weights)], roots[:layers])

    def apply(self, matrices: Matrices) -> Matrices:
        """`L M Rᵀ` for each layer."""
        pairs = zip(matrices, self.rights, strict=True)
        halves = (m @ right.T if right.ndim == 2 else m * right for m, right in pairs)
        return list(map(_times, self.lefts, halves))

    def transposed(self) -> "Roots":
        """The map from whitened coefficients back to weights."""
        return jax.tree.map(jnp.transpose, self)

    def squared(self) -> "Roots":
        """This map and then its transpose: the inverse of the predictors' covariance."""
        return jax.tree.map(lambda root: _times(root.T, root) if root.ndim == 2 else root**2, self)

    def predictors(self, factors: Factors) -> Array:
        """The whitened Jacobian of a single output, (weights, rows)."""
        sensitivities = [*factors.sensitivities, jnp.ones_like(factors.inputs[0][:1])]
        lefts = map(_times, self.lefts, sensitivities)
        rights = map(_times, self.rights, factors.inputs)
        pairs = zip(lefts, rights, strict=True)
        return jnp.concatenate([lax.collapse(s[:, None] * a, 0, 2) for s, a in pairs])

    def penalty(self, penalties: Matrices) -> Array:
        """The whitened matrix of a penalty on each weight that depends only on its input."""
        layers = zip(map(jnp.atleast_2d, self.lefts), self.rights, penalties, strict=True)
        return block_diag(*(jnp.kron(s @ s.T, a * each[0] @ a.T) for s, a, each in layers))


def _times(left: Array, matrix: Array) -> Array:
    return left @ matrix if left.ndim == 2 else left[:, None] * matrix


def _inverse_roots(grams: list[Array], shares: list[float], floors: list[Array]) -> list[Array]:
    """The `_inverse_root` of each. Small ones are padded and factorised as one batch."""
    sizes = [len(gram) for gram in grams]
    if max(sizes) > _WIDEST_BATCHED:
        return list(map(_inverse_root, grams, shares, floors))

    def stacked(arrays: list[Array]) -> Array:
        return jnp.stack([jnp.pad(array, (0, max(sizes) - len(array))) for array in arrays])

    batch = stacked(grams), jnp.array(shares, grams[0].dtype), stacked(floors)
    roots = jax.vmap(_inverse_root)(*batch)
    return [root[:size, :size] for root, size in zip(roots, sizes, strict=True)]


def _inverse_root(gram: Array, share: Array | float, floor: Array) -> Array:
    """The inverse root of a Gram matrix, or of its diagonal, with a ridge.

    A zero matrix gives zero. Sensitivities are zero until the output layer uses the features.
    """
    wide = gram.ndim == 1
    variances = gram if wide else jnp.diag(gram)
    typical = jnp.minimum(variances, _TYPICAL_VARIANCE).sum()
    level = typical / jnp.maximum((variances > 0).sum(), 1)  # padding must not count
    rounding = _ROUNDING_RIDGE * (typical + 4 * variances)
    added = share * level + rounding + floor + (level == 0)
    root = lax.rsqrt(variances + added) if wide else linalg.inverse_root(gram + jnp.diag(added))
    return root * (level > 0)
