"""Sifting every trial of every signal, one chunk at a time to bound the memory."""

from collections.abc import Callable

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.machine import on_accelerator
from jdbn.core.numerics import ceil_div, even_parts
from jdbn.emd.padding import is_real
from jdbn.emd.sifting import extract_modes

MIN_SAMPLES = 5  # a mode needs three extrema, and the two end samples cannot be extrema

# These choose the default number of series in a chunk.
_CACHED_SAMPLES = 2**18  # aim for 1 MB of float32 in a chunk, so that it stays in the CPU's cache
_SERIES_RANGE = 32, 128  # 32 series fill the vector registers, and more than 128 are no faster
_MOST_SAMPLES = 2**23  # on any device, keep a chunk within 32 MB, which bounds the working space


def mean_modes(
    x: Array,
    samples: Array,
    modes: int,
    sifts: int,
    chunk: int | None,
    trials: int = 1,
    noise: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Each signal's modes, averaged over its trials.

    Args:
        x: Signals, (signals, length), scaled to about [-1, 1].
        samples: The number of samples before the padding.
        modes: The largest number of modes to extract.
        sifts: The number of sifting iterations for each mode.
        chunk: The most series to sift at once, or None to choose it from their length.
        trials: The number of noisy copies of each signal.
        noise: Maps trial numbers to noise of shape (trials, length), which is then multiplied by
            each signal's standard deviation. None adds no noise.

    Returns:
        The mean modes, (signals, modes, length), and for each signal the largest number of modes
        found in any trial.
    """
    chex.assert_rank(x, 2)
    signals, length = x.shape
    deviation = x.std(1, keepdims=True, where=is_real(length, samples))

    def add(totals: tuple[Array, Array], jobs: Array) -> tuple[tuple[Array, Array], None]:
        signal, trial = jnp.divmod(jobs, trials)
        # The last chunk is padded with jobs past the last signal, which mode="drop" discards.
        source = jnp.minimum(signal, signals - 1)
        series = x[source] + deviation[source] * noise(trial) if noise else x[source]
        found, used = extract_modes(series.T, samples, modes, sifts)
        total = _add_trials(totals[0], jnp.moveaxis(found, 2, 0), signal, trial, trials)
        return (total, totals[1].at[signal].max(used, mode="drop")), None

    empty = jnp.zeros((signals, modes, length), x.dtype), jnp.zeros(signals, jnp.int32)
    if length < MIN_SAMPLES or not signals:
        return empty
    limit = chunk or _default_chunk(length)
    (total, count), _ = lax.scan(add, empty, _chunks(signals * trials, limit))
    return total / trials, count


def _add_trials(total: Array, found: Array, signal: Array, trial: Array, trials: int) -> Array:
    """Add what consecutive jobs found to their signals' totals, in a fixed order."""
    if not on_accelerator():
        return total.at[signal].add(found, mode="drop")
    # A GPU adds repeated indices in varying order, so the same key would give different results.
    # Gather each signal's trials and sum them first, which is up to 20% slower on a CPU.
    size = len(found)
    spanned = jnp.arange(ceil_div(size - 1, trials) + 1)
    starts = spanned[:, None] * trials - trial[0]
    rows = jnp.maximum(starts, 0) + jnp.arange(min(trials, size))  # fewer than 3 * size in all
    rows = jnp.where(rows < starts + trials, rows, size)  # another signal's trials read as zero
    sums = found.at[rows].get(mode="fill", fill_value=0).sum(1)
    return total.at[signal[0] + spanned].add(sums, mode="drop", unique_indices=True)


def _default_chunk(samples: int) -> int:
    """The most series to sift at once. An accelerator pays for each launch, so it takes many."""
    most = max(1, _MOST_SAMPLES // samples)
    cached = np.clip(_CACHED_SAMPLES // samples, *_SERIES_RANGE).item()
    return most if on_accelerator() else min(cached, most)


def _chunks(jobs: int, limit: int) -> Array:
    """Job numbers, in the fewest chunks of at most `limit`. A job is one trial of one signal."""
    chunks, size = even_parts(jobs, limit)
    return jnp.arange(chunks * size).reshape(chunks, size)
