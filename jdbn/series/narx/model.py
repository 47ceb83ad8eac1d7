"""A fitted `NARX`: a learner's model, and how a record becomes its inputs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import parallel
from jdbn.core.numerics import average
from jdbn.core.tree import pytree, static
from jdbn.data.box import Box
from jdbn.data.scaling import Scaler
from jdbn.learners.network import Layer
from jdbn.many.ensemble import EnsembleModel
from jdbn.series.narx import runs
from jdbn.series.narx.lags import Lags, earlier, present
from jdbn.series.reading import NEEDS_PAST, SeriesSchema

_DIVERGED = 1e3  # in multiples of the range of the y that the model has seen
_NOVEL = 0.05  # of that range: new extremes pass it rarely, and at twice this the learner has faded


@pytree
class NARXModel:
    """Its methods take tables, with NaN in their gaps. Users call those of `jdbn.series`.

    Attributes:
        model: The learner's model of the lag table; with a decomposition, one for each part.
        lags: Which past values it reads.
        decompose: The decomposition, or None.
        span: The middle and the range of y in training.
        schema: The number and names of the inputs, and whether y was 1-D.
        outputs: The number and names of the outputs.
        change: Whether `model` predicts the change from the last value.
        box: The range of u in training.
        linear: The linear model of `Lags.differenced`, which takes over as `novelty` rises.
        wanders: One if the learner does well whatever the level of y, as on a trend, or else zero.
            Beyond the range of training it is then shown the lags shifted back into it.
        fallback: One if free runs use `linear`, since the learner failed its trial, or else zero.
    """

    model: Any
    lags: Lags
    decompose: Any
    span: Scaler
    schema: SeriesSchema
    outputs: SeriesSchema
    change: bool = static()
    box: Box | None = None
    linear: Layer | None = None
    wanders: Array | None = None
    fallback: Array | None = None

    def __repr__(self) -> str:
        parts = "" if self.decompose is None else f", {self.decompose!r}"
        return f"NARXModel({self.model!r}, {self.lags!r}{parts})"

    def predict(self, x: Array) -> Array:
        """A soft sensor's outputs for a record of inputs; NaN until the lags exist."""
        if self.lags.reads_y:
            raise ValueError(NEEDS_PAST)
        unknown = jnp.full((len(x), self.outputs.inputs), jnp.nan, x.dtype)
        return self.schema.shaped(self.ahead(x, unknown))

    def parts(self, past_y: Array) -> Array:
        """Each part's lags, (parts, rows, lags, outputs). They sum to the lags of y."""
        if self.decompose is None:
            return past_y[None]
        # Every window gets the same noise, so that a forecast depends on its window alone.
        found = self.decompose.decompose(jax.random.key(0), past_y[:, ::-1].swapaxes(1, 2))
        return found.stacked()[..., : -self.lags.y - 1 : -1].transpose(2, 0, 3, 1)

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

    def step(self, past_u: Array, past_y: Array, free: bool = False) -> Array:
        """The next y for each row of pasts, (rows, outputs), alone or within a `free` run."""
        parts = self.parts(past_y)
        base = self.base(parts).sum(0)
        if self.linear is None or self.wanders is None or self.fallback is None:
            return base + self.summed(self.tables(past_u, parts)).reshape(base.shape).astype(
                base.dtype
            )
        last = past_y[:, :1] - self.span.centre
        room = jnp.maximum(self.span.scale - jnp.abs(last), 0)  # so that the shift has no jump
        shift = jnp.where(self.wanders > 0, jnp.clip(last, -room, room) - last, 0)
        learnt = self.summed(self.tables(past_u, parts + shift)).reshape(base.shape)
        line = self.linear(self.lags.differenced(past_u, past_y))
        doubt = jnp.maximum(self.novelty(past_y) * (1 - self.wanders), self.fallback * free)
        return base + (learnt + doubt * (line - learnt)).astype(base.dtype)

    def novelty(self, past_y: Array) -> Array:
        """For each row, from zero to one, how surely an output has moved to a level never seen.

        Every lag must be outside the range of training, so a high peak is left to the learner.
        """
        outside = jnp.abs(self.span.apply(past_y)) - 0.5
        real = jnp.arange(self.lags.y)[:, None] < jnp.maximum(self.lags.counts[0], 1)
        outside = jnp.where(real, outside, jnp.inf).min(1).max(1, keepdims=True)
        return jnp.where(self.lags.counts[0] > 0, jnp.clip(outside / _NOVEL - 1, 0, 1), 0)

    def summed(self, tables: Array) -> Array:
        """The sum of each part's prediction from its own table."""
        if self.decompose is None:
            return self.model.predict(tables[0])
        return parallel.each(lambda model, x: model.predict(x), self.model, tables).sum(0)

    def bounds(self, y: Array) -> tuple[Array, Array]:
        """The values at which a run that starts from some of `y` has diverged."""
        distance = jnp.where(jnp.isfinite(y), jnp.abs(y - self.span.centre), 0).max(0, initial=0)
        rounding = jnp.finfo(y.dtype).eps * (1 + jnp.abs(self.span.centre))
        room = _DIVERGED * (jnp.maximum(distance, self.span.scale) + rounding)
        return lax.stop_gradient((self.span.centre - room, self.span.centre + room))

    def bounded(self, y: Array) -> runs.Step:
        """`step`, held within the `bounds` so that a diverging run stays finite."""
        low, high = (bound.astype(y.dtype) for bound in self.bounds(y))
        return lambda past_u, past_y: jnp.clip(self.step(past_u, past_y, True), low, high)

    def ahead(self, u: Array, y: Array, steps: int = 1, hold: bool = False) -> Array:
        """Each row predicted from the y that was known `steps` rows before, or NaN.

        If `hold`, u too is known only until then, and keeps its last value.
        """
        u = self._read(u)
        measured, past_y = self.lags.pasts(u, y)
        step = self.step if steps == 1 else self.bounded(y)

        def inputs(lead: Array | int) -> Array:
            if not hold:
                return measured
            origin = jnp.arange(len(u))[:, None] - lead
            last = u.at[origin].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)
            return jnp.where(
                self.lags.delay + jnp.arange(self.lags.u)[:, None] < lead, last, measured
            )

        def advance(past: Array, lead: Array) -> tuple[Array, None]:
            moved = runs.pushed(step(inputs(lead), past), past)
            return earlier(lax.collapse(moved, 1), 1, 1).reshape(past.shape), None

        if steps > 1:
            past_y = lax.scan(advance, past_y, jnp.arange(1, steps))[0]
        past_u = inputs(steps)
        known = present(self.lags.table(past_u, past_y))
        if self.decompose is not None:
            known &= present(lax.collapse(past_y, 1))
        # Gaps are cleared first, or they would put NaN in the gradients of other rows.
        past_u, past_y = (jnp.where(known[:, None, None], past, 0) for past in (past_u, past_y))
        return jnp.where(known[:, None], step(past_u, past_y), jnp.nan)

    def in_windows(self, u: Array, y: Array, free: Array, horizon: int) -> Array:
        """Each `free` row's value in consecutive free runs of `horizon` steps."""
        starts = runs.starts(*self.pasts(u, y), y, free, horizon)
        return runs.rejoined(runs.run(self.bounded(y), *starts)[0], len(y))

    def continued(self, u: Array, y: Array) -> Array:
        """The free run over the rows of `u` that follow `y`; NaN once it has diverged."""
        past_u = earlier(self._read(u), self.lags.delay, self.lags.u)[len(y) :, None]
        recent = jnp.pad(y[-1 - self.lags.memory :], ((0, 1), (0, 0)))
        past_y = earlier(recent, 1, self.lags.memory)[-1:]
        # A step is a few tiny kernels, so the loop's own cost counts in a long run.
        unroll = 8 if len(past_u) > 4096 and self.decompose is None else 1
        outputs = runs.run(self.bounded(y), past_u, past_y, unroll=unroll)[0][:, 0]
        low, high = self.bounds(y)
        sound = ((outputs > low) & (outputs < high)).all(1)
        first = jnp.append(sound, False).argmin()
        return jnp.where(jnp.arange(len(outputs))[:, None] < first, outputs, jnp.nan)

    def _read(self, u: Array) -> Array:
        return u if self.box is None else self.box.read(u)


def leading(model: Any) -> NARXModel:
    """`model` itself, or the members of an ensemble, to read their statics from."""
    while isinstance(model, EnsembleModel):
        model = model.members[0] if type(model.members) is tuple else model.members
    if not isinstance(model, NARXModel):
        hint = "fit returns (model, info)" if isinstance(model, tuple) else "fit it with jdbn.NARX"
        raise ValueError(f"{type(model).__name__} is not a model of a series: {hint}")
    return model


def mean(function: Callable[[NARXModel], Array], model: Any) -> Array:
    """`function` of a `NARXModel`, or its mean over an ensemble of them."""
    if isinstance(model, EnsembleModel):
        return average(parallel.each(lambda m: mean(function, m), model.members), model.votes)
    if model.span.centre.ndim > 1:
        raise ValueError("this is a batch of models: map over it with jax.vmap")
    with jax.default_matmul_precision("highest"):
        return function(model)
