"""A state-space model's runs as a function of one vector of weights, for the damped descent."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.data.dataset import Data
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune.jacobian import to_matrix
from jdbn.dbn.finetune.problem import Problem, joined
from jdbn.series import runs, sensitivities
from jdbn.series.statespace.dynamics import Dynamics
from jdbn.series.statespace.kalman import Row

# The weights' shares of the penalty. They were chosen on generated plants of 200 and 1,000 rows.
_LINEAR = 3.0  # on the linear model's change from the subspace fit
_SKIP = 30.0  # on its further change beside the network, which it could trade against
_HEAD = 0.2  # the network's weights have a share of this, or of one, over their mean square
_UNUSED_INPUT, _UNUSED_OUTPUT = 0.01, 0.1  # added to that mean, so that the share stays finite


class Inputs(NamedTuple):
    """What one step of a run reads.

    While it is `warming`, a run follows the Kalman filter, linearised about the smoothed states.
    That filter is held fixed during a descent, so the derivatives are exact and cheap. Its gains
    are too high to apply to a changed model directly, which would amplify every change.
    """

    row: Row
    warming: Array
    smoothed: Array
    gain: Array
    closed: Array


class Free(NamedTuple):
    """Which weights a descent may change."""

    linear: Array | bool = False
    network: Array | bool = False
    gain: Array | bool = False


class StateRuns(Problem):
    """A model whose outputs are those of its runs. `theta` holds its network, then its gain."""

    def __init__(
        self, now: Dynamics, anchor: Dynamics, data: Data, inputs: Inputs, free: Free
    ) -> None:
        super().__init__(anchor, data)
        self.now, self.inputs, self.gain_at = now, inputs, len(self.start)
        self.start = _vector(now)
        linear, gain = _linear_weights(now), np.arange(len(self.start)) >= self.gain_at
        self.free = jnp.where(gain, free.gain, jnp.where(linear, free.linear, free.network))
        self.free &= _vector(_allowed(now)) > 0
        self.anchor = jnp.where(linear, _vector(anchor), jnp.append(self.anchor, now.gain))
        self.decay = self.free * _decay(now, jnp.where(free.network, _SKIP, _LINEAR))

    def at(self, theta: Array) -> Dynamics:
        params, gain = super().at(theta[: self.gain_at]).params, theta[self.gain_at :]
        return replace(self.now, params=params, gain=gain.reshape(self.now.gain.shape))

    def outputs(self, theta: Array) -> Array:
        return runs.rejoined(self._runs(theta)[1], len(self.data.y))

    def equations(self, theta: Array, loss: ScaledLoss, weights: Array) -> tuple[Array, Array]:
        """The normal equations of the `free` weights."""
        states, outputs = self._runs(theta)
        targets = runs.windows((self.data.y, weights), len(states))
        simulated = sensitivities.Runs(states, self.inputs, outputs, *targets)

        def step(theta: Array, x: Array, inputs: Inputs) -> Array:
            return jnp.concatenate(_step(self.at(theta), x, inputs)[::-1])

        def carry(slopes: Array, *_: object) -> Array:
            return slopes[:, outputs.shape[2] :]

        gram, gradient = sensitivities.normal_equations(step, carry, theta, simulated, loss)
        both = self.free[:, None] & self.free[None]
        return jnp.where(both, gram, 0), jnp.where(self.free, gradient, 0)

    def _runs(self, theta: Array) -> tuple[Array, Array]:
        """The states and the outputs, each (steps, runs, ...)."""
        model = self.at(theta)

        def advance(x: Array, inputs: Inputs) -> tuple[Array, tuple[Array, Array]]:
            following, y = jax.vmap(_step, (None, 0, 0))(model, x, inputs)
            return following, (x, y)

        return lax.scan(advance, self.inputs.smoothed[0], self.inputs)[1]


def _step(model: Dynamics, x: Array, now: Inputs) -> tuple[Array, Array]:
    x = jnp.where(now.row.restart, now.smoothed, x)
    point, gain = (
        jnp.where(now.warming, now.smoothed, x),
        jnp.where(now.warming, now.gain, model.gain),
    )
    following, y = model.corrected(point, now.row.u, now.row.y, gain)
    return following + (now.closed * (x - point)[None]).sum(1), y


def _decay(model: Dynamics, linear: Array) -> Array:
    """Each weight's share of the penalty. Biases and the gain have none.

    A share falls as the network makes use of an input or an output, so that a needless state drops
    out, and a sharp effect such as friction costs little: automatic relevance determination.
    """
    *hidden, head = map(to_matrix, model.params)
    shares = [jnp.ones_like(matrix) for matrix in hidden] + [jnp.full_like(head, linear)]
    if hidden:
        widths = [len(matrix) for matrix in hidden]
        real = jnp.array(widths if model.masks is None else [m.sum() for m in model.masks])
        first, top = real[0], real[(real > 0).sum() - 1]
        shares[0] /= (hidden[0] ** 2).sum(0, keepdims=True) / first + _UNUSED_INPUT
        usage = (head[:, : widths[-1]] ** 2).sum(1, keepdims=True) / top
        shares[-1] = shares[-1].at[:, : widths[-1]].set(_HEAD / (usage + _UNUSED_OUTPUT))
    return joined([*(share.at[:, -1].set(0) for share in shares), jnp.zeros_like(model.gain)])


def _allowed(model: Dynamics) -> Dynamics:
    """Ones, with zeros for the weights that would let an integrator's level act on the states."""
    ones, reads = jax.tree.map(jnp.ones_like, model), ~model.integrating[:, None]
    (*hidden, head), states = ones.params, len(model.prior)
    hidden[:1] = [replace(one, w=one.w.at[-states:].set(reads)) for one in hidden[:1]]
    return ones.with_params((*hidden, replace(head, w=head.w.at[-states:, -states:].set(reads))))


def _linear_weights(model: Dynamics) -> np.ndarray:
    """Which entries of `theta` belong to the linear model."""
    masks = [np.zeros((len(layer.b), len(layer.w) + 1), bool) for layer in model.params]
    masks[-1][:, -1 - len(model.params[0].w) :] = True
    return np.concatenate([*masks, np.zeros(model.gain.shape, bool)], None)


def _vector(model: Dynamics) -> Array:
    return joined([*map(to_matrix, model.params), model.gain])
