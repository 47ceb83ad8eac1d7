"""Residual analysis: whether a model's one-step errors still hold something predictable."""

from statistics import NormalDist

import numpy as np

from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree, static
from jdbn.core.types import Table
from jdbn.series import reading
from jdbn.series.model import leading
from jdbn.series.predict import Fitted, one_step

_CONSTANT = 1e-12  # a spread below this share of a column's size is float64 rounding


@pytree
class Diagnosis:
    """Correlations of the one-step residuals e, with the bands that chance stays within.

    Each band holds at one lag. `white` and `independent` allow for the number of lags and columns
    tested (Bonferroni), so a correlation just outside its band does not fail them.

    Attributes:
        lags: 0, 1, ..., the first axis of every array.
        autocorrelation: Of e[t] with e[t - lag], (lags, outputs).
        autocorrelation_band: The half-width of its band, in the same shape.
        cross_correlation: Of e[t] with u[t - lag], (lags, inputs, outputs).
        cross_correlation_band: The half-width of its band, in the same shape.
        white: Whether the residuals show no autocorrelation.
        independent: Whether they show no correlation with any input.
        rows: How many rows have a residual.
        inputs: The names of the inputs.
        outputs: The names of the outputs.
        verdict: The finding and its remedy in words, which `print` shows.

    >>> print(diagnose(model, u, y))  # doctest: +SKIP
    The residuals are white, and uncorrelated with the inputs.
    """

    lags: np.ndarray
    autocorrelation: np.ndarray
    autocorrelation_band: np.ndarray
    cross_correlation: np.ndarray
    cross_correlation_band: np.ndarray
    white: bool
    independent: bool
    rows: int
    inputs: tuple[str, ...] = static()
    outputs: tuple[str, ...] = static()
    verdict: str = static()

    @property
    def ok(self) -> bool:
        """Whether the model passes both tests."""
        return self.white and self.independent

    def __str__(self) -> str:
        return self.verdict


@standard_promotion
def diagnose(
    model: Fitted, u: Table | None, y: Table, *, lags: int = 30, level: float = 0.99
) -> Diagnosis:
    """Test whether the one-step residuals are white, and uncorrelated with past inputs.

    For n pairs of rows, a correlation's variance is `1 / n` if the residuals are white. With an
    input it is `Σ_k ρ_e(k) ρ_u(k) / n` (Bartlett's formula), so the band widens when both are
    coloured. Both variances are multiplied by the mean of the squared products, so that bursts of
    large residuals do not fail the tests.

    Args:
        model: A model of a series, or an ensemble of them.
        u: The inputs, or None. A list of arrays is several records.
        y: The measured outputs, best from rows that the model was not fitted on. NaN is a gap.
        lags: The longest lag to test.
        level: The probability that a sound model stays within a band, and passes each test.

    Returns:
        The correlations, their bands and a verdict. `jdbn.plot.diagnosis` draws them.

    >>> import jax, jdbn
    >>> y = np.random.default_rng(0).normal(size=1000).cumsum()
    >>> model, _ = jdbn.fit(jax.random.key(0), None, y, jdbn.NARX(jdbn.Linear(), y_lags=1))
    >>> print(diagnose(model, None, y))
    The residuals are white.
    """
    own = leading(model)
    if checks.traced(model, u, y):
        raise ValueError("diagnose gives a verdict in words, so call it outside jit and vmap")
    checks.count("lags", lags)
    checks.rate("level", level, below=1)
    if np.ndim(level) or not level:
        raise ValueError(f"level={level!r}: give one number between 0 and 1")
    inputs, errors = _residuals(model, u, y, lags)
    rows = int(reading.present(errors).sum())
    if rows <= lags:
        raise ValueError(
            f"only {rows} rows have a target and all the past that the model reads, too few for "
            f"lags={lags}: give more rows, or fewer lags"
        )

    auto, pairs = _correlations(errors, errors, lags)
    auto = _diagonal(auto)
    auto_spread = _diagonal(_spread(_bursts(errors, errors, lags), pairs))
    cross, pairs = _correlations(inputs, errors, lags)
    colour = _diagonal(_correlations(inputs, inputs, lags)[0])
    cross_spread = _spread(_inflation(colour, auto) * _bursts(inputs, errors, lags), pairs)
    worst_auto = _worst(auto[1:] / auto_spread[1:], level)
    worst_cross = _worst(cross / cross_spread, level)
    names = reading.column_names("u", own.schema), reading.column_names("y", own.outputs)
    return Diagnosis(
        np.arange(lags + 1),
        *(auto, _critical(level) * auto_spread, cross, _critical(level) * cross_spread),
        *(worst_auto is None, worst_cross is None, rows, *names),
        _verdict(worst_auto, worst_cross, *names),
    )


def _residuals(model: Fitted, u: Table | None, y: Table, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and the residuals of every record, joined with so many rows of NaN between."""
    if y is None:
        raise ValueError("y is None: give the measured outputs")
    own, parts = leading(model), []
    for record in reading.records(u, y):
        inputs, actual = reading.aligned(*record, (own.schema, own.outputs))
        predicted = np.asarray(one_step(model, inputs, actual), float).reshape(actual.shape)
        table = np.hstack([inputs, np.asarray(actual) - predicted])
        parts += [table, np.full((gap, table.shape[1]), np.nan)]
    inputs, errors = np.split(np.concatenate(parts), [own.schema.inputs], 1)
    return inputs, errors


def _bursts(past: np.ndarray, now: np.ndarray, lags: int) -> np.ndarray:
    """The heteroscedasticity correction to each correlation's variance, which is at least one."""
    return np.maximum(_correlations(past, now, lags, power=2)[0], 1)


def _correlations(
    past: np.ndarray, now: np.ndarray, lags: int, power: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Those of `past[t - lag, i]` with `now[t, j]`, and their numbers of pairs: (lags, i, j).

    Each is a mean of products of standardised values, which are first raised to the `power`.
    """

    def sums(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.stack([a[: len(a) - lag].T @ b[lag:] for lag in range(lags + 1)])

    pairs = sums(1.0 * np.isfinite(past), 1.0 * np.isfinite(now))
    products = sums(_standardised(past) ** power, _standardised(now) ** power)
    return products / np.maximum(pairs, 1), pairs


def _standardised(table: np.ndarray) -> np.ndarray:
    """Columns of zero mean and unit variance, with zero for a gap and for a constant."""
    known = np.isfinite(table)
    count = np.maximum(known.sum(0), 1)
    centre = np.where(known, table, 0).sum(0) / count
    centred = np.where(known, table - centre, 0)
    spread = np.sqrt((centred**2).sum(0) / count)
    return centred / np.where(spread > _CONSTANT * np.abs(centre), spread, np.inf)


def _diagonal(values: np.ndarray) -> np.ndarray:
    return np.diagonal(values, axis1=1, axis2=2)


def _inflation(of_inputs: np.ndarray, of_errors: np.ndarray) -> np.ndarray:
    """Bartlett's `Σ_k ρ_u(k) ρ_e(k)`, (inputs, outputs).

    The estimates are noisy, so long lags are tapered, and the sum never narrows a band.
    """
    taper = 1 - np.arange(len(of_errors))[:, None] / len(of_errors)
    return np.maximum(1 + 2 * of_inputs[1:].T @ (taper * of_errors)[1:], 1)


def _spread(inflation: np.ndarray | float, pairs: np.ndarray) -> np.ndarray:
    """A correlation's standard error, which is infinite at a lag that no pair of rows has."""
    return np.where(pairs > 0, np.sqrt(inflation / np.maximum(pairs, 1)), np.inf)


def _critical(level: float, tests: int = 1) -> float:
    """The size that so many standard normal scores all stay below, with at least this chance."""
    return -NormalDist().inv_cdf((1 - float(level)) / (2 * tests))


def _worst(scores: np.ndarray, level: float) -> tuple[np.intp, ...] | None:
    """The index of the largest score, or None if chance explains it."""
    if not scores.size or np.abs(scores).max() <= _critical(level, scores.size):
        return None
    return np.unravel_index(np.abs(scores).argmax(), scores.shape)


def _verdict(
    auto: tuple[np.intp, ...] | None,
    cross: tuple[np.intp, ...] | None,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> str:
    findings = []
    if auto is not None:
        findings.append(
            f"The residuals of {outputs[auto[1]]} are autocorrelated, most clearly at lag "
            f"{auto[0] + 1}: more of y's past may predict them."
        )
    if cross is not None:
        findings.append(
            f"The residuals of {outputs[cross[2]]} are correlated with {inputs[cross[1]]}, most "
            f"clearly at lag {cross[0]}: check that input's delay and lags."
        )
    rest = ", and uncorrelated with the inputs" if inputs else ""
    return " ".join(findings) or f"The residuals are white{rest}."
