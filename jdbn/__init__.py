"""Deep belief networks for nonlinear systems, in functional JAX."""

import importlib
import typing

from jdbn import datasets, emd, parallel, pls, random, rbf, rbm, recipes, search, selection, series
from jdbn.api import features, fit, novelty, predict, predict_interval, predict_proba, predict_std
from jdbn.core.checks import FitError
from jdbn.core.info import Info
from jdbn.core.tree import pytree, static
from jdbn.data.dataset import Data
from jdbn.data.losses import CrossEntropy, Huber, Loss, Quantile, Squared
from jdbn.dbn.augment import LWDA
from jdbn.dbn.auto import AutoCD
from jdbn.dbn.config import DBN
from jdbn.dbn.encode import Bins
from jdbn.dbn.finetune.backprop import Backprop
from jdbn.dbn.finetune.frozen import FrozenPLSR
from jdbn.dbn.finetune.lm import LM
from jdbn.dbn.finetune.plsr import PLSR
from jdbn.dbn.finetune.protocol import FineTuner, TuneInfo
from jdbn.dbn.pretrain import FanIn, Glorot
from jdbn.dbn.stack import train_stack
from jdbn.impute import Impute
from jdbn.learners.learner import Execution, Learner
from jdbn.learners.linear_config import Linear
from jdbn.learners.model import Model, WrapperModel
from jdbn.learners.network import Layer, Network
from jdbn.learners.running import run
from jdbn.learners.storage import load, save
from jdbn.learners.wrapper import Wrapper, with_settings
from jdbn.many.blends.config import Blend
from jdbn.many.ensemble import Ensemble
from jdbn.many.stacking import stack, trim
from jdbn.many.sweeps import SweepResult, sweep
from jdbn.online import update
from jdbn.rbf.config import RBF
from jdbn.rbm import CD
from jdbn.selection.importance import importance
from jdbn.series import NARX, StateSpace

if typing.TYPE_CHECKING:
    from jdbn import plot as plot
    from jdbn import sklearn as sklearn

__all__ = [
    "CD",
    "DBN",
    "LM",
    "LWDA",
    "NARX",
    "PLSR",
    "RBF",
    "AutoCD",
    "Backprop",
    "Bins",
    "Blend",
    "CrossEntropy",
    "Data",
    "Ensemble",
    "Execution",
    "FanIn",
    "FineTuner",
    "FitError",
    "FrozenPLSR",
    "Glorot",
    "Huber",
    "Impute",
    "Info",
    "Layer",
    "Learner",
    "Linear",
    "Loss",
    "Model",
    "Network",
    "Quantile",
    "Squared",
    "StateSpace",
    "SweepResult",
    "TuneInfo",
    "Wrapper",
    "WrapperModel",
    "datasets",
    "emd",
    "features",
    "fit",
    "importance",
    "load",
    "novelty",
    "parallel",
    "pls",
    "predict",
    "predict_interval",
    "predict_proba",
    "predict_std",
    "pytree",
    "random",
    "rbf",
    "rbm",
    "recipes",
    "run",
    "save",
    "search",
    "selection",
    "series",
    "stack",
    "static",
    "sweep",
    "train_stack",
    "trim",
    "update",
    "with_settings",
]


def __getattr__(name: str) -> object:
    """`jdbn.plot` and `jdbn.sklearn` need extras, so they are imported on first use."""
    if name not in ("plot", "sklearn"):
        raise AttributeError(f"module 'jdbn' has no attribute {name!r}")
    try:
        return importlib.import_module(f"jdbn.{name}")
    except ModuleNotFoundError as error:
        remedy = f"jdbn.{name} needs an extra: pip install 'jdbn[{name}]'"
        raise ModuleNotFoundError(f"{error}. {remedy}", name=error.name) from error
