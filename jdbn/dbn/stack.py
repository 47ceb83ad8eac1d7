"""A DBN's RBMs on their own, as a generative model."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.data import frames
from jdbn.data.scaling import Scaler, moments
from jdbn.dbn.config import DBN
from jdbn.dbn.pretrain import StackConfig, train_layers
from jdbn.learners.network import Network
from jdbn.rbm import CDInfo, RBMStack, training
from jdbn.rbm.labels import checked_labels
from jdbn.rbm.padding import labelled_rows


@standard_promotion
def train_stack(
    key: Array, v: Table, config: DBN, *, labels: Table | None = None, weights: Table | None = None
) -> tuple[RBMStack, tuple[CDInfo, ...]]:
    """Train a stack of RBMs greedily, each on the features of the one below.

    With `labels`, the top RBM is an associative memory: it models the features below it and the
    label together. Its hidden units are `Bernoulli` if those of the config define no energy.

    Hinton, Osindero and Teh, "A Fast Learning Algorithm for Deep Belief Nets" (2006).

    With `labels`, each higher RBM models the states of the layer below, so Gaussian data gets
    binary layers above it. A label that is no class raises `ValueError`, or if it is traced sets
    `info.ok` false.

    In a process that is pinned to one core, glibc 2.36 fragments its heap under the
    `discriminative` term, by 1 to 2 MB a step with 2,000 hidden units. To avoid that, start Python
    with `GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0`.

    Args:
        key: A JAX random key.
        v: Rows of visible states. Bounded units see them as they are, and others standardised.
        config: A `DBN`, of which only the widths, units, pre-training and `classes` are read.
        labels: A class for each row, from 0 to `config.classes - 1`, or -1 or NaN if it has none.
        weights: A weight for each row.

    Returns:
        The stack, for `sample`, `classify`, `impute` and `up_down` of `jdbn.rbm`, and each RBM's
        `CDInfo`.

    >>> import numpy as np
    >>> stack, infos = train_stack(jax.random.key(0), np.eye(4), DBN(hidden=(3,)))
    >>> stack.rbms[0].w.shape
    (4, 3)
    """
    checks.key(key)
    if not isinstance(config, DBN) or config.pretrain is None or config.widths is not None:
        raise ValueError(f"config={config!r}: give one jdbn.DBN(...) whose pretrain is a CD")
    rows, row_weights, valid = training.checked_rows(config.visible, v, weights)
    hot, settings = None, config.stack_config
    if labels is not None:
        if config.classes is None:
            raise ValueError("labels need their number of classes: give jdbn.DBN(..., classes=)")
        frames.require_same_rows(v=v, labels=labels)
        hot = checked_labels(labels, config.classes, len(rows), row_weights)
        if not checks.traced(hot) and not hot.any():
            raise ValueError("no training row has a label: give some, or leave labels out")
        settings = settings.thorough(len(rows))
    rows, hot, row_weights = labelled_rows((key, config), rows, hot, row_weights)
    stack, infos = _trained(key, rows, hot, row_weights, settings, valid)
    for info in infos:
        checks.require_ok(info, training.DIVERGED)
    return stack, infos


@jax.jit
def _trained(
    key: Array,
    v: Array,
    labels: Array | None,
    weights: Array | None,
    config: StackConfig,
    valid: Array,
) -> tuple[RBMStack, tuple[CDInfo, ...]]:
    weights = jnp.ones(len(v), v.dtype) if weights is None else weights.astype(v.dtype)
    v, empty = jnp.where(weights[:, None] > 0, v, 0), Network((), (), None, False, False)
    _, stack, infos = train_layers(key, empty, v, weights, config, _scaler, labels)
    return stack, tuple(replace(info, ok=info.ok & valid) for info in infos)


def _scaler(index: int, bounded: bool, v: Array, weights: Array) -> Scaler:
    centre, spread = moments(v, weights)
    return Scaler(0 * centre, jnp.ones_like(spread)) if bounded else Scaler(centre, spread)
