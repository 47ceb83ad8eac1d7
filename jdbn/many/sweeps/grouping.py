"""Which configs share a compilation."""

from dataclasses import dataclass
from typing import Any

from jdbn.learners import learner
from jdbn.many.stacking import aligned

_MOST_WASTE = 4  # padding may multiply a member's cost by this much
_NEGLIGIBLE_COST = 300  # below this, a second compilation costs more than any padding


@dataclass
class _Group:
    indices: list[int]
    padded: Any
    least: int


def groups(configs: list[Any]) -> list[list[int]]:
    """The configs' indices, in groups that can be stacked without padding any member far."""
    found: list[_Group] = []
    costs = [max(getattr(config, "cost", 0), _NEGLIGIBLE_COST) for config in configs]
    for index in sorted(range(len(configs)), key=costs.__getitem__):
        for group in found:
            padded = _joined(group.padded, configs[index])
            if padded is not None and getattr(padded, "cost", 0) <= _MOST_WASTE * group.least:
                group.indices.append(index)
                group.padded = padded
                break
        else:
            found.append(_Group([index], configs[index], costs[index]))
    return [group.indices for group in found]


def _joined(first: Any, second: Any) -> Any:
    """`first` padded to hold `second` too, or None if they cannot be stacked."""
    try:
        return None if learner.on_host(first) else aligned([first, second])[0]
    except ValueError:
        return None
