"""Greedy layer-wise pre-training: each RBM learns the features of the one below."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, Self

import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.sizes import size_class
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar
from jdbn.data.scaling import Scaler, moments
from jdbn.dbn.augment import Augmentation
from jdbn.dbn.auto import AutoCD
from jdbn.learners.network import Layer, Network
from jdbn.rbm import CD, training
from jdbn.rbm.model import RBM
from jdbn.rbm.stack import RBMStack
from jdbn.rbm.training import CDInfo
from jdbn.rbm.units import (
    Bernoulli,
    Bounded,
    HasEnergy,
    Masked,
    Rectified,
    Softmax,
    Units,
    unmasked,
)

Scaling = Callable[[int, bool, Array, Array], Scaler]
"""A layer's scaler, from its index, whether its units are bounded, its input and the weights."""


class Initialiser(Protocol):
    """How a layer's weights are first drawn. `bias` is the standard deviation of its biases."""

    @property
    def bias(self) -> Scalar: ...

    def deviation(self, inputs: Array, units: Array) -> Array:
        """The weights' standard deviation in a layer of these sizes."""
        ...


@pytree
class FanIn:
    """Initial weights from N(0, gain² / inputs), and hidden biases from N(0, bias²).

    Attributes:
        gain: The spread of a unit's input. At 3, a sigmoid bends within the range of the data.
        bias: The standard deviation of the hidden biases.

    >>> float(FanIn(gain=3.0).deviation(jnp.array(4.0), jnp.array(16.0)))
    1.5
    """

    gain: float = 3.0
    bias: float = 0.5

    def deviation(self, inputs: Array, units: Array) -> Array:
        """The weights' standard deviation in a layer of these sizes."""
        return self.gain * reciprocal(jnp.sqrt(inputs))


@pytree
class Glorot:
    """Initial weights from N(0, 2 gain² / (inputs + units)), and hidden biases from N(0, bias²).

    Glorot and Bengio, "Understanding the difficulty of training deep feedforward neural networks"
    (2010).

    Attributes:
        gain: A factor on the weights.
        bias: The standard deviation of the hidden biases.

    >>> float(Glorot().deviation(jnp.array(2.0), jnp.array(6.0)))
    0.5
    """

    gain: float = 1.0
    bias: float = 0.0

    def deviation(self, inputs: Array, units: Array) -> Array:
        """The weights' standard deviation in a layer of these sizes."""
        return self.gain * reciprocal(jnp.sqrt((inputs + units) / 2))


@pytree
class StackConfig:
    """The settings that pre-training reads. `DBN` describes most; `cd` is its `pretrain`.

    `thorough_rows` is None if `AutoCD` should be brief, and otherwise the rows that it plans for.
    """

    cd: CD | None
    visible: Units
    units: Units
    initial: Initialiser
    augment: Augmentation | None
    hidden: tuple[int, ...] = static()
    thorough_rows: int | None = static(None)

    def thorough(self, *rows: int) -> Self:
        """This config for training in earnest on tables of these lengths.

        They count at their size classes, so that padding changes no result.
        """
        return replace(self, thorough_rows=sum(map(size_class, rows)))

    def settings(self, rbm: RBM) -> CD | None:
        """How to train this RBM."""
        if isinstance(self.cd, AutoCD) and self.thorough_rows is not None:
            return self.cd.thorough(rbm, self.thorough_rows)
        return self.cd

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of the visible units' states, or None if they are unbounded."""
        return self.visible.bounds if isinstance(self.visible, Bounded) else None


def pretrain(
    key: Array, network: Network, x: Array, weights: Array, config: StackConfig
) -> tuple[Network, tuple[CDInfo, ...]]:
    """Give an empty `network` the hidden layers of `config`, and each one's `CDInfo`.

    Unbounded visible units see each layer's input standardised, which keeps deep features from
    collapsing. The standardisation is then folded into the weights.

    Rows of weight zero have no effect wherever they lie, so the labelled and the unlabelled rows
    may each be padded to a size class before they are joined in `x`.
    """
    network, _, infos = train_layers(key, network, x, weights, config, _network_scaler)
    return network, infos


def train_layers(
    key: Array,
    network: Network,
    x: Array,
    weights: Array,
    config: StackConfig,
    scaling: Scaling,
    labels: Array | None = None,
) -> tuple[Network, RBMStack, tuple[CDInfo, ...]]:
    """The trained layers, both as a network and as RBMs. The top RBM sees any one-hot `labels`."""
    v, stack, infos = network.activations(x)[0], RBMStack((), ()), ()
    for index, width in enumerate(config.hidden):
        own = random.fold(key, index)
        if config.augment is not None and config.cd is not None:
            v, labels, weights = _augmented(random.fold(own, 1), config.augment, v, labels, weights)
        # With labels, a higher RBM models the layer below by that layer's own unit type, even
        # over Gaussian data: only then is the stack a belief network with a joint distribution.
        bounded = config.bounds is not None or (index > 0 and labels is not None)
        scaler = scaling(index, bounded, v, weights)
        live = (scaler.scale > 0).astype(x.dtype)
        mask = jnp.ones(width, x.dtype) if network.masks is None else network.masks[index]
        visible = config.units if index and bounded else config.visible
        rbm = _initial(own, config, Masked(visible, live), Masked(config.units, mask))
        rows = scaler.apply(v)
        if labels is not None and index == len(config.hidden) - 1:
            rbm, live = _with_label_units(rbm, live, labels.shape[1])
            rows = jnp.concatenate([rows, labels], 1)
        if (cd := config.settings(rbm)) is not None:
            rbm, info = training.run(random.fold(own, 0), rbm, rows, cd, weights)
            infos += (_per_live_unit(info, live),)
        rbm = replace(rbm, visible=unmasked(rbm.visible), hidden=unmasked(rbm.hidden))
        stack = RBMStack((*stack.rbms, rbm), (*stack.scalers, scaler))
        layer = _folded(rbm, scaler)
        units = (*network.units, rbm.hidden)
        network = replace(network, params=(*network.params, layer), units=units)
        v = network.activate(index, layer(v), v)
    return network, stack, infos


def _augmented(
    key: Array, scheme: Augmentation, v: Array, labels: Array | None, weights: Array
) -> tuple[Array, Array | None, Array]:
    """The rows, labels and weights with virtual rows, whose labels are mixed like their states."""
    if labels is None:
        v, weights = scheme.augment(key, v, weights)
        return v, None, weights
    rows, weights = scheme.augment(key, jnp.concatenate([v, labels], 1), weights)
    return rows[:, : v.shape[1]], rows[:, v.shape[1] :], weights


def _with_label_units(rbm: RBM, live: Array, classes: int) -> tuple[RBM, Array]:
    """`rbm` with label units, and its new mask of visible units.

    Their weights start at zero, so that rows without a label are not drawn to an arbitrary one.
    """
    live = jnp.pad(live, (0, classes), constant_values=1)
    visible = Masked(Softmax(classes, unmasked(rbm.visible)), live)
    # The label posterior sums over the hidden states, which needs an energy.
    hidden = rbm.hidden if isinstance(unmasked(rbm.hidden), HasEnergy) else Bernoulli()
    w, a = jnp.pad(rbm.w, ((0, classes), (0, 0))), jnp.pad(rbm.a, (0, classes))
    return RBM(w, a, rbm.b, visible, hidden), live


def _network_scaler(index: int, bounded: bool, v: Array, weights: Array) -> Scaler:
    centre, spread = moments(v, weights)
    live = (spread > 0).astype(v.dtype)
    # The inputs are scaled already, and their rare columns must stay small. A saturated feature
    # is scaled like the average one, or folding its tiny spread in would give it huge weights.
    least = spread.sum() * reciprocal(live.sum()) if index else 1
    scale = 1 if bounded else jnp.maximum(spread, least)
    return Scaler(0 * centre if bounded else centre, scale * live)


def _initial(key: Array, config: StackConfig, visible: Masked, hidden: Masked) -> RBM:
    live, mask, scheme = visible.mask, hidden.mask, config.initial
    draws = random.normal(key, (1 + len(live), len(mask)), mask.dtype) * mask
    deviation = scheme.deviation(live.sum(), mask.sum())
    if config.cd is not None and isinstance(hidden.units, Rectified):
        # These never saturate, so with larger weights each Gibbs step would amplify the states.
        deviation = jnp.minimum(deviation, Glorot().deviation(live.sum(), mask.sum()))
    w = deviation * draws[1:] * live[:, None]
    b = scheme.bias * draws[0]
    units = visible.init(len(live)), hidden.init(len(mask))
    return RBM(w.astype(mask.dtype), jnp.zeros_like(live), b.astype(mask.dtype), *units)


def _per_live_unit(info: CDInfo, live: Array) -> CDInfo:
    """Errors as means over the real units, so that padding does not shrink them."""
    error = info.error * reciprocal(live.mean())
    return CDInfo(info.ok, error[-1], error)


def _folded(rbm: RBM, scaler: Scaler) -> Layer:
    """The RBM's upward map, taking its input unscaled and leaving out any label units."""
    w = rbm.w[: len(scaler.scale)] * reciprocal(scaler.scale)[:, None]
    return Layer(w, rbm.b - dot(scaler.centre, w))
