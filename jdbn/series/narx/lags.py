"""Which past values a model reads, and the table that they make."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Values
from jdbn.data.schema import Schema
from jdbn.series.reading import present
from jdbn.series.record import Record


@pytree
class Lags:
    """Row t reads y[t-1], ..., y[t-y], then u[t-delay], ..., u[t-delay-u+1].

    Attributes:
        window: How many past values of y are decomposed to give its lags, or zero.
        real: For a padded model, the real numbers of lags within `y` and `u`.
        blind: Set by `jdbn.trim`: whether all the lags of y are padding.
    """

    y: int = static()
    u: int = static()
    delay: int = static(0)
    window: int = static(0)
    real: Array | None = None
    blind: bool = static(False)

    def __repr__(self) -> str:
        one = getattr(self.real, "shape", ()) == (2,) and not checks.traced(self)
        y, u = self.counts if one else (self.y, self.u)
        return f"Lags(y={y}, u={u}, delay={self.delay})"

    def trimmed(self) -> "Lags":
        """Record statically whether every lag of y is padding."""
        return self if self.real is None else replace(self, blind=not self.real[..., 0].any())

    @property
    def reads_y(self) -> bool:
        """Whether a prediction may need past values of y."""
        return self.y > 0 and not self.blind

    @property
    def memory(self) -> int:
        """How many past values of y a step takes."""
        return self.window or self.y

    @property
    def counts(self) -> tuple[int | Array, int | Array]:
        """The real numbers of lags of y and of u."""
        if self.real is None:
            return self.y, self.u
        y, u = self.real.astype(int)
        return y, u * (self.u > 0)

    @property
    def reach(self) -> Array:
        """The first row that has all its lags."""
        y, u = self.counts
        return checks.array_namespace(self).maximum(
            self.window or y, (self.delay + u - 1) * (u > 0)
        )

    def pasts(self, u: Array, y: Array) -> tuple[Array, Array]:
        """Each row's past u and y, (rows, lags, columns), latest first; NaN before the start."""
        return earlier(u, self.delay, self.u), earlier(y, 1, self.memory)

    def complete(self, u: Values, y: Values) -> Array:
        """Whether each row's lags all exist."""
        lags_y, lags_u = self.counts
        return _whole(y, 1, self.window or lags_y) & _whole(u, self.delay, lags_u)

    def readable(self, record: Record) -> Array:
        """The rows that have all their lags within their own record."""
        return self.complete(record.x, record.y) & (record.age >= self.reach)

    def usable(self, record: Record) -> Array:
        """The rows that have a target too."""
        return present(record.y) & self.readable(record)

    def table(self, past_u: Array, past_y: Array) -> Array:
        """A learner's inputs. Real lags come first, so a padded model sees them where it would."""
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
        changes = past_y[:, :-1] - past_y[:, 1:]
        return self.table(past_u, jnp.concatenate([past_y[:, :1], changes], 1))

    def names(self, u: Schema, y: Schema) -> tuple[str, ...]:
        """The names of the `table`'s columns, such as "y[t-1]"."""
        spans = ("y", y, range(1, 1 + self.y)), ("u", u, range(self.delay, self.delay + self.u))
        return tuple(
            f"{name}[t-{age}]" if age else f"{name}[t]"
            for stem, own, ages in spans
            for age in ages
            for name in own.labels or [stem + str(i) * (own.inputs > 1) for i in range(own.inputs)]
        )

    def last(self, past_y: Array) -> Array:
        """The latest value of y, or zero if the model reads none."""
        if not self.y:
            return jnp.zeros((*past_y.shape[:-2], past_y.shape[-1]), past_y.dtype)
        return jnp.where(self.counts[0] > 0, past_y[..., 0, :], 0)


def earlier(values: Array, first: int, count: int) -> Array:
    """`values[t - first - k]` for k below `count`: (rows, count, columns), NaN before the start."""
    checks.size(f"{count:,} lags of {len(values):,} rows", count * values.size, "use fewer lags")
    padded = jnp.pad(values, ((first + count, 0), (0, 0)), constant_values=jnp.nan)
    return padded[jnp.arange(len(values))[:, None] + count - jnp.arange(count)]


def _whole(values: Values, first: int, count: int | Array) -> Array:
    """Whether the `count` rows that end `first` before each row are all present."""
    xp = checks.array_namespace(values, count)
    total = xp.append(0, xp.cumsum(present(values)))
    end = xp.arange(len(values)) + 1 - first
    return total[xp.maximum(end, 0)] - total[xp.maximum(end - count, 0)] == count
