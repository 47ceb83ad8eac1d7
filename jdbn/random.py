"""Cheap random numbers, indexed by position.

Small models spend most of their time, at run time and in the compiler, on JAX's own generator.
These functions take and give ordinary JAX keys, but hash them with a two-round integer mixer.
A draw depends on its key and its index alone, never on the array's shape, so a padded network
sees the same numbers as the network alone. They are not for cryptography.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.promotion import standard_promotion

IMPL = "threefry2x32"  # the type of the keys that `fold` gives
_GOLDEN = np.uint32(0x9E3779B9)


def _mix(x: Array) -> Array:
    """A bijection of 32-bit words with low avalanche bias (Wellons's "lowbias32" constants)."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _stored(word: Array) -> Array:
    """`word`, by way of a sum, which XLA does not fuse into the loops that read it.

    Fused, each loop would hold every hash since the first key, and LLVM's vectoriser takes time
    exponential in their number.
    """
    return (word * np.array([1, 0], np.uint32)).sum(dtype=np.uint32)


def _words(key: Array) -> tuple[Array, Array]:
    data = jax.random.key_data(key)
    return data[0], data[1]


@standard_promotion
@jax.jit
def fold(key: Array, index: Any) -> Array:
    """A new key for each `index`, as `jax.random.fold_in` gives."""
    high, low = _words(key)
    start = _mix(high + _GOLDEN * (jnp.asarray(index).astype(np.uint32) + 1))
    words = _mix(_mix(start ^ low) + (low + _GOLDEN) * np.array([0, 1], np.uint32))
    return jax.random.wrap_key_data(words, impl=IMPL)


@standard_promotion
def bits(key: Array, shape: tuple[int, ...]) -> Array:
    """Random 32-bit words."""
    high, low = _words(key)
    words = jnp.broadcast_to(_stored(_mix(_mix(low + _GOLDEN) ^ high)), shape)
    for axis in range(len(shape)):
        words = _mix(words + _GOLDEN * lax.broadcasted_iota(np.uint32, shape, axis))
    return words


@standard_promotion
def uniform(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Uniform draws in the open interval (0, 1), on a grid of 2**23 points."""
    wide = _at_least_single(dtype)
    draws = ((bits(key, shape) >> 9).astype(np.int32).astype(wide) + 0.5) * 2.0**-23
    if wide is dtype:
        return draws
    half = jnp.finfo(dtype)  # half precision would round the extreme draws to 0 and 1
    return jnp.clip(draws, float(half.tiny), 1 - float(half.epsneg)).astype(dtype)


@standard_promotion
def normal(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Standard normal draws."""
    draws = uniform(key, shape, _at_least_single(dtype))
    return (2**0.5 * lax.erf_inv(2 * draws - 1)).astype(dtype)


def _at_least_single(dtype: Any) -> Any:
    return dtype if np.dtype(dtype).itemsize >= 4 else np.float32


@standard_promotion
def shuffled_grid(key: Array, rows: int, columns: int) -> Array:
    """The numbers below `rows * columns`, shuffled into that shape with no sort.

    A Feistel network: each round shifts one coordinate by a random function of the other.
    """

    def shift(seed: Array, index: Array) -> Array:  # hashed in place: a gather is slow under vmap
        return _mix(seed + _GOLDEN * index) >> 1

    seeds = bits(key, (6,))
    i, j = jnp.indices((rows, columns), np.uint32)
    for down, across in zip(seeds[::2], seeds[1::2], strict=True):
        i = (i + shift(down, j)) % rows
        j = (j + shift(across, i)) % columns
    return (j * rows + i).astype(np.int32)
