"""Dynamic systems and forecasts: `NARX` around any learner, and what to do with its models."""

from jdbn.series.backtest import Backtest, backtest
from jdbn.series.control import linearise, start, step
from jdbn.series.diagnosis import Diagnosis, diagnose
from jdbn.series.identify.config import Identify
from jdbn.series.intervals import forecast_interval
from jdbn.series.model import SeriesModel, SteppingModel
from jdbn.series.narx.config import NARX
from jdbn.series.predict import DivergenceError, forecast, one_step, simulate
from jdbn.series.record import SeriesLearner
from jdbn.series.statespace.config import StateSpace

__all__ = [
    "NARX",
    "Backtest",
    "Diagnosis",
    "DivergenceError",
    "Identify",
    "SeriesLearner",
    "SeriesModel",
    "StateSpace",
    "SteppingModel",
    "backtest",
    "diagnose",
    "forecast",
    "forecast_interval",
    "linearise",
    "one_step",
    "simulate",
    "start",
    "step",
]
