"""What every decomposition takes and gives: checked signals in, `Parts` out."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jdbn.core.tree import pytree
from jdbn.data import convert, frames


@pytree
class Parts:
    """A signal as `modes.sum(-2) + residue`. Leading axes are those of the signal.

    `modes` is (..., modes, samples), fastest first, and `residue` is (..., samples). The first
    `count` modes are in use, and the others are zero.
    """

    modes: Array
    residue: Array
    count: Array

    def stacked(self) -> Array:
        """The modes and then the residue, of shape (..., modes + 1, samples)."""
        return jnp.concatenate([self.modes, self.residue[..., None, :]], -2)


def signals(x: Any) -> Array:
    """`x` as a floating array of shape (..., samples), finite wherever its values are known."""
    if frames.column_names(x) is not None:
        raise ValueError("x is a data frame: give one column, or x.to_numpy().T for all of them")
    x = convert.numeric("x", x)
    if x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError(f"x has shape {x.shape}: give a signal, with time on the last axis")
    if x.ndim > 1 and x.shape[-1] == 1:
        raise ValueError(f"x has shape {x.shape}, but time is the last axis: give x[..., 0]")
    columns = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).T
    return convert.table("x", columns, training=x.size > 0).T.reshape(x.shape)


def split(x: Array, method: Callable[[Array], tuple[Array, Array]]) -> Parts:
    """The parts of `x`, by a `method` that gives the modes and counts of signals in [-1, 1].

    Scaling makes the result independent of units. A signal that is not finite gives NaN.
    """
    if x.shape[-1] > 2 ** (jnp.finfo(x.dtype).nmant + 1):
        raise ValueError(
            f"x has {x.shape[-1]} samples, more than {x.dtype} can number: "
            "cut it into pieces, or use float64 with jax_enable_x64"
        )
    rows = x.reshape(-1, x.shape[-1])
    finite = jnp.isfinite(rows).all(1, keepdims=True)
    low, high = rows.min(1, keepdims=True) / 2, rows.max(1, keepdims=True) / 2
    scale = jnp.where(finite, high - low, jnp.nan)
    modes, count = method(jnp.where(scale > 0, (rows - (low + high)) / scale, 0))
    modes = (modes * scale[:, None]).reshape(*x.shape[:-1], *modes.shape[1:])
    return Parts(modes, x - modes.sum(-2), count.reshape(x.shape[:-1]))
