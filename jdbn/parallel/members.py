"""The one form in which several models, or their infos, are held."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.tree import pytree, take


@pytree
class Members[T]:
    """A sequence of pytrees, such as the models of an ensemble, stored as stacked groups.

    Members of one shape form one group, and `jax.vmap` can then map over them. Any other attribute
    is read from every member: `infos.ok` has an entry for each.

    Attributes:
        groups: Batches of consecutive members. Each leaf has a leading axis.

    >>> from jdbn import Info
    >>> infos = Members.of(Info(np.array([True, False]), np.array([0.5, np.inf])))
    >>> len(infos), infos[0], infos.ok.tolist()
    (2, Info(ok=True, score=0.5), [True, False])
    """

    groups: tuple[T, ...]

    @staticmethod
    def of(members: Any) -> "Members[Any]":
        """A batch, or a tuple of members that may differ in shape, as `Members`."""
        if isinstance(members, Members):
            return members
        if type(members) is not tuple:
            return Members((members,))
        return Members(jax.tree.map(_batch_of_one, members))

    def __len__(self) -> int:
        return sum(map(_size, self.groups))

    def __iter__(self) -> Iterator[T]:
        return (take(group, index) for group in self.groups for index in range(_size(group)))

    def __getitem__(self, index: int | Array) -> T:
        if isinstance(index, Array) and len(self.groups) == 1:
            return take(self.groups[0], index)
        places = [(group, row) for group in self.groups for row in range(_size(group))]
        return take(*places[index])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy and pickle ask an instance that has no fields yet
            raise AttributeError(name)
        values = tuple(getattr(group, name) for group in self.groups)
        if len(values) == 1:
            return values[0]
        arrays = all(isinstance(value, Array | np.ndarray) for value in values)
        if arrays and len({value.shape[1:] for value in values}) == 1:
            return jnp.concatenate(values)
        if arrays or not jax.tree_util.all_leaves(values):
            return Members(values)
        raise AttributeError(f"the members differ in shape: pick one, as in members[0].{name}")


def each[R](function: Callable[..., R], members: object, *batches: object) -> R:
    """`function` of each member in turn, within one compiled program.

    Args:
        function: It takes a member, and that member's entry of each of `batches`.
        members: `Members`, a batch, or a tuple of members that differ in shape.
        *batches: Pytrees whose leaves have one entry for each member.

    Returns:
        The results, stacked.

    >>> each(jnp.sum, (np.ones(2), np.ones(3)))
    Array([2., 3.], dtype=float32)
    """
    results, start = [], 0
    for group in Members.of(members).groups:
        own = take(batches, slice(start, start + _size(group)))
        results.append(lax.map(lambda one: function(*one), (group, *own)))
        start += _size(group)
    return joined(results)


def member(members: object, index: int | Array) -> Any:
    """One of the members that `each` takes.

    Args:
        members: As for `each`.
        index: Its position. It may be traced if the members have one shape.

    Returns:
        That member.

    >>> member((np.ones(2), np.ones(3)), 1).shape
    (3,)
    """
    return Members.of(members)[index]


def joined[R](batches: list[R]) -> R:
    """Batches of one tree structure as one batch."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *batches)


def _size(group: object) -> int:
    return len(jax.tree.leaves(group)[0])


def _batch_of_one(leaf: object) -> Array | np.ndarray:
    return leaf[None] if isinstance(leaf, Array) else np.asarray(leaf)[None]
