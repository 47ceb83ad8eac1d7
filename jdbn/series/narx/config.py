"""`NARX`: any learner, on the lags of a series."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.tree import pytree, static, take
from jdbn.data import box
from jdbn.data.dataset import Data
from jdbn.data.reader import TableReader
from jdbn.data.schema import Schema
from jdbn.dbn.config import DBN
from jdbn.dbn.finetune.lm import LM
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.emd.configs import Decomposition
from jdbn.learners import running
from jdbn.learners.learner import Config, Execution
from jdbn.learners.linear_config import Linear
from jdbn.learners.model import Model
from jdbn.learners.wrapper import Wrapper
from jdbn.many.ensemble import fit_members
from jdbn.parallel import Members
from jdbn.series import ages, bounds, residuals, runs
from jdbn.series.ages import Setting, StackedAges
from jdbn.series.bounds import Bounds, Limits, checked
from jdbn.series.narx import errors, horizon, trial
from jdbn.series.narx.lags import Lags, earlier
from jdbn.series.narx.model import NARXModel
from jdbn.series.narx.table import LagTable
from jdbn.series.reading import present
from jdbn.series.record import Record, SeriesLearner


@pytree
class NARXInfo(Info):
    """How a fit went.

    Attributes:
        ok: Whether the data and the fit were finite.
        score: RMSE on the validation rows: one step ahead, or in free runs of the horizon.
        persistence: The same for repeating the last measured value, which a model should beat.
        rows: How many rows had a target and all their lags.
        inner: The learner's own info; with a decomposition, one for each part.
        free_run: With a horizon, the `TuneInfo` of the training on free runs.
        simulation: RMSE in free runs of up to 1,000 steps: on validation rows that you named, or
            else on the whole record. It is None with no lags of y, or with a decomposition.
    """

    persistence: Array
    rows: Array
    inner: Info | Members[Info]
    free_run: TuneInfo | None = None
    simulation: Array | None = None

    def migrated(self) -> Self:
        """Format 1 holds the infos of parts of different shapes as a tuple."""
        return replace(self, inner=Members.of(self.inner)) if type(self.inner) is tuple else self


@pytree
class NARX(SeriesLearner, Wrapper):
    """`y[t] = f(y[t-1], ..., y[t-y_lags], u[t-delay], ..., u[t-delay-u_lags+1])`.

    Fit it with `jdbn.fit(key, u, y, narx)`, where u may be None. NaN marks a gap, and a list of
    arrays is several records. Narendra and Parthasarathy, "Identification and Control of Dynamical
    Systems Using Neural Networks" (1990).

    The learner sees the lags of y, latest first, and then those of u, with names such as `y[t-1]`.
    Rows that lack only their target feed scaling and pre-training. `init=` takes a model of the
    same lags. The learner is fitted without the `bounds`, but training with a `horizon` runs within
    them.

    The model also keeps the linear model of its lags. That takes over once all the lags of y lie a
    twentieth of y's range outside that range, unless the learner beats it whatever the level. It
    also makes the free runs if the learner's are over 1.25 times as far off: see `model.fallback`.
    With several outputs, a fifth of that error comes from runs that start each output from a
    different time, which exposes false attractors. Where the linear model fails too, as on a
    chaotic series, the learner is kept. A decomposition is not tried on free runs.

    With a `horizon`, `free_run` tunes a DBN, an RBF network's output layer, or each member of an
    `Ensemble`. Three things differ from `LM` on a table:

    - Inputs are whitened, since lags are nearly collinear.
    - The linear skip path is held firmly, since only it can make a run diverge.
    - The evidence counts correlated errors as fewer. On one short record this errs toward a simple
      model: choose a fixed penalty by cross-validation instead.

    Attributes:
        config: The learner of f.
        y_lags: How many past values of y it reads, or which: `(1, 2, 24)`. With none, it is a soft
            sensor.
        u_lags: How many values of u it reads, or which, counted from the delay: `(0, 1, 24)`.
        delay: How many steps old the latest of those is: one number, or one for each column of u.
        horizon: If given, training goes on with the error of free runs of this many steps.
        decompose: A decomposition such as `jdbn.emd.MEEMD()`, applied to the window before each
            row. Each part then has a learner of its own, and their forecasts are summed.
        change: Whether the learner predicts the change from the latest y that it reads, which
            follows trends.
        free_run: The `LM` that trains on free runs.
        real: Set by `jdbn.stack`: the real numbers within `y_lags` and `u_lags`.
        bounds: `(low, high)`, within which every prediction is clipped. Each is a number, None for
            no limit, or has an entry for every output.
        stacked: Set by `jdbn.stack`: the real lags and delays, if they are chosen or differ.

    >>> import jdbn
    >>> y = 0.9 ** np.arange(100)
    >>> model, info = jdbn.fit(jax.random.key(0), None, y, NARX(jdbn.RBF(), y_lags=1))
    >>> int(info.rows), bool(info.score < info.persistence)
    (99, True)
    """

    config: Config = DBN()
    y_lags: Setting = static(4)
    u_lags: Setting = static(1)
    delay: Setting = static(0)
    horizon: int | None = static(None)
    decompose: Decomposition | None = None
    change: bool = static(True)
    free_run: LM = LM(steps=60)
    real: Array | None = None
    bounds: Limits | None = static(None)
    stacked: StackedAges | None = None

    def __post_init__(self) -> None:
        if self.inner.reader != TableReader(classes=None, gaps=self.inner.takes_gaps):
            raise ValueError("NARX wraps a regression on a table: not a classifier, nor a NARX")
        vars(self).update(  # static fields must be hashable
            y_lags=ages.lag_setting("y_lags", self.y_lags, first=1),
            u_lags=ages.lag_setting("u_lags", self.u_lags, first=0),
            delay=ages.whole_numbers("delay", self.delay),
            bounds=checked(self.bounds),
        )
        if self.delay == ():
            raise ValueError("delay is empty: give one number, or one for each column of u")
        if self.horizon is not None:
            checks.count("horizon", self.horizon)
        if not isinstance(self.free_run, LM):
            raise ValueError(f"free_run={self.free_run!r}: only jdbn.LM(...) trains on free runs")
        if self.decompose is not None:
            checks.plug_in("decompose", self.decompose, "decompose")
            if self.horizon is not None or not 0 < np.max(self.y_lags) <= self.decompose.window:
                raise ValueError(
                    f"decompose needs no horizon, and y_lags from 1 to its window of "
                    f"{self.decompose.window}"
                )

    @property
    def execution(self) -> Execution:
        """At least eager with a decomposition, so that its parts can run on threads."""
        least = Execution.JIT if self.decompose is None else Execution.EAGER
        return max(least, self.inner.execution)

    @property
    def pads_rows(self) -> bool:
        """As the learner does: a gap at the end of the record becomes rows of no weight."""
        return self.inner.pads_rows

    def predictable(self, record: Record) -> Array:
        return self.lags_for(record.schema).readable(record)

    def linear(self) -> Self:
        config = Linear(loss=self.loss)
        return replace(self, config=config, horizon=None, decompose=None)

    @classmethod
    def padded(cls, configs: list[Self]) -> list[Self]:
        """The configs with one padded number of lags, for `jdbn.stack`."""
        settings = [(config.y_lags, config.u_lags, config.delay) for config in configs]
        forms = {jax.tree.structure((config.real, config.stacked)) for config in configs}
        if len(set(settings)) == 1 and len(forms) == 1 and configs[0].stacked is None:
            return configs
        y_lags, u_lags = np.max([config._counts for config in configs], 0).tolist()
        padded = [
            replace(
                config,
                y_lags=y_lags,
                u_lags=u_lags,
                real=np.array(config._counts if config.real is None else config.real, np.float32),
            )
            for config in configs
        ]
        latest = all(isinstance(lags, int) for own in settings for lags in own[:2])
        if latest and len({c.delay for c in configs}) == 1 and not any(c.stacked for c in configs):
            return padded
        own = [c.stacked or StackedAges.of(c.y_lags, c.u_lags, c.delay) for c in configs]
        pairs = zip(padded, StackedAges.aligned(own, y_lags, u_lags), strict=True)
        return [replace(config, delay=0, stacked=stacked) for config, stacked in pairs]

    @property
    def _counts(self) -> tuple[int, int]:
        """How many lags of y and of u it reads."""
        return len(ages.listed(self.y_lags, 1)), len(ages.listed(self.u_lags, 0))

    def lags_for(self, inputs: Schema) -> Lags:
        """The lags that it reads of a series with these inputs."""
        y_count, u_count = self._counts[0], self._counts[1] * (inputs.inputs > 0)
        if not y_count and not u_count:
            raise ValueError("NARX has nothing to read: give y_lags, or inputs u and u_lags")
        window = 0 if self.decompose is None else self.decompose.window
        delay, stacked = self.delay, self.stacked
        if isinstance(delay, tuple):
            delay = tuple(delay[i] for i in ages.delay_sources(len(delay), inputs))
        if stacked is not None and stacked.delay.ndim:
            sources = ages.delay_sources(len(stacked.delay), inputs)
            stacked = replace(stacked, delay=stacked.delay[sources])
        return Lags(
            *(y_count, u_count, delay, window, self.real),
            y_chosen=ages.chosen(self.y_lags, 1),
            u_chosen=ages.chosen(self.u_lags, 0) if u_count else None,
            stacked=stacked,
        )

    def fit(self, key: Array, data: Data) -> tuple[NARXModel, NARXInfo]:
        return self.resume(key, data, None)

    def resume(self, key: Array, data: Data, init: Model | None) -> tuple[NARXModel, NARXInfo]:
        if not isinstance(data, Record):
            raise ValueError("only Ensemble can wrap a NARX: put any other wrapper inside it")
        data = replace(data, horizon=self.horizon)  # a sweep may score on a longer one
        limits = Bounds.of(self.bounds, data.outputs.inputs)
        model, table = _design(key, data, self.lags_for(data.schema), self.decompose, self.change)
        model = replace(model, limits=limits)
        start = None if init is None else _inner_model(init, model)
        # Where a later step is scored on the validation rows, the learner must not train on them.
        unseen = replace(table, validation_fraction=None)
        if self.decompose is not None:
            shared = key, self.config, unseen, start
            inner, infos = fit_members(_part, self.decompose.parts, self.execution, *shared)
            return _summed(replace(model, model=inner), infos, data, table)
        tuning = self.horizon is not None and bool(self.y_lags)
        inner, info = running.run(
            key, self.config, unseen if tuning else table, start, resplit=True
        )
        model, score, tuned = replace(model, model=inner), info.score, None
        if tuning:
            model, tuned = horizon.tuned(model, data, table, self.free_run)
            score = tuned.score.mean()
        simulation = None
        if self.y_lags:
            model, simulation = trial.tried(model, data, table)
            # Rows that the caller named may lie where the linear model stands in for the learner.
            if data.validation_fraction is None:
                score = running.score(model, data)
        model = replace(model, residuals=errors.sample(model, data, table, tuning))
        result = _info(info.ok, score, info, tuned, data, table)
        return model, replace(result, simulation=simulation)


def _inner_model(init: Model, model: NARXModel) -> Model | Members[Model]:
    """The learner's model within `init`, if that reads the same table as `model`."""

    def form(one: NARXModel) -> object:
        columns = [(schema.inputs, schema.labels) for schema in (one.schema, one.outputs)]
        return jax.tree.structure((one.lags, one.decompose)), one.change, columns

    if not isinstance(init, NARXModel) or form(init) != form(model):
        raise ValueError("init must be a NARX model with the same settings and columns")
    return init.model


@jax.jit(static_argnums=4)
def _design(
    key: Array, data: Record, lags: Lags, decompose: Decomposition | None, change: bool
) -> tuple[NARXModel, LagTable]:
    """A model with no learner's model in it yet, and the split table to fit one on.

    With a decomposition, the table's x and y have a leading axis of parts.
    """
    trained = data.within(data.refit_weights)  # no lag reads a validation row that the caller named
    span, limits = bounds.span(trained.y), box.spanning(trained.x) if data.x.size else None
    model = NARXModel(None, lags, decompose, span, data.schema, data.outputs, change, limits)

    past_u, _ = model.pasts(data.x, data.y)
    parts = model.parts(earlier(jnp.pad(data.y, ((0, 1), (0, 0))), 1, lags.memory))
    targets = data.y[None] if decompose is None else parts[:, 1:, 0]
    x, y = model.tables(past_u, parts[:, :-1]), targets - model.base(parts[:, :-1])

    weights = data.refit_weights * lags.usable(trained)
    validation = (data.weights + data.validation - data.refit_weights) * lags.usable(data)
    names = None if decompose or lags.real is not None else lags.names(data.schema, data.outputs)
    schema = Schema(x.shape[-1], names, data.schema.flat)
    table = LagTable(
        x[0], y[0], weights, validation, data.validation_fraction, x[0, :0], data.loss, schema
    )
    if decompose is not None:
        return model, replace(running.split(key, table), x=x, y=y)
    unlabelled = (data.refit_weights > 0) & lags.readable(trained) & ~present(data.y)
    return model, running.split(key, replace(table, unlabelled_rows=unlabelled))


def _part(
    index: int | Array, key: Array, config: Config, table: LagTable, starts: Members[Model] | None
) -> tuple[Model, Info]:
    x, y = take((table.x, table.y), index)
    init, own = None if starts is None else starts[index], replace(table, x=x, y=y)
    return running.run(random.fold(key, index), config, own, init, resplit=True)


@jax.jit
def _summed(
    model: NARXModel, infos: Members[Info], data: Record, table: LagTable
) -> tuple[NARXModel, NARXInfo]:
    """The model of parts, and its info."""
    with jax.default_matmul_precision("highest"):
        outputs = model.summed(table.x)
    whole = replace(table, y=table.y.sum(0))
    score = whole.error(outputs)
    sample = residuals.held_or_all(whole.y - outputs.reshape(whole.y.shape), table)
    model = replace(model, residuals=sample)
    return model, _info(infos.ok.all(), score, infos, None, data, table)


@jax.jit
def _info(
    ok: Array,
    score: Array,
    own: Info | Members[Info],
    tuned: TuneInfo | None,
    data: Record,
    table: LagTable,
) -> NARXInfo:
    used, last = table.weights + table.validation > 0, earlier(data.y, 1, 1)
    known = present(last[:, 0])
    starts = runs.starts(last[..., :0], last, data.y, used & known, data.horizon or 1)
    held = runs.rejoined(runs.run(lambda _, past: past[:, 0], *starts)[0], len(last))
    ok &= jnp.isfinite(score)
    persistence = data.error(held, table.eval_weights * known)
    return NARXInfo(ok, jnp.where(ok, score, jnp.inf), persistence, used.sum(), own, tuned)
