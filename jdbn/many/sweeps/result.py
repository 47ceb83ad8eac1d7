"""What a sweep found."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

from jdbn import api
from jdbn.core import checks
from jdbn.data import convert, dataset
from jdbn.data.schema import Schema
from jdbn.learners import learner
from jdbn.many.stacking import trim

Score = Callable[[Any, Any, Any], Any]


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
    """

    names: list[str]
    configs: list[Any]
    fold_scores: np.ndarray
    keys: Array
    held_out: np.ndarray
    compile_seconds: float
    run_seconds: float
    _models: np.ndarray
    _infos: np.ndarray
    _score: Score | None
    _schema: Schema = Schema(0)

    @property
    def scores(self) -> np.ndarray:
        """(configs, seeds), averaged over folds: RMSE in y's units, or the error rate."""
        return self.fold_scores.mean(-1)

    @property
    def ok(self) -> np.ndarray:
        """(configs, seeds): false where a member failed."""
        return np.isfinite(self.scores)

    def model(self, config: int | str, seed: int = 0, fold: int = 0) -> Any:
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

    def best(self) -> Any:
        """The model at `best_index`; with folds, that of the first."""
        return self.model(*self.best_index())

    def evaluate(self, x: Any, y: Any) -> np.ndarray:
        """Scores like `scores`, on other rows."""
        sound, scores = np.isfinite(self.fold_scores), []
        for config, models, ok in zip(self.configs, self._models, sound, strict=True):
            score = self._score or _error(x, y, config, self.configs, self._schema)
            scores.append(measured(score, models, ok, x, y))
        return np.mean(scores, -1)

    def table(self, scores: Any = None, *, latex: bool = False) -> str:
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

    def _index(self, config: int | str) -> int:
        if isinstance(config, str) and config not in self.names:
            raise ValueError(f"no config is named {config!r}: the names are {self.names}")
        return self.names.index(config) if isinstance(config, str) else config


def measured(score: Score, models: np.ndarray, sound: np.ndarray, x: Any, y: Any) -> np.ndarray:
    """`score` of each sound model in an array of them; infinite for the rest, and for NaN."""
    scores = np.full(models.shape, np.inf)
    scores[sound] = [float(score(model, x, y)) for model in models[sound]]
    return np.where(np.isnan(scores), np.inf, scores)


def _error(x: Any, y: Any, config: Any, configs: list[Any], schema: Schema) -> Score:
    """The default score, with y checked once for all the models of `config`."""
    if reader := learner.reader(config):
        return reader.scorer(x, y, configs)
    classes, y = learner.classes(config), schema.paired(x, y)
    targets = np.asarray(dataset.target_table("y", y, convert.row_count("x", x), classes), float)

    def error(model: Any, x: Any, _: Any) -> float:
        predicted = np.asarray(api.predict(model, x)).reshape(len(targets), -1)
        if classes:
            return float(np.mean(predicted[:, 0] != targets.argmax(1)))
        if predicted.shape != targets.shape:
            raise ValueError(f"y has {targets.shape[1]} outputs, the models {predicted.shape[1]}")
        return float(np.sqrt(np.mean((predicted - targets) ** 2)))

    return error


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
