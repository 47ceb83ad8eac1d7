"""The mean of several fits of any learner."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import parallel, random
from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.numerics import average, deviation
from jdbn.core.tree import pytree, static
from jdbn.core.types import Scalar
from jdbn.data.dataset import Data
from jdbn.data.reader import Reader
from jdbn.data.schema import Schema
from jdbn.dbn.config import DBN
from jdbn.learners.learner import Config, Execution
from jdbn.learners.model import Model, with_schema
from jdbn.learners.network_model import labels
from jdbn.learners.running import run
from jdbn.learners.wrapper import Wrapper
from jdbn.parallel import Members


@pytree
class EnsembleModel(Model):
    """The mean of several models.

    Attributes:
        members: The models.
        votes: Each one's weight: one, or zero if its fit failed.
        schema: The shape and names of the training data.
        classifies: Whether it averages probabilities.
        interquartile: Whether the mean leaves out the highest and the lowest quarter of the
            predictions. No member may then have failed.
    """

    members: Members[Model]
    votes: Array
    schema: Schema
    classifies: bool = static()
    interquartile: bool = static(False)

    def combined(self, each: Array) -> Array:
        """The members' predictions, (members, ...), as one."""
        if not self.interquartile:
            return average(each, self.votes)
        dropped = len(each) // 4
        middle = jnp.sort(each, 0)[dropped : len(each) - dropped].mean(0)
        return jnp.where(jnp.isnan(each).any(0), jnp.nan, middle)

    def predict(self, x: Array) -> Array:
        """The members' mean, or the label with the highest mean probability."""
        if self.classifies:
            return self.schema.shaped(labels(self.predict_proba(x)))
        return self.combined(self._predictions(x))

    def predict_proba(self, x: Array) -> Array:
        """The members' mean probability for each class."""
        return average(self._probabilities(x), self.votes)

    def predict_std(self, x: Array) -> Array:
        """The members' standard deviation; of their probabilities, for classes."""
        each = self._probabilities(x) if self.classifies else self._predictions(x)
        return deviation(each - average(each, self.votes), self.votes)

    def half_width(self, x: Array, level: Scalar) -> Array:
        """The members' mean. Their mean prediction errs less than they do, so it is cautious."""
        return average(
            parallel.each(lambda one: one.half_width(x, level), self.members), self.votes
        )

    def clipped(self, y: Array) -> Array:
        first = self.members.groups[0]  # bounds are static, and the same for every member
        return first.clipped(y) if isinstance(first, Model) else y

    def novelty(self, x: Array) -> Array:
        return average(parallel.each(lambda one: one.novelty(x), self.members), self.votes)

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        update = partial(lax.map, lambda one: one.updated(x, y, memory))
        return replace(self, members=Members(tuple(map(update, self.members.groups))))

    def migrated(self) -> Self:
        """Format 1 holds a batch or a tuple, and a plug-in's models without their schema."""
        groups = Members.of(self.members).groups
        return replace(self, members=Members(tuple(with_schema(g, self.schema) for g in groups)))

    def _predictions(self, x: Array) -> Array:
        return parallel.each(lambda member: member.predict(x), self.members)

    def _probabilities(self, x: Array) -> Array:
        return parallel.each(lambda member: member.predict_proba(x), self.members)


@pytree
class EnsembleInfo(Info):
    """How an ensemble's fits went.

    Attributes:
        ok: Whether any member's fit succeeded.
        score: The ensemble's error on validation rows that you named. With a fraction, each member
            holds out rows that the others train on, so it is the mean of the members' own scores.
        members: The members' infos.
    """

    members: Members[Info]

    def migrated(self) -> Self:
        """Format 1 holds a batch or a tuple."""
        return replace(self, members=Members.of(self.members))


@pytree
class Ensemble(Wrapper):
    """Several fits of one learner, each with its own key, validation split and row weights.

    The weights are those of Rubin, "The Bayesian Bootstrap" (1981), so members differ even where
    the learner has no randomness of its own, as when each is the linear model.

    Attributes:
        config: Any learner.
        members: How many fits.
        workers: The threads on a CPU; by default, as many as its cores and memory allow.

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, info = jdbn.fit(jax.random.key(0), x, np.sin(x), Ensemble(jdbn.RBF(), members=3))
    >>> info.members.ok.tolist(), round(float(jdbn.predict(model, 1.0)), 2)
    ([True, True, True], 0.84)
    """

    config: Config = DBN()
    members: int = static(8)
    workers: int | None = static(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("members", self.members)
        if self.workers is not None:
            checks.count("workers", self.workers)

    @property
    def execution(self) -> Execution:
        """At least eager, so that members can run on threads."""
        return max(Execution.EAGER, self.inner.execution)

    @property
    def pads_rows(self) -> bool:
        """As its members do."""
        return self.inner.pads_rows

    @property
    def takes_gaps(self) -> bool:
        """As its members do."""
        return self.inner.takes_gaps

    @property
    def reader(self) -> Reader:
        """The members' reader, so that they can be models of a series."""
        return self.inner.reader

    def fit(self, key: Array, data: Data) -> tuple[EnsembleModel, EnsembleInfo]:
        return self.resume(key, data, None)

    def resume(
        self, key: Array, data: Data, init: Model | None
    ) -> tuple[EnsembleModel, EnsembleInfo]:
        """`init` is an ensemble, or one model for all members to start from."""
        if isinstance(init, EnsembleModel) and len(init.votes) != self.members:
            raise ValueError(f"members={self.members}, but init has {len(init.votes)}")
        shared = key, replace(self, workers=None), data, init
        models, infos = fit_members(
            _member, self.members, self.execution, *shared, workers=self.workers
        )
        model = EnsembleModel(
            models, infos.ok.astype(data.x.dtype), data.schema, bool(self.classes)
        )
        ok, score = _verdict(model, infos.score, data)
        return model, EnsembleInfo(ok, score, infos)


def fit_members(
    fit: Callable[..., tuple[object, ...]],
    count: int,
    execution: Execution,
    *shared: object,
    workers: int | None = None,
) -> tuple[Members[Any], ...]:
    """Each result of `fit(index, *shared)`: at once, or in turn if it needs the host."""
    if execution == Execution.HOST:
        results = zip(*(fit(index, *shared) for index in range(count)), strict=True)
    else:
        results = parallel.map(fit, jnp.arange(count), *shared, workers=workers)
    return tuple(map(Members.of, results))


def _member(
    index: int | Array, key: Array, ensemble: Ensemble, data: Data, init: Model | None
) -> tuple[Model, Info]:
    init = init.members[index] if isinstance(init, EnsembleModel) else init
    data = _resampled(key, data, index, ensemble.members)
    return run(random.fold(key, index), ensemble.config, data, init, resplit=True)


def _resampled(key: Array, data: Data, index: int | Array, members: int) -> Data:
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
    """The ensemble's `ok` and `score`."""
    ok = model.votes.any()
    score = data.score(model) if data.validation_fraction is None else average(scores, model.votes)
    return ok, jnp.where(ok, score, jnp.inf)
