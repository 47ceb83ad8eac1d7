"""Dynamic systems and forecasts: `NARX` around any learner, and what to do with its models."""

from jdbn.series.backtest import Backtest, backtest
from jdbn.series.model import SeriesModel
from jdbn.series.narx.config import NARX
from jdbn.series.predict import DivergenceError, forecast, one_step, simulate
from jdbn.series.record import SeriesLearner

__all__ = [
    "NARX",
    "Backtest",
    "DivergenceError",
    "SeriesLearner",
    "SeriesModel",
    "backtest",
    "forecast",
    "one_step",
    "simulate",
]
