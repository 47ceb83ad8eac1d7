"""What a sweep found."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsFloat

import jax
import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.types import Table
from jdbn.learners import running
from jdbn.learners.learner import Config, as_learner
from jdbn.learners.model import Model
from jdbn.many.stacking import trim

Score = Callable[[Any, Any, Any], SupportsFloat]
"""`score(model, x, y)`, lower being better."""


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult:
    """Every member of a sweep. A config is picked by its position or by its name.

    Attributes:
        names: Each config's name: its dict key, or else its summary.
        configs: The configs, in the order given.
        fold_scores: (configs, seeds, folds); infinite where a member failed.
        keys: Each seed's key.
        held_out: (folds, rows), true for the rows that were scored.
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
    _models: np.ndarray
    _infos: np.ndarray
    _score: Score | None

    @property
    def scores(self) -> np.ndarray:
        """(configs, seeds), averaged over folds: each config's own error, such as the RMSE."""
        return self.fold_scores.mean(-1)

    @property
    def ok(self) -> np.ndarray:
        """(configs, seeds): false where a member failed."""
        return np.isfinite(self.scores)

    def model(self, config: int | str, seed: int = 0, fold: int = 0) -> Model:
        """One member, as an ordinary model with no padding."""
        return jax.device_put(trim(self._models[self._index(config), seed, fold]))

    def info(self, config: int | str, seed: int = 0, fold: int = 0) -> Any:
        """That member's info."""
        return self._infos[self._index(config), seed, fold]

    def best_index(self) -> tuple[int, int]:
        """The config with the best median over seeds, and its best seed."""
        if not self.ok.any():
            raise checks.FitError("every member of the sweep failed: lower the learning rates")
        config = np.lexsort((self.scores.min(1), np.median(self.scores, 1)))[0]
        return int(config), int(self.scores[config].argmin())

    def best(self) -> Model:
        """The model at `best_index`; with folds, that of the first."""
        return self.model(*self.best_index())

    def evaluate(self, x: Table | None, y: Table) -> np.ndarray:
        """Scores like `scores`, on other rows."""
        scores = []
        for config, models, ok in zip(
            self.configs, self._models, np.isfinite(self.fold_scores), strict=True
        ):
            score = self._score or self._default_score(config, models.flat[0], x, y)
            scores.append(measured(score, models, ok, x, y))
        return np.array(scores).mean(-1)

    def table(self, scores: Table | None = None, *, latex: bool = False) -> str:
        """Each config's median and spread over seeds, in Markdown or as a LaTeX tabular.

        `scores` may be the result of `evaluate`. Failed members rank last, and are counted.
        """
        scores = self.scores if scores is None else np.asarray(scores)
        if scores.shape != self.scores.shape:
            raise ValueError(f"scores has shape {scores.shape}: give {self.scores.shape}")
        lines = [["Config", "Median", "Quartiles", "Range", "Failed"]]
        for name, row in zip(self.names, scores, strict=True):
            quartiles = np.quantile(np.minimum(row, 1e300), [0.25, 0.75])  # inf - inf is NaN
            low, high = np.where(quartiles > 1e200, np.inf, quartiles)
            spans = [f"{a:.3g} to {b:.3g}" for a, b in [(low, high), (row.min(), row.max())]]
            failed = f"{np.isinf(row).sum()} of {len(row)}"
            lines.append([_escaped(name, latex), f"{np.median(row):.3g}", *spans, failed])
        if latex:
            head, *body = (" & ".join(line) + r" \\" for line in lines)
            rules = r"\hline", head, r"\hline", *body, r"\hline"
            return "\n".join([r"\begin{tabular}{lrrrr}", *rules, r"\end{tabular}"])
        lines.insert(1, ["---"] * len(lines[0]))
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def __repr__(self) -> str:
        times = f"compiled in {self.compile_seconds:.3g} s, ran in {self.run_seconds:.3g} s"
        return f"Sweep of {self.fold_scores.size} fits, {times}\n{self.table()}"

    def _default_score(self, config: Config, model: Model, x: Table | None, y: Table) -> Score:
        """The error that the sweep itself reports, with the rows read once for all seeds."""
        learner = as_learner(config)
        test = learner.reader.read_test(x, y, model).for_comparing(self.configs)
        return lambda model, *_: running.score(model, test.with_loss(learner.loss))

    def _index(self, config: int | str) -> int:
        if isinstance(config, str) and config not in self.names:
            raise ValueError(f"no config is named {config!r}: the names are {self.names}")
        return self.names.index(config) if isinstance(config, str) else config


def measured(score: Score, models: np.ndarray, ok: np.ndarray, x: object, y: object) -> np.ndarray:
    """`score` of each model in an array that is `ok`; infinite for the rest, and for NaN."""
    scores = np.full(models.shape, np.inf)
    scores[ok] = [float(score(model, x, y)) for model in models[ok]]
    return np.where(np.isnan(scores), np.inf, scores)


def _escaped(name: str, latex: bool) -> str:
    """A user's name as plain text in a table's cell."""
    name = " ".join(name.split())
    if not latex:
        return re.sub(r"[\\`*_|<>\[\]$&~]", r"\\\g<0>", name)
    words = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "|": "bar"}
    words |= {"<": "less", ">": "greater"}
    table = {ord(c): rf"\text{word}{{}}" for c, word in words.items()}
    table |= {ord(c): rf"\{c}" for c in "&%$#_{}"} | {ord(c): f"{{{c}}}" for c in "[]*"}
    return name.translate(table)
