"""Recursive least squares for an output layer, with forgetting that cannot wind up.

It works in the whitened coordinates of `Leverage`, where the training rows and the ridge together
have the information I. Old rows fade, but the ridge does not. So in a direction that new rows no
longer excite, the information stops falling, and the weights return to those of training.
"""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import linalg
from jdbn.core.numerics import reciprocal
from jdbn.core.tree import cast, pytree
from jdbn.core.types import Scalar
from jdbn.data.scaling import Scaler, moments
from jdbn.learners.leverage import LEAST_FREEDOM, Leverage
from jdbn.learners.network import Layer

# This share of a full memory of training rows is never forgotten. It bounds the condition number of
# the information, and so how far the noise of a plant at rest can move the weights.
_KEPT = 1e-3
_ROUNDING = 8  # in multiples of eps, on the diagonal; it only damps a step, which the next corrects


@pytree
class Recursion:
    """The state of the updates, for a layer that reads `features`.

    Attributes:
        information: (1 + features, 1 + features).
        change: The whitened weights less those of training, (1 + features, outputs).
        rows: The weight of the rows that are remembered.
    """

    information: Array
    change: Array
    rows: Array

    @classmethod
    def start(cls, head: Layer, leverage: Leverage) -> Self:
        """The state of a layer that was just trained."""
        size, dtype = len(head.w) + 1, head.w.dtype
        return cls(jnp.eye(size, dtype=dtype), jnp.zeros((size, len(head.b)), dtype), leverage.rows)

    def step(
        self, head: Layer, leverage: Leverage, features: Array, y: Array, memory: Scalar
    ) -> tuple[Self, Layer, Array]:
        """Take in these rows, in order. One whose y or features are not finite is passed over.

        It also returns each row's leave-one-out error, or NaN for a row that was passed over.
        """
        size, dtype = len(self.information), self.information.dtype
        known = jnp.isfinite(y).all(1) & jnp.isfinite(features).all(1)
        features = jnp.where(known[:, None], features, 0)
        whitened = leverage.whitened(features)
        errors = jnp.where(known[:, None], y - head(features), 0)

        memory, count = jnp.asarray(memory, dtype), known.sum()
        fade = jnp.log1p(-1 / memory)
        weights = known * jnp.exp(fade * (count - jnp.cumsum(known)))
        # However many rows training had, they count as one full memory at most.
        kept = jnp.exp(fade * count) * jnp.where(count > 0, jnp.minimum(memory / self.rows, 1), 1)
        root = leverage.root[:size, :size]
        floor = (root * leverage.ridge[:size]) @ root.T
        floor += _KEPT * jnp.minimum(memory / leverage.rows, 1) * jnp.eye(size, dtype=dtype)

        weighted = whitened.T * weights
        information = kept * self.information + (1 - kept) * floor + weighted @ whitened
        rounding = _ROUNDING * jnp.finfo(dtype).eps * jnp.diag(jnp.diag(information))
        sides = weighted @ errors - (1 - kept) * floor @ self.change
        solved, _ = linalg.solve(information + rounding, jnp.hstack([sides, weighted]))
        step, gains = jnp.split(solved, [y.shape[1]], 1)
        freedom = jnp.maximum(1 - (whitened * gains.T).sum(1, keepdims=True), LEAST_FREEDOM)
        left_out = jnp.where(known[:, None], (errors - whitened @ step) / freedom, jnp.nan)

        move = root.T @ step
        level = move[0] - leverage.centre[: size - 1] @ move[1:]
        state = information, self.change + step, kept * self.rows + weights.sum()
        return type(self)(*state), Layer(head.w + move[1:], head.b + level), left_out

    def without(self, padding: np.ndarray) -> Self:
        """Concrete values without these features."""
        information = np.delete(np.delete(self.information, padding + 1, -1), padding + 1, -2)
        change = np.delete(self.change, padding + 1, -2)
        return replace(self, information=jax.device_put(information), change=jax.device_put(change))


@pytree
class Follower:
    """The state that updates a bare linear model, whose inputs have any units.

    Attributes:
        scaler: What standardises the inputs.
        leverage: That of the standardised training rows.
        recursion: The state of the updates.
    """

    scaler: Scaler
    leverage: Leverage
    recursion: Recursion

    @classmethod
    def start(cls, line: Layer, x: Array, weights: Array) -> Self:
        """The state of a model that was just fitted to these rows."""
        scaler = Scaler(*moments(x, weights))
        leverage = Leverage.of(scaler.apply(x), weights, 0.0)
        return cls(scaler, leverage, Recursion.start(line, leverage))

    def step(self, line: Layer, x: Array, y: Array, memory: Scalar) -> tuple[Self, Layer]:
        """As `Recursion.step`."""
        zero, rows = jax.tree.map(jnp.zeros_like, line), (self.scaler.apply(x), y - line(x))
        recursion, change, _ = self.recursion.step(
            zero, self.leverage, *cast(rows, line.w.dtype), memory
        )
        w = change.w * reciprocal(self.scaler.scale)[:, None]
        line = Layer(line.w + w, line.b + change.b - self.scaler.centre @ w)
        return replace(self, recursion=recursion), line
