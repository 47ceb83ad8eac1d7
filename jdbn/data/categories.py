"""One-hot encoding of a data frame's categorical columns.

A level is known by its text and never by its code, so frames may list their levels in any order.
"""

import numbers
import re
from collections.abc import Iterable
from itertools import chain, compress
from typing import Any

import numpy as np

from jdbn.core import checks
from jdbn.core.types import Values
from jdbn.data import frames

# Enough for the countries of the world. Each level costs a column, and a column with more levels
# is nearly always an identifier, with too few rows of each to learn from.
MOST_LEVELS = 256

type Levels = tuple[str | None, ...]
"""The levels of one column, in order of their text. None comes last, and means a missing value."""

type Encoding = tuple[Levels | None, ...]
"""The levels of each of a frame's columns, or None for a column of numbers."""


def find(x: object, used: Values | None = None, known: Encoding | None = None) -> Encoding | None:
    """The `known` levels and those in the `used` rows of a frame; None if there are none."""
    found = frames.categorical_columns(x)
    if all(column is None for column in found):
        return known
    rows = None if used is None or checks.traced(used) else np.asarray(used) > 0

    def levels(column: frames.Column, earlier: Levels | None) -> Levels:
        values = column.to_list() if rows is None else compress(column.to_list(), rows)
        return _levels(column.name, chain(earlier or (), values))

    pairs = zip(found, known or [None] * len(found), strict=True)
    return tuple(old if column is None else levels(column, old) for column, old in pairs)


def widths(encoding: Encoding) -> list[int]:
    """How many encoded columns each column becomes."""
    return [1 if levels is None else len(levels) for levels in encoding]


def encode(columns: list[Any], names: frames.Names, encoding: Encoding) -> np.ndarray:
    """Columns as `frames.columns` gives them, as one table of numbers."""
    rows, width = len(columns[0]), sum(widths(encoding))
    checks.size(f"encoding {rows:,} rows as {width:,} columns", rows * width, "merge rare levels")
    return np.column_stack(
        [
            frames.floats(name, column) if levels is None else _one_hot(name, column, levels)
            for name, column, levels in zip(names, columns, encoding, strict=True)
        ]
    )


def _levels(name: str, values: Iterable[object]) -> Levels:
    found = {_level(value) for value in set(values)}
    if len(found) > MOST_LEVELS:
        raise ValueError(
            f"column {name!r} has {len(found):,} levels, and the limit is {MOST_LEVELS}: merge the "
            "rare ones, or drop the column if it is an identifier"
        )
    return tuple(sorted(found, key=lambda level: (level is None, level)))


def _level(value: object) -> str | None:
    """A value's text, or None if it is missing. 3.0 is "3", as a gap makes integers floats."""
    if frames.is_missing(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _one_hot(name: str, column: Any, levels: Levels) -> np.ndarray:
    """A column for each level. An unseen level is an equal mix of the known ones."""
    values = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    places = {level: place for place, level in enumerate(levels)}
    codes = {value: places.get(_level(value), -1) for value in set(values)}
    _require_levels(name, [value for value, code in codes.items() if code < 0], levels)
    table = np.vstack([np.eye(len(levels)), np.full(len(levels), 1 / len(levels))])
    return table[[codes[value] for value in values]]


def _require_levels(name: str, unseen: list[object], levels: Levels) -> None:
    """Refuse numbers where the levels are words: they are codes, and would all pass as unseen."""
    words = [level for level in levels if level is not None]
    if not words or any(re.match(r"-?\d", word) for word in words):
        return
    for value in unseen:
        if isinstance(value, numbers.Real) and not frames.is_missing(value):
            raise ValueError(
                f"column {name!r} holds the number {value}, but its levels are such as "
                f"{words[0]!r}: give the levels themselves, and not their codes"
            )
