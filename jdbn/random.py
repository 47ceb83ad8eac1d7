"""Cheap random numbers, indexed by position.

With JAX's own generator, random numbers dominate both the run time and the compile time of a small
model. These functions take and return ordinary JAX keys, but use a much cheaper integer hash.
A draw depends only on its key and its index, never on the array's shape, so padding a network does
not change the numbers that its real units get. They are not suitable for cryptography.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jdbn.core import machine
from jdbn.core.promotion import standard_promotion

IMPL = "threefry2x32"  # the type of `fold`'s keys: JAX's default, which holds two 32-bit words
_GOLDEN = np.uint32(0x9E3779B9)  # 2³² / the golden ratio, whose multiples are spread out evenly
_FEISTEL_ROUNDS = 6  # four suffice on a large grid; two more are a margin for small ones


@jax.jit
def _mix(x: Array) -> Array:
    """Hash 32-bit words one-to-one. The shifts and multipliers are those of "lowbias32".

    Reference: Wellons (2018), "Prospecting for Hash Functions".
    """
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _fusion_barrier(word: Array) -> Array:
    """Return `word` unchanged, through a reduction that XLA does not fuse into its consumers.

    Otherwise every loop that draws numbers would inline the whole chain of hashes since the first
    key, and LLVM's vectoriser takes time exponential in the length of that chain. An accelerator
    has no such vectoriser, and the reduction would cost it a launch.
    """
    if machine.on_accelerator():
        return word
    return (word * np.array([1, 0], np.uint32)).sum(dtype=np.uint32)


def _words(key: Array) -> tuple[Array, Array]:
    data = jax.random.key_data(key)
    return data[0], data[1]


@standard_promotion
@jax.jit
def fold(key: Array, index: ArrayLike) -> Array:
    """Derive a new key from `key` and an integer: a cheap counterpart of `jax.random.fold_in`.

    Args:
        key: One JAX random key, typed or raw.
        index: An integer, which may be traced. It is taken modulo 2³².

    Returns:
        A typed key. It differs from the one that `jax.random.fold_in` returns.

    >>> key = jax.random.key(0)
    >>> bool(fold(key, 1) == fold(key, 1)), bool(fold(key, 1) == fold(key, 2))
    (True, False)
    """
    high, low = _words(key)
    start = _mix(high + _GOLDEN * (jnp.asarray(index).astype(np.uint32) + 1))
    words = _mix(_mix(start ^ low) + (low + _GOLDEN) * np.array([0, 1], np.uint32))
    return jax.random.wrap_key_data(words, impl=IMPL)


@standard_promotion
def bits(key: Array, shape: tuple[int, ...]) -> Array:
    """Draw random 32-bit words.

    Args:
        key: One JAX random key.
        shape: The shape of the result. Enlarging an axis leaves the existing entries unchanged.

    Returns:
        A `uint32` array of that shape.

    >>> key = jax.random.key(0)
    >>> bits(key, (3,)).tolist()[:2] == bits(key, (2,)).tolist()
    True
    """
    high, low = _words(key)
    words = jnp.broadcast_to(_fusion_barrier(_mix(_mix(low + _GOLDEN) ^ high)), shape)
    for axis in range(len(shape)):
        words = _mix(words + _GOLDEN * lax.broadcasted_iota(np.uint32, shape, axis))
    return words


@standard_promotion
def uniform(key: Array, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """Draw uniformly from the open interval (0, 1), on a grid of 2²³ points.

    Each draw is `(k + 1/2) / 2²³`, where k is the top 23 bits of a random word. float32 holds these
    values exactly. None is 0 or 1, so logarithms and logits of them are finite.

    Args:
        key: One JAX random key.
        shape: The shape of the result.
        dtype: A floating type. `float` means JAX's default precision.

    Returns:
        An array of that shape and type.

    >>> [0 < draw < 1 for draw in uniform(jax.random.key(0), (3,)).tolist()]
    [True, True, True]
    """
    wide = _at_least_single(dtype)
    draws = ((bits(key, shape) >> 9).astype(np.int32).astype(wide) + 0.5) * 2.0**-23
    if wide is dtype:
        return draws
    half = jnp.finfo(dtype)  # half precision would round the extreme draws to 0 and 1
    return jnp.clip(draws, float(half.tiny), 1 - float(half.epsneg)).astype(dtype)


@standard_promotion
def normal(key: Array, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """Draw from the standard normal distribution, by inverting its distribution function.

    Each draw is `√2 erf⁻¹(2u - 1)` for a `uniform` u, whose grid bounds the draws at about ±5.3.

    Args:
        key: One JAX random key.
        shape: The shape of the result.
        dtype: A floating type. `float` means JAX's default precision.

    Returns:
        An array of that shape and type.

    >>> normal(jax.random.key(0), (3,)).shape
    (3,)
    """
    # float32 holds the grid exactly, and `erf_inv` in float64 needs a bit-cast that a TPU lacks.
    draws = uniform(key, shape, np.float32)
    return (2**0.5 * lax.erf_inv(2 * draws - 1)).astype(dtype)


def _at_least_single(dtype: DTypeLike) -> DTypeLike:
    """Widen a half-precision type to float32, and return any other type as it is."""
    return dtype if np.dtype(dtype).itemsize >= 4 else np.float32


@standard_promotion
def shuffled_grid(
    key: Array, rows: int, columns: int, part: tuple[ArrayLike, ArrayLike] | None = None
) -> Array:
    """Shuffle the integers below `rows * columns` into a grid, without sorting.

    The permutation is a Feistel network on the coordinates (i, j). With a new random function f
    in each round, the rounds alternate `i ← (i + f(j)) mod rows` and `j ← (j + f(i)) mod columns`.

    Reference: Black and Rogaway (2002), "Ciphers with Arbitrary Finite Domains".

    Args:
        key: One JAX random key.
        rows: The number of rows, such as the number of minibatches in an epoch.
        columns: The number of columns, such as the size of a minibatch.
        part: Smaller numbers of rows and columns, which may be traced. The top left of the result
            is then the grid of that shape, and the other entries mean nothing.

    Returns:
        An `int32` array (rows, columns) that holds each of those integers once.

    >>> grid = jax.jit(shuffled_grid, static_argnums=(1, 2))(jax.random.key(0), 2, 3)
    >>> grid.shape, sorted(np.ravel(grid).tolist())
    ((2, 3), [0, 1, 2, 3, 4, 5])
    """

    def shifted(coordinate: Array, length: ArrayLike, seed: Array, other: Array) -> Array:
        # A hash, because a lookup in a random table is slow under vmap. Its top 24 bits are scaled
        # in float32, because a CPU cannot vectorise the remainder by a traced length.
        word = _mix(seed + _GOLDEN * other.astype(np.uint32))
        fraction = (word >> 8).astype(np.int32).astype(np.float32) * 2.0**-24
        total = coordinate + (fraction * length).astype(np.int32)
        return jnp.where(total < length, total, total - length)

    height, width = (jnp.asarray(length, np.int32) for length in part or (rows, columns))
    seeds = bits(key, (_FEISTEL_ROUNDS,))
    i, j = jnp.indices((rows, columns), np.int32)
    for down, across in zip(seeds[::2], seeds[1::2], strict=True):
        i = shifted(i, height, down, j)
        j = shifted(j, width, across, i)
    return j * height + i
