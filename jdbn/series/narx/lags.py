"""Which past values a model reads, and the table that they make."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Values
from jdbn.data.schema import Schema
from jdbn.series.ages import Setting, StackedAges, chosen
from jdbn.series.reading import column_names, present
from jdbn.series.record import Record


@pytree
class Lags:
    """Row t reads y[t-1], ..., y[t-y], then u[t-delay], ..., u[t-delay-u+1], or chosen lags.

    Attributes:
        y: How many lags of y it reads.
        u: How many lags of u it reads.
        delay: One delay, or one for each input.
        window: How many past values of y are decomposed to give its lags, or zero.
        real: For a padded model, the real numbers of lags within `y` and `u`.
        blind: Set by `jdbn.trim`: whether all the lags of y are padding.
        y_chosen: The lags of y in rising order, or None if they are the latest.
        u_chosen: Those of u, counted from the delay.
        stacked: For a member of a stack whose chosen lags or delays differ, its own.
    """

    y: int = static()
    u: int = static()
    delay: Setting = static(0)
    window: int = static(0)
    real: Array | None = None
    blind: bool = static(False)
    y_chosen: tuple[int, ...] | None = static(None)
    u_chosen: tuple[int, ...] | None = static(None)
    stacked: StackedAges | None = None

    def __repr__(self) -> str:
        one = getattr(self.real, "shape", ()) == (2,) and not checks.traced(self)
        lags = self.trimmed() if one else self
        y, u = self.counts if one else (self.y, self.u)
        y, u = (c[:n] if c else n for c, n in ((lags.y_chosen, y), (lags.u_chosen, u)))
        return f"Lags(y={y}, u={u}, delay={lags.delay})"

    def trimmed(self) -> "Lags":
        """Record statically whether every lag of y is padding, and a stack member's own lags."""
        if self.real is None:
            return self
        lags = replace(self, blind=not self.real[..., 0].any())
        if self.stacked is None:
            return lags
        size, leaves = self.real.size // 2, (self.stacked.y, self.stacked.u, self.stacked.delay)
        batches = [np.asarray(leaf, int).reshape(size, -1) for leaf in leaves]
        if any((batch != batch[0]).any() for batch in batches):
            return lags
        y, u, delay = (tuple(batch[0].tolist()) for batch in batches)
        return replace(
            lags,
            y_chosen=chosen(y[: self.y], 1),
            u_chosen=chosen(u[: self.u], 0),
            delay=delay if len(set(delay)) > 1 else delay[0],
            stacked=None,
        )

    @property
    def reads_y(self) -> bool:
        """Whether a prediction may need past values of y."""
        return self.y > 0 and not self.blind

    @property
    def oldest_y(self) -> int:
        """The oldest lag of y, padding included."""
        if self.stacked is not None and self.y:
            return self.stacked.oldest_y
        return max(self.y_chosen or [self.y])

    @property
    def memory(self) -> int:
        """How many past values of y a step takes."""
        return self.window or self.oldest_y

    @property
    def counts(self) -> tuple[int | Array, int | Array]:
        """The real numbers of lags of y and of u."""
        if self.real is None:
            return self.y, self.u
        y, u = self.real.astype(int)
        return y, u * (self.u > 0)

    @property
    def y_ages(self) -> Values:
        """How many steps old each lag of y is, (y,)."""
        if self.stacked is not None:
            return self.stacked.y[: self.y].astype(int)
        return np.array(self.y_chosen) if self.y_chosen else np.arange(1, self.y + 1)

    @property
    def u_ages(self) -> Values:
        """How many steps old each lag of each input is: (u, inputs), or (u, 1) with one delay."""
        if self.stacked is not None:
            return (self.stacked.u[: self.u, None] + self.stacked.delay).astype(int)
        lags = np.array(self.u_chosen) if self.u_chosen else np.arange(self.u)
        return lags[:, None] + np.array(self.delay)

    @property
    def input_ages(self) -> range:
        """A static range that holds all the `u_ages`."""
        if self.stacked is not None:
            return range(self.stacked.youngest_u, self.stacked.oldest_u + 1)
        first, last = (self.u_chosen[0], self.u_chosen[-1]) if self.u_chosen else (0, self.u - 1)
        return range(int(np.min(self.delay)) + first, int(np.max(self.delay)) + last + 1)

    @property
    def oldest_read(self) -> tuple[Values, Values]:
        """The ages of the oldest values that it really reads: of y, and of each input."""
        xp = checks.array_namespace(self)
        y, u = ((first + count - 1) * (count > 0) for first, count in self._spans())
        return xp.max(y, initial=0), xp.max(u, 0, initial=0)

    @property
    def reach(self) -> Array:
        """The first row that has all its lags."""
        xp, (y, u) = checks.array_namespace(self), self.oldest_read
        return xp.maximum(y, u.max())

    def pasts(self, u: Array, y: Array) -> tuple[Array, Array]:
        """Each row's past u and y, (rows, lags, columns), latest first; NaN before the start.

        That of u holds only the lags that are read. That of y holds every step of the `memory`.
        """
        return self.past_inputs(u), earlier(y, 1, self.memory)

    def past_inputs(self, u: Array) -> Array:
        """Each row's lags of u, (rows, u, inputs)."""
        if self.stacked is None and self.u_chosen is None and isinstance(self.delay, int):
            return earlier(u, self.delay, self.u)
        _require_room(u, self.u)
        rows = jnp.arange(len(u))[:, None, None] - self.u_ages
        return jnp.where(
            rows < 0, jnp.nan, jnp.take_along_axis(u[:, None], jnp.maximum(rows, 0), 0)
        )

    def picked(self, past_y: Array) -> Array:
        """The lags that are read, out of a contiguous past of y: (rows, y, outputs)."""
        if self.stacked is None and self.y_chosen is None:
            return past_y
        return gathered(past_y, self.y_ages - 1, 1)

    def complete(self, u: Values, y: Values) -> Array:
        """Whether each row's lags all exist."""
        of_y, of_u = self._spans()
        return _whole(y, *of_y) & _whole(u, *of_u)

    def readable(self, record: Record) -> Array:
        """The rows that have all their lags within their own record."""
        return self.complete(record.x, record.y) & (record.age >= self.reach)

    def usable(self, record: Record) -> Array:
        """The rows that have a target too."""
        return present(record.y) & self.readable(record)

    def table(self, past_u: Array, past_y: Array) -> Array:
        """A learner's inputs. Real lags come first, so a padded model sees them where it would."""
        return self._joined(past_u, self.picked(past_y))

    def _joined(self, past_u: Array, past_y: Array) -> Array:
        flat_u, flat_y = (
            past.reshape(len(past), past.shape[1] * past.shape[2]) for past in (past_u, past_y)
        )
        x = jnp.concatenate([flat_y, flat_u], 1)
        if self.real is None:
            return x
        own, inputs = self.counts[0] * past_y.shape[2], self.counts[1] * past_u.shape[2]
        column = jnp.arange(x.shape[1])
        source = jnp.where(column < own, column, column - own + flat_y.shape[1])
        return jnp.where(column < own + inputs, jnp.take(x, source, 1, mode="clip"), 0)

    def differenced(self, past_u: Array, past_y: Array) -> Array:
        """The `table` with the latest y and then its changes, which float32 can tell apart."""
        read = self.picked(past_y)
        return self._joined(past_u, jnp.concatenate([read[:, :1], read[:, :-1] - read[:, 1:]], 1))

    def names(self, u: Schema, y: Schema) -> tuple[str, ...]:
        """The names of the `table`'s columns, such as "y[t-1]"."""
        return _names("y", y, self.y_ages[:, None]) + _names("u", u, self.u_ages)

    def last(self, past_y: Array) -> Array:
        """The latest value of y that is read, or zero if the model reads none."""
        if not self.y:
            return jnp.zeros((*past_y.shape[:-2], past_y.shape[-1]), past_y.dtype)
        return jnp.where(self.counts[0] > 0, past_y[..., self.y_ages[0] - 1, :], 0)

    def _spans(self) -> tuple[tuple[Values, Values], tuple[Values, Values]]:
        """For y and for u, the runs of consecutive values that are read: (first ages, lengths).

        Each array has a row for each run, and a column for each input or one for all.
        """
        xp, (y, u) = checks.array_namespace(self), self.counts

        def runs(ages: Values, count: int | Array, latest: bool) -> tuple[Values, Values]:
            if latest and self.stacked is None:
                return ages[:1], xp.full((len(ages[:1]), 1), count)
            return ages, (xp.arange(len(ages))[:, None] < count).astype(int)

        of_u = runs(self.u_ages, u, self.u_chosen is None)
        if self.window:
            return (np.array([[1]]), np.array([[self.window]])), of_u
        return runs(self.y_ages[:, None], y, self.y_chosen is None), of_u


def _names(stem: str, schema: Schema, ages: Values) -> tuple[str, ...]:
    return tuple(
        f"{name}[t-{age}]" if age else f"{name}[t]"
        for row in np.broadcast_to(ages, (len(ages), schema.inputs))
        for name, age in zip(column_names(stem, schema), row, strict=True)
    )


def earlier(values: Array, first: int, count: int) -> Array:
    """`values[t - first - k]` for k below `count`: (rows, count, columns), NaN before the start."""
    _require_room(values, count)
    padded = jnp.pad(values, ((first + count, 0), (0, 0)), constant_values=jnp.nan)
    return padded[jnp.arange(len(values))[:, None] + count - jnp.arange(count)]


def gathered(values: Array, indices: Values, axis: int = 0) -> Array:
    """`values` at these indices. Static ones become slices, which can be part of one kernel."""
    if not isinstance(indices, np.ndarray) or not len(indices):
        return jnp.take(values, indices, axis, mode="clip")
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    parts = [lax.slice_in_dim(values, run[0], run[-1] + 1, axis=axis) for run in runs]
    return jnp.concatenate(parts, axis)


def _require_room(values: Array, count: int) -> None:
    checks.size(f"{count:,} lags of {len(values):,} rows", count * values.size, "use fewer lags")


def _whole(values: Values, first: Values, count: Values) -> Array:
    """Whether each row has no gap in any of the `Lags._spans` before it."""
    xp = checks.array_namespace(values, first, count)
    total = xp.pad(xp.cumsum(xp.isfinite(values), 0), ((1, 0), (0, 0)))[:, None]
    end = xp.arange(len(values))[:, None, None] + 1 - first
    newer, older = (xp.take_along_axis(total, xp.maximum(i, 0), 0) for i in (end, end - count))
    return (newer - older == count).all((1, 2))
