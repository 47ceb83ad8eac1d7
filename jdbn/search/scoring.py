"""The objective of a structure search: a DBN's error on rows that it never saw."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import parallel, random
from jdbn.core import checks
from jdbn.core.tree import take
from jdbn.data.dataset import VALIDATION, Data
from jdbn.dbn.config import DBN, DBNInfo
from jdbn.learners import learner
from jdbn.learners.network_model import Model
from jdbn.many.stacking import trim
from jdbn.search.trials import Structure

_DEEPEST = 32  # compilation grows with the depth


class Fit(NamedTuple):
    """One trained network, still padded, and the error that it is judged by."""

    structure: Structure
    model: Model
    info: DBNInfo
    error: float

    def unpadded(self) -> tuple[Model, DBNInfo]:
        """The ordinary model and its info."""
        info = replace(self.info, pretrain=self.info.pretrain[: len(self.structure)])
        return jax.device_put((trim(self.model), info))


class Trainer:
    """Fits `config` at any structure within `depth` layers of `width`, with one compilation.

    Candidates are ranked on the validation rows of `data`, and split their own stopping rows off
    the rest. Seed j has the same key for every structure.
    """

    def __init__(
        self, key: Array, config: DBN, data: Data, width: int, depth: int, seeds: int
    ) -> None:
        _require_fit(data, width, depth)
        self._depth, self._named = (
            depth,
            data.validation_fraction is None and bool(data.validation.any()),
        )
        self._share = (
            VALIDATION if data.validation_fraction is None else float(data.validation_fraction)
        )
        ranking = _ranking_rows(random.fold(key, 0), data)
        # The second set of held rows is empty, so that a refit runs the candidates' program.
        held = np.stack([ranking, 0 * ranking])
        padded = replace(config, hidden=(width,) * depth)
        self._shared = (
            padded,
            replace(data, weights=data.refit_weights, validation_fraction=self._share),
            held,
        )
        keys = (random.fold(key, 1 + seed) for seed in range(seeds))
        self._words = np.stack([jax.random.key_data(key) for key in keys])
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
        """The fit to return, from the best structures in order. With none, a failed fit."""
        if not finalists:
            failed = next(iter(self._fits.values()))
            spoiled = failed.model.nan_unless(jnp.array(False))
            return failed._replace(model=spoiled, error=np.inf)
        if self._named:
            return self._fits[finalists[0]]
        # With no stopping rows a refit's score is its training error, which must not choose.
        refits = self._run(finalists if self._share else finalists[:1], 1, refit=True)
        best = min(refits, key=lambda fit: fit.error)
        return best if np.isfinite(best.error) else self._fits[finalists[0]]

    def _run(self, structures: list[Structure], seeds: int, refit: bool) -> list[Fit]:
        each = [structure for structure in structures for _ in range(seeds)]
        words = np.tile(self._words[:seeds], (len(structures), 1))
        members = table(each, self._depth), words, np.full(len(each), refit, np.int32)
        if self._runner is None:
            self._runner = parallel.Runner(_fit, members, self._shared)
        self._runner.load(members)
        results = [take(c, n) for c in self._runner.chunks() for n in range(len(c[-1]))]
        return [
            Fit(structure, model, info, float(info.score if refit else error))
            for structure, (model, info, error) in zip(each, results, strict=True)
        ]


def table(structures: list[Structure], depth: int) -> np.ndarray:
    """The widths as (structures, depth), with zero for an absent layer."""
    rows = [structure + (0,) * (depth - len(structure)) for structure in structures]
    return np.array(rows, np.int32).reshape(-1, depth)


def _fit(member: tuple[Array, Array, Array], config: DBN, data: Data, held: Array) -> Any:
    widths, words, refit = member
    key = jax.random.wrap_key_data(words, impl=random.IMPL)
    return learner.run_without(
        key, replace(config, widths=widths), data, held[refit], data.validation_fraction
    )


def _reconstruction(fit: Fit) -> float:
    rbms = fit.info.pretrain
    return float(rbms[len(fit.structure) - 1].score) if rbms else np.nan


def _ranking_rows(key: Array, data: Data) -> np.ndarray:
    """The weights of the validation rows. If there are none, some are drawn for ranking alone."""
    if not data.validation.any():
        data = learner.ready(key, replace(data, validation_fraction=VALIDATION))
    if not data.validation.any():
        rows = np.count_nonzero(data.weights)
        raise ValueError(f"{rows} rows are too few to rank structures on: fit the DBN itself")
    return np.asarray(data.validation)


def _require_fit(data: Data, width: int, depth: int) -> None:
    if not data.y.size:
        raise ValueError("y is None: a search needs targets to rank structures by")
    if depth > _DEEPEST:
        raise ValueError(f"depth allows {depth} layers, and the limit is {_DEEPEST}: lower it")
    numbers = width * max(*data.x.shape, width * (depth - 1))
    checks.size(f"padding each candidate to {depth} layers of {width}", numbers, "lower width")
