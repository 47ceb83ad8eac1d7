"""Many configs as one batched config, and a padded member back as an ordinary model."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self, TypeGuard, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import assemble, is_static
from jdbn.rbm import CDInfo


@runtime_checkable
class Paddable(Protocol):
    """A config whose static sizes can be padded, as every `Learner` is."""

    @classmethod
    def padded(cls, configs: list[Self]) -> list[Self]:
        """The configs with equal static sizes, and their real sizes as leaves."""
        ...


@runtime_checkable
class Trimmable(Protocol):
    """A part of a model that may hold padding."""

    def trimmed(self) -> Self:
        """This concrete value at its real size."""
        ...


@standard_promotion
def stack[T](configs: Iterable[T]) -> T:
    """One config whose leaves have a leading axis, for `jax.vmap`.

    Rates and penalties may differ, and so may widths and depths, which are padded to the largest.
    Each member still trains as it would alone. Loop counts and other statics must agree.

    Args:
        configs: Learners of one kind.

    Returns:
        The batched config.

    >>> import jdbn
    >>> stack([jdbn.DBN(hidden=(8,)), jdbn.DBN(hidden=(4, 6))]).widths.tolist()
    [[8, 0], [4, 6]]
    """
    configs = list(configs)
    if not configs:
        raise ValueError("configs is empty: give at least one")
    return jax.tree.map(_column, *aligned(configs))


def joined[T](first: T, second: T) -> T | None:
    """`first`, padded so that it stacks with `second`, or None if no padding does that."""
    try:
        return aligned([first, second])[0]
    except ValueError:
        return None


def aligned(nodes: list[Any], path: str = "config") -> list[Any]:
    """`nodes` padded to one tree structure, or an error that names the field in the way."""
    first = nodes[0]
    if all(jax.tree_util.all_leaves([node]) for node in nodes):
        _require_equal(f"the shape of {path}", [np.shape(node) for node in nodes])
        return nodes
    _require_equal(path, [type(node).__name__ for node in nodes])
    if type(first) in (tuple, list):
        _require_equal(f"the length of {path}", [len(node) for node in nodes])
        items = [aligned([node[i] for node in nodes], f"{path}[{i}]") for i in range(len(first))]
        return [type(first)(item[n] for item in items) for n in range(len(nodes))]
    if not dataclasses.is_dataclass(first):
        _require_equal(path, [jax.tree.structure(node) for node in nodes])
        return nodes

    cls = type(first)
    nodes, columns = cls.padded(nodes) if issubclass(cls, Paddable) else nodes, {}
    for field in dataclasses.fields(first):
        values, name = [getattr(node, field.name) for node in nodes], f"{path}.{field.name}"
        if is_static(field):
            _require_equal(name, values)
        columns[field.name] = values if is_static(field) else aligned(values, name)
    return [assemble(cls, ((k, v[n]) for k, v in columns.items())) for n in range(len(nodes))]


@standard_promotion
def trim[T](model: T) -> T:
    """One member of a stacked fit without its padding. It predicts the same.

    Args:
        model: A concrete model, picked from the batch that `jax.vmap` returned.

    Returns:
        The model that its config alone would have given.

    >>> import jdbn
    >>> x, configs = np.linspace(-3, 3, 200), stack([jdbn.RBF(10), jdbn.RBF(30)])
    >>> fit = jax.vmap(lambda config: jdbn.fit(jax.random.key(0), x, np.sin(x), config)[0])
    >>> first = jax.tree.map(lambda leaf: leaf[0], fit(configs))
    >>> first, trim(first)
    (Model(1-30-1), Model(1-10-1))
    """

    def padded(node: object) -> bool:
        return issubclass(type(node), Trimmable)  # by its class, as containers forward attributes

    return jax.tree.map(
        lambda node: node.trimmed() if padded(node) else node, model, is_leaf=padded
    )


def is_pretraining(node: object) -> TypeGuard[tuple[CDInfo, ...]]:
    """Whether a part of an info is the `CDInfo` of each layer."""
    return type(node) is tuple and bool(node) and isinstance(node[0], CDInfo)


def trim_fit[T, InfoT](model: T, info: InfoT, depth: int) -> tuple[T, InfoT]:
    """A padded fit as an ordinary model of `depth` layers, with no info of absent ones."""
    model, info = jax.device_get((model, info))  # in JAX, each slice would compile
    info = jax.tree.map(
        lambda node: node[:depth] if is_pretraining(node) else node, info, is_leaf=is_pretraining
    )
    return jax.device_put((trim(model), info))


def _column(*values: object) -> jax.Array:
    return jnp.asarray(values) if checks.traced(values) else jax.device_put(np.array(values))


def _require_equal(name: str, values: Sequence[object]) -> None:
    for value in values:
        if value != values[0]:
            raise ValueError(
                f"cannot stack configs that differ in {name} ({values[0]} and {value}), which "
                "changes the compiled code: make it the same, or use jdbn.sweep"
            )
