"""Many configs as one batched config, and a padded member back as an ordinary model."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import assemble, is_static

T = TypeVar("T")


@standard_promotion
def stack(configs: Iterable[T]) -> T:
    """One config whose leaves have a leading axis, for `jax.vmap`.

    Rates and penalties may differ, and so may widths and depths, which are padded to the largest.
    Each member still trains as it would alone. Loop counts and other statics must agree.

    >>> import jdbn
    >>> stack([jdbn.DBN(hidden=(8,)), jdbn.DBN(hidden=(4, 6))]).widths.tolist()
    [[8, 0], [4, 6]]
    """
    configs = list(configs)
    if not configs:
        raise ValueError("configs is empty: give at least one")
    return jax.tree.map(_column, *aligned(configs))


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

    cls: Any = type(first)
    nodes, columns = cls.padded(nodes) if hasattr(cls, "padded") else nodes, {}
    for field in dataclasses.fields(first):
        values, name = [getattr(node, field.name) for node in nodes], f"{path}.{field.name}"
        if is_static(field):
            _require_equal(name, values)
        columns[field.name] = values if is_static(field) else aligned(values, name)
    return [assemble(cls, ((k, v[n]) for k, v in columns.items())) for n in range(len(nodes))]


@standard_promotion
def trim(model: T) -> T:
    """One member of a stacked fit without its padding. It predicts the same."""

    def padded(node: Any) -> bool:
        return hasattr(node, "trimmed")

    return jax.tree.map(
        lambda node: node.trimmed() if padded(node) else node, model, is_leaf=padded
    )


def _column(*values: Any) -> Any:
    return jnp.asarray(values if checks.traced(values) else np.array(values))


def _require_equal(name: str, values: list[Any]) -> None:
    for value in values:
        if value != values[0]:
            raise ValueError(
                f"cannot stack configs that differ in {name} ({values[0]} and {value}), which "
                "changes the compiled code: make it the same, or use jdbn.sweep"
            )
