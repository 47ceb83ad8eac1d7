"""Permutation entropy: how irregular the ups and downs of a signal are."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.emd.parts import signals

_MAX_ORDER = 9
_CELLS = 2**20  # of the histograms and patterns held at once


@standard_promotion
def permutation_entropy(x: Any, order: int = 6, delay: int = 1) -> Array:
    """The entropy of a signal's ordinal patterns, from 0 (monotone) to 1 (Bandt and Pompe, 2002).

    H = -Σ p log p / log(order!), where p is the share of times t at which x[t], x[t + delay], ...
    rank in each order. Of equal values, the earlier ranks lower. Maps (..., samples) to (...).

    >>> round(float(permutation_entropy([4, 7, 9, 10, 6, 11, 3], order=2)), 3)
    0.918
    """
    x = signals(x)
    check_patterns(order, delay, x.shape[-1])
    return _entropies(x, order, delay)


def check_patterns(order: int, delay: int, samples: int) -> None:
    """Require patterns that can be counted, and that fit in `samples`."""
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
def _entropies(x: Array, order: int, delay: int) -> Array:
    kinds = math.factorial(order)

    def entropy(signal: Array) -> Array:
        codes = _patterns(signal, order, delay)
        counts = jnp.bincount(codes, length=kinds).astype(x.dtype)
        nats = (counts * jnp.log(len(codes) / jnp.maximum(counts, 1))).sum() / len(codes)
        return jnp.where(jnp.isfinite(signal).all(), nats.clip(0) / math.log(kinds), jnp.nan)

    batch = max(1, _CELLS // (kinds + x.shape[-1]))
    return lax.map(entropy, x.reshape(-1, x.shape[-1]), batch_size=batch).reshape(x.shape[:-1])


def _patterns(x: Array, order: int, delay: int) -> Array:
    """Each pattern's Lehmer code: digit i counts the later values that are below value i."""
    length = len(x) - (order - 1) * delay
    lags = [x[i * delay :][:length] for i in range(order)]
    code = jnp.zeros(length, jnp.int32)
    for i, value in enumerate(lags):
        code = code * (order - i) + sum(later < value for later in lags[i + 1 :])
    return code
