"""The settings `y_lags`, `u_lags` and `delay`, and their form in a stack of configs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.data.schema import Schema

type Setting = int | tuple[int, ...]
"""One number, or a number for each chosen lag or for each input."""


def whole_numbers(name: str, value: Any, least: int = 0) -> Setting:
    """A number of at least zero as an int, or numbers of at least `least` as a tuple."""
    if isinstance(value, np.ndarray | Array) or hasattr(value, "to_numpy"):
        value = np.asarray(value).tolist()
    if not isinstance(value, tuple | list | range):
        checks.count(name, value, least=0)
        return int(value)
    for index, entry in enumerate(value):
        checks.count(f"{name}[{index}]", entry, least)
    return tuple(map(int, value))


def lag_setting(name: str, value: Any, first: int) -> Setting:
    """A number of lags, or chosen lags from `first` on, in rising order."""
    lags = whole_numbers(name, value, first)
    if isinstance(lags, int):
        return lags
    if len(set(lags)) < len(lags):
        raise ValueError(f"{name}={value!r}: give each lag once")
    return tuple(sorted(lags)) or 0


def listed(lags: Setting, first: int) -> Sequence[int]:
    """The chosen lags, or so many from `first` on."""
    return range(first, first + lags) if isinstance(lags, int) else lags


def chosen(lags: Setting, first: int) -> tuple[int, ...] | None:
    """The chosen lags, or None if they are just the latest ones."""
    return None if isinstance(lags, int) or lags == tuple(listed(len(lags), first)) else lags


def delay_sources(count: int, inputs: Schema) -> np.ndarray:
    """For each input, which of `count` delays is its own. A category's levels share one."""
    if count == inputs.inputs:
        return np.arange(count)
    if count != (columns := len(set(inputs.sources))):
        raise ValueError(
            f"delay has {count} entries, but u has {columns} column(s): give a delay for each "
            "column, or one number for all"
        )
    return np.array(inputs.sources)


@pytree
class StackedAges:
    """Lags and delays as leaves, so that configs that differ in them share a compilation.

    Attributes:
        y: The lags of y. Padding repeats the oldest.
        u: The lags of u, counted from the delay, and padded likewise.
        delay: One delay, or one for each input.
        oldest_y: The oldest lag of y in the stack.
        youngest_u: The age of the youngest value of u that any member of the stack reads.
        oldest_u: That of the oldest.
    """

    y: Array
    u: Array
    delay: Array
    oldest_y: int = static()
    youngest_u: int = static()
    oldest_u: int = static()

    @classmethod
    def of(cls, y_lags: Setting, u_lags: Setting, delay: Setting) -> Self:
        """Those of one config."""
        y, u = np.array(listed(y_lags or 1, 1)), np.array(listed(u_lags or 1, 0))
        ages = u[:, None] + np.array(delay)
        leaves: Any = [np.array(values, np.float32) for values in (y, u, delay)]
        return cls(*leaves, *(int(age) for age in (y[-1], ages.min(), ages.max())))

    @classmethod
    def aligned(cls, members: list[Self], y_count: int, u_count: int) -> list[Self]:
        """The members with these padded numbers of lags, and the same static fields."""
        shapes = {one.delay.shape for one in members} - {()}
        if len(shapes) > 1:
            raise ValueError(
                "cannot stack configs whose delays are for different numbers of inputs"
            )
        shape = max(shapes, default=())
        return [
            replace(
                one,
                y=_padded(one.y, y_count),
                u=_padded(one.u, u_count),
                delay=np.broadcast_to(one.delay, shape),
                oldest_y=max(other.oldest_y for other in members),
                youngest_u=min(other.youngest_u for other in members),
                oldest_u=max(other.oldest_u for other in members),
            )
            for one in members
        ]


def _padded(lags: Array, count: int) -> np.ndarray:
    """At least one lag, since a config that reads none may be stacked again with others."""
    return np.take(np.asarray(lags), np.arange(max(count, 1)), mode="clip")
