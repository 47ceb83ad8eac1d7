"""Missing entries, filled in by a Markov chain that holds the observed ones fixed."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, sizes
from jdbn.core.linalg import dot
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import select
from jdbn.core.types import Table
from jdbn.data import convert, frames
from jdbn.rbm.labels import label_logits, nan_for_bad_labels, with_drawn_labels
from jdbn.rbm.model import RBM, drive, free_energy, sample_hidden, sample_visible, states
from jdbn.rbm.stack import (
    RBMStack,
    as_stack,
    data_mean,
    models_states,
    pass_down,
    pass_up,
    stack_labels,
    top_input,
)
from jdbn.rbm.training import require_bounds
from jdbn.rbm.units import HasEnergy, Units, feature_units, with_energy

Chain = list[Array]
"""The data, and then the states of each hidden layer: all but the top one, unless it is alone."""


@standard_promotion
def impute(
    key: Array,
    model: RBM | RBMStack,
    v: Table,
    *,
    labels: Table | None = None,
    steps: int = 1000,
    mean: bool = True,
) -> Array:
    """Fill in the NaN entries of `v` from `p(missing | observed)`, by a Markov chain for each row.

    For one RBM this is Gibbs sampling. In a stack, the first half of the steps pass up, through the
    top RBM and down again. The second half are Metropolis-Hastings steps that propose by the
    recognition weights, so the chain's limit is exact. They need every layer to define an energy,
    and each RBM to have the unit type of the layer below it. Otherwise all steps are of the first
    kind, which is an approximation.

    Args:
        key: A JAX random key.
        model: An `RBM`, or an `RBMStack`.
        v: Rows with NaN for each missing entry, (rows, visible), or one row.
        labels: Each row's class if the model has label units, or -1 where it is unknown.
        steps: The length of each chain.
        mean: Whether to fill in the conditional mean over the second half of the chain, which has
            the least squared error. Otherwise each row is one draw, as for multiple imputation.

    Returns:
        `v` with no NaN. The observed entries are unchanged.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> impute(jax.random.key(0), params, [1, jnp.nan, 0], steps=10).tolist()
    [1.0, 0.5, 0.0]
    """
    checks.key(key)
    checks.count("steps", steps)
    stack = as_stack(model)
    frames.require_same_rows(v=v, labels=labels)
    given = states("v", v, stack.scalers[0].scale)
    rows = convert.table("v", given[None] if given.ndim == 1 else given, training=False, gaps=True)
    observed = ~checks.array_namespace(rows).isnan(rows)
    require_bounds(feature_units(stack.rbms[0].visible), rows, observed)
    tables = rows, stack_labels(stack, labels, len(rows))
    if not checks.traced(key, stack) and sizes.worth_padding(rows):
        tables = sizes.padded(tables)
    filled = sizes.unpadded(_filled(key, stack, *tables, steps, bool(mean)), len(rows))
    return filled[0] if given.ndim == 1 else filled


@partial(jax.jit, static_argnums=5)
def _filled(key: Array, stack: RBMStack, v: Array, labels: Array, steps: int, mean: bool) -> Array:
    v = v.astype(stack.top.a.dtype)
    missing, half = jnp.isnan(v), steps // 2

    def clamped(chain: Chain) -> Chain:
        return [jnp.where(missing, chain[0], v), *chain[1:]]

    def burn_in(i: Array, chain: Chain) -> Chain:
        return clamped(_through_top(random.fold(key, i), stack, chain, labels))

    def collect(i: Array, carry: tuple[Chain, Array]) -> tuple[Chain, Array]:
        move = _metropolis if _has_density(stack) else _through_top
        chain = clamped(move(random.fold(key, i), stack, carry[0], labels))
        return chain, carry[1] + (data_mean(stack, chain[1]) - carry[1]) / (i - half + 1).astype(
            v.dtype
        )

    hidden = [jnp.zeros((len(v), len(p.b)), v.dtype) for p in stack.rbms[:-1] or stack.rbms]
    chain = lax.fori_loop(0, half, burn_in, clamped([data_mean(stack, hidden[0]), *hidden]))
    chain, average = lax.fori_loop(half, steps, collect, (chain, jnp.zeros_like(v)))
    return nan_for_bad_labels(jnp.where(missing, average if mean else chain[0], v), labels)


def _through_top(key: Array, stack: RBMStack, chain: Chain, labels: Array) -> Chain:
    """Pass the data up, take one Gibbs step in the top RBM, and pass the result down."""
    features = pass_up(random.fold(key, 0), stack, chain[0])[-1]
    top = with_drawn_labels(random.fold(key, 1), stack.top, top_input(stack, features, labels))
    h = sample_hidden(random.fold(key, 2), stack.top, top)
    layers = pass_down(
        random.fold(key, 3), stack, sample_visible(random.fold(key, 4), stack.top, h)
    )
    return layers if stack.downward else [*layers, h]


def _has_density(stack: RBMStack) -> bool:
    """Whether there are directed layers, and both passes give their states a known density."""
    units = [u for params in stack.rbms for u in (feature_units(params.visible), params.hidden)]
    matched = all(models_states(stack, index) for index in range(len(stack.downward)))
    return bool(stack.downward) and matched and all(isinstance(u, HasEnergy) for u in units)


def _metropolis(key: Array, stack: RBMStack, chain: Chain, labels: Array) -> Chain:
    """Propose `h` from `q(h | v)`, accept or reject it, and then draw `v` from `p(v | h)`."""
    proposal = pass_up(random.fold(key, 0), stack, chain[0])
    gain = _log_weight(stack, proposal, labels) - _log_weight(stack, chain, labels)
    accept = jnp.log(random.uniform(random.fold(key, 1), gain.shape, gain.dtype)) < gain
    _, *hidden = select(accept[:, None], proposal, chain)
    v = sample_visible(random.fold(key, 2), stack.downward[0], hidden[0])
    return [stack.scalers[0].undo(v), *hidden]


def _log_weight(stack: RBMStack, chain: Chain, labels: Array) -> Array:
    """`log p(v, h, label) - log q(h | v)` up to a constant, summed over any missing label."""
    total = -free_energy(stack.top, top_input(stack, chain[-1], jnp.zeros_like(labels)))
    if stack.classes:
        logits = label_logits(stack.top, stack.scalers[-1].apply(chain[-1]))
        allowed = (labels > 0) | ~labels.any(1, keepdims=True)
        total += jax.nn.logsumexp(logits, 1, where=allowed)
    for index, (up, down) in enumerate(zip(stack.rbms, stack.downward, strict=False)):
        v, h = stack.scalers[index].apply(chain[index]), chain[index + 1]
        total += _log_conditional(down.visible, v, dot(h, down.w.T), down.a)
        total -= _log_conditional(up.hidden, h, drive(up, v), up.b)
    return total


def _log_conditional(units: Units, state: Array, drive: Array, bias: Array) -> Array:
    """The log probability of a layer's states, given its weighted input from another."""
    own = with_energy(units)
    return (drive * state - own.energy(state, bias) + own.free_energy(drive, bias)).sum(-1)
