"""Radial basis function networks."""

from jdbn.rbf.config import RBF, RBFInfo
from jdbn.rbf.network import GaussianBasis, InverseMultiquadric, RBFNetwork, ReflectedSigmoid

__all__ = [
    "RBF",
    "GaussianBasis",
    "InverseMultiquadric",
    "RBFInfo",
    "RBFNetwork",
    "ReflectedSigmoid",
]
