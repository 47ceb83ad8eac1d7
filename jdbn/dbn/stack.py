"""A DBN's RBMs on their own, as a generative model."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.data.scaling import Scaler, moments
from jdbn.dbn.config import DBN
from jdbn.dbn.pretrain import StackConfig, train_layers
from jdbn.learners.network import Network
from jdbn.rbm import CDInfo, RBMStack, training
from jdbn.rbm.padding import weighted_rows


@standard_promotion
def train_stack(
    key: Array, v: Table, config: DBN, *, weights: Table | None = None
) -> tuple[RBMStack, tuple[CDInfo, ...]]:
    """Train a stack of RBMs greedily, each on the features of the one below.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    Args:
        key: A JAX random key.
        v: Rows of visible states. Bounded units see them as they are, and others standardised.
        config: A `DBN`, of which only the widths, units and pre-training are read.
        weights: A weight for each row.

    Returns:
        The stack, for `rbm.sample` and `rbm.reconstruct`, and each RBM's `CDInfo`.

    >>> import numpy as np
    >>> stack, infos = train_stack(jax.random.key(0), np.eye(4), DBN(hidden=(3,)))
    >>> stack.rbms[0].w.shape
    (4, 3)
    """
    checks.key(key)
    if not isinstance(config, DBN) or config.pretrain is None or config.widths is not None:
        raise ValueError(f"config={config!r}: give one jdbn.DBN(...) whose pretrain is a CD")
    rows, row_weights, valid = training.checked_rows(config.visible, v, weights)
    rows, row_weights = weighted_rows((key, config), rows, row_weights)
    stack, infos = _trained(key, rows, row_weights, config.stack_config, valid)
    for info in infos:
        checks.require_ok(info, training.DIVERGED)
    return stack, infos


@jax.jit
def _trained(
    key: Array, v: Array, weights: Array | None, config: StackConfig, valid: Array
) -> tuple[RBMStack, tuple[CDInfo, ...]]:
    weights = jnp.ones(len(v), v.dtype) if weights is None else weights.astype(v.dtype)
    v, empty = jnp.where(weights[:, None] > 0, v, 0), Network((), (), None, False, False)
    _, stack, infos = train_layers(key, empty, v, weights, config, _scaler)
    return stack, tuple(replace(info, ok=info.ok & valid) for info in infos)


def _scaler(index: int, bounded: bool, v: Array, weights: Array) -> Scaler:
    centre, spread = moments(v, weights)
    return Scaler(0 * centre, jnp.ones_like(spread)) if bounded else Scaler(centre, spread)
