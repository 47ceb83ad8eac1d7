"""How well a forecaster would have done, beside persistence and a linear model."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from jax import Array

from jdbn import api
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.tree import pytree
from jdbn.dbn.config import DBN
from jdbn.learners import learner
from jdbn.series import reading
from jdbn.series.narx.lags import present
from jdbn.series.predict import ahead

_LINEAR = DBN(hidden=(1,), pretrain=None, finetune=None)  # its gate keeps the linear start


@pytree
class Backtest:
    """Errors on the rows after training, in y's units.

    Attributes:
        rmse: The root mean squared error.
        mae: The mean absolute error.
        r2: The share of variance explained, averaged over the outputs.
        skill: `1 - rmse / that of persistence`: positive if the model beats the last known value.
        linear_skill: The same against ridge regression on the same lags.
        rows: How many rows were scored.
        predictions: Shaped like y, and NaN for the rows that were not scored.
        model: The last model that was fitted.
    """

    rmse: Any
    mae: Any
    r2: Any
    skill: Any
    linear_skill: Any
    rows: int
    predictions: np.ndarray
    model: Any


@standard_promotion
def backtest(
    key: Array,
    u: Any,
    y: Any,
    config: Any,
    *,
    train: float = 0.75,
    steps: int = 1,
    folds: int = 1,
    known_inputs: bool = False,
) -> Backtest:
    """Fit `config`, a `NARX`, on the start of one record, and predict the rest.

    Args:
        train: The share of the rows that the first fit sees.
        steps: How far ahead each row is predicted.
        folds: The rest is cut into this many blocks, each with a new fit on all that precedes it.
        known_inputs: Whether u is known in advance, as a plan or a calendar is. Otherwise a
            forecast holds u at the value that it had with the last known y.
    """
    narx = learner.reader(config)
    if narx is None or reading.several(y) or checks.traced(key, u, y, config):
        raise ValueError("backtest takes one record and a jdbn.NARX, outside jit and vmap")
    checks.count("steps", steps)
    checks.count("folds", folds)
    checks.rate("train", train, below=1)
    record = narx.read(u, y, None, False, None)
    actual, time = np.asarray(record.y, float), np.arange(len(record.y))
    edges = np.linspace(int(train * len(time)), len(time), folds + 1).astype(int)
    linear = replace(narx, config=_LINEAR, horizon=None, decompose=None)

    predicted, models = np.full((2, *actual.shape), np.nan), []
    for start, end in pairwise(edges):
        models = [api.fit(key, u, y, one, weights=time < start)[0] for one in (config, linear)]
        for own, model in zip(predicted, models, strict=True):
            rows = np.s_[start + steps - 1 : end]  # no forecast starts among the training rows
            forecasts = ahead(model, record.x, record.y, steps, not known_inputs)
            own[rows] = np.reshape(forecasts, actual.shape)[rows]
    predicted = np.stack([*predicted, _last_known(actual, steps)])
    scored = present(actual) & np.isfinite(predicted).all((0, 2))
    if not scored.any():
        raise ValueError("no row after training has a target and all its lags: lower train")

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
