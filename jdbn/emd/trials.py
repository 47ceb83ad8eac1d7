"""Many signals times many trials, sifted a chunk at a time."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.numerics import ceil_div
from jdbn.emd.sifting import peel

_SERIES = 32, 128  # enough to fill the vector units, and the most that still helps
_CACHED_SAMPLES, _MOST_SAMPLES = 2**18, 2**23  # in a chunk


def mean_modes(
    x: Array,
    modes: int,
    sifts: int,
    chunk: int | None,
    trials: int = 1,
    noise: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Each signal's modes averaged over trials, and the most that any of its trials used.

    `x` is (signals, samples), and the modes are (signals, modes, samples). `noise` maps trial
    numbers to draws of shape (trials, samples), which are scaled by each signal's deviation.
    """
    signals, samples = x.shape
    deviation = x.std(1, keepdims=True)

    def add(totals: tuple[Array, Array], jobs: Array) -> tuple[tuple[Array, Array], None]:
        signal, trial = jnp.divmod(jobs, trials)
        source = jnp.minimum(signal, signals - 1)  # the last chunk's spare jobs are dropped below
        series = x[source] + deviation[source] * noise(trial) if noise else x[source]
        found, used = peel(series.T, modes, sifts)
        total = totals[0].at[signal].add(jnp.moveaxis(found, 2, 0), mode="drop")
        return (total, totals[1].at[signal].max(used, mode="drop")), None

    empty = jnp.zeros((signals, modes, samples), x.dtype), jnp.zeros(signals, jnp.int32)
    if samples < 5 or not signals:  # three extrema need five samples
        return empty
    cached = np.clip(_CACHED_SAMPLES // samples, *_SERIES).item()
    limit = chunk or max(1, min(cached, _MOST_SAMPLES // samples))
    (total, count), _ = lax.scan(add, empty, _chunks(signals * trials, limit))
    return total / trials, count


def _chunks(jobs: int, limit: int) -> Array:
    """Job numbers in the fewest equal rows of at most `limit`."""
    rows = ceil_div(jobs, limit)
    return jnp.arange(rows * ceil_div(jobs, rows)).reshape(rows, -1)
