"""The model that training starts from: the subspace fit, beside a pre-trained, silent network."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core.numerics import deviation, reciprocal
from jdbn.data.dataset import Data
from jdbn.dbn.config import DBN
from jdbn.dbn.pretrain import pretrain
from jdbn.learners.network import Layer, Network
from jdbn.rbm import CDInfo
from jdbn.series.reading import present
from jdbn.series.statespace import subspace
from jdbn.series.statespace.dynamics import LEVEL_PRIOR, Dynamics

_FORECAST = 4  # the steps on which linear models of a series with no inputs are compared
_LEAST_NOISE = 1e-7  # float32's rounding of a prior variance of one


def first_model(
    key: Array, data: Data, starts: Array, horizon: int | None, real: Array, config: DBN | None
) -> tuple[Dynamics, tuple[CDInfo, ...]]:
    """The first model of the `real` states, from scaled `data` whose records begin at `starts`."""
    rows, outputs = _training_rows(data, starts), data.y.shape[1]
    line, x = subspace.linear_model(random.fold(key, 0), rows, real, horizon or _FORECAST)
    weights, x = rows.weights * present(x), jnp.nan_to_num(x)
    rates = deviation(line.w[:1] + jnp.hstack([rows.u, x]) @ line.w[1:], weights)[outputs:]
    w = line.w * jnp.append(jnp.ones(outputs, x.dtype), reciprocal(rates))[None]

    network, infos = Network((), (), None, False, False), ()
    if config is not None:
        empty = replace(config.empty_network(x.dtype), tame=False)
        table = jnp.hstack([rows.u, jnp.where(line.integrating[None], 0, x)])
        network, infos = pretrain(random.fold(key, 1), empty, table, weights, config.stack_config)
    features = 0 if config is None else config.hidden[-1]
    head = Layer(jnp.pad(w[1:], ((features, 0), (0, 0))), w[0])
    return Dynamics(
        **vars(network.with_params((*network.params, head))),
        rates=rates,
        gain=line.gain,
        noise=jnp.maximum(line.noise, _LEAST_NOISE),
        prior=jnp.where(line.integrating, LEVEL_PRIOR, real).astype(x.dtype),
    ), infos


def _training_rows(data: Data, starts: Array) -> subspace.Rows:
    """The stretches of training rows, with y interpolated over its gaps."""
    time, known = jnp.arange(len(starts)), present(data.x) & (data.validation == 0)
    measured = data.weights > 0
    before = lax.cummax(jnp.where(measured, time, -1))
    after = lax.cummin(jnp.where(measured, time, len(time)), reverse=True)
    # A row lies in a stretch if no break parts the measured rows on either side of it.
    breaks = jnp.cumsum(starts | ~known)
    inside = (before >= 0) & (after < len(time)) & (breaks[before] == breaks[after])
    share = ((time - before) / jnp.maximum(after - before, 1)).astype(data.y.dtype)[:, None]
    y = (1 - share) * data.y[before] + share * data.y[after]
    first = lax.cummax(jnp.where(starts | ~jnp.roll(inside, 1), time, 0))
    u, y = (jnp.where(inside[:, None], values, 0) for values in (data.x, y))
    return subspace.Rows(u, y, data.weights, jnp.where(inside, time - first, -1))
