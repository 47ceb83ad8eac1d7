"""Where the fine-tuning of a `DBN` starts: from pre-trained layers, or from an earlier model.

Each start comes with a mask of the sound rows, which are those with no slip among their inputs.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import average
from jdbn.core.tree import cast, take
from jdbn.data import box, scaling
from jdbn.data.dataset import Data
from jdbn.data.scaling import Scaler
from jdbn.dbn.pretrain import pretrain
from jdbn.learners.linear import linear_models
from jdbn.learners.network import Layer, Network
from jdbn.learners.network_model import Model, target_scaler
from jdbn.rbm import CDInfo

_LEAST_SCALE = 1e-4  # of the range, so a column that idles in rounding cannot overflow as it moves


def fresh(key: Array, config: Any, data: Data) -> tuple[Model, Array, tuple[CDInfo, ...]]:
    """A model whose output layer has no outputs yet, the sound rows, and each RBM's info."""
    bounds = getattr(config.visible, "bounds", None)
    inputs, tame = _input_scaler(data, bounds), config.robust and not bounds
    fence, sound = _fenced(data, inputs.centre, tame)
    if fence is not None:
        span = fence.high - fence.low
        scale = jnp.clip(inputs.scale, _LEAST_SCALE * span, span) * (inputs.scale > 0)
        inputs = replace(inputs, scale=scale)
    masks = config.widths
    if masks is not None:
        sizes = enumerate(config.hidden)
        masks = tuple((jnp.arange(n) < masks[i]).astype(data.x.dtype) for i, n in sizes)
    empty = Network((), (), masks, config.skip, tame)
    model = Model(empty, inputs, target_scaler(data), data.schema, fence)

    x, weights = model.scaled(data, robust=False).inputs(data.weights * sound)
    network, infos = pretrain(key, empty, x, weights, config)
    head = Layer(jnp.zeros((config.hidden[-1] + config.skip * x.shape[1], 0), x.dtype), x[0, :0])
    return replace(model, network=network.with_params((*network.params, head))), sound, infos


def resumed(init: Model, config: Any, data: Data) -> tuple[Model, Array, tuple[()]]:
    """As `fresh`, from `init`, if the config and the data fit it."""
    found = architecture(init)
    asked = {"hidden": config.hidden, "skip": config.skip, "units": config.units}
    for name, value in asked.items():
        if value != found[name] if name != "units" else type(value) is not type(found[name]):
            raise ValueError(
                f"the config has {name}={getattr(config, name)}, but init has {found[name]}: give "
                "the widths, skip and units that it was trained with, or no config"
            )
    if init.schema.inputs != data.schema.inputs:
        raise ValueError(f"x has {data.schema.inputs} columns, init {init.schema.inputs}")
    targets, outputs = target_scaler(data), len(init.network.params[-1].b)
    if outputs and (outputs != data.y.shape[1] or (targets is None) != (init.targets is None)):
        kind = "classes" if init.targets is None else "outputs"
        raise ValueError(f"init has {outputs} {kind}: y and classes= must match it")
    init = cast(init, data.x.dtype)
    schema = replace(data.schema, columns=data.schema.columns or init.schema.columns)
    fence, sound = _fenced(data, init.inputs.centre, init.box is not None)
    fence = fence and init.box and fence.joined(init.box)
    model = Model(init.network, init.inputs, init.targets if outputs else targets, schema, fence)
    return model, sound, ()


def architecture(model: Any) -> dict[str, Any]:
    """The settings of `DBN` that a model fixes for good."""
    network = getattr(model, "network", None)
    if not isinstance(network, Network):
        raise ValueError(f"init is {type(model).__name__}: give a model that a DBN returned")
    hidden = tuple(layer.b.shape[-1] for layer in network.params[:-1])
    return {"hidden": hidden, "skip": network.skip, "units": network.units[0]}


def linear(network: Network, data: Data) -> tuple[Network, Network]:
    """The network as the linear model of the training rows, and as that of the whole pool.

    With no skip path, both predict the mean.
    """
    reads = len(network.params[-1].w)
    if not network.skip:
        mean = average(data.y, data.weights)
        start = network.with_head(Layer(jnp.zeros((reads, len(mean)), mean.dtype), mean))
        return start, start
    lines = linear_models(data)
    heads = Layer(jnp.pad(lines.w, ((0, 0), (reads - data.x.shape[1], 0), (0, 0))), lines.b)
    return network.with_head(take(heads, 0)), network.with_head(take(heads, 1))


def _input_scaler(data: Data, bounds: tuple[float, float] | None) -> Scaler:
    x, weights = data.inputs(data.refit_weights)
    inputs = scaling.bounded(x, weights > 0, bounds) if bounds else scaling.standard(x, weights > 0)
    if data.bare is None and not len(data.unlabelled):
        return inputs
    # No label says what a column does that only unlabelled rows vary.
    varies = scaling.moments(inputs.apply(data.x), data.refit_weights)[1] > 0
    return replace(inputs, scale=inputs.scale * varies)


def _fenced(data: Data, median: Array, wanted: bool) -> tuple[box.Box | None, Array]:
    """The box of the inputs, if one is wanted, and the sound rows."""
    if not wanted:
        return None, jnp.ones(len(data.x), bool)
    fence = box.around(data.x, median, data.y, data.refit_weights > 0)
    sound = ~fence.outlier_rows(data.x, data.refit_weights > 0)
    return fence if data.reach is None else fence.reaching(data.reach), sound
