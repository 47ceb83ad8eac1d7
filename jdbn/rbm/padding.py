"""Padding that changes no result: rows to a size class, and layers to a CPU's vector width."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, machine, sizes
from jdbn.core.numerics import ceil_div
from jdbn.core.types import PyTree
from jdbn.rbm.units import Bernoulli, Gaussian, Masked, Units, unmasked

_VECTOR = 8  # float32 numbers in the 256-bit vectors that XLA uses; the rest are taken one by one
_WIDE = 128  # in a layer of this many units, those few take too little of the time to matter


def rowwise(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile `function(context, *tables)` once for each size class of concrete rows.

    Each row of the result may depend only on the same row of the tables. `context` is any pytree.
    """
    compiled = jax.jit(function)

    def call(context: PyTree, *tables: Array) -> Array:
        if checks.traced(context, tables):
            return function(context, *map(jnp.asarray, tables))
        if max(table.ndim for table in tables) != 2 or not all(map(sizes.worth_padding, tables)):
            return compiled(context, *tables)
        rows = max(len(table) for table in tables if table.ndim == 2)
        longer = (sizes.padded(table) if table.shape[:-1] == (rows,) else table for table in tables)
        return sizes.unpadded(compiled(context, *longer), rows)

    return call


def weighted_rows(context: PyTree, v: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """`v` and its weights, with rows of weight zero up to a size class.

    If they or `context` are traced, or `v` is not worth padding, they are returned as they are.
    """
    v, _, weights = labelled_rows(context, v, None, weights)
    return v, weights


def labelled_rows(
    context: PyTree, v: Array, labels: Array | None, weights: Array | None
) -> tuple[Array, Array | None, Array | None]:
    """`weighted_rows` for rows that may have labels."""
    if checks.traced(context, labels, weights) or not sizes.worth_padding(v):
        return v, labels, weights
    arrays: PyTree = v, labels, np.ones(len(v), v.dtype) if weights is None else weights
    return sizes.padded(arrays)


def spare_units(units: Units, width: int, most: float) -> int:
    """How many units to add to a layer to fill its last vector, if at most `most` times its width.

    Other unit types may hold an array with an entry for each unit, so they are never padded.
    """
    spare = ceil_div(width, _VECTOR) * _VECTOR - width
    pays = width < _WIDE and spare <= most * width and not machine.on_accelerator()
    return spare if pays and type(unmasked(units)) in (Bernoulli, Gaussian) else 0


def with_spare_units(units: Units, biases: Array, spare: int) -> tuple[Array, Units]:
    """A layer's biases and unit type, with `spare` more units that stay off."""
    if not spare:
        return biases, units
    if type(units) is Bernoulli:  # a bias does the work of a mask, and costs nothing
        return jnp.pad(biases, (0, spare), constant_values=-jnp.inf), units
    mask = units.mask if isinstance(units, Masked) else jnp.ones_like(biases)
    return jnp.pad(biases, (0, spare)), Masked(unmasked(units), jnp.pad(mask, (0, spare)))
