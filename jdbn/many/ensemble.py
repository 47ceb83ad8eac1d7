"""The mean of several fits of any learner."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import parallel, random
from jdbn.core import checks
from jdbn.core.numerics import average, deviation
from jdbn.core.tree import pytree, static
from jdbn.data.dataset import Data
from jdbn.data.schema import Schema
from jdbn.dbn.config import DBN
from jdbn.learners import learner
from jdbn.learners.network_model import labels
from jdbn.learners.wrapper import Wrapper


@pytree
class EnsembleModel:
    """`members` is a batch of models, or a tuple if a host learner gave them different shapes.

    `votes` is one for each sound member, and zero for each that failed.
    """

    members: Any
    votes: Array
    schema: Schema
    classifies: bool = static()

    def predict(self, x: Array) -> Array:
        """The members' mean, or the label with the highest mean probability."""
        if self.classifies:
            return self.schema.shaped(labels(self.predict_proba(x)))
        return average(self._predictions(x), self.votes)

    def predict_proba(self, x: Array) -> Array:
        """The members' mean probability for each class."""
        return average(self._probabilities(x), self.votes)

    def predict_std(self, x: Array) -> Array:
        """The members' standard deviation; of their probabilities, for classes."""
        each = self._probabilities(x) if self.classifies else self._predictions(x)
        return deviation(each - average(each, self.votes), self.votes)

    def _predictions(self, x: Array) -> Array:
        return parallel.each(lambda member: self.schema.predictions(member, x), self.members)

    def _probabilities(self, x: Array) -> Array:
        return parallel.each(lambda member: member.predict_proba(x), self.members)


@pytree
class EnsembleInfo:
    """`ok` is whether any member is sound, and `members` holds their infos.

    `score` is the ensemble's error on validation rows that you named. With a fraction, each member
    holds out rows that the others train on, so it is the mean of the members' own scores.
    """

    ok: Array
    score: Array
    members: Any


@pytree
class Ensemble(Wrapper):
    """Several fits of one learner, each with its own key, validation split and row weights.

    The weights are a Bayesian bootstrap, so that members differ even where the learner has no
    randomness of its own, as when each is the linear model.

    Attributes:
        config: Any learner.
        members: How many fits.
        workers: The threads on a CPU; by default, as many as its cores and memory allow.
    """

    config: Any = DBN()
    members: int = static(8)
    workers: int | None = static(None)

    def __post_init__(self) -> None:
        checks.plug_in("config", self.config, "fit")
        checks.count("members", self.members)
        if self.workers is not None:
            checks.count("workers", self.workers)

    @property
    def eager(self) -> bool:
        """Always, so that members can run on threads."""
        return True

    @property
    def reader(self) -> Any:
        """What reads the members' data."""
        return learner.reader(self.config)

    def fit(self, key: Array, data: Data, init: Any = None) -> tuple[EnsembleModel, EnsembleInfo]:
        """The learner's method. `init` is an ensemble, or one model for all members to start at."""
        if isinstance(init, EnsembleModel) and len(init.votes) != self.members:
            raise ValueError(f"members={self.members}, but init has {len(init.votes)}")
        shared = key, replace(self, workers=None), data, init
        fits = fit_members(_member, self.members, self.host, *shared, workers=self.workers)
        models, infos, ok, scores = fits
        model = EnsembleModel(models, ok.astype(data.x.dtype), data.schema, bool(self.classes))
        sound, score = _verdict(model, scores, data)
        return model, EnsembleInfo(sound, score, infos)


def fit_members(
    fit: Any, count: int, host: bool, *shared: Any, workers: int | None = None
) -> tuple[Any, Any, Array, Array]:
    """The models, infos, `ok`s and scores of `fit(index, *shared)`: tuples of them, on the host."""
    if not host:
        models, infos = parallel.map(fit, jnp.arange(count), *shared, workers=workers)
        return models, infos, infos.ok, infos.score
    models, infos = zip(*(fit(index, *shared) for index in range(count)), strict=True)
    return models, infos, jnp.array([i.ok for i in infos]), jnp.array([i.score for i in infos])


def _member(index: Any, key: Array, ensemble: Ensemble, data: Data, init: Any) -> tuple[Any, Any]:
    if isinstance(init, EnsembleModel):
        init = parallel.member(init.members, index)
    config, data = ensemble.config, _resampled(key, data, index, ensemble.members)
    return learner.run(random.fold(key, index), config, data, *learner.starts(config, init))


def _resampled(key: Array, data: Data, index: Any, members: int) -> Data:
    """`data` with random weights on the rows that may be trained on.

    Each row's factors average one over the members, so their mean keeps the accuracy of one fit.
    """
    shape = len(data.weights), members
    draws = -jnp.log(random.uniform(random.fold(key, members), shape, data.weights.dtype))
    factors = draws[:, index] / draws.mean(1)
    validation = data.validation if data.validation_fraction is None else data.validation * factors
    return replace(data, weights=data.weights * factors, validation=validation)


@jax.jit
def _verdict(model: EnsembleModel, scores: Array, data: Data) -> tuple[Array, Array]:
    ok = model.votes.any()
    score = data.score(model) if data.validation_fraction is None else average(scores, model.votes)
    return ok, jnp.where(ok, score, jnp.inf)
