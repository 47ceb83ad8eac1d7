"""Checks of keys, settings and sizes, and whether a value is traced."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

LARGEST_ARRAY = 2**30


class FitError(RuntimeError):
    """Training failed. Under a JAX transformation, `info.ok` is false instead."""


def traced(*trees: Any) -> bool:
    """Whether any leaf belongs to a JAX transformation, so that its value is unknown."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


def array_namespace(*trees: Any) -> Any:
    """NumPy, which needs no compilation, or `jax.numpy` if a leaf is traced."""
    return jnp if traced(trees) else np


def require_ok(info: Any, remedy: str) -> None:
    """Raise `FitError` for a failure that is known now. A traced `info.ok` is left as data."""
    if not traced(info.ok) and not np.asarray(info.ok).all():
        raise FitError(remedy)


def is_key(value: Any) -> bool:
    """Whether `value` is an array of typed random keys."""
    return isinstance(value, Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def key(value: Any) -> None:
    """Require one JAX random key, typed or raw."""
    raw = str(getattr(value, "dtype", "")) == "uint32" and value.shape in ((2,), (4,))
    if not (value.shape == () if is_key(value) else raw):
        raise ValueError(
            "the first argument must be one key, such as jax.random.key(0); for many, use jax.vmap"
        )


def count(name: str, value: Any, least: int = 1) -> None:
    """Require a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name}={value!r}: give a whole number of at least {least}")


def rate(name: str, value: Any, below: float = np.inf) -> None:
    """Require every concrete number in `value` to lie in [0, below)."""
    if traced(value):
        return
    values = np.asarray(value)
    if values.dtype.kind not in "fiu" or not np.all((values >= 0) & (values < below)):
        raise ValueError(f"{name}={value!r}: give a number in [0, {below})")


def plug_in(name: str, value: Any, *methods: str) -> None:
    """Require an instance of a pytree class that has these methods."""
    if isinstance(value, type):
        raise ValueError(f"{name} is the class {value.__name__}: call it, as {value.__name__}()")
    if not all(hasattr(value, method) for method in methods):
        raise ValueError(f"{name}={value!r}: give a value with the methods {', '.join(methods)}")
    if jax.tree_util.all_leaves([value]):
        raise ValueError(f"{name}={value!r}: decorate its class with @jdbn.pytree")


def size(work: str, numbers: int, remedy: str, limit: int = LARGEST_ARRAY) -> None:
    """Refuse `work` whose largest array would hold more than `limit` numbers."""
    if numbers > limit:
        raise ValueError(
            f"{work} needs an array of {numbers:,} numbers ({4 * numbers / 1e9:,.1f} GB in "
            f"float32), and the limit is {limit:,}: {remedy}"
        )
