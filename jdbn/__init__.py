"""Deep belief networks for nonlinear systems, in functional JAX."""

from jdbn import datasets, emd, pls, random, rbm, selection
from jdbn.api import features, fit, predict, predict_proba, predict_std
from jdbn.checks import FitError
from jdbn.data import Data
from jdbn.dbn import DBN
from jdbn.finetune.frozen import FrozenPLSR
from jdbn.finetune.plsr import PLSR
from jdbn.finetune.protocol import FineTuner, TuneInfo
from jdbn.learner import Learner
from jdbn.network import Layer, Network
from jdbn.pretrain import FanIn
from jdbn.rbm import CD
from jdbn.storage import load, save
from jdbn.tree import pytree, static

__all__ = [
    "CD",
    "DBN",
    "PLSR",
    "Data",
    "FanIn",
    "FineTuner",
    "FitError",
    "FrozenPLSR",
    "Layer",
    "Learner",
    "Network",
    "TuneInfo",
    "datasets",
    "emd",
    "features",
    "fit",
    "load",
    "pls",
    "predict",
    "predict_proba",
    "predict_std",
    "pytree",
    "random",
    "rbm",
    "save",
    "selection",
    "static",
]
