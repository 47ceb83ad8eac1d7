"""Where the fine-tuning of a `DBN` starts: from pre-trained layers, or from an earlier model.

Each start comes with a mask of the inliers: the rows with no outlier among their inputs.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import average
from jdbn.core.tree import cast, take
from jdbn.data.dataset import Data
from jdbn.dbn.auto import FEWEST_COLUMNS
from jdbn.dbn.encode import Encoding
from jdbn.dbn.pretrain import StackConfig, pretrain
from jdbn.learners.inputs import input_box, no_box, scaled_model
from jdbn.learners.linear import linear_models
from jdbn.learners.network import Layer, Network
from jdbn.learners.network_model import NetworkModel, target_scaler
from jdbn.rbm import CDInfo

DBNModel = NetworkModel[Network]


def fresh(
    key: Array, stack: StackConfig, encode: Encoding | None, empty: Network, data: Data
) -> tuple[DBNModel, Array, tuple[CDInfo, ...]]:
    """`empty` with pre-trained layers but no outputs yet, the inliers, and each RBM's info."""
    model, inliers = scaled_model(empty, data, empty.tame, stack.bounds)
    if encode is not None:
        encoder = encode.fit(*model.scaled(data, robust=False).inputs(data.refit_weights * inliers))
        model = replace(model, encoder=encoder)

    x, weights = model.scaled(data, robust=False).inputs(data.weights * inliers)
    if len(data.unlabelled) and data.x.shape[1] >= FEWEST_COLUMNS:
        stack = stack.thorough(len(data.x), len(data.unlabelled))
    network, infos = pretrain(key, empty, x, weights, stack)
    head = Layer(jnp.zeros((stack.hidden[-1] + empty.skip * x.shape[1], 0), x.dtype), x[0, :0])
    return replace(model, network=network.with_params((*network.params, head))), inliers, infos


def resumed(init: DBNModel, data: Data) -> tuple[DBNModel, Array]:
    """`init`, ready to be trained on this data if that fits it, and the inliers."""
    if init.schema.inputs != data.schema.inputs:
        raise ValueError(f"x has {data.schema.inputs} columns, init {init.schema.inputs}")
    targets, outputs = target_scaler(data), len(init.network.params[-1].b)
    if outputs and (outputs != data.y.shape[1] or (targets is None) != (init.targets is None)):
        kind = "classes" if init.targets is None else "outputs"
        raise ValueError(f"init has {outputs} {kind}: y and classes= must match it")
    init = cast(init, data.x.dtype)
    schema = replace(data.schema, columns=data.schema.columns or init.schema.columns)
    limits, inliers = no_box(data)
    if init.box is not None:
        limits, inliers = input_box(data, init.inputs.centre)
        limits = limits.joined(init.box)
    return replace(
        init, targets=init.targets if outputs else targets, schema=schema, box=limits
    ), inliers


def linear(network: Network, data: Data) -> tuple[Network, Network]:
    """The network as the linear model of the training rows, and as that of the refit rows.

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
