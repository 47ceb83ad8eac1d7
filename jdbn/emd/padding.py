"""Padding signals to a size class, so that a new length does not compile a new program.

The compiled functions take the true number of `samples` as an ordinary argument. No sample after
those affects the result.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jdbn.core import checks, sizes

# The most samples that padding may add, over all signals and trials. With the default settings, a
# CPU sifts this many in about half the time that a compilation takes.
_MOST_ADDED = 2**20


def movable(x: object) -> bool:
    """Whether `x` is concrete and is not committed to a device, so that NumPy may handle it."""
    return not checks.traced(x) and not getattr(x, "committed", False)


def padded(x: Array, trials: int = 1) -> Array:
    """Signals, (..., samples), padded to their size class unless that costs more than compiling."""
    samples = x.shape[-1]
    added = (sizes.size_class(samples) - samples) * (x.size // samples) * trials
    return sizes.padded(x.T).T if movable(x) and added <= _MOST_ADDED else x


def unpadded(x: Array, samples: int) -> Array:
    """The first `samples` entries of the last axis."""
    if x.shape[-1] == samples:
        return x
    return x[..., :samples] if checks.traced(x) else jax.device_put(np.asarray(x)[..., :samples])


def is_real(length: int, samples: ArrayLike) -> Array:
    """Which of `length` positions come before the padding."""
    return jnp.arange(length) < samples
