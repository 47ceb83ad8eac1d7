"""Restricted Boltzmann machines: training by contrastive divergence, likelihoods and samples."""

from jdbn.rbm.annealing import AISEstimate, ais
from jdbn.rbm.cd import CDState, cd_gradient, cd_init, cd_step
from jdbn.rbm.generate import RBMStack, reconstruct, sample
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
from jdbn.rbm.training import CDInfo, train
from jdbn.rbm.units import Bernoulli, Continuous, Gaussian, Units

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
    "Units",
    "VariableRate",
    "ais",
    "cd_gradient",
    "cd_init",
    "cd_step",
    "energy",
    "free_energy",
    "gibbs",
    "gibbs_step",
    "hidden_mean",
    "init",
    "log_likelihood",
    "log_partition",
    "pseudo_likelihood",
    "reconstruct",
    "sample",
    "sample_hidden",
    "sample_visible",
    "train",
    "visible_mean",
]
