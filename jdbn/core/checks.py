"""Checks of users' keys, settings and array sizes, and tests of whether a value is traced."""

import numbers
from types import ModuleType
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jdbn.core.types import PyTree

LARGEST_ARRAY = 2**30  # entries: 4.3 GB in float32, about half of a small laptop's memory


class FitError(RuntimeError):
    """Training failed, for example by diverging. The message suggests a remedy.

    Code under `jit` or `vmap` cannot raise on a computed value, so there `info.ok` is false
    instead.

    Attributes:
        args: A tuple that holds the message, as for any exception.

    >>> import jdbn
    >>> config = jdbn.CD(epochs=2, learning_rate=1e30)
    >>> key = jax.random.key(0)
    >>> start = jdbn.rbm.init(key, 2, 2, visible=jdbn.rbm.Gaussian())
    >>> try:
    ...     jdbn.rbm.train(key, start, np.eye(2), config)
    ... except jdbn.FitError:
    ...     print("diverged")
    diverged
    """


class _HasOk(Protocol):
    @property
    def ok(self) -> object: ...


def traced(*trees: PyTree) -> bool:
    """Whether any leaf is a JAX tracer, so that Python cannot read its value."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


def array_namespace(*trees: PyTree) -> ModuleType:
    """Return `jax.numpy` if any leaf is traced, and otherwise NumPy, which compiles nothing."""
    return jnp if traced(trees) else np


def require_ok(info: _HasOk, remedy: str) -> None:
    """Raise `FitError(remedy)` if `info.ok` is false. Do nothing if it is traced."""
    if not traced(info.ok) and not np.asarray(info.ok).all():
        raise FitError(remedy)


def is_key(value: object) -> bool:
    """Whether `value` is an array of typed random keys."""
    return isinstance(value, Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def key(value: object) -> None:
    """Require one JAX random key, typed or raw."""
    shape = getattr(value, "shape", None)
    # A raw key has two words with the default generator, and four with "rbg".
    raw = str(getattr(value, "dtype", "")) == "uint32" and shape in ((2,), (4,))
    if not (shape == () if is_key(value) else raw):
        raise ValueError(
            "the first argument must be one key, such as jax.random.key(0); for many, use jax.vmap"
        )


def count(name: str, value: object, least: int = 1) -> None:
    """Require a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name}={value!r}: give a whole number of at least {least}")


def rate(name: str, value: object, below: float = np.inf) -> None:
    """Require every number in `value` to lie in [0, below). A traced value is not checked."""
    if traced(value):
        return
    values = np.asarray(value)
    if values.dtype.kind not in "fiu" or not np.all((values >= 0) & (values < below)):
        raise ValueError(f"{name}={value!r}: give a number in [0, {below})")


def plug_in(name: str, value: object, *methods: str) -> None:
    """Require an instance of a pytree class that has these methods."""
    if isinstance(value, type):
        raise ValueError(f"{name} is the class {value.__name__}: call it, as {value.__name__}()")
    if not all(hasattr(value, method) for method in methods):
        raise ValueError(f"{name}={value!r}: give a value with the methods {', '.join(methods)}")
    if jax.tree_util.all_leaves([value]):
        raise ValueError(f"{name}={value!r}: decorate its class with @jdbn.pytree")


def size(work: str, numbers: int, remedy: str, limit: int = LARGEST_ARRAY) -> None:
    """Raise a `ValueError` that names `work` if its largest array, of `numbers`, is too large."""
    if numbers > limit:
        raise ValueError(
            f"{work} needs an array of {numbers:,} numbers ({4 * numbers / 1e9:,.1f} GB in "
            f"float32), and the limit is {limit:,}: {remedy}"
        )
