"""`Identify`: the candidates, their trials on held-out time, and the choice."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import parallel, random
from jdbn.core import checks, progress
from jdbn.core.info import Info
from jdbn.core.tree import pytree, static, take
from jdbn.data.dataset import VALIDATION, Data
from jdbn.learners import running
from jdbn.learners.learner import Execution
from jdbn.learners.linear_config import Linear
from jdbn.learners.model import Model
from jdbn.many.ensemble import EnsembleModel
from jdbn.many.stacking import stack, trim
from jdbn.parallel import Members
from jdbn.series.bounds import Limits, checked
from jdbn.series.identify import orders
from jdbn.series.narx.config import NARX
from jdbn.series.reading import present
from jdbn.series.record import Record, SeriesLearner
from jdbn.series.sensitivities import redundancy
from jdbn.series.statespace.config import StateSpace

type Candidate = NARX | StateSpace

_STATES = 2, 3, 4, 6
_LAGS = 2, 4, 8  # with `_EARLY`, a plant with no long delay then starts from 10 values
_EARLY = 3  # a delay up to this is left to the lags and states, and a longer one is cut by one
_FEWEST_ROWS = 30  # that have all a `NARX`'s lags, and that `StateSpace(states=2)` needs
# On a short record a fit takes a second, and its result varies with the start and the penalty. The
# held-out rows are then too few to rank fits that are close, so those are combined.
_SHORT, _PENALTIES, _CLOSE = 2048, (0.3, 1.0, 3.0), 2.0
_CHANCE = 2.0  # over the root of their number: two standard errors of the log of a ratio of RMSEs
_TRIAL_ROWS = 2**15  # a longer record is judged on half this many, and only the best sees all


@pytree
class IdentifyInfo(Info):
    """What was tried, and what was chosen. `print(info.table())` shows it.

    Attributes:
        ok: Whether any candidate was fitted.
        score: That of `config`.
        candidates: The configs that were tried.
        scores: Each one's RMSE on held-out time: in free runs, or with no inputs one step ahead.
        chosen: Whether each is in the model. Several are an ensemble.
        inner: The info of `config`.
        delay: Each input's estimated delay.
    """

    candidates: tuple[Candidate, ...]
    scores: Array
    chosen: Array
    inner: Info
    delay: tuple[int, ...] = static()

    @property
    def config(self) -> Candidate:
        """The best of the chosen candidates, to fit again or to tune further."""
        return self.candidates[int(np.where(self.chosen, self.scores, np.inf).argmin())]

    def table(self) -> str:
        """The candidates as a Markdown table, from the best down."""
        rows = (
            f"| `{self.candidates[i]!r}` | {self.scores[i]:.3g} | {'yes' * bool(self.chosen[i])} |"
            for i in np.argsort(np.asarray(self.scores), stable=True)
        )
        return "\n".join(["| Candidate | Held-out RMSE | Chosen |", "| --- | --- | --- |", *rows])


class _Trial(NamedTuple):
    config: Candidate
    model: Model
    info: Info
    score: float


@pytree
class Identify(SeriesLearner):
    """Choose the kind of model, its orders and its delays, from u and y alone.

    Linear ARX fits give the delays. `StateSpace` and `NARX` models of several orders are then
    ranked by their free runs on the end of the record, or with no inputs by their forecasts. Each
    kind compiles once. It runs on the host, so `jit` and `vmap` cannot transform it.

    A delay may reach 64 steps, or a quarter of the record. The candidates have 2, 3, 4 and 6
    states, or 2, 4, 8 and the estimated number of lags. Each output beyond two adds a state, and
    sizes that the record cannot support are left out. The winner is also trained on the end of the
    record, but never on validation rows that you name.

    - Up to 2,048 rows, each `StateSpace` is tried with three penalties. If one wins, the model is
      the interquartile mean of those within twice its error, which `info.chosen` marks.
    - Over 2,048 rows, if a `StateSpace` wins, the one with the fewest states within two standard
      errors of it is taken.
    - Over 32,768 rows, the candidates see the last 16,384, and the winner is fitted again on all.

    A plant's model starts from at most 10 values of y, plus the longest delay if that is over 3.

    Attributes:
        horizon: The length of the free runs. By default it is that of `StateSpace`.
        bounds: `(low, high)`, within which every prediction is clipped, as for `NARX`.

    >>> import jdbn
    >>> model, info = jdbn.fit(jax.random.key(0), u, y, Identify())  # doctest: +SKIP
    >>> info.config  # doctest: +SKIP
    StateSpace(states=2, delay=(11,))
    """

    horizon: int | None = static(None)
    bounds: Limits | None = static(None)

    execution = Execution.HOST

    def __post_init__(self) -> None:
        if self.horizon is not None:
            checks.count("horizon", self.horizon)
        vars(self).update(bounds=checked(self.bounds))

    def horizon_for(self, record: Record) -> int | None:
        return StateSpace(horizon=self.horizon).horizon_for(record)

    def predictable(self, record: Record) -> Array:
        return present(record.x) & (record.age >= max(_LAGS) + _EARLY)

    def linear(self) -> NARX:
        return NARX(Linear(), max(_LAGS), max(_LAGS), bounds=self.bounds)

    def fit(self, key: Array, data: Data) -> tuple[Model, IdentifyInfo]:
        if not isinstance(data, Record):
            raise ValueError("only Ensemble can wrap Identify")
        whole = jax.device_get(data)
        if not whole.validation.any():
            whole = replace(whole, validation_fraction=VALIDATION)
        long = len(whole.y) > _TRIAL_ROWS and whole.validation_fraction is not None
        record = _prepared(key, _latest(whole, _TRIAL_ROWS // 2) if long else whole)
        trained = jax.device_get(record.within(record.weights))
        u, y, age = map(np.asarray, (trained.x, trained.y, trained.age))
        found = orders.estimated(u, y, age, max(_LAGS))
        families, trials = self._candidates(trained, found), []
        record = replace(record, horizon=self.horizon_for(record))
        for family in families:
            progress.tick("candidates", jnp.asarray(len(trials)), sum(map(len, families)))
            with progress.hidden():
                trials += _tried(key, family, record)

        scores, chosen = np.array([trial.score for trial in trials]), _chosen(trials, record)
        best = trials[np.where(chosen, scores, np.inf).argmin()]
        models = [trials[index].model for index in np.flatnonzero(chosen)]
        model = _ensemble(models) if len(models) > 1 else trim(best.model)
        model, inner = jax.device_put((model, best.info))
        if long:
            model, inner = running.run(key, best.config, _prepared(key, whole), resplit=True)
        ok, configs = np.isfinite(best.score) & inner.ok, tuple(trial.config for trial in trials)
        ok, score, scores, chosen = jax.device_put((ok, best.score, scores, chosen))
        return model, IdentifyInfo(ok, score, configs, scores, chosen, inner, found.delay)

    def _candidates(self, record: Record, found: orders.Orders) -> list[list[Candidate]]:
        """The configs that the training rows can support, in families that stack."""
        delay = tuple(own - 1 if own > _EARLY else 0 for own in found.delay)
        shared: dict[str, Any] = {"delay": delay if any(delay) else 0, "bounds": self.bounds}
        extra = max(record.y.shape[1] - min(_STATES), 0)  # each output may need a state
        state_spaces = [
            StateSpace(states + extra, horizon=self.horizon, penalty=penalty, **shared)
            for states in _STATES
            for penalty in (_PENALTIES if len(record.y) <= _SHORT else (1.0,))
        ]
        narxes = [
            NARX(y_lags=lags, u_lags=max(lags, _EARLY + 1) if delay else 1, **shared)
            for lags in sorted({*_LAGS, found.lags})
        ]
        families: tuple[list[Candidate], ...] = (
            [config for config in state_spaces if config.supported_by(record)],
            [c for c in narxes if c.lags_for(record.schema).usable(record).sum() >= _FEWEST_ROWS],
        )
        if not any(families):
            raise ValueError(
                f"Identify needs at least {_FEWEST_ROWS} training rows that have u and y, beside "
                "those that it holds out: give a longer record, or use jdbn.NARX(jdbn.Linear())"
            )
        return [family for family in families if family]


def _latest(record: Record, rows: int) -> Record:
    """The last `rows` rows that have weight, as if their record began there."""
    end = np.flatnonzero(record.refit_weights)[-1] + 1
    kept = slice(max(end - rows, 0), end)
    fields = {n: getattr(record, n)[kept] for n in ("x", "y", "weights", "validation", "scored")}
    return replace(record, **fields, age=np.minimum(record.age[kept], np.arange(len(fields["y"]))))


def _prepared(key: Array, record: Record) -> Record:
    """The record at its size class, with its end held out unless the caller named rows."""
    return jax.device_get(running.split(key, record.padded()))


def _tried(key: Array, family: list[Candidate], record: Record) -> list[_Trial]:
    """Each config's fit to all the rows that it may train on, and its held-out error."""
    members = stack(family), np.arange(len(family))
    if isinstance(family[0], StateSpace):
        results = parallel.map(_state_space, members, key, record)
    else:
        scored = record.for_comparing(family).scored
        results = parallel.map(_narx, members, key, replace(record, scored=scored))
    results = jax.device_get(results)
    return [
        _Trial(config, model, info, np.nan_to_num(score, nan=np.inf, posinf=np.inf))
        for index, config in enumerate(family)
        for model, info, score in [take(results, index)]
    ]


def _state_space(member: tuple[StateSpace, Array], key: Array, record: Record) -> tuple[Any, ...]:
    """Its own score is that of free runs on the held-out rows, from before it trains on them."""
    model, info = running.run(random.fold(key, member[1]), member[0], record)
    return model, info, info.score


def _narx(member: tuple[NARX, Array], key: Array, record: Record) -> tuple[Any, ...]:
    """It is fitted without the held-out rows for its score, and then with them if it may be."""
    every = replace(record, weights=record.weights + record.validation)
    held = jnp.stack([record.validation, every.weights - record.refit_weights])

    def without(held: Array) -> tuple[Model, Info, Array]:
        return running.run_without(random.fold(key, member[1]), member[0], every, held, VALIDATION)

    models, infos, scores = jax.lax.map(without, held)
    return *take((models, infos), 1), scores[0]


def _chosen(trials: list[_Trial], record: Record) -> np.ndarray:
    """Which trials make up the model.

    The held-out rows cannot rank state-space models that are close. On a short record those are
    combined, and on a long one the smallest is taken, since it is the safest on unlike inputs.
    """
    scores, index = np.array([trial.score for trial in trials]), np.arange(len(trials))
    best = trials[scores.argmin()]
    if not isinstance(best.config, StateSpace) or not np.isfinite(best.score):
        return index == scores.argmin()
    scores = np.where([isinstance(trial.config, StateSpace) for trial in trials], scores, np.inf)
    if len(record.y) <= _SHORT:
        return scores <= _CLOSE * best.score
    margin = np.exp(_CHANCE / np.sqrt(np.fmax(_independent_errors(best.model, record), 1)))
    return index == np.argmax(scores <= margin * best.score)


@jax.jit
def _independent_errors(model: Any, record: Record) -> Array:
    """How many independent errors the held-out rows are worth. A slow drift is only a few."""
    held = record.validation * present(record.y) * record.scored
    count = (held > 0).sum()
    with jax.default_matmul_precision("highest"):
        return count / redundancy(model.along(record) - record.y, held, count)


def _ensemble(models: list[Any]) -> EnsembleModel:
    """The ensemble of models of one family. They stay padded, so that its runs compile once.

    From few starting values, a member may take a wrong state. That would spoil a plain mean.
    """
    members = Members.of(jax.tree.map(lambda *leaves: np.stack(leaves), *models))
    votes: Any = np.ones(len(models), models[0].dtype)
    return EnsembleModel(members, votes, models[0].schema, classifies=False, interquartile=True)
