"""What a sweep found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, cast

import jax
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.types import Table
from jdbn.data.dataset import Data
from jdbn.learners import running
from jdbn.learners.learner import Config, Execution, as_learner
from jdbn.learners.model import Model
from jdbn.many.stacking import trim
from jdbn.many.sweeps import columns, markup
from jdbn.many.sweeps.fits import Fits, Score
from jdbn.many.sweeps.paired import PairedTest, paired_test

type Metric = Table | Score | None
"""The result of `evaluate`, a function to score the held-out rows, or None for a sweep's own."""


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult:
    """Every member of a sweep. A config is picked by its position or by its name.

    Attributes:
        names: Each config's name: its dict key, or else a summary that shows every value in which
            the configs differ.
        configs: The configs, in the order given.
        fold_scores: (configs, seeds, folds); infinite where a member failed.
        keys: Each seed's key.
        held_out: (folds, rows), true for the rows that were held out and scored.
        compile_seconds: Time spent compiling.
        run_seconds: Time spent fitting and scoring.

    >>> import jdbn
    >>> x, configs = np.linspace(-3, 3, 200), {"few": jdbn.RBF(2), "many": jdbn.RBF(30)}
    >>> result = jdbn.sweep(jax.random.key(0), x, np.sin(x), configs, seeds=2)
    >>> result.scores.shape, result.model("few", seed=1)
    ((2, 2), Model(1-2-1))
    """

    names: list[str]
    configs: list[Config]
    fold_scores: np.ndarray
    keys: Array
    held_out: np.ndarray
    compile_seconds: float
    run_seconds: float
    _fits: Fits
    _data: Data
    _score: Score | None

    @property
    def scores(self) -> np.ndarray:
        """(configs, seeds), averaged over folds: each config's own error, such as the RMSE."""
        return self.fold_scores.mean(-1)

    @property
    def ok(self) -> np.ndarray:
        """(configs, seeds): false where a member failed."""
        return np.isfinite(self.scores)

    @property
    def seconds(self) -> np.ndarray:
        """(configs, seeds, folds): the time to fit and score each member, whenever it ran.

        A padded member takes the time of its padded size, and members that ran in one batch share
        its time equally. `sweep(separate=True)` keeps other configs out of both.
        """
        return self._fits.seconds

    def model(self, config: int | str, seed: int = 0, fold: int = 0) -> Model:
        """One member, as an ordinary model with no padding."""
        return jax.device_put(trim(self._fits.models[self._index(config), seed, fold]))

    def info(self, config: int | str, seed: int = 0, fold: int = 0) -> Any:
        """That member's info."""
        return self._fits.infos[self._index(config), seed, fold]

    def best_index(self) -> tuple[int, int]:
        """The config with the best median over seeds, and its best seed."""
        if not self.ok.any():
            raise checks.FitError("every member of the sweep failed: lower the learning rates")
        if len(self.configs) > 1:
            self._require_held_out("choosing the best config")
        config = np.lexsort((self.scores.min(1), np.median(self.scores, 1)))[0]
        return int(config), int(self.scores[config].argmin())

    def best(self) -> Model:
        """The model at `best_index`; with folds, that of the first."""
        return self.model(*self.best_index())

    def evaluate(self, x: Table | None, y: Table, score: Score | None = None) -> np.ndarray:
        """Score every member on other rows, such as a test set.

        Args:
            x: As for `predict`.
            y: The true targets.
            score: `score(model, x, y)`; by default, the sweep's own.

        Returns:
            (configs, seeds), averaged over the folds' models; infinite where a member failed.

        >>> import jdbn
        >>> x = np.linspace(-3, 3, 200)
        >>> result = jdbn.sweep(jax.random.key(0), x, np.sin(x), jdbn.RBF(2), seeds=2)
        >>> result.evaluate(x + 0.01, np.sin(x + 0.01)).shape
        (1, 2)
        """
        score, scores = self._score if score is None else score, []
        for index, config in enumerate(self.configs):
            model = self._fits.models[index].flat[0]
            own = self._default_score(config, model, x, y) if score is None else score
            scores.append(self._fits.measured(own, x, y, index))
        return np.array(scores).mean(-1)

    def compare(self, baseline: int | str, scores: Metric = None) -> PairedTest:
        """Test each config against a baseline, by a t-test that pairs equal seeds and folds.

        With folds, it has Nadeau and Bengio's correction, and approximately covers the choice of
        rows as well as of seeds. Without them, and for the result of `evaluate`, it covers seeds
        alone: it does not say that the difference would hold on other rows.

        For S seeds and K folds, the variance of the mean difference is
        `s²_seeds / S + (1 / K + 1 / (K - 1)) s²_folds`, with Satterthwaite's degrees of freedom.
        Each s² is the sample variance after averaging over the other axis, and an axis of length
        one adds no term.

        Args:
            baseline: A config's name or position.
            scores: One metric, as for `table`; by default, the sweep's own.

        Returns:
            Each config's mean difference from the baseline, its standard error and its p-value.

        >>> import jdbn
        >>> x, configs = np.linspace(-3, 3, 200), {"few": jdbn.RBF(2), "many": jdbn.RBF(30)}
        >>> test = jdbn.sweep(jax.random.key(0), x, np.sin(x), configs, folds=5).compare("few")
        >>> bool(test.difference[1] < 0), bool(test.p[1] < 0.05)
        (True, True)
        """
        self._require_held_out("a paired test", scores)
        return paired_test(self._by_fold(scores), self._index(baseline))

    def table(
        self,
        scores: Metric | Mapping[str, Metric] = None,
        *,
        latex: bool = False,
        summary: Literal["median", "mean"] = "median",
        baseline: int | str | None = None,
        time: bool = False,
        digits: int = 3,
    ) -> str:
        """Summarise each config in a row. Failed members count as infinite, and are counted.

        A time marked † is of a config that shared a program or a batch with others: sweep with
        `separate=True` for its own. One marked ‡ is of a learner such as a search, and includes any
        compilation. In LaTeX, names are escaped and the notes are comments. A metric that is a
        function gets no row weights.

        Args:
            scores: A metric, or a dict that names several. Each is None for the sweep's own scores,
                a function `score(model, x, y)` to apply to the held-out rows, or the result of
                `evaluate`.
            latex: Whether to write a LaTeX tabular instead of Markdown.
            summary: "median" for the median and spread over seeds, or "mean" for the mean ± sd
                over seeds and folds.
            baseline: A config's name or position, to add what `compare` finds for each metric.
            time: Whether to add the median of `seconds`.
            digits: The significant digits of scores and times.

        Returns:
            The table, with notes that say what any added columns hold.

        >>> import jdbn
        >>> x, configs = np.linspace(-3, 3, 200), {"few": jdbn.RBF(2), "many": jdbn.RBF(30)}
        >>> result = jdbn.sweep(jax.random.key(0), x, np.sin(x), configs, seeds=2)
        >>> result.table(summary="mean", baseline="few", time=True).splitlines()[0]
        '| Config | Mean ± sd | Difference | p | Seconds per fit | Failed |'
        """
        checks.count("digits", digits)
        if summary not in ("median", "mean"):
            raise ValueError(f"summary={summary!r}: give 'median' or 'mean'")
        given = {str(k): v for k, v in scores.items()} if isinstance(scores, Mapping) else None
        if given == {}:
            raise ValueError("scores is empty: name at least one metric")
        summarise = columns.means if summary == "mean" else columns.medians
        parts: list[columns.Part] = [([["Config", *self.names]], [])]
        metrics = []
        for name, metric in given.items() if given else [(None, cast(Metric, scores))]:
            metrics.append(self._by_fold(metric))
            parts.append(summarise(name, metrics[-1], digits))
            if baseline is not None:
                self._require_held_out("a paired test", metric)
                parts.append(columns.tests(name, metrics[-1], digits, self._index(baseline)))
            if self._on_training_rows(metric):
                parts.append(columns.training_note(name))
        if time:
            on_host = np.array([as_learner(c).execution == Execution.HOST for c in self.configs])
            parts.append(columns.times(self.seconds, self._fits.mixed.any((1, 2)), on_host, digits))
        parts.append(columns.failures(metrics))
        linear = [[np.all(getattr(i, "linear", False)) for i in c.flat] for c in self._fits.infos]
        parts.append(columns.linear_note(np.array(linear)))
        notes = list(dict.fromkeys(note for _, own in parts for note in own))
        write = markup.tabular if latex else markup.markdown
        return write([column for own, _ in parts for column in own], notes)

    def __repr__(self) -> str:
        times = f"compiled in {self.compile_seconds:.3g} s, ran in {self.run_seconds:.3g} s"
        return f"Sweep of {self.fold_scores.size} fits, {times}\n{self.table()}"

    def _default_score(self, config: Config, model: Model, x: Table | None, y: Table) -> Score:
        """The error that the sweep itself reports, with the rows read once for all seeds."""
        learner = as_learner(config)
        test = learner.reader.read_test(x, y, model).for_comparing(self.configs)
        return lambda model, *_: running.score(model, test.with_loss(learner.loss))

    def _is_own(self, metric: Metric) -> bool:
        """Whether `metric` is the sweep's own scores, with or without their folds."""
        own = self.scores, self.fold_scores
        return metric is None or any(np.array_equal(np.asarray(metric), each) for each in own)

    def _by_fold(self, metric: Metric) -> np.ndarray:
        """A metric as (configs, seeds, folds). Scores on other rows count as a single fold."""
        if callable(metric):
            return self._fits.measured_by_fold(metric, self._data, self.held_out)
        values = self.fold_scores if metric is None else np.asarray(metric)
        if values.dtype.kind not in "fiu":
            raise ValueError(
                f"scores holds {values.dtype} values: give the result of evaluate, or a function "
                "score(model, x, y)"
            )
        if values.shape not in (self.scores.shape, self.fold_scores.shape):
            raise ValueError(f"scores has shape {values.shape}: give {self.scores.shape}")
        return self.fold_scores if self._is_own(metric) else np.atleast_3d(values).astype(float)

    def _on_training_rows(self, metric: Metric) -> bool:
        return not self.held_out.any() and (callable(metric) or self._is_own(metric))

    def _require_held_out(self, purpose: str, metric: Metric = None) -> None:
        if self._on_training_rows(metric):
            raise ValueError(
                f"{purpose} needs held-out rows, and validation=False left none: sweep with "
                "folds=, or use the scores of evaluate(x_test, y_test)"
            )

    def _index(self, config: int | str) -> int:
        if isinstance(config, str):
            if config not in self.names:
                raise ValueError(f"no config is named {config!r}: the names are {self.names}")
            return self.names.index(config)
        count = len(self.names)
        if isinstance(config, bool) or config not in range(-count, count):
            raise ValueError(
                f"no config is at {config!r}: give a name, or a position below {count}"
            )
        return int(config)
