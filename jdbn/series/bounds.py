"""Limits on a model's outputs: those that the user sets, and those at which a run has diverged."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core.tree import pytree, static
from jdbn.data.scaling import Scaler

_DIVERGED = 1e3  # in multiples of the range of the y that the model has seen

type Bound = float | tuple[float | None, ...] | None
"""A limit for all the outputs, or one for each. None is no limit."""

type Limits = tuple[Bound, Bound]
"""The setting `bounds=(low, high)`."""


@pytree
class Bounds:
    """Each output's least and greatest value. They are static, so no derivative moves them.

    >>> Bounds.of(checked((0, [None, 5])), 2).clip(jnp.array([-1.0, 9.0])).tolist()
    [0.0, 5.0]
    """

    low: tuple[float, ...] = static()
    high: tuple[float, ...] = static()

    @classmethod
    def of(cls, limits: Limits | None, outputs: int) -> Self | None:
        """The bounds of so many outputs, from a `checked` setting."""
        if limits is None:
            return None
        ends = _filled(limits)
        if any(end.ndim and len(end) != outputs for end in ends):
            raise ValueError(
                f"bounds={limits!r}, but y has {outputs} output(s): give (low, high), where each "
                "is a number, None, or has an entry for every output"
            )
        return cls(*(tuple(np.broadcast_to(end, outputs).tolist()) for end in ends))

    def clip(self, y: Array) -> Array:
        """y, (..., outputs), within the bounds. NaN stays NaN."""
        return jnp.clip(y, np.array(self.low, y.dtype), np.array(self.high, y.dtype))


def checked(limits: Any) -> Limits | None:
    """A user's `bounds=` as plain tuples, which a config can hold in a static field."""
    if limits is None:
        return None
    try:
        low, high = map(_plain, limits)
        ordered = np.less(*_filled((low, high))).all()
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds={limits!r}: give (low, high), where each is a number, None, or has an entry "
            "for every output"
        ) from None
    if not ordered:
        raise ValueError(f"bounds={limits!r}: each low must be below its high; None is no limit")
    return low, high


def span(y: Array) -> Scaler:
    """The middle and the range of each column."""
    low, high = jnp.nanmin(y, 0), jnp.nanmax(y, 0)
    return Scaler(low / 2 + high / 2, high - low)


def divergence(span: Scaler, y: Array) -> tuple[Array, Array]:
    """The values at which a run that starts from some of `y` has diverged."""
    distance = jnp.where(jnp.isfinite(y), jnp.abs(y - span.centre), 0).max(0, initial=0)
    rounding = jnp.finfo(y.dtype).eps * (1 + jnp.abs(span.centre))
    room = _DIVERGED * (jnp.maximum(distance, span.scale) + rounding)
    return lax.stop_gradient((span.centre - room, span.centre + room))


def until_diverged(run: Array, low: Array, high: Array) -> Array:
    """A run, (steps, outputs), with NaN from the first step that leaves these limits."""
    first = jnp.append(((run > low) & (run < high)).all(1), False).argmin()
    return jnp.where(jnp.arange(len(run))[:, None] < first, run, jnp.nan)


def _plain(end: Any) -> Bound:
    if np.ndim(end):
        return tuple(None if entry is None else float(entry) for entry in end)
    return None if end is None else float(end)


def _filled(limits: Limits) -> list[np.ndarray]:
    """Both ends as arrays, with infinity for None."""
    ends = zip((np.array(end, object) for end in limits), (-np.inf, np.inf), strict=True)
    return [np.where(end == np.array(None), free, end).astype(float) for end, free in ends]
