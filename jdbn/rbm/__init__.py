"""Restricted Boltzmann machines: training, likelihoods, and the generative network of a stack."""

from jdbn.rbm.annealing import AISEstimate, ais
from jdbn.rbm.cd import CDState, cd_gradient, cd_init, cd_step
from jdbn.rbm.classification import classify, classify_proba
from jdbn.rbm.generate import reconstruct, sample
from jdbn.rbm.imputation import impute
from jdbn.rbm.likelihood import log_likelihood, log_partition, pseudo_likelihood
from jdbn.rbm.model import (
    RBM,
    energy,
    free_energy,
    gibbs,
    gibbs_step,
    hidden_mean,
    init,
    sample_hidden,
    sample_visible,
    visible_mean,
)
from jdbn.rbm.settings import CD, VariableRate
from jdbn.rbm.stack import RBMStack
from jdbn.rbm.training import CDInfo, train
from jdbn.rbm.units import Bernoulli, Continuous, Gaussian, Rectified, Softmax, Units
from jdbn.rbm.wake_sleep import up_down

__all__ = [
    "CD",
    "RBM",
    "AISEstimate",
    "Bernoulli",
    "CDInfo",
    "CDState",
    "Continuous",
    "Gaussian",
    "RBMStack",
    "Rectified",
    "Softmax",
    "Units",
    "VariableRate",
    "ais",
    "cd_gradient",
    "cd_init",
    "cd_step",
    "classify",
    "classify_proba",
    "energy",
    "free_energy",
    "gibbs",
    "gibbs_step",
    "hidden_mean",
    "impute",
    "init",
    "log_likelihood",
    "log_partition",
    "pseudo_likelihood",
    "reconstruct",
    "sample",
    "sample_hidden",
    "sample_visible",
    "train",
    "up_down",
    "visible_mean",
]
