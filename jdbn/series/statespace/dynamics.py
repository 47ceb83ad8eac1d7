"""A state-space model in scaled units: a network whose skip path is the linear model."""

from dataclasses import KW_ONLY, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.numerics import ceil_div, reciprocal
from jdbn.core.tree import pytree
from jdbn.learners.network import Layer, Network

FARTHEST = 1e8  # states stop here, far past any sound run, so that a diverging one stays finite
LEVEL_PRIOR = 100.0  # an integrator's variance: a new record may lie far from those of training
_SQUARINGS = 20  # A to the power 2²⁰ gives its spectral radius to about 1e-5


@pytree
class Dynamics(Network):
    """The innovation form: `y = g(u, x) + e` and `x' = x + rates · f(u, x) + gain e`.

    The network maps `[u, x]` to `[g, f]`. States come last in both, so padding is at the end.

    Attributes:
        rates: Each state's typical change in one step, so that f is near one however finely the
            record is sampled.
        gain: The steady Kalman gain, (states, outputs).
        noise: The variance of e that the filter assumes, for each output.
        prior: Each state's variance before any row is read: one, more for an integrator, and zero
            for padding.
    """

    _: KW_ONLY
    rates: Array
    gain: Array
    noise: Array
    prior: Array

    @property
    def integrating(self) -> Array:
        """The states that only the linear part of g reads, so that their level changes nothing."""
        return self.prior > 1

    @property
    def least_rows(self) -> Array:
        """The fewest measured rows that can determine the state."""
        return ceil_div((self.prior > 0).sum(-1), self.noise.shape[-1])

    def step(self, x: Array, u: Array) -> tuple[Array, Array]:
        """The next state and the present output, with no measurement."""
        both, outputs = self(jnp.concatenate([u, x])[None])[0], len(self.noise)
        limit = FARTHEST * jnp.sign(lax.stop_gradient(self.prior))  # padding stays at zero
        following = x + self.rates * both[outputs:]
        return jnp.where(jnp.abs(following) < limit, following, jnp.sign(following) * limit), both[
            :outputs
        ]

    def corrected(self, x: Array, u: Array, y: Array, gain: Array) -> tuple[Array, Array]:
        """`step`, with the next state corrected by those entries of y that are not NaN."""
        following, predicted = self.step(x, u)
        error = jnp.where(jnp.isnan(y), 0, y - predicted)
        return following + (gain * error[None]).sum(1), predicted

    def stabilised(self) -> Self:
        """The model with a stable linear part. Hidden units are bounded, so its runs are too."""
        states, kept = len(self.prior), (self.prior == 1).astype(self.prior.dtype)
        change = self.head.w[-states:, -states:] * jnp.outer(kept, kept * self.rates)
        shift = (stable(change, kept) - change) * reciprocal(self.rates)[None]
        return self.with_head(replace(self.head, w=self.head.w.at[-states:, -states:].add(shift)))

    def trimmed(self) -> Self:
        """A concrete padded model at its real size."""
        real = np.asarray(self.prior > 0).sum(-1)
        if np.ptp(real):
            raise ValueError("this batch holds models of different sizes: pick one member first")
        own, states = super().trimmed(), int(real.max())
        kept = slice(states - self.prior.shape[-1] or None)
        *hidden, head = own.params
        hidden[:1] = [replace(layer, w=layer.w[..., kept, :]) for layer in hidden[:1]]
        head = Layer(head.w[..., kept, kept], head.b[..., kept])
        rates, gain, prior = self.rates[..., kept], self.gain[..., kept, :], self.prior[..., kept]
        return replace(own, params=(*hidden, head), rates=rates, gain=gain, prior=prior)


def stable(change: Array, kept: Array) -> Array:
    """`A - I` over the `kept` states, with A scaled to have no pole outside the unit circle."""
    eye = jnp.diag(kept.astype(change.dtype))
    # The largest pole is mirrored in the circle, where its response has the same magnitude.
    excess = 2 * jnp.maximum(_spectral_radius(eye + change) - 1, 0)
    return (change - excess * eye) / (1 + excess)


def _spectral_radius(matrix: Array) -> Array:
    """By Gelfand's formula, since a TPU cannot find the eigenvalues of a general matrix."""

    def squared(power: Array, root: Array) -> tuple[Array, Array]:
        size = jnp.abs(power).max()
        power *= reciprocal(size)
        return power @ power, size**root

    roots = jnp.array(0.5 ** np.arange(_SQUARINGS + 1), matrix.dtype)
    return lax.scan(squared, matrix, roots)[1].prod()
