"""The `pytree` decorator that declares every config, model and info, and helpers for pytrees."""

import dataclasses
from collections.abc import Iterable
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.typing import ArrayLike, DTypeLike

from jdbn.core.types import PyTree

CLASSES: dict[str, type] = {}
"""Every `pytree` class, under the name that a saved file holds."""


def static(default: object = dataclasses.MISSING) -> Any:
    """Mark a field of a `pytree` as compile-time structure: hashable, and never an array.

    A static field stays a Python value under `jit`, so it can set shapes and loop lengths. Each
    new value causes a recompile.

    Args:
        default: The field's default value. Without one, the field is required.

    Returns:
        A dataclass field, to assign in the body of the class.

    >>> @pytree
    ... class Layer:
    ...     gain: float = 1.0
    ...     width: int = static(8)
    >>> jax.tree.map(lambda leaf: 2 * leaf, Layer(width=3))
    Layer(gain=2.0, width=3)
    """
    return dataclasses.field(default=default, metadata={"static": True})


def is_static[T](field: dataclasses.Field[T]) -> bool:
    """Whether `field` was declared with `static`."""
    return field.metadata.get("static", False)


def saved_name(cls: type) -> str:
    """The name of `cls` in saved files. jdbn's classes omit the module, so that they can move."""
    built_in = cls.__module__.partition(".")[0] == "jdbn"
    return cls.__name__ if built_in else f"{cls.__module__}.{cls.__qualname__}"


def assemble[T](cls: type[T], fields: Iterable[tuple[str, object]]) -> T:
    """Build an instance without `__init__`, whose checks would reject JAX's placeholder leaves."""
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def pytree[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass that JAX can transform and `jdbn.save` can store.

    Fields are pytree children unless declared with `static`. Changing a number such as a learning
    rate therefore causes no recompile, and `vmap` can batch over it.

    Args:
        cls: A class with annotated fields, as for `dataclasses.dataclass`.

    Returns:
        The same class, frozen and registered with JAX. Unless it defines `__repr__`, it prints only
        the fields that differ from their defaults.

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

    def flatten(node: T) -> tuple[list[object], tuple[object, ...]]:
        values = vars(node)
        return [values[name] for name in children], tuple([values[name] for name in statics])

    def flatten_with_keys(node: T) -> tuple[list[tuple[object, object]], tuple[object, ...]]:
        values, structure = flatten(node)
        return list(zip(keys, values, strict=True)), structure

    def unflatten(structure: tuple[object, ...], values: Iterable[object]) -> T:
        return assemble(cls, zip(statics + children, (*structure, *values), strict=True))

    # Not `register_dataclass`: with it, jax 0.10 can confuse two classes that have the same fields,
    # and run the compiled code of one for the other.
    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    CLASSES[saved_name(cls)] = cls
    return cls


def select[T](condition: ArrayLike, chosen: T, otherwise: T) -> T:
    """Apply `jnp.where` leaf by leaf to two trees with the same structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def take[T](tree: T, index: ArrayLike | slice | tuple[object, ...]) -> T:
    """Index the leading axis of every leaf, for example to pick one member of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def cast[T](tree: T, dtype: DTypeLike) -> T:
    """Convert every leaf to an array of `dtype`."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)


def all_finite(tree: PyTree) -> jax.Array:
    """Whether no leaf holds NaN or infinity."""
    flat = [jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)]
    return jnp.isfinite(jnp.concatenate(flat)).all()


def _summary(self: Any) -> str:
    """A `repr` that omits fields at their defaults, and shows only the type and shape of arrays."""
    shown = ((f, _brief(getattr(self, f.name))) for f in dataclasses.fields(self))
    fields = (f"{f.name}={text}" for f, text in shown if text != _brief(f.default))
    return f"{type(self).__name__}({', '.join(fields)})"


def _brief(value: Any) -> str:
    """Format one field's value for `_summary`."""
    is_info = {"ok", "score"} <= getattr(value, "__dataclass_fields__", {}).keys()
    if is_info:  # a nested info is long, so show only its score
        return f"{type(value).__name__}(score={_brief(value.score)}, ...)"
    if type(value) is tuple:
        return f"({', '.join(map(_brief, value))}{',' * (len(value) == 1)})"
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        return getattr(value, "__name__", None) or repr(value)
    if value.ndim or isinstance(value, Tracer):
        return f"{value.dtype}{list(value.shape)}"
    return f"{value:.4g}" if jnp.issubdtype(value.dtype, jnp.floating) else str(value)
