"""The objective of a structure search: a learner's error on rows that it never saw."""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import parallel, random
from jdbn.core import checks, compiling
from jdbn.core.info import Info
from jdbn.core.tree import take
from jdbn.core.types import Values
from jdbn.data.dataset import VALIDATION, Data
from jdbn.learners import running
from jdbn.learners.learner import Execution, Learner
from jdbn.learners.model import Model
from jdbn.many.stacking import is_pretraining, joined, stack, trim_fit
from jdbn.search.trials import Bounds, Structure

_DEEPEST = 32  # compilation grows with the depth


class Fit(NamedTuple):
    """One trained model, and the error that it is ranked by."""

    structure: Structure
    model: Model
    info: Info
    error: float

    def unpadded(self) -> Self:
        """The fit with an ordinary model, and no info of absent layers."""
        model, info = trim_fit(self.model, self.info, len(self.structure))
        return self._replace(model=model, info=info)


class Trainer:
    """Fits a learner at any structure within the bounds: with one compilation, if it can be padded.

    Candidates are ranked on the validation rows of `data`, and split their own stopping rows off
    the rest. Seed j has the same key for every structure.
    """

    def __init__(
        self, key: Array, learner: Learner, data: Data, width: Bounds, depth: Bounds, seeds: int
    ) -> None:
        _require_fit(data, width[1], depth[1])
        fraction = data.validation_fraction
        self._named = fraction is None and bool(data.validation.any())
        self._fraction = VALIDATION if fraction is None else float(fraction)
        ranking = _ranking_rows(random.fold(key, 0), data)
        # The second set of held rows is empty, so that a refit runs the candidates' program.
        held = np.stack([ranking, 0 * ranking])
        data = replace(data, weights=data.refit_weights, validation_fraction=self._fraction)
        self._learner, self._shared = learner, (data, held)
        # Every generation is stacked with both extremes, and so is padded alike.
        self._extremes = [learner.with_hidden((w,) * d) for w, d in zip(width, depth, strict=True)]
        self._stacks = learner.execution != Execution.HOST and joined(*self._extremes) is not None
        keys = (random.fold(key, 1 + seed) for seed in range(seeds))
        self._words = np.stack([jax.random.key_data(key) for key in keys])
        self._options = compiling.options_for(data.x)
        self._runner: parallel.Runner | None = None
        self._fits: dict[Structure, Fit] = {}

    def __call__(self, structures: list[Structure]) -> np.ndarray:
        """Each structure's error and its top RBM's reconstruction error: means over the seeds."""
        seeds, measures = len(self._words), []
        fits = self._run(structures, seeds, refit=False)
        for index, structure in enumerate(structures):
            own = fits[index * seeds : (index + 1) * seeds]
            self._fits[structure] = min(own, key=lambda fit: fit.error)
            measures.append(np.mean([(fit.error, _reconstruction(fit)) for fit in own], 0))
        return np.array(measures)

    def chosen(self, finalists: list[Structure]) -> Fit:
        """The fit to return, from the best structures in order. With none, it predicts NaN."""
        if not finalists:
            failed = next(iter(self._fits.values())).unpadded()
            return failed._replace(model=jax.tree.map(_as_nan, failed.model), error=np.inf)
        if self._named:
            return self._fits[finalists[0]].unpadded()
        # With no stopping rows a refit's score is its training error, which must not choose.
        refits = self._run(finalists if self._fraction else finalists[:1], 1, refit=True)
        best = min(refits, key=lambda fit: fit.error)
        return (best if np.isfinite(best.error) else self._fits[finalists[0]]).unpadded()

    def _run(self, structures: list[Structure], seeds: int, refit: bool) -> list[Fit]:
        configs = [self._learner.with_hidden(structure) for structure in structures]
        which, seed = np.divmod(np.arange(len(configs) * seeds), seeds)
        words, refits = self._words[seed], np.full(len(which), refit, np.int32)
        if self._stacks:
            batch = take(jax.device_get(stack([*configs, *self._extremes])), which)
            self._runner = self._runner or parallel.Runner(
                _fit, (batch, words, refits), self._shared, options=self._options
            )
            self._runner.load((batch, words, refits))
            results = [take(c, n) for c in self._runner.chunks() for n in range(len(c[-1]))]
        else:
            members = zip((configs[index] for index in which), words, refits.tolist(), strict=True)
            results = [_fit(member, *self._shared) for member in members]
        return [
            Fit(structures[index], model, info, float(info.score if refit else error))
            for index, (model, info, error) in zip(which, results, strict=True)
        ]


def table(structures: list[Structure], depth: int) -> np.ndarray:
    """The widths as (structures, depth), with zero for an absent layer."""
    rows = [structure + (0,) * (depth - len(structure)) for structure in structures]
    return np.array(rows, np.int32).reshape(-1, depth)


def _fit(member: tuple[Learner, Array, int], data: Data, held: Values) -> tuple[Model, Info, Array]:
    config, words, refit = member
    key = jax.random.wrap_key_data(words, impl=random.IMPL)
    return running.run_without(
        key, config, data, jnp.asarray(held[refit]), data.validation_fraction
    )


def _reconstruction(fit: Fit) -> float:
    """The top RBM's reconstruction error, averaged over any members, or NaN if there is no RBM."""
    stacks = filter(is_pretraining, jax.tree.leaves(fit.info, is_pretraining))
    errors = [np.mean(layers[len(fit.structure) - 1].score) for layers in stacks]
    return float(np.mean(errors)) if errors else np.nan


def _as_nan(leaf: Array) -> Array:
    return leaf * np.nan if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf


def _ranking_rows(key: Array, data: Data) -> np.ndarray:
    """The weights of the validation rows. If there are none, some are drawn for ranking alone."""
    if not data.validation.any():
        data = running.split(key, replace(data, validation_fraction=VALIDATION))
    if not data.validation.any():
        rows = np.count_nonzero(data.weights)
        raise ValueError(f"{rows} rows are too few to rank structures on: fit the learner itself")
    return np.asarray(data.validation)


def _require_fit(data: Data, width: int, depth: int) -> None:
    if not data.y.size:
        raise ValueError("y is None: a search needs targets to rank structures by")
    if depth > _DEEPEST:
        raise ValueError(f"depth allows {depth} layers, and the limit is {_DEEPEST}: lower it")
    numbers = width * max(*data.x.shape, width * (depth - 1))
    checks.size(f"padding each candidate to {depth} layers of {width}", numbers, "lower width")
