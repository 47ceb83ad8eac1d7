"""Learning rates that are not plain numbers: optax schedules."""

from typing import Any

from jdbn.core import checks
from jdbn.core.tree import pytree, static


@pytree
class StaticRate:
    """A schedule, or a rate that must be known when compiling. Each new one compiles anew."""

    value: Any = static()

    def __repr__(self) -> str:
        return getattr(self.value, "__name__", repr(self.value))


def checked(name: str, rate: Any) -> Any:
    """`rate` as a config holds it: a number as a leaf, and a schedule as a `StaticRate`."""
    rate = plain(rate)
    if callable(rate):
        return StaticRate(rate)
    checks.rate(name, rate)
    return rate


def plain(rate: Any) -> Any:
    """The number or the schedule that a config holds."""
    return rate.value if isinstance(rate, StaticRate) else rate
