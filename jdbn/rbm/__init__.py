"""Restricted Boltzmann machines, trained by contrastive divergence."""

from jdbn.rbm.cd import CD, CDInfo, CDState, cd_gradient, cd_init, cd_step, train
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
from jdbn.rbm.units import Bernoulli, Gaussian, Units

__all__ = [
    "CD",
    "RBM",
    "Bernoulli",
    "CDInfo",
    "CDState",
    "Gaussian",
    "Units",
    "cd_gradient",
    "cd_init",
    "cd_step",
    "energy",
    "free_energy",
    "gibbs",
    "gibbs_step",
    "hidden_mean",
    "init",
    "sample_hidden",
    "sample_visible",
    "train",
    "visible_mean",
]
