"""Unit types: the distribution of a layer's states, given its pre-activations `pre`."""

from dataclasses import replace
from typing import Protocol, Self, runtime_checkable

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar

# Gains stay within a factor of ten of one. Their update divides by gain², so it would be unbounded
# near zero, and a very large gain would turn the sigmoid into a step.
_GAIN_RANGE = 0.1, 10.0


class Units(Protocol):
    """The protocol of a unit type: a `pytree` with `init`, `mean` and `sample`.

    The methods act on each unit independently, except in `Softmax`. A type may also follow any of
    these protocols of `jdbn.rbm.units`:

    - `HasEnergy`: `energy(state, bias)` and `free_energy(drive, bias)`, needed for likelihoods.
    - `Bounded`: `bounds`, the least and the greatest state.
    - `HasInitialBias`: `bias(mean, rows)`, the visible biases at the start of training.
    - `Adaptive`: `adapt(data, model, shares)`, to learn parameters of its own in each CD step.

    >>> @pytree
    ... class Spin:
    ...     def init(self, size):
    ...         return self
    ...     def mean(self, pre):
    ...         return jnp.tanh(pre)
    ...     def sample(self, key, pre):
    ...         return jnp.sign(2 * pre + jax.random.logistic(key, pre.shape, pre.dtype))
    >>> Spin().mean(jnp.array([-20.0, 0.0])).tolist()
    [-1.0, 0.0]
    """

    def init(self, size: int) -> Self:
        """This unit type, with any per-unit parameters created for a layer of `size` units."""
        ...

    def mean(self, pre: Array) -> Array:
        """The expected states, shaped like `pre`. In a DBN this is the activation function."""
        ...

    def sample(self, key: Array, pre: Array) -> Array:
        """Random states, shaped like `pre`."""
        ...


@runtime_checkable
class HasEnergy(Protocol):
    """A unit type that defines an energy. Likelihoods need this of both layers."""

    def energy(self, state: Array, bias: Array) -> Array:
        """Each unit's term of the energy, leaving out its interaction with the other layer."""
        ...

    def free_energy(self, drive: Array, bias: Array) -> Array:
        """`-log Σ exp(drive · state - energy(state, bias))`, summed over each unit's states.

        `drive` is the weighted input from the other layer, without the bias.
        """
        ...


@runtime_checkable
class Bounded(Protocol):
    """A unit type whose states lie in an interval. Training data must lie in it too."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest state."""
        ...


@runtime_checkable
class HasInitialBias(Protocol):
    """A unit type that chooses its initial visible biases from the training data."""

    def bias(self, mean: Array, rows: Array) -> Array:
        """The initial biases, given the data's column means and its number of rows."""
        ...


@runtime_checkable
class Adaptive(Protocol):
    """A unit type with parameters of its own, which it learns in each CD step."""

    def adapt(self, data: Array, model: Array, shares: Array) -> Units:
        """The units after one update.

        `data` and `model` are the layer's states in the positive and the negative phase, both
        (rows, units). `shares` holds the rows' weights, which sum to about one.
        """
        ...


@pytree
class Bernoulli:
    """Binary units, which are 1 with probability `sigmoid(pre)`.

    Hinton, "A Practical Guide to Training Restricted Boltzmann Machines" (2010).

    Attributes:
        bounds: (0, 1). Training data may take any value in between.

    >>> Bernoulli().mean(jnp.zeros(2)).tolist()
    [0.5, 0.5]
    """

    bounds = (0.0, 1.0)

    def init(self, size: int) -> Self:
        return self

    def mean(self, pre: Array) -> Array:
        return jax.nn.sigmoid(pre)

    def sample(self, key: Array, pre: Array) -> Array:
        return (random.uniform(key, pre.shape, pre.dtype) < self.mean(pre)).astype(pre.dtype)

    def bias(self, mean: Array, rows: Array) -> Array:
        """The log-odds of `mean`. Adding half a count of each state keeps them finite."""
        return jnp.log((rows * mean + 0.5) / (rows * (1 - mean).clip(0) + 0.5))

    def energy(self, state: Array, bias: Array) -> Array:
        """Each unit's term of the energy, leaving out its interaction with the other layer."""
        return -bias * state

    def free_energy(self, drive: Array, bias: Array) -> Array:
        """`-log Σ exp(drive · state - energy(state))` over each unit's states."""
        return -jax.nn.softplus(drive + bias)


@pytree
class Gaussian:
    """Real-valued units, `pre + N(0, 1)`. Their variance is fixed, so standardise their data.

    Hinton, "A Practical Guide to Training Restricted Boltzmann Machines" (2010).

    >>> Gaussian().mean(jnp.array([-1.0, 2.0])).tolist()
    [-1.0, 2.0]
    """

    def init(self, size: int) -> Self:
        return self

    def mean(self, pre: Array) -> Array:
        return pre

    def sample(self, key: Array, pre: Array) -> Array:
        return pre + random.normal(key, pre.shape, pre.dtype)

    def energy(self, state: Array, bias: Array) -> Array:
        """Each unit's term of the energy, leaving out its interaction with the other layer."""
        return (state - bias) ** 2 / 2

    def free_energy(self, drive: Array, bias: Array) -> Array:
        """`-log ∫ exp(drive · state - energy(state))` over each unit's states."""
        return -drive * (drive / 2 + bias) - jnp.log(2 * jnp.pi) / 2


@pytree
class Continuous:
    """Bounded real units, `low + (high - low) · sigmoid(gain · (pre + noise · N(0, 1)))`.

    Each unit learns its gain by `Δgain = rate · (<s²>_data - <s²>_model) / gain²`, where `s` is its
    state. `mean` returns the state without noise. These units define no energy.

    Chen and Murray, "Continuous Restricted Boltzmann Machine with an Implementable Training
    Algorithm" (2003).

    Attributes:
        noise: The standard deviation of the noise that is added to the pre-activations.
        rate: The learning rate of the gains.
        gain: The initial gain, or after `init` one for each unit. Training keeps it in [0.1, 10].
        low: The lower bound of the states.
        high: The upper bound of the states.

    >>> Continuous(low=0.0, high=4.0).mean(jnp.zeros(2)).tolist()
    [2.0, 2.0]
    """

    noise: float = 0.2
    rate: float = 0.1
    gain: Scalar = 1.0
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
        """These units after one update of their gains."""
        gain = self.gain + self.rate * (shares @ (data**2 - model**2)) / self.gain**2
        return replace(self, gain=jnp.clip(gain, *_GAIN_RANGE).astype(jnp.result_type(self.gain)))


@pytree
class Rectified:
    """Noisy rectified linear units, `max(0, pre + N(0, sigmoid(pre)))`, for a hidden layer.

    The second argument of `N` is the variance. `mean` returns the state without noise, so a DBN of
    these units is a ReLU network. They define no energy.

    Nair and Hinton, "Rectified Linear Units Improve Restricted Boltzmann Machines" (2010).

    They never saturate, so before CD a `DBN` caps their initial weights at the scale of `Glorot()`.

    >>> Rectified().mean(jnp.array([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """

    def init(self, size: int) -> Self:
        return self

    def mean(self, pre: Array) -> Array:
        return jax.nn.relu(pre)

    def sample(self, key: Array, pre: Array) -> Array:
        noise = jnp.sqrt(jax.nn.sigmoid(pre)) * random.normal(key, pre.shape, pre.dtype)
        return self.mean(pre + noise)


@pytree
class Softmax:
    """A visible layer that ends in a one-hot label, which is `k` with probability `softmax(pre)_k`.

    In training data, a row whose label units are all zero has no label. `jdbn.train_stack` builds
    this layer for its top RBM.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    Attributes:
        classes: The number of label units, which are the last of the layer.
        features: The type of the units before them.

    >>> Softmax(classes=4).mean(jnp.zeros(6)).tolist()
    [0.5, 0.5, 0.25, 0.25, 0.25, 0.25]
    """

    classes: int = static()
    features: Units = Bernoulli()

    def __post_init__(self) -> None:
        checks.count("classes", self.classes, least=2)
        checks.plug_in("features", self.features, "init", "mean", "sample")

    def split(self, layer: Array) -> tuple[Array, Array]:
        """The features' entries of the last axis, and the label's."""
        return layer[..., : -self.classes], layer[..., -self.classes :]

    def init(self, size: int) -> Self:
        if size <= self.classes:
            raise ValueError(
                f"a layer of {size} units has no room for features beside classes={self.classes}: "
                "count both in its size"
            )
        return replace(self, features=self.features.init(size - self.classes))

    def mean(self, pre: Array) -> Array:
        features, label = self.split(pre)
        return jnp.concatenate([self.features.mean(features), jax.nn.softmax(label)], -1)

    def sample(self, key: Array, pre: Array) -> Array:
        features, label = self.split(pre)
        states = self.features.sample(key, features), draw_one_hot(random.fold(key, 0), label)
        return jnp.concatenate(states, -1)

    def bias(self, mean: Array, rows: Array) -> Array:
        """The features' own biases, and the log of each label's frequency, smoothed alike."""
        features, label = self.split(mean)
        own = self.features
        biases = own.bias(features, rows) if isinstance(own, HasInitialBias) else 0 * features
        return jnp.concatenate([biases, jax.nn.log_softmax(jnp.log(rows * label + 0.5))])

    def energy(self, state: Array, bias: Array) -> Array:
        """Each unit's term of the energy, leaving out its interaction with the other layer."""
        (features, label), (a, label_bias) = self.split(state), self.split(bias)
        own = with_energy(self.features).energy(features, a)
        return jnp.concatenate([own, -label_bias * label], -1)

    def free_energy(self, drive: Array, bias: Array) -> Array:
        """The features' terms, and the label's `-log Σ exp(drive + bias)` in equal parts."""
        (features, label), (a, label_bias) = self.split(drive), self.split(bias)
        own = with_energy(self.features).free_energy(features, a)
        part = -jax.nn.logsumexp(label + label_bias, -1, keepdims=True) / self.classes
        return jnp.concatenate([own, jnp.broadcast_to(part, label.shape)], -1)

    def adapt(self, data: Array, model: Array, shares: Array) -> Self:
        """This layer after one update of the features' own parameters."""
        features = adapted(self.features, self.split(data)[0], self.split(model)[0], shares)
        return replace(self, features=features)


@pytree
class Masked:
    """`units` whose states are multiplied by `mask`, to switch off padding or apply dropout."""

    units: Units
    mask: Array

    def init(self, size: int) -> "Masked":
        return Masked(self.units.init(size), self.mask)

    def mean(self, pre: Array) -> Array:
        return self.units.mean(pre) * self.mask

    def sample(self, key: Array, pre: Array) -> Array:
        return self.units.sample(key, pre) * self.mask

    def adapt(self, data: Array, model: Array, shares: Array) -> "Masked":
        return Masked(adapted(self.units, data, model, shares), self.mask)


def unmasked(units: Units) -> Units:
    """The unit type inside a `Masked`, or `units` itself if it has no mask."""
    return units.units if isinstance(units, Masked) else units


def feature_units(units: Units) -> Units:
    """The type of a layer's units, leaving out any mask and any label units."""
    units = unmasked(units)
    return units.features if isinstance(units, Softmax) else units


def label_count(units: Units) -> int:
    """The number of label units at the end of a layer, which is zero unless it is a `Softmax`."""
    units = unmasked(units)
    return units.classes if isinstance(units, Softmax) else 0


def unit_count(units: Units, biases: Array) -> Array:
    """The number of a layer's units that no mask switches off, or one if that is none."""
    return jnp.maximum(units.mask.sum() if isinstance(units, Masked) else len(biases), 1)


def with_energy(units: Units) -> HasEnergy:
    """`units` itself. Raises `ValueError` unless it defines an energy."""
    if not isinstance(units, HasEnergy):
        raise ValueError(
            f"{type(units).__name__} units define no energy, so the RBM has no likelihood: "
            "evaluate it by reconstruction error, or use Bernoulli or Gaussian units"
        )
    return units


def draw_one_hot(key: Array, logits: Array) -> Array:
    """Draw from `softmax(logits)` along the last axis, by the Gumbel-max trick."""
    gumbel = -jnp.log(-jnp.log(random.uniform(key, logits.shape, logits.dtype)))
    return jax.nn.one_hot((logits + gumbel).argmax(-1), logits.shape[-1], dtype=logits.dtype)


def adapted(units: Units, data: Array, model: Array, shares: Array) -> Units:
    """`units` after one update of their own parameters, or unchanged if they are not `Adaptive`."""
    chex.assert_equal_shape([data, model])
    chex.assert_shape(shares, (len(data),))
    return units.adapt(data, model, shares) if isinstance(units, Adaptive) else units
