"""The objective of a structure search: a learner's error on rows that it never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import parallel, random
from jdbn.core import checks, compiling
from jdbn.core.info import Info
from jdbn.core.numerics import ceil_div
from jdbn.core.tree import select, take
from jdbn.core.types import Values
from jdbn.data.dataset import VALIDATION, Data
from jdbn.learners import running
from jdbn.learners.learner import Execution, Learner
from jdbn.learners.model import Model
from jdbn.many.stacking import is_pretraining, joined, stack, trim_fit
from jdbn.many.sweeps.paired import paired_test
from jdbn.search.trials import Bounds, Structure

_DEEPEST = 32  # compilation grows with the depth
# The finalists are tested again on new splits, until so many rows have been held out. On a noisy
# table, errors on fewer differ more by the split and the seed than by the structure.
_RETEST_ROWS, _SPLITS = 6000, (4, 8)
_FINAL = -1  # the last set of held rows. It is empty, so the final fit needs no program of its own
_CLEARLY = 2.0  # standard errors of the paired differences, by which the start must be beaten
_OFFSET = 0.1  # of the start's mean error, added before the log: a classifier may make no error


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
        ranking = _ranking_rows(random.fold(key, -2), data)
        needed = ceil_div(_RETEST_ROWS, int(np.count_nonzero(ranking)))
        self._splits = 0 if self._named else int(np.clip(needed, *_SPLITS))
        unsplit = replace(data, weights=data.refit_weights, validation=0 * ranking)
        retests = [_ranking_rows(random.fold(key, -3 - n), unsplit) for n in range(self._splits)]
        held = np.stack([ranking, *retests, 0 * ranking])
        self._learner, self._key, self._seeds = learner, key, seeds
        self._shared = replace(data, validation_fraction=self._fraction), held
        # Every generation is stacked with both extremes, and so is padded alike.
        self._extremes = [learner.with_hidden((w,) * d) for w, d in zip(width, depth, strict=True)]
        self._stacks = learner.execution != Execution.HOST and joined(*self._extremes) is not None
        self._options = compiling.options_for(data.x)
        self._runner: parallel.Runner | None = None
        self._fits: dict[Structure, Fit] = {}

    def __call__(self, structures: list[Structure]) -> np.ndarray:
        """Each structure's error and its top RBM's reconstruction error: means over the seeds."""
        seeds, measures = self._seeds, []
        fits = self._run(structures, self._keys(0, seeds), [0] * seeds)
        for index, structure in enumerate(structures):
            own = fits[index * seeds : (index + 1) * seeds]
            self._fits[structure] = min(own, key=lambda fit: fit.error)
            measures.append(np.mean([(fit.error, _reconstruction(fit)) for fit in own], 0))
        return np.array(measures)

    def chosen(self, finalists: list[Structure], start: Structure) -> Fit:
        """The fit to return, from the best structures in order. With none, it predicts NaN.

        The last fit has the search's own key and split. So if the `start` is kept, the model is the
        one that its learner would give alone, but for the rounding that padding changes.
        """
        if not finalists:
            failed = next(iter(self._fits.values())).unpadded()
            return failed._replace(model=jax.tree.map(_as_nan, failed.model), error=np.inf)
        if self._named:
            return self._fits[finalists[0]].unpadded()
        winner = self._retested(finalists, start)
        (final,) = self._run([winner], [self._key], [_FINAL])
        final = final._replace(error=float(final.info.score))
        return (
            final if final.info.ok and np.isfinite(final.error) else self._fits[winner]
        ).unpadded()

    def _retested(self, finalists: list[Structure], start: Structure) -> Structure:
        """The winner on new splits and seeds, where the luck that made a finalist does not last."""
        has_start = start in self._fits and np.isfinite(self._fits[start].error)
        compared = list(dict.fromkeys([start] * int(has_start) + finalists))
        if len(compared) == 1:
            return compared[0]
        splits = range(1, 1 + self._splits)
        fits = self._run(compared, self._keys(self._seeds, len(splits)), splits)
        errors = np.reshape([fit.error for fit in fits], (len(compared), -1))
        return compared[winner_of(errors) if has_start else errors.mean(1).argmin()]

    def _keys(self, first: int, count: int) -> list[Array]:
        return [random.fold(random.fold(self._key, -1), first + seed) for seed in range(count)]

    def _run(
        self, structures: list[Structure], keys: list[Array], held: Sequence[int]
    ) -> list[Fit]:
        """Each structure's fit with each key, without the set of held rows that goes with it."""
        configs = [self._learner.with_hidden(structure) for structure in structures]
        which, seed = np.divmod(np.arange(len(configs) * len(keys)), len(keys))
        words = np.stack([jax.random.key_data(key) for key in keys])[seed]
        sets = np.array(held, np.int32)[seed]
        if self._stacks:
            batch = take(jax.device_get(stack([*configs, *self._extremes])), which)
            self._runner = self._runner or parallel.Runner(
                _fit, (batch, words, sets), self._shared, options=self._options
            )
            self._runner.load((batch, words, sets))
            results = [take(c, n) for c in self._runner.chunks() for n in range(len(c[-1]))]
        else:
            members = zip((configs[index] for index in which), words, sets.tolist(), strict=True)
            results = [_fit(member, *self._shared) for member in members]
        return [
            Fit(structures[index], model, info, float(error))
            for index, (model, info, error) in zip(which, results, strict=True)
        ]


def table(structures: list[Structure], depth: int) -> np.ndarray:
    """The widths as (structures, depth), with zero for an absent layer."""
    rows = [structure + (0,) * (depth - len(structure)) for structure in structures]
    return np.array(rows, np.int32).reshape(-1, depth)


def winner_of(errors: np.ndarray) -> int:
    """The best row of (structures, splits) that clearly beats the first row, or else the first."""
    if not np.isfinite(errors[0]).all():
        return int(errors.mean(1).argmin())
    # On a log scale, one wild error cannot hide a steady lead.
    logs = np.log(errors + _OFFSET * errors[0].mean() + np.finfo(float).tiny)
    test = paired_test(logs[..., None], baseline=0)
    clear = test.difference < -_CLEARLY * test.standard_error
    return int(np.where(clear, errors.mean(1), np.inf).argmin())


def _fit(member: tuple[Learner, Array, int], data: Data, held: Values) -> tuple[Model, Info, Array]:
    config, words, index = member
    key, rows = jax.random.wrap_key_data(words, impl=random.IMPL), jnp.asarray(held[index])
    every = replace(data, weights=data.weights + data.validation)
    own = running.split(
        random.fold(key, -2), running.without(every, rows, data.validation_fraction)
    )
    weights, validation = select(
        index == _FINAL, (data.weights, data.validation), (own.weights, own.validation)
    )
    model, info = running.run(key, config, replace(data, weights=weights, validation=validation))
    return model, info, running.held_out_error(config, model, info, data, rows)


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
