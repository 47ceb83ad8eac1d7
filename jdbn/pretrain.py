"""Greedy layer-wise pre-training: each RBM learns the features of the one below."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.network import Layer, Network
from jdbn.rbm import cd
from jdbn.rbm.model import RBM
from jdbn.rbm.units import Masked
from jdbn.scaling import Scaler, inverse, moments
from jdbn.tree import pytree


@pytree
class FanIn:
    """Initial weights from N(0, gain² / inputs), and hidden biases from N(0, bias²)."""

    gain: float = 3.0
    bias: float = 0.5

    def deviation(self, inputs: Array, units: Array) -> Array:
        """The weights' standard deviation in a layer of these sizes."""
        return self.gain * inverse(jnp.sqrt(inputs))


def pretrain(
    key: Array, network: Network, x: Array, weights: Array, config: Any
) -> tuple[Network, tuple[cd.CDInfo, ...]]:
    """Give an empty `network` the hidden layers of `config`, a `DBN`, and each one's `CDInfo`.

    Unbounded visible units see each layer's input standardised, which keeps deep features from
    collapsing. The standardisation is then folded into the weights.
    """
    bounded = hasattr(config.visible, "bounds")
    v, infos = network.activations(x)[0], ()
    for index, width in enumerate(config.hidden):
        own = random.fold(key, index)
        centre, spread = moments(v, weights)
        live = (spread > 0).astype(x.dtype)
        # The inputs are scaled already, and their rare columns must stay small.
        scaler = Scaler(
            0 * centre if bounded else centre, spread if index and not bounded else live
        )
        mask = jnp.ones(width, x.dtype) if network.masks is None else network.masks[index]
        visible = config.units if index and bounded else config.visible
        rbm = _initial(own, config.initial, Masked(visible, live), Masked(config.units, mask))
        if config.pretrain is not None:
            rbm, info = cd.run(random.fold(own, 0), rbm, scaler.apply(v), config.pretrain, weights)
            infos += (info,)
        w = rbm.w * inverse(scaler.scale)[:, None]
        layer = Layer(w, rbm.b - jnp.matmul(scaler.centre, w, precision="highest"))
        units = (*network.units, rbm.hidden.units)
        network = replace(network, params=(*network.params, layer), units=units)
        v = network.activate(index, layer(v), v)
    return network, infos


def _initial(key: Array, scheme: Any, visible: Masked, hidden: Masked) -> RBM:
    live, mask = visible.mask, hidden.mask
    draws = random.normal(key, (1 + len(live), len(mask)), mask.dtype) * mask
    w = scheme.deviation(live.sum(), mask.sum()) * draws[1:] * live[:, None]
    b = scheme.bias * draws[0]
    units = visible.init(len(live)), hidden.init(len(mask))
    return RBM(w.astype(mask.dtype), jnp.zeros_like(live), b.astype(mask.dtype), *units)
