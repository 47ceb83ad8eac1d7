"""Published systems by name. Each function returns a config for `jdbn.fit`.

A keyword sets the field of that name, in the network or else in what wraps it:

>>> greedy_dbn(classes=10, budget=20).config.classes
10

The sources give no settings, so every size and rate here is this library's. They are:

- Qiao, Wang, Li and Li, "A deep belief network with PLSR for nonlinear system modeling" (2018);
- "Research on Optimal Design of Deep Belief Network and Its Applications", for the five systems
  from `meemd_dbn_sa` to `edbn_ampso`;
- "Research on Deep Belief Networks Optimization Technology", for the two that follow them;
- "Machine Learning Week 8th", lecture notes, for the last three.
"""

from typing import Any

import optax

from jdbn.dbn.augment import LWDA
from jdbn.dbn.config import DBN
from jdbn.dbn.finetune.backprop import Backprop
from jdbn.dbn.finetune.frozen import FrozenPLSR
from jdbn.dbn.pretrain import FanIn, Glorot
from jdbn.emd import MEEMD
from jdbn.learners.wrapper import with_settings
from jdbn.rbf.config import RBF
from jdbn.rbm import CD, Continuous, VariableRate
from jdbn.search import PSO, Annealing, Greedy, LayerWise, WeightedError
from jdbn.selection import ICSMVC, VertexCover
from jdbn.series import NARX

__all__ = [
    "bp_dbn",
    "bp_network",
    "edbn_ampso",
    "generalised_rbf",
    "greedy_dbn",
    "ics_mvc_dbn",
    "lwda_dbn",
    "meemd_dbn_sa",
    "plsr_dbn",
    "regularised_rbf",
    "vsp_dr_dbn",
    "weighted_error_dbn",
]


def plsr_dbn(**settings: Any) -> DBN:
    """The CD stack of `bp_dbn`, fitted from the top down by PLS on its frozen features."""
    return with_settings(bp_dbn(finetune=FrozenPLSR()), settings)


def bp_dbn(**settings: Any) -> DBN:
    """A CD stack, then backpropagation with Adam. It has no skip path, gate or taming."""
    tuner = Backprop(learning_rate=0.01, anneal=0.99)
    plain = DBN(
        pretrain=CD(), finetune=tuner, skip=False, gate=False, robust=False, initial=FanIn()
    )
    return with_settings(plain, settings)


def meemd_dbn_sa(**settings: Any) -> NARX:
    """A forecaster: MEEMD, then a DBN for each part, with its structure found by annealing."""
    return with_settings(NARX(Annealing(bp_dbn(), budget=18), decompose=MEEMD()), settings)


def ics_mvc_dbn(**settings: Any) -> ICSMVC:
    """A DBN on the inputs that MIC finds relevant, thinned by a minimum vertex cover."""
    return with_settings(ICSMVC(bp_dbn(), rule=VertexCover()), settings)


def lwda_dbn(**settings: Any) -> DBN:
    """A DBN with interpolated rows added before each RBM."""
    return with_settings(bp_dbn(augment=LWDA()), settings)


def vsp_dr_dbn(**settings: Any) -> DBN:
    """A DBN whose CD has variable rates, rising momentum and dropout, from Glorot's weights."""
    cd = CD(momentum=0.5, final_momentum=0.9, variable_rate=VariableRate(), dropout=0.2)
    return with_settings(bp_dbn(pretrain=cd, initial=Glorot()), settings)


def edbn_ampso(**settings: Any) -> PSO:
    """A DBN of continuous units, with its structure found by adaptive-mutation PSO."""
    units = Continuous(gain=2.0, rate=0.01)  # a faster rate flattens the units
    return with_settings(PSO(bp_dbn(visible=units, units=units), budget=32), settings)


def greedy_dbn(**settings: Any) -> Greedy:
    """A DBN whose layers and widths are grown by validation error."""
    return with_settings(Greedy(bp_dbn(), budget=32), settings)


def weighted_error_dbn(**settings: Any) -> LayerWise:
    """A DBN whose depth is chosen by weighted error, and its widths by bisection."""
    return with_settings(LayerWise(bp_dbn(), budget=24, depth_rule=WeightedError()), settings)


def bp_network(**settings: Any) -> DBN:
    """One hidden layer from a random start, by steepest descent; or give `finetune=jdbn.LM()`."""
    tuner = Backprop(optax.sgd, learning_rate=0.1)
    return with_settings(bp_dbn(hidden=(16,), pretrain=None, finetune=tuner), settings)


def regularised_rbf(**settings: Any) -> RBF:
    """An RBF network with a centre for each row and one width."""
    return with_settings(RBF(centres=None), settings)


def generalised_rbf(**settings: Any) -> RBF:
    """An RBF network with centres from k-means and a width for each."""
    return with_settings(RBF(centres=30), settings)
