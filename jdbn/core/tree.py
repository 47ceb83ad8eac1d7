"""Frozen pytrees: the one way that configs, models and infos are declared."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

T = TypeVar("T")

CLASSES: dict[str, type] = {}
"""Every `pytree` class, under the name that a saved file holds."""


def static(default: Any = dataclasses.MISSING) -> Any:
    """Mark a field of a `pytree` as compile-time structure: hashable, and never an array."""
    return dataclasses.field(default=default, metadata={"static": True})


def is_static(field: dataclasses.Field[Any]) -> bool:
    """Whether `field` was declared with `static`."""
    return field.metadata.get("static", False)


def saved_name(cls: type) -> str:
    """The name that `load` looks up. Ours omit the module, so that code can move."""
    ours = cls.__module__.partition(".")[0] == "jdbn"
    return cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"


def assemble(cls: type[T], fields: Iterable[tuple[str, Any]]) -> T:
    """Build an instance without `__init__`, whose checks would reject JAX's placeholders."""
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass that JAX can transform and `jdbn.save` can store.

    Fields are leaves unless declared with `static`, so a new rate never recompiles.

    >>> @pytree
    ... class Descent:
    ...     rate: float = 0.1
    ...     steps: int = static(5)
    >>> jax.tree.leaves(Descent())
    [0.1]
    """
    if "__repr__" not in vars(cls):
        cls.__repr__ = _summary
    cls = dataclasses.dataclass(frozen=True, repr=False)(cls)
    fields = dataclasses.fields(cls)  # pyright: ignore[reportArgumentType]
    statics = tuple(field.name for field in fields if is_static(field))
    children = tuple(field.name for field in fields if not is_static(field))
    keys = tuple(map(jax.tree_util.GetAttrKey, children))

    def flatten(node: T) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(node)
        return [values[name] for name in children], tuple([values[name] for name in statics])

    def flatten_with_keys(node: T) -> tuple[list[Any], tuple[Any, ...]]:
        values, structure = flatten(node)
        return list(zip(keys, values, strict=True)), structure

    def unflatten(structure: Any, values: Iterable[Any]) -> T:
        return assemble(cls, zip(statics + children, (*structure, *values), strict=True))

    # With `register_dataclass`, jax 0.10 can run the compiled code of a class with equal fields.
    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    CLASSES[saved_name(cls)] = cls
    return cls


def select(condition: Any, chosen: T, otherwise: T) -> T:
    """`jnp.where` over two trees of one structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def take(tree: T, index: Any) -> T:
    """Index the leading axis of every leaf: one member of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def cast(tree: T, dtype: Any) -> T:
    """Every leaf as an array of `dtype`."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)


def all_finite(tree: Any) -> jax.Array:
    """Whether no leaf holds NaN or infinity."""
    flat = [jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)]
    return jnp.isfinite(jnp.concatenate(flat)).all()


def _summary(self: Any) -> str:
    """The class and each field that differs from its default, with arrays by shape alone."""
    shown = ((f, _brief(getattr(self, f.name))) for f in dataclasses.fields(self))
    fields = (f"{f.name}={text}" for f, text in shown if text != _brief(f.default))
    return f"{type(self).__name__}({', '.join(fields)})"


def _brief(value: Any) -> str:
    if {"ok", "score"} <= getattr(value, "__dataclass_fields__", {}).keys():  # an info in an info
        return f"{type(value).__name__}(score={_brief(value.score)}, ...)"
    if type(value) is tuple:
        return f"({', '.join(map(_brief, value))}{',' * (len(value) == 1)})"
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        return getattr(value, "__name__", None) or repr(value)
    if value.ndim or isinstance(value, Tracer):
        return f"{value.dtype}{list(value.shape)}"
    return f"{value:.4g}" if jnp.issubdtype(value.dtype, jnp.floating) else str(value)
