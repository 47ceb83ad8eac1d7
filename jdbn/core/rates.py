"""Store a learning rate in a config, whether it is a number or an optax schedule."""

from collections.abc import Callable

from jax.typing import ArrayLike

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar

type Rate = Scalar | Callable[..., ArrayLike]
"""A learning rate, or a schedule that maps the step number to one."""


@pytree
class StaticRate:
    """A schedule, or a rate that must be known at compile time. A new value causes a recompile."""

    value: Rate = static()

    def __repr__(self) -> str:
        return getattr(self.value, "__name__", repr(self.value))


def checked(name: str, rate: Rate | StaticRate) -> Scalar | StaticRate:
    """Check `rate` for a config. A number stays a leaf, and a schedule becomes a `StaticRate`."""
    rate = plain(rate)
    if callable(rate):
        return StaticRate(rate)
    checks.rate(name, rate)
    return rate


def plain(rate: Rate | StaticRate) -> Rate:
    """Unwrap a config's learning rate into the number or schedule that the user gave."""
    return rate.value if isinstance(rate, StaticRate) else rate
