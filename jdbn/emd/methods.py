"""The three decompositions."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.emd.entropy import check_patterns, permutation_entropy
from jdbn.emd.parts import Parts, signals, split
from jdbn.emd.trials import mean_modes


@standard_promotion
def emd(x: Any, modes: int = 7, sifts: int = 10, *, chunk: int | None = None) -> Parts:
    """Empirical mode decomposition (Huang et al., 1998) of signals of shape (..., samples).

    A mode is what is left after subtracting the mean of the two envelopes `sifts` times. Modes
    are removed until fewer than three extrema remain. `chunk` series are sifted at once.

    >>> parts = emd([0, 2, 0, 2, 0, 2, 0], modes=2)
    >>> int(parts.count), parts.residue.round(3).tolist()
    (1, [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0])
    """
    check_sifting(modes, sifts, chunk)
    return _emd(signals(x), modes, sifts, chunk)


@standard_promotion
def eemd(
    key: Array,
    x: Any,
    modes: int = 7,
    sifts: int = 10,
    trials: int = 100,
    noise: float = 0.2,
    *,
    chunk: int | None = None,
) -> Parts:
    """Ensemble EMD (Wu and Huang, 2009) of signals of shape (..., samples).

    modes = mean over trials i of emd(x + noise std(x) w_i).modes, for white noise w_i. A trial's
    noise depends on the key and on i alone, so all signals share it and `chunk` cannot change it.
    """
    check_sifting(modes, sifts, chunk)
    check_trials(trials, noise)
    return _eemd(key, signals(x), noise, modes, sifts, trials, chunk)


@standard_promotion
def meemd(
    key: Array,
    x: Any,
    modes: int = 7,
    sifts: int = 10,
    trials: int = 100,
    noise: float = 0.2,
    *,
    threshold: float = 0.6,
    order: int = 6,
    chunk: int | None = None,
) -> Parts:
    """Modified EEMD (Zheng, Cheng and Yang, 2013) of signals of shape (..., samples).

    The trials add noise in plus and minus pairs. Their mean modes are kept while the permutation
    entropy, at this `order`, is above `threshold`. Plain EMD of what is left gives the others.
    """
    x = signals(x)
    check_sifting(modes, sifts, chunk)
    check_trials(trials, noise)
    check_screening(trials, threshold, order, x.shape[-1])
    return _meemd(key, x, noise, threshold, modes, sifts, trials, order, chunk)


def check_sifting(modes: int, sifts: int, chunk: int | None = None) -> None:
    """Check the settings that all methods share."""
    checks.count("modes", modes)
    checks.count("sifts", sifts)
    if chunk is not None:
        checks.count("chunk", chunk)


def check_trials(trials: int, noise: float) -> None:
    """Check the settings of an ensemble."""
    checks.count("trials", trials)
    checks.rate("noise", noise)


def check_screening(trials: int, threshold: float, order: int, samples: int) -> None:
    """Check the settings that MEEMD adds."""
    if trials % 2:
        raise ValueError(f"trials={trials}: noise comes in pairs, so give an even number")
    checks.rate("threshold", threshold)
    check_patterns(order, 1, samples)


@partial(jax.jit, static_argnames=("modes", "sifts", "chunk"))
def _emd(x: Array, modes: int, sifts: int, chunk: int | None) -> Parts:
    return split(x, lambda rows: mean_modes(rows, modes, sifts, chunk))


@partial(jax.jit, static_argnames=("modes", "sifts", "trials", "chunk"))
def _eemd(
    key: Array, x: Array, noise: float, modes: int, sifts: int, trials: int, chunk: int | None
) -> Parts:
    independent = jax.vmap(lambda trial: _white(key, trial, noise, x))
    return split(x, lambda rows: mean_modes(rows, modes, sifts, chunk, trials, independent))


@partial(jax.jit, static_argnames=("modes", "sifts", "trials", "order", "chunk"))
def _meemd(
    key: Array,
    x: Array,
    noise: float,
    threshold: float,
    modes: int,
    sifts: int,
    trials: int,
    order: int,
    chunk: int | None,
) -> Parts:
    paired = jax.vmap(lambda trial: _white(key, trial // 2, noise * (1 - trial % 2 * 2), x))

    def method(rows: Array) -> tuple[Array, Array]:
        means, _ = mean_modes(rows, modes, sifts, chunk, trials, paired)
        noisy = jnp.logical_and.accumulate(permutation_entropy(means, order) > threshold, axis=1)
        kept, count = jnp.where(noisy[..., None], means, 0), noisy.sum(1, dtype=jnp.int32)
        plain, more = mean_modes(rows - kept.sum(1), modes, sifts, chunk)
        shifted = jax.vmap(partial(jnp.roll, axis=0))(plain, count)
        return jnp.where(noisy[..., None], kept, shifted), jnp.minimum(count + more, modes)

    return split(x, method)


def _white(key: Array, index: Array, size: Any, like: Array) -> Array:
    """White noise of deviation `size`, as long as the signals in `like`."""
    draws = random.normal(random.fold(key, index), like.shape[-1:], like.dtype)
    return (size * draws).astype(like.dtype)
