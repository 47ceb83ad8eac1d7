"""Unit types: what a layer of an RBM holds, given the input `pre` that reaches it."""

from dataclasses import replace
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.tree import pytree, static

_GAINS = 0.1, 10.0  # the rule divides by gain², so a gain near zero would jump without bound


class Units(Protocol):
    """A unit type: any `pytree` with these three methods, each acting unit by unit.

    It may also have:

    - `energy(state, bias)` and `free_energy(drive, bias)`, for the energies and likelihoods;
    - `bounds`, the pair of values that its states lie between;
    - `bias(mean, rows)`, the visible biases at which training starts on data of this mean;
    - `adapt(data, model, shares)`, to learn parameters of its own in each CD step.
    """

    def init(self, size: int) -> Self:
        """This type, ready for a layer of `size` units."""
        ...

    def mean(self, pre: Array) -> Array:
        """The expected states. In a DBN this is the activation function."""
        ...

    def sample(self, key: Array, pre: Array) -> Array:
        """Random states."""
        ...


@pytree
class Bernoulli:
    """Binary units, on with probability `sigmoid(pre)`."""

    bounds = (0.0, 1.0)

    def init(self, size: int) -> Self:
        return self

    def mean(self, pre: Array) -> Array:
        return jax.nn.sigmoid(pre)

    def sample(self, key: Array, pre: Array) -> Array:
        return (random.uniform(key, pre.shape, pre.dtype) < self.mean(pre)).astype(pre.dtype)

    def bias(self, mean: Array, rows: Array) -> Array:
        """The log-odds of `mean`, with half a row added on each side to keep them finite."""
        return jnp.log((rows * mean + 0.5) / (rows * (1 - mean).clip(0) + 0.5))

    def energy(self, state: Array, bias: Array) -> Array:
        """Each unit's own term of the energy."""
        return -bias * state

    def free_energy(self, drive: Array, bias: Array) -> Array:
        """`-log Σ exp(drive · state - energy(state))` over each unit's states."""
        return -jax.nn.softplus(drive + bias)


@pytree
class Gaussian:
    """Real units, normal about `pre` with variance one: standardise their data."""

    def init(self, size: int) -> Self:
        return self

    def mean(self, pre: Array) -> Array:
        return pre

    def sample(self, key: Array, pre: Array) -> Array:
        return pre + random.normal(key, pre.shape, pre.dtype)

    def energy(self, state: Array, bias: Array) -> Array:
        """Each unit's own term of the energy."""
        return (state - bias) ** 2 / 2

    def free_energy(self, drive: Array, bias: Array) -> Array:
        """`-log ∫ exp(drive · state - energy(state))` over each unit's states."""
        return -drive * (drive / 2 + bias) - jnp.log(2 * jnp.pi) / 2


@pytree
class Continuous:
    """Bounded real units, `low + (high - low) · sigmoid(gain · (pre + noise · N(0, 1)))`.

    Each unit learns its gain by `Δgain = rate · (<s²> on the data - <s²> on the model) / gain²`,
    within 0.1 to 10. Their `mean` is the state with no noise. They define no energy.

    Chen and Murray, "Continuous Restricted Boltzmann Machine with an Implementable Training
    Algorithm" (2003).
    """

    noise: float = 0.2
    rate: float = 0.1
    gain: Any = 1.0
    low: float = static(-1.0)
    high: float = static(1.0)

    def __post_init__(self) -> None:
        for name in ("noise", "rate", "gain"):
            checks.rate(name, getattr(self, name))
        if not -jnp.inf < self.low < self.high < jnp.inf:
            raise ValueError(f"low={self.low}, high={self.high}: give finite bounds, low first")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def init(self, size: int) -> Self:
        return replace(self, gain=jnp.full(size, self.gain, float))

    def mean(self, pre: Array) -> Array:
        on = jax.nn.sigmoid(jnp.asarray(self.gain, pre.dtype) * pre)
        return self.low + (self.high - self.low) * on

    def sample(self, key: Array, pre: Array) -> Array:
        noise = self.noise * random.normal(key, pre.shape, pre.dtype)
        return self.mean(pre + noise.astype(pre.dtype))

    def adapt(self, data: Array, model: Array, shares: Array) -> Self:
        """These units with their gains moved by one step."""
        gain = self.gain + self.rate * (shares @ (data**2 - model**2)) / self.gain**2
        return replace(self, gain=jnp.clip(gain, *_GAINS).astype(self.gain.dtype))


@pytree
class Masked:
    """Units that are held at zero where `mask` is zero: padding, or dropout."""

    units: Any
    mask: Array

    def init(self, size: int) -> "Masked":
        return Masked(self.units.init(size), self.mask)

    def mean(self, pre: Array) -> Array:
        return self.units.mean(pre) * self.mask

    def sample(self, key: Array, pre: Array) -> Array:
        return self.units.sample(key, pre) * self.mask

    def adapt(self, data: Array, model: Array, shares: Array) -> "Masked":
        return Masked(adapted(self.units, data, model, shares), self.mask)


def adapted(units: Any, data: Array, model: Array, shares: Array) -> Any:
    """`units` after learning from states driven by the data and by the model, if they learn."""
    return units.adapt(data, model, shares) if hasattr(units, "adapt") else units
