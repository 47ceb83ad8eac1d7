"""Permutation entropy: how irregular the ups and downs of a signal are."""

import math
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.emd.padding import is_real, padded
from jdbn.emd.parts import signals

_MAX_ORDER = 9  # a histogram has order! bins: 362,880 at 9, and 3.6 million at 10
_USUAL_ORDER = 6  # the order that MEEMD's default threshold of 0.6 goes with
_REACH = 0.7  # the least entropy that a signal must be able to reach, so that noise can pass 0.6
_BATCH_ELEMENTS = 2**20  # histogram bins plus patterns held at once: 4 MB of int32


@standard_promotion
def permutation_entropy(x: Table, order: int = 6, delay: int = 1) -> Array:
    """The normalised entropy of a signal's ordinal patterns.

    `H = -Σ p log p / log(order!)`, where `p` is the relative frequency of each ranking of the
    `order` values `x[t], x[t + delay], ...`. Of two equal values, the earlier ranks lower.

    Bandt and Pompe, "Permutation Entropy: A Natural Complexity Measure for Time Series" (2002).

    Args:
        x: Signals, (..., samples), with time on the last axis.
        order: The number of values in a pattern, from 2 to 9.
        delay: The number of samples between consecutive values of a pattern.

    Returns:
        One entropy for each signal, of shape (...): 0 if it is monotone, and 1 if all patterns are
        equally frequent.

    >>> round(float(permutation_entropy([4, 7, 9, 10, 6, 11, 3], order=2)), 3)
    0.918
    """
    x = signals(x)
    check_patterns(order, delay, x.shape[-1])
    return entropies(padded(x), x.shape[-1], order, delay)


def order_for(samples: int) -> int:
    """The highest order, up to 6, at which a signal this long can have an entropy of `_REACH`."""
    orders = range(_USUAL_ORDER, 2, -1)
    return next((n for n in orders if samples - n + 1 >= math.factorial(n) ** _REACH), 2)


def check_patterns(order: int, delay: int, samples: int) -> None:
    """Require a valid `order` and `delay`, whose pattern fits in a signal of `samples` samples."""
    checks.count("order", order, 2)
    checks.count("delay", delay)
    if order > _MAX_ORDER:
        raise ValueError(f"order={order} has too many patterns to count: give {_MAX_ORDER} or less")
    if samples <= (span := (order - 1) * delay):
        raise ValueError(
            f"a pattern of order={order} and delay={delay} spans {span + 1} samples, but there "
            f"are {samples}: lower the order, or give a longer signal"
        )


@partial(jax.jit, static_argnames=("order", "delay"))
def entropies(x: Array, samples: Array, order: int, delay: int) -> Array:
    """The permutation entropy of the first `samples` samples of each signal."""
    bins, patterns = math.factorial(order), samples - (order - 1) * delay

    def entropy(signal: Array) -> Array:
        codes = _patterns(signal, order, delay)
        counts = jnp.bincount(jnp.where(is_real(len(codes), patterns), codes, bins), length=bins)
        counts = counts.astype(x.dtype)
        nats = (counts * jnp.log(patterns / jnp.maximum(counts, 1))).sum() / patterns
        return jnp.where(jnp.isfinite(signal).all(), nats.clip(0) / math.log(bins), jnp.nan)

    batch = max(1, _BATCH_ELEMENTS // (bins + x.shape[-1]))
    return lax.map(entropy, x.reshape(-1, x.shape[-1]), batch_size=batch).reshape(x.shape[:-1])


def _patterns(x: Array, order: int, delay: int) -> Array:
    """Number each pattern by its Lehmer code, whose digit i counts later values below value i."""
    chex.assert_rank(x, 1)
    length = len(x) - (order - 1) * delay
    lags = [x[i * delay :][:length] for i in range(order)]
    code = jnp.zeros(length, jnp.int32)
    for i, value in enumerate(lags):
        code = code * (order - i) + sum(later < value for later in lags[i + 1 :])
    return code
