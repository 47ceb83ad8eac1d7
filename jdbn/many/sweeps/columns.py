"""The columns of a sweep's table, and the notes that explain them.

Scores are (configs, seeds, folds). A `metric` is a user's name for them, or None.
"""

from collections.abc import Iterable

import numpy as np

from jdbn.many.sweeps.markup import Column
from jdbn.many.sweeps.paired import paired_test

type Part = tuple[list[Column], list[str]]
"""Some columns, and their notes."""

_ROUGH_DIGITS = 2  # a spread or a p-value from a few fits is not known to more
_HUGE = 1e300  # stands in for a failed member in a quantile, where inf - inf would give NaN

_SHARED_NOTE = (
    "† Padded or batched with other configs, so the time is not this config's own. "
    "Sweep with separate=True to time it alone."
)
_COMPILING_NOTE = "‡ Runs on the host, so the time includes any compilation."


def medians(metric: str | None, scores: np.ndarray, digits: int) -> Part:
    """The median and spread over seeds: three columns, or only one for a named metric."""
    by_seed = scores.mean(2)
    quartiles = np.quantile(np.minimum(by_seed, _HUGE), [0.25, 0.75], axis=1)
    quartiles = np.where(quartiles > _HUGE / 8, np.inf, quartiles)  # it weighs at least a quarter
    middle = [f"{value:.{digits}g}" for value in np.median(by_seed, 1)]
    inner, outer = (
        [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in zip(*ends, strict=True)]
        for ends in (quartiles, (by_seed.min(1), by_seed.max(1)))
    )
    if metric is None:
        return [["Median", *middle], ["Quartiles", *inner], ["Range", *outer]], []
    cells = (f"{value} ({span})" for value, span in zip(middle, inner, strict=True))
    return [[metric, *cells]], ["Median (quartiles) over seeds."]


def means(metric: str | None, scores: np.ndarray, digits: int) -> Part:
    """The mean and sample standard deviation over every seed and fold."""

    def cell(values: np.ndarray) -> str:
        if not np.isfinite(values).all():
            return "inf"
        spread = f" ± {values.std(ddof=1):.{_ROUGH_DIGITS}g}" if values.size > 1 else ""
        return f"{values.mean():.{digits}g}{spread}"

    sizes = zip(scores.shape[1:], ("seeds", "folds"), strict=True)
    over = " and ".join(f"{count} {name}" for count, name in sizes if count > 1)
    notes = [f"Mean ± sd of {metric or 'the scores'} over {over}."] if over else []
    return [["Mean ± sd" if metric is None else metric, *map(cell, scores)]], notes


def tests(metric: str | None, scores: np.ndarray, digits: int, baseline: int) -> Part:
    """Each config's mean difference from the baseline, and its adjusted p-value."""
    test, prefix = paired_test(scores, baseline), "" if metric is None else f"{metric} "
    differences = _cells(test.difference, f"+.{digits}g")
    p = _cells(test.p_holm, f".{_ROUGH_DIGITS}g")
    differences[baseline], p[baseline] = "baseline", ""
    kind = "over seeds alone, so it holds only for these training and scoring rows"
    if scores.shape[2] > 1:
        axes = "folds and seeds" if scores.shape[1] > 1 else "folds"
        kind = f"over {axes}, with Nadeau and Bengio's correction"
    note = f"Paired t-test of {metric or 'the scores'} {kind}; p is two-sided and Holm-adjusted."
    heading = "Difference" if metric is None else f"{metric} difference"
    return [[heading, *differences], [f"{prefix}p", *p]], [note]


def times(seconds: np.ndarray, shared: np.ndarray, on_host: np.ndarray, digits: int) -> Part:
    """The median time of one fit. `shared` and `on_host` flag configs whose time needs a note."""
    values = _cells(np.median(seconds, (1, 2)), f".{digits}g")
    marks = np.where(shared, " †", np.where(on_host, " ‡", ""))
    notes = [_SHARED_NOTE] * bool(shared.any()) + [_COMPILING_NOTE] * bool(on_host.any())
    return [["Seconds per fit", *map(str.__add__, values, marks)]], notes


def failures(metrics: Iterable[np.ndarray]) -> Part:
    """How many seeds lack a finite score in some fold or metric."""
    failed = np.any([~np.isfinite(scores).all(2) for scores in metrics], 0)
    return [["Failed", *(f"{row.sum()} of {len(row)}" for row in failed)]], []


def linear_note(linear: np.ndarray) -> Part:
    """How many fits, of (configs, fits), kept the linear model. It explains equal scores."""
    counts = ", ".join(map(str, linear.sum(1)))
    note = f"Fits that kept the linear model, by row: {counts} of {linear.shape[1]}."
    return [], [note] * bool(linear.any())


def training_note(metric: str | None) -> Part:
    """The warning for scores that come from no held-out rows."""
    return [], [f"No rows were held out, so the training rows give {metric or 'the scores'}."]


def _cells(values: np.ndarray, style: str) -> list[str]:
    return ["n/a" if np.isnan(value) else format(value, style) for value in values]
