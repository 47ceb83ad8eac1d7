"""Greedy layer-wise pre-training: each RBM learns the features of the one below."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.linalg import dot
from jdbn.core.numerics import reciprocal
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.data.scaling import Scaler, moments
from jdbn.learners.network import Layer, Network
from jdbn.rbm import training
from jdbn.rbm.generate import RBMStack
from jdbn.rbm.model import RBM
from jdbn.rbm.training import CDInfo
from jdbn.rbm.units import Masked

Scaling = Callable[[int, bool, Array, Array], Scaler]
"""A layer's scaler, from its index, whether its units are bounded, its input and the weights."""


@pytree
class FanIn:
    """Initial weights from N(0, gain² / inputs), and hidden biases from N(0, bias²)."""

    gain: float = 3.0
    bias: float = 0.5

    def deviation(self, inputs: Array, units: Array) -> Array:
        """The weights' standard deviation in a layer of these sizes."""
        return self.gain * reciprocal(jnp.sqrt(inputs))


@pytree
class Glorot:
    """Initial weights from N(0, 2 gain² / (inputs + units)), and hidden biases from N(0, bias²)."""

    gain: float = 1.0
    bias: float = 0.0

    def deviation(self, inputs: Array, units: Array) -> Array:
        """The weights' standard deviation in a layer of these sizes."""
        return self.gain * reciprocal(jnp.sqrt((inputs + units) / 2))


def pretrain(
    key: Array, network: Network, x: Array, weights: Array, config: Any
) -> tuple[Network, tuple[CDInfo, ...]]:
    """Give an empty `network` the hidden layers of `config`, a `DBN`, and each one's `CDInfo`.

    Unbounded visible units see each layer's input standardised, which keeps deep features from
    collapsing. The standardisation is then folded into the weights.
    """
    network, _, infos = _greedy(key, network, x, weights, config, _network_scaler)
    return network, infos


@standard_promotion
def train_stack(
    key: Array, v: Any, config: Any, *, weights: Any = None
) -> tuple[RBMStack, tuple[CDInfo, ...]]:
    """The RBMs of `config`, a `DBN`, trained greedily on `v`, and each one's `CDInfo`.

    The stack is for `rbm.sample` and `rbm.reconstruct`. Bounded visible units see `v` as it is;
    for others, the stack standardises it.
    """
    checks.key(key)
    if getattr(config, "pretrain", None) is None or config.widths is not None:
        raise ValueError(f"config={config!r}: give one jdbn.DBN(...) whose pretrain is a CD")
    v, weights, sound = training.checked_rows(config.visible, v, weights)
    stack, infos = _trained_stack(key, v, weights, config, sound)
    for info in infos:
        checks.require_ok(info, training.DIVERGED)
    return stack, infos


@jax.jit
def _trained_stack(
    key: Array, v: Array, weights: Array | None, config: Any, sound: Array
) -> tuple[RBMStack, tuple[CDInfo, ...]]:
    weights = jnp.ones(len(v), v.dtype) if weights is None else weights.astype(v.dtype)
    v, empty = jnp.where(weights[:, None] > 0, v, 0), Network((), (), None, False, False)
    _, stack, infos = _greedy(key, empty, v, weights, config, _stack_scaler)
    return stack, tuple(replace(info, ok=info.ok & sound) for info in infos)


def _greedy(
    key: Array, network: Network, x: Array, weights: Array, config: Any, scaling: Scaling
) -> tuple[Network, RBMStack, tuple[CDInfo, ...]]:
    """The trained layers, both as a network and as RBMs."""
    bounded = hasattr(config.visible, "bounds")
    v, stack, infos = network.activations(x)[0], RBMStack((), ()), ()
    for index, width in enumerate(config.hidden):
        own = random.fold(key, index)
        if config.augment is not None and config.pretrain is not None:
            v, weights = config.augment.augment(random.fold(own, 1), v, weights)
        scaler = scaling(index, bounded, v, weights)
        live = (scaler.scale > 0).astype(x.dtype)
        mask = jnp.ones(width, x.dtype) if network.masks is None else network.masks[index]
        visible = config.units if index and bounded else config.visible
        rbm = _initial(own, config.initial, Masked(visible, live), Masked(config.units, mask))
        if config.pretrain is not None:
            rows = scaler.apply(v)
            rbm, info = training.run(random.fold(own, 0), rbm, rows, config.pretrain, weights)
            infos += (_per_live_unit(info, live),)
        rbm = replace(rbm, visible=rbm.visible.units, hidden=rbm.hidden.units)
        stack = RBMStack((*stack.rbms, rbm), (*stack.scalers, scaler))
        layer = _folded(rbm, scaler)
        units = (*network.units, rbm.hidden)
        network = replace(network, params=(*network.params, layer), units=units)
        v = network.activate(index, layer(v), v)
    return network, stack, infos


def _network_scaler(index: int, bounded: bool, v: Array, weights: Array) -> Scaler:
    centre, spread = moments(v, weights)
    live = (spread > 0).astype(v.dtype)
    # The inputs are scaled already, and their rare columns must stay small. A saturated feature
    # is scaled like the average one, or folding its tiny spread in would give it huge weights.
    least = spread.sum() * reciprocal(live.sum()) if index else 1
    scale = 1 if bounded else jnp.maximum(spread, least)
    return Scaler(0 * centre if bounded else centre, scale * live)


def _stack_scaler(index: int, bounded: bool, v: Array, weights: Array) -> Scaler:
    centre, spread = moments(v, weights)
    return Scaler(0 * centre, jnp.ones_like(spread)) if bounded else Scaler(centre, spread)


def _initial(key: Array, scheme: Any, visible: Masked, hidden: Masked) -> RBM:
    live, mask = visible.mask, hidden.mask
    draws = random.normal(key, (1 + len(live), len(mask)), mask.dtype) * mask
    w = scheme.deviation(live.sum(), mask.sum()) * draws[1:] * live[:, None]
    b = scheme.bias * draws[0]
    units = visible.init(len(live)), hidden.init(len(mask))
    return RBM(w.astype(mask.dtype), jnp.zeros_like(live), b.astype(mask.dtype), *units)


def _per_live_unit(info: CDInfo, live: Array) -> CDInfo:
    """Errors as means over the real units, so that padding does not shrink them."""
    error = info.error * reciprocal(live.mean())
    return CDInfo(info.ok, error[-1], error)


def _folded(rbm: RBM, scaler: Scaler) -> Layer:
    """The RBM's upward map, taking its input unscaled."""
    w = rbm.w * reciprocal(scaler.scale)[:, None]
    return Layer(w, rbm.b - dot(scaler.centre, w))
