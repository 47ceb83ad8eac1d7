"""A fitted `NARX`: a learner's model, and how a record becomes its inputs."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jdbn import parallel
from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar, Values
from jdbn.data.box import Box
from jdbn.data.scaling import Scaler
from jdbn.emd.configs import Decomposition
from jdbn.learners.model import Model
from jdbn.learners.network import Layer
from jdbn.learners.recursive import Follower
from jdbn.parallel import Members
from jdbn.series import bounds, runs
from jdbn.series.bounds import Bounds
from jdbn.series.narx import state as states
from jdbn.series.narx.lags import Lags, earlier
from jdbn.series.reading import NEEDS_PAST, SeriesSchema, present
from jdbn.series.residuals import Residuals

# The linear model takes over from this share of that range outside it, fully at twice the share.
_NOVEL = 0.05  # a stationary series rarely passes its old extremes by more


@pytree
class NARXModel(Model):
    """The `SteppingModel` that `NARX` fits. Users call the functions of `jdbn.series` on it.

    Attributes:
        model: The learner's model of the lag table; with a decomposition, `Members` with one for
            each part.
        lags: Which past values it reads.
        decompose: The decomposition, or None.
        span: The middle and the range of y in training.
        schema: The number and names of the inputs, and whether y was 1-D.
        outputs: The number and names of the outputs.
        change: Whether `model` predicts the change from the last value.
        box: The range of u in training.
        linear: The linear model of `Lags.differenced`, which takes over as `strangeness` rises.
        wanders: One if the learner does well whatever the level of y, as on a trend, or else zero.
            Beyond the range of training it is then shown the lags shifted back into it.
        fallback: One if free runs use `linear`, since the learner failed its trial, or else zero.
        follower: What lets `jdbn.update` change `linear` too.
        limits: The `bounds=` on its outputs, or None.
        residuals: The one-step errors that `forecast_interval` resamples.
    """

    model: Any
    lags: Lags
    decompose: Decomposition | None
    span: Scaler
    schema: SeriesSchema
    outputs: SeriesSchema
    change: bool = static()
    box: Box | None = None
    linear: Layer | None = None
    wanders: Array | None = None
    fallback: Array | None = None
    follower: Follower | None = None
    limits: Bounds | None = None
    residuals: Residuals | None = None

    def __repr__(self) -> str:
        parts = "" if self.decompose is None else f", {self.decompose!r}"
        return f"NARXModel({self.model!r}, {self.lags!r}{parts})"

    @property
    def dtype(self) -> np.dtype:
        return self.span.centre.dtype

    @property
    def needs_past(self) -> bool:
        return self.lags.reads_y

    @property
    def input_ages(self) -> range:
        return self.lags.input_ages

    def require_start(self, u: Values, y: Values) -> None:
        if checks.traced(self.lags):  # how many of a padded model's lags are real is unknown
            return
        lags = jax.device_get(self.lags)
        batch = () if lags.real is None else tuple(range(lags.real.ndim - 1))
        lags = jax.tree.map(lambda leaf: np.max(leaf, batch), lags)
        # Gaps in traced values cannot be seen, but too few rows can.
        u, y = (np.zeros(a.shape) if checks.traced(a) else np.asarray(a) for a in (u, y))
        # With no gap in u, only the rows that read the starting values can lack a lag.
        rows = len(u) if np.isnan(u).any() else min(len(y) + max(lags.memory, 1), len(u))
        first = max(len(y) - int(lags.reach), 0)
        known = np.pad(y[first:], ((0, rows - len(y)), (0, 0)))
        missing = ~lags.complete(u[first:rows], known)[len(y) - first :]
        if missing.any():
            raise ValueError(
                f"row {len(y) + missing.argmax()} lacks some of its lags: a free run needs at "
                f"least {lags.reach} starting values of y, and no NaN in the last of them or in u"
            )

    def shortened(self, u: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the lags reach, after two that hold the extremes of y, for divergence."""
        kept = max(self.lags.memory, self.input_ages.stop)
        extremes = [pick.reduce(y, initial=np.nan) for pick in (np.fmin, np.fmax)]
        first = max(len(y) - kept, 0)
        absent = kept - len(y[first:])
        gap_u, gap_y = (np.full((2 + absent, a.shape[1]), np.nan, a.dtype) for a in (u, y))
        gap_y[:2] = extremes
        return np.concatenate([gap_u, u[first:]]), np.concatenate([gap_y, y[first:]])

    def migrated(self) -> Self:
        """Format 1 holds the models of parts as a batch or a tuple."""
        return self if self.decompose is None else replace(self, model=Members.of(self.model))

    def predict(self, x: Array) -> Array:
        """A soft sensor's outputs for a record of inputs; NaN until the lags exist."""
        return self.schema.shaped(self.ahead(x, self._no_y(x)))

    def half_width(self, x: Array, level: Scalar) -> Array:
        """That of a soft sensor's learner; NaN until the lags exist."""
        return self.model.half_width(self.lags.table(*self.pasts(x, self._no_y(x))), level)

    def clipped(self, y: Array) -> Array:
        return y if self.limits is None else self.limits.clip(y)

    def novelty(self, x: Array) -> Array:
        """That of a soft sensor's learner; NaN until the lags exist."""
        return self.model.novelty(self.lags.table(*self.pasts(x, self._no_y(x))))

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        """The model after a stretch of the record, whose x is u."""
        if self.decompose is not None:
            raise ValueError("update takes no NARX with a decomposition: fit it again instead")
        past_u, past_y = self.pasts(x, y)
        table = self.lags.table(past_u, past_y)
        targets = jnp.where(present(table)[:, None], y - self.base(past_y[None])[0], jnp.nan)
        # The learner now follows y's level, so the linear model need not take over there.
        low = jnp.fmin(self.span.centre - self.span.scale / 2, jnp.nanmin(y, 0)).astype(self.dtype)
        high = jnp.fmax(self.span.centre + self.span.scale / 2, jnp.nanmax(y, 0)).astype(self.dtype)
        span = Scaler(low / 2 + high / 2, high - low)
        model = replace(self, model=self.model.updated(table, targets, memory), span=span)
        if self.follower is None or self.linear is None:
            return model
        differenced = self.lags.differenced(past_u, past_y)
        follower, line = self.follower.step(self.linear, differenced, targets, memory)
        return replace(model, follower=follower, linear=line)

    def parts(self, past_y: Array) -> Array:
        """Each part's lags, (parts, rows, lags, outputs). They sum to the lags of y."""
        if self.decompose is None:
            return past_y[None]
        # Every window gets the same noise, so that a forecast depends on its window alone.
        found = self.decompose.decompose(jax.random.key(0), past_y[:, ::-1].swapaxes(1, 2))
        return found.stacked()[..., : -self.lags.oldest_y - 1 : -1].transpose(2, 0, 3, 1)

    def pasts(self, u: Array, y: Array) -> tuple[Array, Array]:
        """`Lags.pasts`, with u read through its `box`."""
        return self.lags.pasts(self._read(u), y)

    def tables(self, past_u: Array, parts: Array) -> Array:
        """Each part's table of inputs.

        A part also reads the lags of y itself. On their own lags alone, the parts' errors do not
        cancel, and their sum forecasts worse than a model with no decomposition.
        """
        if self.decompose is not None:
            parts = jnp.concatenate([parts, jnp.broadcast_to(parts.sum(0), parts.shape)], -1)
        return jax.vmap(self.lags.table, (None, 0))(past_u, parts)

    def base(self, past_y: Array) -> Array:
        """What the learner's prediction is added to."""
        return self.lags.last(past_y) * self.change

    def step(self, past_u: Array, past_y: Array, free: bool | Array = False) -> Array:
        """The next y for each row of pasts, (rows, outputs), alone or within a `free` run."""
        return self.clipped(self._unbounded_step(past_u, past_y, free))

    def state_after(self, u: Array, y: Array) -> Array:
        return states.after(self.lags, u, y)

    def stepped(self, state: Array, u: Array, y: Array) -> tuple[Array, Array]:
        past_u, past_y = states.pasts(self.lags, state, u, len(y))
        missing = jnp.isnan(y)
        predicted = self.step(self._read(past_u)[None], past_y[None], missing.all())[0]
        return states.advanced(self.lags, state, u, jnp.where(missing, predicted, y)), predicted

    def _unbounded_step(self, past_u: Array, past_y: Array, free: bool | Array) -> Array:
        parts = self.parts(past_y)
        base = self.base(parts).sum(0)

        def learnt(shift: Array | float) -> Array:
            return self.summed(self.tables(past_u, parts + shift)).reshape(base.shape)

        # A soft sensor, a decomposition and a model of format 1 have no linear model beside them.
        if self.linear is None or self.wanders is None or self.fallback is None:
            return base + learnt(0.0).astype(base.dtype)
        last = self.lags.picked(past_y)[:, :1] - self.span.centre
        room = jnp.maximum(self.span.scale - jnp.abs(last), 0)  # so that the shift has no jump
        own = learnt(jnp.where(self.wanders > 0, jnp.clip(last, -room, room) - last, 0))
        line = self.linear(self.lags.differenced(past_u, past_y))
        share = jnp.maximum(self.strangeness(past_y) * (1 - self.wanders), self.fallback * free)
        return base + (own + share * (line - own)).astype(base.dtype)

    def strangeness(self, past_y: Array) -> Array:
        """For each row, from zero to one, how surely an output has moved to a level never seen.

        Every lag must be outside the range of training, so a high peak is left to the learner.
        """
        outside = jnp.abs(self.span.apply(self.lags.picked(past_y))) - 0.5
        real = jnp.arange(self.lags.y)[:, None] < jnp.maximum(self.lags.counts[0], 1)
        outside = jnp.where(real, outside, jnp.inf).min(1).max(1, keepdims=True)
        return jnp.where(self.lags.counts[0] > 0, jnp.clip(outside / _NOVEL - 1, 0, 1), 0)

    def summed(self, tables: Array) -> Array:
        """The sum of each part's prediction from its own table."""
        if self.decompose is None:
            return self.model.predict(tables[0])
        return parallel.each(lambda model, x: model.predict(x), self.model, tables).sum(0)

    def bounded(self, y: Array) -> Partial:
        """`step`, held within `bounds.divergence` so that a diverging run stays finite."""
        limits = bounds.divergence(self.span, y)
        return Partial(_clipped_step, self, *(limit.astype(y.dtype) for limit in limits))

    def ahead(self, u: Array, y: Array, steps: int | Array = 1, hold: bool = False) -> Array:
        u = self._read(u)
        measured, past_y = self.lags.pasts(u, y)
        several = checks.traced(steps) or steps > 1
        step = self.bounded(y) if several else self.step

        def inputs(lead: Array | int) -> Array:
            if not hold:
                return measured
            origin = jnp.arange(len(u))[:, None] - lead
            last = u.at[origin].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)
            return jnp.where(self.lags.u_ages < lead, last, measured)

        def advance(lead: Array, past: Array) -> Array:
            moved = runs.pushed(step(inputs(lead), past), past)
            return earlier(lax.collapse(moved, 1), 1, 1).reshape(past.shape)

        if several:
            past_y = lax.fori_loop(1, steps, advance, past_y)
        past_u = inputs(steps)
        known = present(self.lags.table(past_u, past_y))
        if self.decompose is not None:
            known &= present(lax.collapse(past_y, 1))
        # Gaps are cleared first, or they would put NaN in the gradients of other rows.
        past_u, past_y = (jnp.where(known[:, None, None], past, 0) for past in (past_u, past_y))
        return jnp.where(known[:, None], step(past_u, past_y), jnp.nan)

    def in_windows(self, u: Array, y: Array, free: Array, horizon: int) -> Array:
        starts = runs.starts(*self.pasts(u, y), y, free, horizon)
        return runs.rejoined(runs.run(self.bounded(y), *starts)[0], len(y))

    def continued(self, u: Array, y: Array, steps: Array) -> Array:
        past_u = self.lags.past_inputs(self._read(u))[len(y) :, None]
        recent = jnp.pad(y[-1 - self.lags.memory :], ((0, 1), (0, 0)))
        past_y = earlier(recent, 1, self.lags.memory)[-1:]
        if self.decompose is None:
            outputs = runs.run_alone(self.bounded(y), past_u, past_y)[:, 0]
        else:
            outputs = runs.run_only(steps, self.bounded(y), past_u, past_y)[:, 0]
        return bounds.until_diverged(outputs, *bounds.divergence(self.span, y))

    def _no_y(self, u: Array) -> Array:
        """The unknown y of a soft sensor."""
        if self.lags.reads_y:
            raise ValueError(NEEDS_PAST)
        return jnp.full((len(u), self.outputs.inputs), jnp.nan, u.dtype)

    def _read(self, u: Array) -> Array:
        if self.span.centre.ndim > 1:
            raise ValueError("this is a batch of models: map over it with jax.vmap")
        return u if self.box is None else self.box.read(u)


def _clipped_step(model: NARXModel, low: Array, high: Array, past_u: Array, past_y: Array) -> Array:
    return jnp.clip(model.step(past_u, past_y, True), low, high)
