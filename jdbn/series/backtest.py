"""How well a forecaster would have done, beside persistence and a linear model."""

from itertools import pairwise
from typing import cast

import numpy as np
from jax import Array

from jdbn import api
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.core.types import Table
from jdbn.data.schema import Predictor
from jdbn.learners.learner import Config, as_learner
from jdbn.series import reading
from jdbn.series.predict import Fitted, ahead
from jdbn.series.reading import present
from jdbn.series.record import SeriesReader, series_learner


@pytree
class Backtest:
    """Errors on the rows after training, in y's units.

    Attributes:
        rmse: The root mean squared error.
        mae: The mean absolute error.
        r2: The share of variance explained, averaged over the outputs.
        skill: `1 - rmse / that of persistence`: positive if the model beats the last known value.
        linear_skill: The same against the linear model of the same past.
        rows: How many rows were scored.
        predictions: Shaped like y, and NaN for the rows that were not scored.
        model: The last model that was fitted.

    >>> backtest(key, u, y, jdbn.NARX()).linear_skill > 0  # doctest: +SKIP
    True
    """

    rmse: float
    mae: float
    r2: float
    skill: float
    linear_skill: float
    rows: int
    predictions: np.ndarray
    model: Predictor


@standard_promotion
def backtest(
    key: Array,
    u: Table | None,
    y: Table,
    config: Config,
    *,
    train: float = 0.75,
    steps: int = 1,
    folds: int = 1,
    known_inputs: bool = False,
) -> Backtest:
    """Fit a learner on the start of one record, and predict the rest.

    Args:
        key: A JAX random key.
        u: The inputs, or None.
        y: The series.
        config: A learner of a series, such as `NARX`.
        train: The share of the rows that the first fit sees.
        steps: How far ahead each row is predicted.
        folds: The rest is cut into this many blocks, each with a new fit on all that precedes it.
        known_inputs: Whether u is known in advance, as a plan or a calendar is. Otherwise a
            forecast holds u at the value that it had with the last known y.

    Returns:
        The errors and the predictions.

    >>> import jax, jdbn
    >>> y = np.sin(np.arange(100) / 3)
    >>> bool(backtest(jax.random.key(0), None, y, jdbn.NARX(jdbn.RBF(), y_lags=2)).skill > 0.9)
    True
    """
    reader = as_learner(config).reader
    if (
        not isinstance(reader, SeriesReader)
        or reading.several(y)
        or checks.traced(key, u, y, config)
    ):
        raise ValueError("backtest takes one record and a jdbn.NARX, outside jit and vmap")
    checks.count("steps", steps)
    checks.count("folds", folds)
    checks.rate("train", train, below=1)
    record = reader.read(u, y)
    actual, time = np.asarray(record.y, float), np.arange(len(record.y))
    edges = np.linspace(int(train * len(time)), len(time), folds + 1).astype(int)
    linear = series_learner(config).linear()

    predicted, models = np.full((2, *actual.shape), np.nan), []
    for start, end in pairwise(edges):
        models = [api.fit(key, u, y, one, weights=time < start)[0] for one in (config, linear)]
        for own, model in zip(predicted, models, strict=True):
            rows = np.s_[start + steps - 1 : end]  # no forecast starts among the training rows
            forecasts = ahead(cast(Fitted, model), record.x, record.y, steps, not known_inputs)
            own[rows] = np.asarray(forecasts).reshape(actual.shape)[rows]
    predicted = np.stack([*predicted, _last_known(actual, steps)])
    scored = present(actual) & np.isfinite(predicted).all((0, 2))
    if not scored.any():
        raise ValueError("no row after training has a target and enough past: lower train")

    errors = (predicted - actual)[:, scored]
    rmse, linear_rmse, persistence = np.sqrt(np.mean(errors**2, (1, 2)))
    with np.errstate(divide="ignore", invalid="ignore"):
        r2 = np.mean(1 - np.mean(errors[0] ** 2, 0) / actual[scored].var(0))
        skills = 1 - rmse / persistence, 1 - rmse / linear_rmse
    shown = record.schema.shaped(np.where(scored[:, None], predicted[0], np.nan))
    mae = np.abs(errors[0]).mean()
    return Backtest(rmse, mae, r2, *skills, int(scored.sum()), shown, models[0])


def _last_known(y: np.ndarray, steps: int) -> np.ndarray:
    """For each row, the latest value that is at least `steps` rows old."""
    padded = np.pad(y, ((steps, 0), (0, 0)), constant_values=np.nan)[: len(y)]
    return padded[np.maximum.accumulate(np.arange(len(y)) * present(padded))]
