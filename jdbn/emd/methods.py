"""Empirical mode decomposition, and its two noise-assisted variants."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Scalar, Table
from jdbn.emd.entropy import check_patterns, entropies, order_for
from jdbn.emd.parts import Parts, at_size_class, decompose_scaled, signals
from jdbn.emd.trials import mean_modes


@standard_promotion
def emd(x: Table, modes: int = 7, sifts: int = 10, *, chunk: int | None = None) -> Parts:
    """Empirical mode decomposition: split signals into oscillating modes and a residue.

    Sifting subtracts the mean of the upper and lower envelopes, `h <- h - (upper + lower) / 2`.
    What is left after `sifts` iterations is a mode. It is subtracted from the signal, and the next
    mode is sifted from the remainder, until that has fewer than three extrema.

    Huang et al., "The Empirical Mode Decomposition and the Hilbert Spectrum for Nonlinear and
    Non-Stationary Time Series Analysis" (1998).

    An envelope is the natural cubic spline through the maxima, or the minima. A flat top is one
    maximum, at its middle. At each end the upper envelope equals the nearest maximum, or the signal
    if that is higher, and the lower one likewise. On a steep trend this biases the last cycle.

    Prefer a batch to `jax.vmap`, since a batch is sifted a `chunk` at a time. Lengths in one size
    class share a compilation, but a new number of signals does not. NaN or infinity raises
    `ValueError`; under a transformation, that signal alone gets NaN parts and a count of 0.

    Args:
        x: Signals, (..., samples), with time on the last axis.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.
        chunk: How many series to sift at once, which bounds the working memory. By default it is
            chosen from the length of the signals and the kind of device.

    Returns:
        The `Parts` of each signal.

    >>> parts = emd([0, 2, 0, 2, 0, 2, 0], modes=2)
    >>> int(parts.count), parts.residue.round(3).tolist()
    (1, [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0])
    """
    check_sifting(modes, sifts, chunk)
    return at_size_class(partial(_emd, modes, sifts, chunk), signals(x))


@standard_promotion
def eemd(
    key: Array,
    x: Table,
    modes: int = 7,
    sifts: int = 10,
    trials: int = 100,
    noise: float = 0.2,
    *,
    chunk: int | None = None,
) -> Parts:
    """Ensemble EMD: average the modes of noisy copies of each signal.

    `modes = mean over trials i of emd(x + noise · std(x) · w_i).modes`, for white noise `w_i`.
    `w_i` depends only on the key and on `i`, so it is the same for every signal and any `chunk`.

    Wu and Huang, "Ensemble Empirical Mode Decomposition: A Noise-Assisted Data Analysis Method"
    (2009).

    Args:
        key: A JAX random key.
        x: Signals, (..., samples), with time on the last axis.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.
        trials: The number of noisy copies.
        noise: The standard deviation of the added noise, as a multiple of the signal's.
        chunk: How many series to sift at once, which bounds the working memory. By default it is
            chosen from the length of the signals and the kind of device.

    Returns:
        The `Parts` of each signal. The residue includes the noise that did not average out.

    >>> eemd(jax.random.key(0), [0, 2, 0, 2, 0, 2, 0], modes=2, trials=2).modes.shape
    (2, 7)
    """
    check_sifting(modes, sifts, chunk)
    check_trials(trials, noise)
    decompose = partial(_eemd, key, noise, modes, sifts, trials, chunk)
    return at_size_class(decompose, signals(x), trials)


@standard_promotion
def meemd(
    key: Array,
    x: Table,
    modes: int = 7,
    sifts: int = 10,
    trials: int = 100,
    noise: float = 0.2,
    *,
    threshold: float = 0.6,
    order: int | None = None,
    chunk: int | None = None,
) -> Parts:
    """Modified EEMD: remove the noisy modes by an ensemble, and decompose the rest by plain EMD.

    The trials add white noise in pairs of opposite sign. Their mean modes are kept, fastest first,
    while their permutation entropy is above `threshold`. Plain EMD of the remainder gives the
    other modes. The method is that of Zheng, Cheng and Yang (2013).

    Entropy cannot exceed `log(samples - order + 1) / log(order!)`, so a high `order` on a short
    signal gives plain EMD.

    Args:
        key: A JAX random key.
        x: Signals, (..., samples), with time on the last axis.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.
        trials: The number of noisy copies, which must be even.
        noise: The standard deviation of the added noise, as a multiple of the signal's.
        threshold: A mode whose permutation entropy is above this counts as noise.
        order: The length of the ordinal patterns in that entropy. By default it is 6, or less
            if there are too few samples for noise to pass the threshold.
        chunk: How many series to sift at once, which bounds the working memory. By default it is
            chosen from the length of the signals and the kind of device.

    Returns:
        The `Parts` of each signal.

    >>> x = [0, 2, 0, 2, 0, 2, 0]
    >>> meemd(jax.random.key(0), x, modes=2, trials=2, order=3).modes.shape
    (2, 7)
    """
    x = signals(x)
    check_sifting(modes, sifts, chunk)
    check_trials(trials, noise)
    order = screening_order(trials, threshold, order, x.shape[-1])
    decompose = partial(_meemd, key, noise, threshold, modes, sifts, trials, order, chunk)
    return at_size_class(decompose, x, trials)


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


def screening_order(trials: int, threshold: float, order: int | None, samples: int) -> int:
    """Check the settings that MEEMD adds, and return the order of its patterns."""
    if trials % 2:
        raise ValueError(f"trials={trials}: noise comes in pairs, so give an even number")
    checks.rate("threshold", threshold)
    order = order_for(samples) if order is None else order
    check_patterns(order, 1, samples)
    return order


@partial(jax.jit, static_argnames=("modes", "sifts", "chunk"))
def _emd(modes: int, sifts: int, chunk: int | None, x: Array, samples: Array) -> Parts:
    return decompose_scaled(x, samples, lambda rows: mean_modes(rows, samples, modes, sifts, chunk))


@partial(jax.jit, static_argnames=("modes", "sifts", "trials", "chunk"))
def _eemd(
    key: Array,
    noise: float,
    modes: int,
    sifts: int,
    trials: int,
    chunk: int | None,
    x: Array,
    samples: Array,
) -> Parts:
    independent = jax.vmap(lambda trial: _white_noise(key, trial, noise, x))
    return decompose_scaled(
        x, samples, lambda rows: mean_modes(rows, samples, modes, sifts, chunk, trials, independent)
    )


@partial(jax.jit, static_argnames=("modes", "sifts", "trials", "order", "chunk"))
def _meemd(
    key: Array,
    noise: float,
    threshold: float,
    modes: int,
    sifts: int,
    trials: int,
    order: int,
    chunk: int | None,
    x: Array,
    samples: Array,
) -> Parts:
    # Trials 2i and 2i + 1 add the same noise with opposite signs.
    paired = jax.vmap(lambda trial: _white_noise(key, trial // 2, noise * (1 - trial % 2 * 2), x))

    def method(rows: Array) -> tuple[Array, Array]:
        means, _ = mean_modes(rows, samples, modes, sifts, chunk, trials, paired)
        noisy = jnp.logical_and.accumulate(entropies(means, samples, order, 1) > threshold, axis=1)
        kept, count = jnp.where(noisy[..., None], means, 0), noisy.sum(1, dtype=jnp.int32)
        plain, plain_count = mean_modes(rows - kept.sum(1), samples, modes, sifts, chunk)
        # The modes of plain EMD go after the `count` noisy modes.
        shifted = jax.vmap(partial(jnp.roll, axis=0))(plain, count)
        return jnp.where(noisy[..., None], kept, shifted), jnp.minimum(count + plain_count, modes)

    return decompose_scaled(x, samples, method)


def _white_noise(key: Array, index: Array, scale: Scalar, like: Array) -> Array:
    """White noise number `index`, of standard deviation `scale`, as long as a signal in `like`."""
    draws = random.normal(random.fold(key, index), like.shape[-1:], like.dtype)
    return (scale * draws).astype(like.dtype)
