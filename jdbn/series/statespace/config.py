"""`StateSpace`: its settings, and the order of its fit."""

from dataclasses import replace
from typing import NoReturn, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks, sizes
from jdbn.core.info import Info
from jdbn.core.numerics import ceil_div
from jdbn.core.tree import pytree, static
from jdbn.core.types import Values
from jdbn.data import box, outliers
from jdbn.data.dataset import Data
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.data.scaling import Scaler, moments
from jdbn.dbn.config import DBN
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.dbn.pretrain import FanIn
from jdbn.learners.running import without_derivatives
from jdbn.rbm import CD, CDInfo
from jdbn.series import ages, bounds, residuals
from jdbn.series.ages import Setting
from jdbn.series.bounds import Bounds, Limits
from jdbn.series.reading import present
from jdbn.series.record import Record, SeriesLearner
from jdbn.series.statespace import starts, training
from jdbn.series.statespace.model import Frame, StateSpaceModel, delayed

# By default a run is a quarter of the record, within these lengths. Shorter runs hide slow drift,
# and longer ones leave too few to advance side by side.
_RUNS, _RUN_LENGTHS = 4, (1024, 4096)
_ROWS_A_STATE = 10  # the fewest measured rows: a state has about five weights in the linear model
_MOST_STATES = 64  # the model then has 6,000 weights, and a step takes minutes
_INITIAL = FanIn(gain=2.0, bias=1.0)  # gentler than for a table, since a run feeds the slopes back


@pytree
class StateSpaceInfo(Info):
    """How a fit went.

    Attributes:
        ok: Whether the data and the result were finite.
        score: RMSE of free runs on the validation rows, from before they were trained on; with no
            inputs and no horizon, one step ahead.
        linear: Whether the linear model was kept, since the network did not clearly beat it.
        rows: How many rows had a target and their inputs.
        pretrain: Each layer's `CDInfo`.
        free_run: The errors after each step. They jump where the runs get longer.
    """

    linear: Array
    rows: Array
    pretrain: tuple[CDInfo, ...]
    free_run: TuneInfo


@pytree
class StateSpace(SeriesLearner):
    """`x' = A x + B u + f(x, u)` and `y = C x + D u + g(x, u)`, where f and g are one DBN.

    A, B, C and D start from a subspace fit, the DBN is pre-trained on that model's states, and then
    all are tuned on free runs. A Kalman filter estimates the state from past u and y. Fit it with
    `jdbn.fit(key, u, y, config)`, where u may be None. NaN marks a gap, and a list of arrays is
    several records.

    The subspace fit tries seven views of the past and every order, and free runs choose. A pole
    that cannot be told from one becomes an exact integrator, whose level the network does not read.
    Twenty rounds of Levenberg-Marquardt then tune the linear model, everything on runs that grow to
    the horizon, and the Kalman gain one step ahead. The round with the least error on the last
    sixth of the record is kept, and two more rounds train on that sixth too. A step's time is
    linear in the rows, and its memory does not depend on the horizon.

    It takes up to 64 states, and needs `10 · (states + 1)` rows. The filter reads up to the last
    256 rows of the past, and starts anew after a gap in u. `one_step` runs it over the whole record
    with no smoothing, and `series.step` corrects with the fixed gain that it approaches. `bounds`
    do not act on the state.

    Attributes:
        states: The length of x.
        hidden: The widths of the DBN's layers. With `()` the model is linear.
        horizon: The length of the longest free runs. By default it is a quarter of the record, from
            1,024 to 4,096 steps; with no inputs, the model is trained one step ahead.
        delay: How many steps an input takes to arrive: one number, or one for each column of u.
        steps: The number of Levenberg-Marquardt steps, rounded up to a multiple of 20.
        penalty: A factor on the cost of the squared weights, which follows the noise.
        pretrain: How each RBM is trained, or None for a random start.
        bounds: `(low, high)`, within which every prediction is clipped, as for `NARX`.
        real: Set by `jdbn.stack`: the real number of states, and then the real widths.

    >>> import jax, jdbn
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> y = np.convolve(u, 0.5 ** np.arange(30))[:200]
    >>> model, _ = jdbn.fit(jax.random.key(0), u, y, StateSpace(states=1))  # doctest: +SKIP
    >>> state = jdbn.series.start(model, u, y)  # doctest: +SKIP
    >>> print(jdbn.series.linearise(model, state, 0.0)[0].round(2))  # doctest: +SKIP
    [[0.5]]
    """

    states: int = static(4)
    hidden: tuple[int, ...] = static((12,))
    horizon: int | None = static(None)
    delay: Setting = static(0)
    steps: int = static(200)
    penalty: float = 1.0
    pretrain: CD | None = CD(epochs=2)
    bounds: Limits | None = static(None)
    real: Values | None = None

    pads_rows = True

    def __post_init__(self) -> None:
        checks.count("states", self.states)
        if self.states > _MOST_STATES:
            raise ValueError(f"states={self.states}: too many states, the limit is {_MOST_STATES}")
        checks.count("steps", self.steps)
        checks.rate("penalty", self.penalty)
        if self.horizon is not None:
            checks.count("horizon", self.horizon)
        vars(self).update(  # static fields must be hashable
            hidden=DBN(self.hidden, self.pretrain).hidden if np.size(self.hidden) else (),
            delay=ages.whole_numbers("delay", self.delay),
            bounds=bounds.checked(self.bounds),
        )

    @property
    def cost(self) -> int:
        return int(np.dot((self.states, *self.hidden), (*self.hidden, self.states)) * self.states)

    def linear(self) -> Self:
        return replace(self, hidden=(), real=None if self.real is None else self.real[:1])

    @classmethod
    def padded(cls, configs: list[Self]) -> list[Self]:
        """The configs with one padded number of states and of units, for `jdbn.stack`."""
        alike = len({(c.states, c.hidden, c.real is None) for c in configs}) == 1
        if alike or len({bool(config.hidden) for config in configs}) > 1:
            return configs
        counts = [np.array((c.states, *c.hidden) if c.real is None else c.real) for c in configs]
        hidden = ()
        if configs[0].hidden:
            hidden = DBN.padded([DBN(config.hidden) for config in configs])[0].hidden
        states = max(config.states for config in configs)
        return [
            replace(c, states=states, hidden=hidden, real=np.pad(n, (0, 1 + len(hidden) - len(n))))
            for c, n in zip(configs, counts, strict=True)
        ]

    def horizon_for(self, record: Record) -> int | None:
        return self.horizon or (_lane(record) if record.schema.inputs else None)

    def predictable(self, record: Record) -> Array:
        xp = checks.array_namespace(self.real, record)
        known, measured = self._known(record)
        if self.real is None and not checks.traced(record) and not self.supported_by(record):
            self._refuse(int(np.sum(measured * record.weights > 0)))
        states = self.states if self.real is None else xp.asarray(self.real[0], int)
        before = xp.cumsum(measured) - measured
        restarted = xp.maximum.accumulate(xp.where(~known | (record.age == 0), before, 0))
        return known & (before - restarted >= ceil_div(states, record.y.shape[1]))

    def supported_by(self, record: Record) -> bool:
        """Whether a concrete record has rows enough for so many states."""
        return bool(np.sum(self._known(record)[1] * record.weights > 0) >= self._fewest_rows)

    def fit(self, key: Array, data: Data) -> tuple[StateSpaceModel, StateSpaceInfo]:
        if not isinstance(data, Record):
            raise ValueError("only Ensemble can wrap a StateSpace")
        if self.real is None and len(data.y) < self._fewest_rows:  # traced gaps cannot be seen
            self._refuse(len(data.y))
        work = f"states={self.states} on {len(data.y):,} rows"
        checks.size(work, len(data.y) * self.states**2, "use fewer of either")
        config, record = without_derivatives((self, data))
        frame, scaled = _scaled(record, self._delays(record))
        horizon, first_rows = self.horizon_for(record), record.age == 0
        first, pretraining = starts.first_model(
            random.fold(key, 0), scaled, first_rows, horizon, *config._sizes()
        )
        lane = max(_lane(record), 2 * (self.horizon or 0))
        schedule = training.Schedule(horizon, lane, self.steps, config.penalty)
        best, errors, tuning = training.trained(first, scaled, first_rows, schedule)

        sample = residuals.held_or_all(errors * frame.targets.scale[None], scaled)
        limits = Bounds.of(self.bounds, record.outputs.inputs)
        model = StateSpaceModel(best.model, frame, record.schema, record.outputs, limits, sample)
        ok = tuning.ok & scaled.weights.any() & ~jnp.isinf(jnp.hstack([record.x, record.y])).any()
        rows = (scaled.weights + scaled.validation > 0).sum()
        score = jnp.where(ok, tuning.score, jnp.inf)
        return model, StateSpaceInfo(ok, score, best.linear, rows, pretraining, tuning)

    def _delays(self, record: Record) -> tuple[int, ...]:
        """The delay of each input, where a category's levels count as several."""
        if isinstance(self.delay, int):
            return (self.delay,) * record.schema.inputs
        return tuple(self.delay[i] for i in ages.delay_sources(len(self.delay), record.schema))

    def _sizes(self) -> tuple[Array, DBN | None]:
        """Which states are real, and the DBN."""
        real = jnp.arange(self.states) < (self.states if self.real is None else self.real[0])
        if not self.hidden:
            return real, None
        widths = None if self.real is None else self.real[1:]
        return real, DBN(self.hidden, self.pretrain, initial=_INITIAL, widths=widths)

    def _known(self, record: Record) -> tuple[Array, Array]:
        """The rows that have their inputs, and those that have y too."""
        known = present(delayed(record.x, self._delays(record), record.age))
        return known, known & present(record.y)

    @property
    def _fewest_rows(self) -> int:
        return _ROWS_A_STATE * (self.states + 1)

    def _refuse(self, rows: int) -> NoReturn:
        raise ValueError(
            f"states={self.states} is too many states for {rows} rows that have u and y: it needs "
            f"{self._fewest_rows}. Use fewer states, a shorter delay, or jdbn.NARX"
        )


def _lane(record: Record) -> int:
    """The default horizon. It is the same for a record and for that record padded."""
    rows = sizes.size_class(len(record.y))
    return min(rows, int(np.clip(rows // _RUNS, *_RUN_LENGTHS)))


def _scaled(record: Record, delay: tuple[int, ...]) -> tuple[Frame, Data]:
    """The record with standardised u and y, delays applied, and no weight on its gaps."""
    u = delayed(record.x, delay, record.age)
    usable = present(u) & present(record.y)
    weights = record.refit_weights * usable
    trained = record.within(record.refit_weights)
    inputs, targets = (Scaler(*moments(values, weights)) for values in (u, record.y))
    frame = Frame(inputs, targets, box.spanning(trained.x), bounds.span(trained.y), delay)
    loss = ScaledLoss(units=targets.scale, max_outliers=outliers.allowed((weights > 0).sum()))
    return frame, replace(
        record,
        x=frame.scaled(u),
        y=targets.apply(record.y),
        weights=record.weights * usable,
        validation=record.validation * usable,
        loss=loss,
    )
