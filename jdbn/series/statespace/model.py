"""A fitted `StateSpace`, in the user's units."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Values
from jdbn.data.box import Box
from jdbn.data.scaling import Scaler
from jdbn.learners.model import Model
from jdbn.series import bounds, runs
from jdbn.series.bounds import Bounds
from jdbn.series.reading import NEEDS_PAST, SeriesSchema, present
from jdbn.series.record import Record
from jdbn.series.residuals import Residuals
from jdbn.series.statespace import kalman
from jdbn.series.statespace.dynamics import Dynamics

_MEMORY = 256  # rows of the past that start a run: five times as many as in training


@pytree
class Frame:
    """How the user's u and y become those of a `Dynamics`.

    Attributes:
        inputs: The scaler of u.
        targets: The scaler of y.
        box: The range of u in training.
        span: The middle and the range of y in training.
        delay: How many steps each input takes to arrive.
    """

    inputs: Scaler
    targets: Scaler
    box: Box
    span: Scaler
    delay: tuple[int, ...] = static()

    def scaled(self, u: Array) -> Array:
        """Rows of u that have arrived, in scaled units."""
        return self.inputs.apply(self.box.read(u))


def delayed(u: Values, ages: Values | tuple[int, ...], age: Values | None = None) -> Array:
    """Each input as it was `ages` rows before, or NaN if its record, of this `age`, was younger."""
    xp = checks.array_namespace(u, ages, age)
    time, shifts = xp.arange(len(u))[:, None], xp.asarray(ages, int)[None]
    earlier = xp.take_along_axis(xp.asarray(u), xp.maximum(time - shifts, 0), 0)
    return xp.where((time if age is None else age[:, None]) < shifts, np.nan, earlier)


@pytree
class StateSpaceModel(Model):
    """The `SteppingModel` that `StateSpace` fits. Users call the functions of `jdbn.series` on it.

    Attributes:
        dynamics: The model, in scaled units.
        frame: The scalers and the delays.
        schema: The number and names of the inputs, and whether y was 1-D.
        outputs: The number and names of the outputs.
        limits: The `bounds=` on its outputs, or None.
        residuals: The one-step errors that `forecast_interval` resamples.
    """

    dynamics: Dynamics
    frame: Frame
    schema: SeriesSchema
    outputs: SeriesSchema
    limits: Bounds | None
    residuals: Residuals

    needs_past = True

    def __repr__(self) -> str:
        hidden = tuple(layer.b.shape[-1] for layer in self.dynamics.params[:-1])
        return f"StateSpaceModel(states={self.dynamics.prior.shape[-1]}, hidden={hidden})"

    @property
    def dtype(self) -> np.dtype:
        return self.dynamics.prior.dtype

    @property
    def input_ages(self) -> range:
        return range(min(self.frame.delay, default=0), self._kept)

    def predict(self, x: Array) -> Array:
        raise ValueError(NEEDS_PAST)

    def clipped(self, y: Array) -> Array:
        return y if self.limits is None else self.limits.clip(y)

    def trimmed(self) -> Self:
        """A concrete padded model at its real size."""
        return replace(self, dynamics=self.dynamics.trimmed())

    def require_start(self, u: Values, y: Values) -> None:
        prior = self.dynamics.prior  # if it is traced, its padding cannot be seen
        least = 1 if checks.traced(prior) else int(np.max(jax.device_get(self.dynamics).least_rows))
        # Gaps in traced values cannot be seen either, but too few rows can.
        u, y = (np.zeros(a.shape) if checks.traced(a) else np.asarray(a) for a in (u, y))
        first = max(len(y) - self._kept, 0)
        gaps = first + np.flatnonzero(~present(delayed(u[first:], self.frame.delay)))
        if (gaps >= len(y)).any() and len(y) >= max(self.frame.delay, default=0):
            raise ValueError(f"u has a gap that row {gaps[gaps >= len(y)][0]} of the run reads")
        start = max(gaps.max(initial=-1) + 1, len(y) - _MEMORY)
        if (~np.isnan(y[start:]).all(1)).sum() < least:
            raise ValueError(
                f"a free run needs at least {least + max(self.frame.delay, default=0)} starting "
                f"values of y to estimate its state, within the last {_MEMORY} rows and after any "
                "gap in u"
            )

    def shortened(self, u: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that start a run, after a gap if there are fewer."""
        first = max(len(y) - self._kept, 0)
        gap = (self._kept - len(y[first:]), 0), (0, 0)
        u, y = (np.pad(values[first:], gap, constant_values=np.nan) for values in (u, y))
        return u, y

    def ahead(self, u: Array, y: Array, steps: int | Array = 1, hold: bool = False) -> Array:
        x, ready = self._filtered(u, y)

        def advance(lead: Array | int, x: Array) -> tuple[Array, Array]:
            ages = jnp.maximum(jnp.array(self.frame.delay, int), lead * hold)
            return self._steps(x, delayed(u, ages))

        x = jnp.where(ready[:, None], x, jnp.nan)
        if checks.traced(steps) or steps > 1:
            x = lax.fori_loop(1, steps, lambda lead, x: _later(advance(lead, x)[0]), x)
        return self._shown(advance(steps, x)[1])

    def in_windows(
        self, u: Array, y: Array, free: Array, horizon: int, age: Array | None = None
    ) -> Array:
        def advance(x: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            filtered, u, follows = now
            following, outputs = jax.vmap(self.dynamics.step)(jnp.where(follows, filtered, x), u)
            return following, outputs

        x, inputs = self._filtered(u, y, age)[0], self._inputs(u, age)
        follows = ~(free & jnp.roll(free, 1))[:, None]
        steps = runs.windows((x, jnp.nan_to_num(inputs), follows), horizon)
        return self._shown(runs.rejoined(lax.scan(advance, steps[0][0], steps)[1], len(y)))

    def along(self, record: Record) -> Array:
        """The predictions that `Record.score` judges, with each record on its own."""
        # A gap in y alone ends no run, but rows that lack the past for one do.
        free = record.scored | (jnp.isnan(record.y).any(1) & present(record.x) & (record.age > 0))
        return self.in_windows(record.x, record.y, free, record.horizon or 1, record.age)

    def continued(self, u: Array, y: Array, steps: Array) -> Array:
        step = Partial(Dynamics.step, self.dynamics)
        outputs = runs.scan_alone(step, self._estimated(u[: len(y)], y), self._inputs(u)[len(y) :])
        limits = bounds.divergence(self.frame.span, y[-_MEMORY:])
        return self.clipped(bounds.until_diverged(self.frame.targets.undo(outputs), *limits))

    def state_after(self, u: Array, y: Array) -> Array:
        """The states, and then for each input the values that have yet to arrive, oldest first."""
        u = _last(u, self._kept)
        waiting = [u[len(u) - delay :, index] for index, delay in enumerate(self.frame.delay)]
        return jnp.concatenate([self._estimated(u, _last(y, self._kept)), *waiting])

    def stepped(self, state: Array, u: Array, y: Array) -> tuple[Array, Array]:
        model = self.dynamics
        x, *waiting = jnp.split(state, np.cumsum([len(model.prior), *self.frame.delay])[:-1])
        queues = [jnp.append(queue, now) for queue, now in zip(waiting, u, strict=True)]
        arrived = self.frame.scaled(jnp.array([queue[0] for queue in queues], state.dtype))
        x, predicted = model.corrected(x, arrived, self.frame.targets.apply(y), model.gain)
        return jnp.concatenate([x, *(queue[1:] for queue in queues)]), self._shown(predicted)

    @property
    def _kept(self) -> int:
        """How many rows of the past start a run."""
        return _MEMORY + max(self.frame.delay, default=0)

    def _inputs(self, u: Array, age: Array | None = None) -> Array:
        if self.dynamics.prior.ndim > 1:
            raise ValueError("this is a batch of models: map over it with jax.vmap")
        return self.frame.scaled(delayed(u, self.frame.delay, age))

    def _rows(self, u: Array, y: Array, age: Array | None = None) -> tuple[kalman.Row, Array]:
        breaks = jnp.zeros(len(y), bool) if age is None else age == 0
        return kalman.rows_of(self._inputs(u, age), self.frame.targets.apply(y), breaks)

    def _filtered(self, u: Array, y: Array, age: Array | None = None) -> tuple[Array, Array]:
        """Each row's state from the rows before it, and whether those are enough."""
        rows, count = self._rows(u, y, age)
        return kalman.filtered(self.dynamics, rows).x, count >= self.dynamics.least_rows

    def _estimated(self, u: Array, y: Array) -> Array:
        """The state after these rows, or NaN if they are too few."""
        rows, count = self._rows(_last(u, self._kept), _last(y, self._kept))
        enough = count[-1] + ~jnp.isnan(rows.y[-1]).all() >= self.dynamics.least_rows
        return jnp.where(enough, kalman.estimated(self.dynamics, rows), jnp.nan)

    def _steps(self, x: Array, u: Array) -> tuple[Array, Array]:
        """A step from each row's state, or NaN. Gaps are cleared, to keep NaN out of gradients."""
        known = (present(x) & present(u))[:, None]
        results = jax.vmap(self.dynamics.step)(
            jnp.where(known, x, 0), self.frame.scaled(jnp.where(known, u, 0))
        )
        return jax.tree.map(lambda rows: jnp.where(known, rows, jnp.nan), results)

    def _shown(self, y: Array) -> Array:
        return self.clipped(self.frame.targets.undo(y))


def _later(rows: Array) -> Array:
    """The rows one step later, after a row of NaN."""
    return jnp.pad(rows[:-1], ((1, 0), (0, 0)), constant_values=jnp.nan)


def _last(rows: Array, count: int) -> Array:
    """The last `count` rows, after a gap if there are fewer."""
    return jnp.pad(rows[-count:], ((max(count - len(rows), 0), 0), (0, 0)), constant_values=jnp.nan)
