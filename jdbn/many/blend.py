"""`Blend`: unlike learners, each fitted on folds, and weighted by their out-of-fold predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, progress
from jdbn.core.info import Info
from jdbn.core.numerics import average, capped_weights
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar
from jdbn.data import outliers, scaling
from jdbn.data.dataset import VALIDATION, Data
from jdbn.data.gaps import Filler
from jdbn.data.losses import Loss
from jdbn.data.reader import TableReader
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.data.scaling import Scaler
from jdbn.data.schema import Schema
from jdbn.impute import ImputedModel
from jdbn.learners import leverage
from jdbn.learners.intervals import Intervals
from jdbn.learners.learner import Config, Execution, Learner, as_learner
from jdbn.learners.leverage import Leverage
from jdbn.learners.model import Model
from jdbn.learners.network_model import labels, target_scaler
from jdbn.learners.running import run_without
from jdbn.learners.wrapper import with_settings
from jdbn.many.ensemble import EnsembleModel, fit_members
from jdbn.many.portfolio import portfolio
from jdbn.parallel import Members

_ROUNDS = 50  # of the greedy choice, so that weights come in steps of 2 %
_LEAST_CHANCE = 1e-12  # of a class, so that its log is finite


@pytree
class BlendModel(Model):
    """A weighted mean of learners, each of which is the mean of its folds' models.

    Attributes:
        parts: For each learner, the ensemble of its folds.
        weights: (learners, outputs), or one column for classes. Each column sums to one.
        schema: The shape and names of the training data.
        inputs: The scaler of x for `leverage`.
        targets: The scaler of y, or None for classes.
        leverage: Where the training rows lie, in their inputs and predictions.
        intervals: The intervals from the out-of-fold residuals, or None for classes.
    """

    parts: tuple[EnsembleModel, ...]
    weights: Array
    schema: Schema
    inputs: Scaler
    targets: Scaler | None
    leverage: Leverage
    intervals: Intervals | None

    def __repr__(self) -> str:
        return f"BlendModel({len(self.parts)} learners)"

    def predict(self, x: Array) -> Array:
        """The weighted mean, or the label with the highest weighted mean probability."""
        means = self._mixed(lambda part: _outputs(part, x, self.targets is None))
        return self.schema.shaped(labels(means) if self.targets is None else means)

    def predict_proba(self, x: Array) -> Array:
        """The weighted mean probability of each class."""
        return self._mixed(lambda part: part.predict_proba(x))

    def predict_std(self, x: Array) -> Array:
        """The weighted standard deviation of all the members, within learners and between them."""
        classifies = self.targets is None
        mean = self._mixed(lambda part: _outputs(part, x, classifies))

        def squared(part: EnsembleModel) -> Array:
            within = part.predict_std(x).reshape(mean.shape)
            return within**2 + (_outputs(part, x, classifies) - mean) ** 2

        spread = jnp.sqrt(self._mixed(squared))
        return spread if classifies else self.schema.shaped(spread)

    def half_width(self, x: Array, level: Scalar) -> Array:
        if self.intervals is None:
            raise ValueError("a classifier has no intervals: use jdbn.predict_proba")
        whitened = self.leverage.whitened(self._design(x))
        return self.schema.shaped(self.intervals.half_width(whitened, level))

    def novelty(self, x: Array) -> Array:
        leverage.require_narrow(len(self.leverage.centre) > 0, "novelty")
        return self.leverage.novelty(self._design(x))

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        return replace(self, parts=tuple(part.updated(x, y, memory) for part in self.parts))

    def _design(self, x: Array) -> Array:
        if self.targets is None:
            return _design(self.inputs.apply(x), x[:, :0])
        return _design(self.inputs.apply(x), self.targets.apply(self.predict_table(x)))

    def _mixed(self, function: Callable[[EnsembleModel], Array]) -> Array:
        if self.weights.ndim > 2:
            raise ValueError("this is a batch of models: use jax.vmap(jdbn.predict, (0, None))")
        return _weighted(jnp.stack([function(part) for part in self.parts]), self.weights)


@pytree
class BlendInfo(Info):
    """How a blend was made. Errors are the loss's score: RMSE in y's units, or error rates.

    Attributes:
        ok: Whether any learner's fits succeeded.
        score: The error on validation rows that you named, or else the out-of-fold error. That
            is of one fold's models for each row, so the mean of all folds usually does better.
        names: Each learner's summary.
        weights: Each one's weight, (learners,): its mean over the outputs.
        scores: Each one's out-of-fold error, or infinity if it failed.
        members: For each learner, its folds' infos.
    """

    names: tuple[str, ...] = static()
    weights: Array
    scores: Array
    members: tuple[Members[Info], ...]

    def table(self) -> str:
        """Each learner's weight, error and name, a line each."""
        rows = zip(self.weights.tolist(), self.scores.tolist(), self.names, strict=True)
        lines = (f"{weight:6.2f} {score:10.4g}  {name}" for weight, score, name in rows)
        return "\n".join(["weight      error  learner", *lines])


@pytree
class Blend(Learner):
    """The most accurate choice for a table: several unlike learners, weighted by their errors.

    Each learner is fitted once for each fold, without that fold's rows. The weights are chosen on
    the out-of-fold predictions, as in Caruana, Niculescu-Mizil, Crew and Ksikes, "Ensemble
    Selection from Libraries of Models" (2004). Gaps in x are filled as by `Impute`.

    Attributes:
        configs: Learners of a table. By default they are `Linear`, DBNs on raw and on binned
            inputs, and an RBF network.
        folds: How many folds.
        classes: The number of classes, labelled from zero, or None for regression.
        workers: The threads on a CPU; by default, as many as its cores and memory allow.

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> config = Blend([jdbn.Linear(), jdbn.RBF()], folds=3)
    >>> model, info = jdbn.fit(jax.random.key(0), x, np.sin(x), config)
    >>> info.weights.tolist(), round(float(jdbn.predict(model, 1.0)), 2)
    ([0.0, 1.0], 0.84)
    """

    configs: Sequence[Config] | None = None
    folds: int = static(8)
    classes: int | None = static(None)
    workers: int | None = static(None)

    takes_gaps = True

    def __post_init__(self) -> None:
        checks.count("folds", self.folds, least=2)
        if self.classes is not None:
            checks.count("classes", self.classes, least=2)
        if self.workers is not None:
            checks.count("workers", self.workers)
        if self.configs is None:
            return
        if not isinstance(self.configs, tuple | list) or not self.configs:
            raise ValueError(f"configs={self.configs!r}: give a list of one or more learners")
        learners = [as_learner(config, "a config") for config in self.configs]
        if not all(isinstance(learner.reader, TableReader) for learner in learners):
            raise ValueError("a blend takes a table: put it inside, as in jdbn.NARX(blend)")
        classes = {self.classes, *(learner.classes for learner in learners)} - {None}
        if len(classes) > 1:
            raise ValueError(f"classes is {min(classes)} and {max(classes)}: give one number")  # pyright: ignore[reportArgumentType]
        count = next(iter(classes), None)
        configs = tuple(
            config if learner.classes == count else with_settings(config, {"classes": count})
            for config, learner in zip(self.configs, learners, strict=True)
        )
        object.__setattr__(self, "configs", configs)
        object.__setattr__(self, "classes", count)

    @property
    def execution(self) -> Execution:
        """At least eager, so that members can run on threads."""
        return max([Execution.EAGER, *(learner.execution for learner in self._given)])

    @property
    def pads_rows(self) -> bool:
        """If every learner does."""
        return all(learner.pads_rows for learner in self._given)

    @property
    def loss(self) -> Loss | None:
        """That of the first learner, which then chooses the weights."""
        return self._given[0].loss if self._given else None

    @property
    def _given(self) -> list[Learner]:
        return [as_learner(config) for config in self.configs or ()]

    def fit(self, key: Array, data: Data) -> tuple[ImputedModel, BlendInfo]:
        if not data.y.size:
            raise ValueError("y is None: a blend needs targets")
        schema = data.schema
        filler, data, pool, folds, rows = _prepared(random.fold(key, 0), data, self.folds)
        default = portfolio(data.x.shape[1], rows, self.classes)
        configs = self.configs or tuple(default.values())
        names = tuple(default) if self.configs is None else tuple(map(repr, configs))
        fits = []
        for index, config in enumerate(configs):
            progress.tick("learners", jnp.asarray(index), len(configs))
            shared = random.fold(key, 1 + index), config, pool, folds
            execution = as_learner(config).execution
            with progress.hidden():
                fits.append(
                    fit_members(_member, self.folds, execution, *shared, workers=self.workers)
                )
        models, infos, predictions = zip(*fits, strict=True)
        model, ok, score, scores = _blended(models, infos, predictions, data, pool)
        info = BlendInfo(ok, score, names, model.weights.mean(1), scores, infos)
        return ImputedModel(model, filler, schema), info


@jax.jit(static_argnums=2)
def _prepared(key: Array, data: Data, count: int) -> tuple[Filler, Data, Data, Array, Array]:
    """The filler, the filled data, its rows to train on, each one's fold, and their number."""
    filler = Filler.fit(data)
    data = filler.filled(data)
    pool = replace(data, weights=data.refit_weights, validation=0 * data.validation).merged()

    def draw(fold: Array, folds: Array) -> Array:
        left = (pool.weights > 0) & (folds == 0)
        return jnp.where(
            pool.draw_rows(random.fold(key, fold), left, 1 / (count + 1 - fold)), fold, folds
        )

    folds = lax.fori_loop(1, count, draw, jnp.zeros(len(pool.weights), int))
    return filler, data, pool, folds, (pool.weights > 0).sum().astype(pool.x.dtype)


def _member(
    fold: int | Array, key: Array, config: Config, pool: Data, folds: Array
) -> tuple[Model, Info, Array]:
    """A fit without one fold, and its outputs on that fold, with zero in the other rows."""
    held = folds == fold
    model, info, _ = run_without(random.fold(key, fold), config, pool, held, VALIDATION)
    with jax.default_matmul_precision("highest"):
        return (
            model,
            info,
            jnp.where(held[:, None], _outputs(model, pool.x, pool.loss.categorical), 0),
        )


@jax.jit
def _blended(
    models: tuple[Members[Model], ...],
    infos: tuple[Members[Info], ...],
    predictions: tuple[Members[Array], ...],
    data: Data,
    pool: Data,
) -> tuple[BlendModel, Array, Array, Array]:
    """The model, whether it is sound, its score, and each learner's."""
    dtype, classifies, used = pool.x.dtype, pool.loss.categorical, pool.weights > 0
    each = jnp.stack([sum(group.sum(0) for group in folds.groups) for folds in predictions])
    each = jnp.where(used[:, None], each, 0).astype(dtype)
    sound = jnp.stack([info.ok.all() for info in infos]) & jnp.isfinite(each).all((1, 2))
    each = jnp.where(sound[:, None, None], each, jnp.nan)
    inputs, targets = scaling.standard(pool.x, used), target_scaler(pool)

    with jax.default_matmul_precision("highest"):
        scaled = (each, pool.y) if targets is None else map(targets.apply, (each, pool.y))
        weights = _chosen(*scaled, pool.weights, pool.loss.base)
        mixed = _weighted(each, weights)
        design = _design(
            inputs.apply(pool.x), mixed[:, :0] if targets is None else targets.apply(mixed)
        )
        place, intervals = Leverage.of(design, pool.weights, 1.0), None
        if targets is not None:
            counted = capped_weights(pool.weights)
            intervals = Intervals.of(place.whitened(design), pool.y - mixed, counted, used)

        parts = tuple(
            EnsembleModel(members, info.ok.astype(dtype), data.schema, classifies)
            for members, info in zip(models, infos, strict=True)
        )
        ok = data.ok & sound.any()
        weights = jnp.where(ok, weights, jnp.nan)
        model = BlendModel(parts, weights, data.schema, inputs, targets, place, intervals)
        score = pool.error(mixed) if data.validation_fraction is not None else data.score(model)
    scores = jnp.where(sound, jax.vmap(pool.error)(each), jnp.inf)
    return model, ok, jnp.where(ok, score, jnp.inf), scores


def _chosen(each: Array, y: Array, weights: Array, loss: Loss) -> Array:
    """Weights for `each`, (learners, rows, outputs), by adding the most helpful one in each round.

    A learner whose predictions are NaN gets none.
    """

    def deviances(outputs: Array) -> Array:
        return loss.deviances(jnp.log(outputs + _LEAST_CHANCE) if loss.categorical else outputs, y)

    # A row that most learners miss by far is an outlier, and must not choose among them.
    robust = ScaledLoss(loss, max_outliers=outliers.allowed((weights > 0).sum()))
    weights = robust.without_outliers(jnp.nanmedian(deviances(each).sum(-1), 0), weights)

    def add(done: Array, counts: Array) -> Array:
        means = (_weighted(each, counts) + each) / (done + 1).astype(each.dtype)
        losses = jax.vmap(average, (0, None))(deviances(means), weights)
        best = jnp.where(jnp.isnan(losses), jnp.inf, losses).argmin(0)
        return counts + (jnp.arange(len(each))[:, None] == best)

    none = jnp.zeros((len(each), 1 if loss.categorical else y.shape[1]), each.dtype)
    return lax.fori_loop(0, _ROUNDS, add, none) / _ROUNDS


def _weighted(each: Array, weights: Array) -> Array:
    """The weighted sum over the learners. One with no weight may hold NaN."""
    return jnp.where(weights[:, None] == 0, 0, weights[:, None] * each).sum(0)


def _outputs(model: Model, x: Array, classifies: bool) -> Array:
    return model.predict_proba(x) if classifies else model.predict_table(x)


def _design(inputs: Array, predictions: Array) -> Array:
    """The features of `leverage`. With the inputs' sizes, noise may grow toward both ends."""
    return leverage.narrow(jnp.hstack([inputs, jnp.abs(inputs), predictions]))
