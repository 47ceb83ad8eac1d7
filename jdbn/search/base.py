"""What every search shares: its bounds and budget, and how it runs on networks or a function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, SupportsFloat

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from jdbn import random
from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree, static
from jdbn.core.types import Values
from jdbn.data import convert
from jdbn.data.dataset import Data
from jdbn.dbn.config import DBN
from jdbn.learners.learner import Config, Execution
from jdbn.learners.model import Model
from jdbn.learners.wrapper import Wrapper
from jdbn.search.scoring import Trainer, table
from jdbn.search.trials import Bounds, Measure, Structure, Trials


@pytree
class SearchInfo(Info):
    """Every candidate of a search, in the order of trial, and its choice.

    Attributes:
        ok: Whether any candidate's fit succeeded.
        score: The returned model's validation error, or the objective's value at `hidden`.
        structures: The candidates' widths, (candidates, most layers); zero for an absent layer.
        scores: Their errors on the ranking rows; infinite where one failed.
        reconstruction: Their top RBMs' reconstruction errors; NaN with no pre-training.
        hidden: The chosen widths; empty if every candidate failed.
        final: The returned model's own info.

    >>> from jdbn.search import RandomSearch
    >>> info = minimise(jax.random.key(0), sum, RandomSearch(width=(1, 2), depth=1))
    >>> info.hidden, info.candidates
    ((1,), {(2,): 2.0, (1,): 1.0})
    """

    ok: Values | np.bool_
    score: Values | np.floating
    structures: Values
    scores: Values
    reconstruction: Values
    hidden: Structure = static()
    final: Info | None = None

    @property
    def candidates(self) -> dict[Structure, float]:
        """The score of each structure."""
        rows, scores = np.asarray(self.structures).tolist(), np.asarray(self.scores).tolist()
        return {tuple(filter(None, row)): score for row, score in zip(rows, scores, strict=True)}


@pytree
class Search(Wrapper):
    """The base of the searches. Each is a learner that returns an ordinary, unpadded model.

    No structure is scored twice. A candidate that fails scores infinity, and if all do, `fit`
    raises `FitError`. The finalists and the config's own structure meet on 8 new splits, or on as
    few as 4 if those hold out over 6,000 rows in all. The config's structure is kept unless another
    beats it by two standard errors, or it lies outside the bounds. With `validation=False`, a sixth
    of the rows ranks the candidates, and the winner is fitted on every row.

    Attributes:
        config: Any learner that has widths: a `DBN`, an `RBF`, or a wrapper around either.
        width: The least and the most units in a layer. Every candidate is padded to the most.
        depth: The least and the most hidden layers, as far as the learner can have them.
        budget: The most structures to try.
        seeds: Fits of each structure, whose errors are averaged.
        finalists: This many of the best structures meet the config's own on new splits, which is
            kept unless one is clearly better. The winner is fitted on all the rows. Rows that you
            name are never trained on, so with those the best candidate is returned as it is.
        progress: Whether to show a bar; by default, on a terminal.

    A search of your own is a subclass that defines `explore`:

    >>> import jdbn
    >>> @jdbn.pytree
    ... class Powers(Search):
    ...     def explore(self, rng, trials):
    ...         trials([(4,), (8,), (16,)])
    >>> minimise(jax.random.key(0), lambda hidden: abs(hidden[0] - 9), Powers()).hidden
    (8,)
    """

    config: Config = DBN()
    width: Bounds = static((4, 32))
    depth: Bounds = static((1, 3))
    budget: int = static(100)
    seeds: int = static(1)
    finalists: int = static(4)
    progress: bool | None = static(None)

    def __post_init__(self) -> None:
        if self.hidden is None:
            raise ValueError(
                f"config={self.config!r} has no widths to choose: give a learner that has `hidden` "
                "and `with_hidden`, such as jdbn.DBN()"
            )
        if self.inner.reader != self.reader:
            raise ValueError("a search takes a table: put it inside, as in jdbn.NARX(search)")
        object.__setattr__(self, "width", _bounds("width", self.width))
        least, most = _bounds("depth", self.depth)
        if self.max_depth is not None and least > self.max_depth:
            raise ValueError(
                f"depth={self.depth!r}, but config has at most {self.max_depth} layers"
            )
        object.__setattr__(self, "depth", (least, min(most, self.max_depth or most)))
        for name in ("budget", "seeds", "finalists"):
            checks.count(name, getattr(self, name))

    @property
    def execution(self) -> Execution:
        """On the host, since each generation depends on the scores of the last."""
        return Execution.HOST

    @property
    def start(self) -> Structure:
        """The widths of `config` itself, which the search tries first."""
        return self.hidden or ()

    @property
    def pads_rows(self) -> bool:
        """As its candidates do."""
        return self.inner.pads_rows

    @property
    def takes_gaps(self) -> bool:
        """As its candidates do."""
        return self.inner.takes_gaps

    def explore(self, rng: np.random.Generator, trials: Trials) -> Iterable[Structure] | None:
        """Try structures, and return those that may win, or None if any of them may."""
        raise ValueError("Search is only a base: use one such as jdbn.search.Annealing()")

    def fit(self, key: Array, data: Data) -> tuple[Model, SearchInfo]:
        trainer = Trainer(key, self.inner, data, self.width, self.depth, self.seeds)
        ranked, info = _run(key, self, trainer, self.start)
        fit = trainer.chosen(ranked[: self.finalists], self.start)
        model, final = fit.model, fit.info
        hidden, score = fit.structure if ranked else (), np.asarray(fit.error, data.x.dtype)
        return model, replace(info, hidden=hidden, score=score, final=final)


@standard_promotion
def minimise(
    key: Array, objective: Callable[[Structure], SupportsFloat | Sequence[float]], search: Search
) -> SearchInfo:
    """Run a search on a function of the widths, with no networks.

    Args:
        key: A JAX random key.
        objective: From the widths to a score, or to a score and a reconstruction error for the
            depth rules. A score that is not finite is a failure.
        search: Any search.

    Returns:
        Every candidate, and the choice.

    Raises:
        FitError: Every candidate failed.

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


def _run(
    key: Array, search: Search, measure: Measure, start: Structure = ()
) -> tuple[list[Structure], SearchInfo]:
    """The structures that succeeded and may win, best first, and the info of the first.

    A `start` within the bounds is scored even if the search passed it over.
    """
    rng = np.random.default_rng(np.asarray(jax.random.key_data(random.fold(key, 0))))
    disable = None if search.progress is None else not search.progress
    with tqdm(total=search.budget, unit="structure", disable=disable) as bar:

        def counted(structures: list[Structure]) -> np.ndarray:
            measures = measure(structures)
            bar.update(len(structures))
            return measures

        trials = Trials(counted, search.width, search.depth, search.budget)
        eligible = search.explore(rng, trials)
        if not trials.scores:
            raise ValueError(f"{type(search).__name__} tried no structure within its bounds")
        ranked = trials.ranked(eligible or ()) or trials.ranked(trials.scores)
        trials.include(start)
        bar.total = bar.n  # a search may end before its budget does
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


def _bounds(name: str, value: int | Bounds) -> Bounds:
    """A pair of whole numbers; one number is both."""
    pair = np.atleast_1d(value)
    if pair.shape not in ((1,), (2,)) or pair.dtype.kind not in "iu" or not 0 < pair[0] <= pair[-1]:
        raise ValueError(f"{name}={value!r}: give (least, most), whole numbers from 1 upward")
    return int(pair[0]), int(pair[-1])
