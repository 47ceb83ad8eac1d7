"""`Blend`: unlike learners, each fitted on folds, and weighted by their out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, progress
from jdbn.core.info import Info
from jdbn.core.numerics import average, capped_weights
from jdbn.core.tree import pytree, static
from jdbn.data import outliers, scaling
from jdbn.data.dataset import VALIDATION, Data
from jdbn.data.gaps import Filler
from jdbn.data.losses import Loss
from jdbn.data.reader import TableReader
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.impute import ImputedModel
from jdbn.learners.inputs import input_box
from jdbn.learners.intervals import Intervals
from jdbn.learners.learner import Config, Execution, Learner, as_learner
from jdbn.learners.leverage import Leverage
from jdbn.learners.model import Model
from jdbn.learners.network_model import target_scaler
from jdbn.learners.running import run_without
from jdbn.learners.wrapper import with_settings
from jdbn.many.blends.model import BlendModel, design_of, outputs_of, weighted
from jdbn.many.blends.portfolio import portfolio
from jdbn.many.ensemble import EnsembleModel, fit_members
from jdbn.parallel import Members

_ROUNDS = 50  # of the greedy choice, so that weights come in steps of 2 %
_LEAST_CHANCE = 1e-12  # of a class, so that its log is finite


@pytree
class BlendInfo(Info):
    """How a blend was made. Errors are the loss's score: RMSE in y's units, or error rates.

    Attributes:
        ok: Whether any learner's fits succeeded.
        score: The error on validation rows that you named, or else the out-of-fold error. That
            is of one fold's models for each row, so the mean of all folds usually does better.
        weights: Each one's weight, (learners,): its mean over the outputs.
        scores: Each one's out-of-fold error, or infinity if it failed.
        members: For each learner, its folds' infos.
        names: Each learner's summary.
    """

    weights: Array
    scores: Array
    members: tuple[Members[Info], ...]
    names: tuple[str, ...] = static()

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

    The default learners are:

    - `Linear`, for noisy or few rows.
    - A `DBN` with no gate, for smooth functions.
    - Two DBNs on 8 bins and on finer ones, tuned by `Backprop` to the end, for steps and kinks.
      Each fold's model overfits, and their mean does not.
    - A DBN on the finer bins, stopped early, for the same on noisy rows.
    - An `RBF` with 128 centres, or 384 for classes, for local structure.
    - For classes, 400 pre-trained units under `FrozenPLSR`, for images and other inputs that share
      a scale.

    The finer bins are 16 for each input, or up to 64 if there are under 8 inputs. A wide table gets
    256 in all, and none beyond 85 inputs. The first learner's `loss` chooses the weights, and
    classifiers average their probabilities. `model.model.parts` holds an ensemble for each learner.
    A blend of over 511 inputs has no `novelty`.

    Attributes:
        configs: Learners of a table, or None for those above.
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
        info = BlendInfo(ok, score, model.weights.mean(1), scores, infos, names)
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
            jnp.where(held[:, None], outputs_of(model, pool.x, pool.loss.categorical), 0),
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
        scaled, y = (each, pool.y) if targets is None else map(targets.apply, (each, pool.y))
        weights = _chosen(scaled, y, pool.weights, pool.loss.base)
        mixed = weighted(each, weights)
        design = design_of(
            inputs.apply(pool.x), mixed[:, :0] if targets is None else targets.apply(mixed)
        )
        inliers = pool.weights * input_box(pool, inputs.centre)[1]
        place, intervals = Leverage.of(design, inliers, 1.0), None
        if targets is not None:
            counted = capped_weights(inliers)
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
        means = (weighted(each, counts) + each) / (done + 1).astype(each.dtype)
        losses = jax.vmap(average, (0, None))(deviances(means), weights)
        best = jnp.where(jnp.isnan(losses), jnp.inf, losses).argmin(0)
        return counts + (jnp.arange(len(each))[:, None] == best)

    none = jnp.zeros((len(each), 1 if loss.categorical else y.shape[1]), each.dtype)
    return lax.fori_loop(0, _ROUNDS, add, none) / _ROUNDS
