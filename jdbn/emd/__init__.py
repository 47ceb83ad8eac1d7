"""Empirical mode decomposition: a signal as a sum of oscillations, from fastest to slowest."""

from jdbn.emd.configs import EEMD, EMD, MEEMD
from jdbn.emd.entropy import permutation_entropy
from jdbn.emd.methods import eemd, emd, meemd
from jdbn.emd.parts import Parts

__all__ = ["EEMD", "EMD", "MEEMD", "Parts", "eemd", "emd", "meemd", "permutation_entropy"]
