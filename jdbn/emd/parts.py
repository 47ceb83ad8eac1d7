"""What all decompositions share: checking and scaling the signals, and the result, `Parts`."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core.tree import pytree
from jdbn.core.types import Table
from jdbn.data import convert, frames
from jdbn.emd import padding


@pytree
class Parts:
    """A decomposed signal, which equals `modes.sum(-2) + residue`. Leading axes are the signal's.

    Attributes:
        modes: The oscillating modes, fastest first: (..., modes, samples).
        residue: What remains of the signal, usually its trend: (..., samples).
        count: The number of modes that were found, of shape (...). The later modes are zero.

    >>> Parts(modes=jnp.zeros((2, 7)), residue=jnp.ones(7), count=jnp.array(0)).stacked().shape
    (3, 7)
    """

    modes: Array
    residue: Array
    count: Array

    def stacked(self) -> Array:
        """The modes and then the residue, of shape (..., modes + 1, samples)."""
        return jnp.concatenate([self.modes, self.residue[..., None, :]], -2)


def signals(x: Table) -> Array:
    """`x` as a floating array, (..., samples). Unless it is traced, it is checked to be finite."""
    if frames.column_names(x) is not None:
        raise ValueError("x is a data frame: give one column, or x.to_numpy().T for all of them")
    array = convert.numeric("x", x)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(f"x has shape {array.shape}: give a signal, with time on the last axis")
    if array.ndim > 1 and array.shape[-1] == 1:
        raise ValueError(f"x has shape {array.shape}, but time is the last axis: give x[..., 0]")
    if padding.movable(array):  # JAX would compile the reshapes anew for each length
        array = np.asarray(array)
    columns = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]).T
    return convert.table("x", columns, training=array.size > 0).T.reshape(array.shape)


def at_size_class(decompose: Callable[[Array, int], Parts], x: Array, trials: int = 1) -> Parts:
    """`decompose(padded x, samples)`, with the padding cut from the result."""
    samples = x.shape[-1]
    parts = decompose(padding.padded(x, trials), samples)
    modes, residue = (padding.unpadded(part, samples) for part in (parts.modes, parts.residue))
    return Parts(modes, residue, parts.count)


def decompose_scaled(
    x: Array, samples: Array, method: Callable[[Array], tuple[Array, Array]]
) -> Parts:
    """Scale each signal to [-1, 1], decompose it by `method`, and scale the modes back.

    Scaling makes the result independent of the units of `x`. A signal that is not finite gives NaN.
    `method` maps (signals, length) to the modes, (signals, modes, length), and their counts.
    """
    # The splines store sample times as floats, which must be exact.
    if x.shape[-1] > 2 ** (jnp.finfo(x.dtype).nmant + 1):
        raise ValueError(
            f"x has {x.shape[-1]} samples, more than {x.dtype} can number: "
            "cut it into pieces, or use float64 with jax_enable_x64"
        )
    rows = x.reshape(-1, x.shape[-1])
    rows = jnp.where(padding.is_real(x.shape[-1], samples), rows, rows[:, :1])
    finite = jnp.isfinite(rows).all(1, keepdims=True)
    # Halving before subtracting keeps the range from overflowing.
    low, high = rows.min(1, keepdims=True) / 2, rows.max(1, keepdims=True) / 2
    scale = jnp.where(finite, high - low, jnp.nan)
    modes, count = method(jnp.where(scale > 0, (rows - (low + high)) / scale, 0))
    modes = (modes * scale[:, None]).reshape(*x.shape[:-1], *modes.shape[1:])
    return Parts(modes, x - modes.sum(-2), count.reshape(x.shape[:-1]))
