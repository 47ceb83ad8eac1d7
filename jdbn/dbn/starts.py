"""Where the fine-tuning of a `DBN` starts: from pre-trained layers, or from an earlier model.

Each start comes with a mask of the inliers: the rows with no outlier among their inputs.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import average
from jdbn.core.tree import cast, take
from jdbn.data import box, scaling
from jdbn.data.dataset import Data
from jdbn.data.scaling import Scaler
from jdbn.dbn.pretrain import StackConfig, pretrain
from jdbn.learners.linear import linear_models
from jdbn.learners.network import Layer, Network
from jdbn.learners.network_model import NetworkModel, target_scaler
from jdbn.rbm import CDInfo

_LEAST_SCALE = 1e-4  # of the range, so that a nearly constant column cannot overflow once it moves

DBNModel = NetworkModel[Network]


def fresh(
    key: Array, stack: StackConfig, empty: Network, data: Data
) -> tuple[DBNModel, Array, tuple[CDInfo, ...]]:
    """`empty` with pre-trained layers but no outputs yet, the inliers, and each RBM's info."""
    inputs = _input_scaler(data, stack.bounds)
    limits, inliers = _input_box(data, inputs.centre) if empty.tame else _no_box(data)
    if limits is not None:
        span = limits.high - limits.low
        scale = jnp.clip(inputs.scale, _LEAST_SCALE * span, span) * (inputs.scale > 0)
        inputs = replace(inputs, scale=scale)
    model = NetworkModel(empty, inputs, target_scaler(data), data.schema, limits)

    x, weights = model.scaled(data, robust=False).inputs(data.weights * inliers)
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
    limits, inliers = _no_box(data)
    if init.box is not None:
        limits, inliers = _input_box(data, init.inputs.centre)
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


def _input_scaler(data: Data, bounds: tuple[float, float] | None) -> Scaler:
    x, weights = data.inputs(data.refit_weights)
    inputs = scaling.bounded(x, weights > 0, bounds) if bounds else scaling.standard(x, weights > 0)
    if data.unlabelled_rows is None and not len(data.unlabelled):
        return inputs
    # No label says what a column does that only unlabelled rows vary.
    varies = scaling.moments(inputs.apply(data.x), data.refit_weights)[1] > 0
    return replace(inputs, scale=inputs.scale * varies)


def _input_box(data: Data, median: Array) -> tuple[box.Box, Array]:
    """The range of the inputs, and the inliers."""
    limits = box.around(data.x, median, data.y, data.refit_weights > 0)
    inliers = ~limits.outlier_rows(data.x, data.refit_weights > 0)
    return limits if data.input_reach is None else limits.reaching(data.input_reach), inliers


def _no_box(data: Data) -> tuple[None, Array]:
    return None, jnp.ones(len(data.x), bool)
