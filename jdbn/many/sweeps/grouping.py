"""Which configs share a compilation."""

from dataclasses import dataclass

import jax
import numpy as np

from jdbn.learners.learner import Config, Execution, Learner
from jdbn.many.stacking import aligned, joined

_MOST_WASTE = 4  # padding may multiply a member's cost by this much
_NEGLIGIBLE_COST = 300  # below this, a second compilation costs more than any padding


@dataclass
class _Group:
    indices: list[int]
    padded: Learner
    least: int


def groups(configs: list[Learner]) -> list[list[int]]:
    """The configs' indices, in groups that can be stacked without padding any member far."""
    found: list[_Group] = []
    costs = [max(config.cost, _NEGLIGIBLE_COST) for config in configs]
    for index in sorted(range(len(configs)), key=costs.__getitem__):
        for group in found:
            alone = group.padded.execution == Execution.HOST
            padded = None if alone else joined(group.padded, configs[index])
            if padded is not None and padded.cost <= _MOST_WASTE * group.least:
                group.indices.append(index)
                group.padded = padded
                break
        else:
            found.append(_Group([index], configs[index], costs[index]))
    return [group.indices for group in found]


def is_padded(group: list[Config]) -> np.ndarray:
    """Whether stacking a group changes each config's program. Even the largest may gain masks."""
    together = jax.tree.structure(aligned(group)[0])
    return np.array([jax.tree.structure(aligned([config])[0]) != together for config in group])
