"""What every search shares: its bounds and budget, and how it runs on networks or a function."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from jdbn import random
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree, static
from jdbn.data import convert
from jdbn.data.dataset import Data
from jdbn.dbn.config import DBN
from jdbn.learners.network_model import Model
from jdbn.search.scoring import Trainer, table
from jdbn.search.trials import Bounds, Measure, Structure, Trials


@pytree
class SearchInfo:
    """Every candidate of a search, in the order of trial, and its choice.

    Attributes:
        ok: Whether any candidate was sound.
        score: The returned model's validation error, or the objective's value at `hidden`.
        structures: The candidates' widths, (candidates, most layers); zero for an absent layer.
        scores: Their errors on the ranking rows; infinite where one failed.
        reconstruction: Their top RBMs' reconstruction errors; NaN with no pre-training.
        hidden: The chosen widths; empty if every candidate failed.
        final: The returned model's own `DBNInfo`.
    """

    ok: Any
    score: Any
    structures: Any
    scores: Any
    reconstruction: Any
    hidden: Structure = static()
    final: Any = None

    @property
    def candidates(self) -> dict[Structure, float]:
        """The score of each structure."""
        rows, scores = np.asarray(self.structures).tolist(), np.asarray(self.scores).tolist()
        return {tuple(filter(None, row)): score for row, score in zip(rows, scores, strict=True)}


@pytree
class Search:
    """The base of the searches. Each is a learner that returns an ordinary, unpadded model.

    Attributes:
        config: The `DBN` whose `hidden` is to be chosen.
        width: The least and the most units in a layer. Every candidate is padded to the most.
        depth: The least and the most hidden layers.
        budget: The most structures to try.
        seeds: Fits of each structure, whose errors are averaged.
        finalists: This many of the best structures are refitted on all the rows, and the one with
            the least validation error is kept. Rows that you name are never trained on, so with
            those the best candidate is returned as it is.
        progress: Whether to show a bar; by default, on a terminal.
    """

    config: Any = DBN()
    width: Bounds = static((4, 32))
    depth: Bounds = static((1, 3))
    budget: int = static(100)
    seeds: int = static(1)
    finalists: int = static(4)
    progress: bool | None = static(None)

    host = True

    def __post_init__(self) -> None:
        if not isinstance(self.config, DBN) or self.config.widths is not None:
            raise ValueError(
                f"config={self.config!r}: give one jdbn.DBN(...). Other wrappers go around the "
                "search, as in jdbn.NARX(search)"
            )
        for name in ("width", "depth"):
            object.__setattr__(self, name, _bounds(name, getattr(self, name)))
        for name in ("budget", "seeds", "finalists"):
            checks.count(name, getattr(self, name))

    @property
    def classes(self) -> int | None:
        """The network's number of classes."""
        return self.config.classes

    def explore(self, rng: np.random.Generator, trials: Trials) -> Iterable[Structure] | None:
        """Try structures, and return those that may win, or None if any of them may."""
        raise ValueError("Search is only a base: use one such as jdbn.search.Annealing()")

    def fit(self, key: Array, data: Data) -> tuple[Model, SearchInfo]:
        """The learner's method. Users call `jdbn.fit`."""
        most = self.width[1], self.depth[1]
        trainer = Trainer(random.fold(key, 1), self.config, data, *most, self.seeds)
        ranked, info = _run(key, self, trainer)
        fit = trainer.chosen(ranked[: self.finalists])
        model, final = fit.unpadded()
        hidden, score = fit.structure if ranked else (), np.asarray(fit.error, data.x.dtype)
        return model, replace(info, hidden=hidden, score=score, final=final)


@standard_promotion
def minimise(key: Array, objective: Callable[[Structure], Any], search: Search) -> SearchInfo:
    """Run a search on a function of the widths, with no networks.

    `objective(hidden)` gives a score, or a score and a reconstruction error for the depth rules.
    A score that is not finite is a failure. If all are, `FitError` is raised.

    >>> from jdbn.search import Annealing
    >>> search = Annealing(width=(1, 16), depth=2)
    >>> minimise(jax.random.key(0), lambda h: abs(h[0] - 7) + abs(h[1] - 3), search).hidden
    (7, 3)
    """
    checks.key(key)
    checks.plug_in("search", search, "explore")

    def measure(structures: list[Structure]) -> np.ndarray:
        return np.array([_measures(objective(structure)) for structure in structures])

    _, info = _run(key, search, measure)
    checks.require_ok(info, "the objective was not finite for any structure: check the bounds")
    return info


def _run(key: Array, search: Search, measure: Measure) -> tuple[list[Structure], SearchInfo]:
    """The sound structures that may win, best first, and the info of the first."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(random.fold(key, 0))))
    disable = None if search.progress is None else not search.progress
    with tqdm(total=search.budget, unit="structure", disable=disable) as bar:

        def counted(structures: list[Structure]) -> np.ndarray:
            measures = measure(structures)
            bar.update(len(structures))
            return measures

        trials = Trials(counted, search.width, search.depth, search.budget)
        eligible = search.explore(rng, trials)
        bar.total = bar.n  # a search may end before its budget does
    if not trials.scores:
        raise ValueError(f"{type(search).__name__} tried no structure within its bounds")
    ranked = trials.ranked(eligible or ()) or trials.ranked(trials.scores)
    hidden = ranked[0] if ranked else ()
    structures = table(list(trials.scores), search.depth[1])
    scores, errors = (np.array(list(d.values())) for d in (trials.scores, trials.reconstruction))
    score = np.float64(trials.scores.get(hidden, np.inf))
    return ranked, SearchInfo(np.bool_(bool(ranked)), score, structures, scores, errors, hidden)


def _measures(value: Any) -> np.ndarray:
    values = np.ravel(convert.numeric("the objective's value", value))
    if len(values) not in (1, 2):
        raise ValueError(
            f"the objective gave {len(values)} numbers: give a score, or (score, reconstruction)"
        )
    return np.append(values, np.nan)[:2]


def _bounds(name: str, value: Any) -> Bounds:
    """A pair of whole numbers; one number is both."""
    pair = np.atleast_1d(value)
    if pair.shape not in ((1,), (2,)) or pair.dtype.kind not in "iu" or not 0 < pair[0] <= pair[-1]:
        raise ValueError(f"{name}={value!r}: give (least, most), whole numbers from 1 upward")
    return int(pair[0]), int(pair[-1])
