"""How a network reads the user's inputs: within their box, scaled, and perhaps encoded."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jdbn.data import box, scaling
from jdbn.data.dataset import Data
from jdbn.data.scaling import Scaler
from jdbn.learners.network import Network
from jdbn.learners.network_model import NetworkModel, target_scaler

_LEAST_SCALE = 1e-4  # of the range, so that a nearly constant column cannot overflow once it moves


def scaled_model(
    network: Network, data: Data, robust: bool, bounds: tuple[float, float] | None = None
) -> tuple[NetworkModel[Network], Array]:
    """`network` between the scalers of `data`, and the rows with no outlier among their inputs."""
    inputs = _input_scaler(data, bounds)
    limits, inliers = input_box(data, inputs.centre) if robust else no_box(data)
    if limits is not None:
        span = limits.high - limits.low
        scale = jnp.clip(inputs.scale, _LEAST_SCALE * span, span) * (inputs.scale > 0)
        inputs = replace(inputs, scale=scale)
    return NetworkModel(network, inputs, target_scaler(data), data.schema, limits), inliers


def _input_scaler(data: Data, bounds: tuple[float, float] | None) -> Scaler:
    x, weights = data.inputs(data.refit_weights)
    inputs = scaling.bounded(x, weights > 0, bounds) if bounds else scaling.standard(x, weights > 0)
    if data.unlabelled_rows is None and not len(data.unlabelled):
        return inputs
    # No label says what a column does that only unlabelled rows vary.
    varies = scaling.moments(inputs.apply(data.x), data.refit_weights)[1] > 0
    return replace(inputs, scale=inputs.scale * varies)


def input_box(data: Data, median: Array) -> tuple[box.Box, Array]:
    """The range of the inputs, and the inliers."""
    limits = box.around(data.x, median, data.y, data.refit_weights > 0)
    inliers = ~limits.outlier_rows(data.x, data.refit_weights > 0)
    return limits if data.input_reach is None else limits.reaching(data.input_reach), inliers


def no_box(data: Data) -> tuple[None, Array]:
    return None, jnp.ones(len(data.x), bool)
