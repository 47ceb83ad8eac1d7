"""Published systems by name. Each function returns a config for `jdbn.fit`.

A keyword argument sets the field of that name in the innermost config that has one: the network,
or else a wrapper around it.

>>> greedy_dbn(classes=10, budget=20).config.classes
10

The sources give no hyperparameters, so every size and rate here is this library's choice.
"""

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


def plsr_dbn(**settings: object) -> DBN:
    """A DBN pre-trained as in `bp_dbn`, then fitted from the top down by PLS on frozen features.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config with `FrozenPLSR`.

    References:
        Qiao, Wang, Li and Li, "A deep belief network with PLSR for nonlinear system modeling"
        (2018).

    >>> plsr_dbn(hidden=(20, 10)).finetune
    FrozenPLSR()
    """
    return with_settings(bp_dbn(finetune=FrozenPLSR()), settings)


def bp_dbn(**settings: object) -> DBN:
    """The classical DBN: pre-training by contrastive divergence, then backpropagation with Adam.

    This library's additions `skip`, `gate` and `robust` are off. The other DBN recipes build on it.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config with `Backprop`.

    References:
        Qiao, Wang, Li and Li, "A deep belief network with PLSR for nonlinear system modeling"
        (2018). This is its baseline.

    >>> bp_dbn(hidden=(20, 10)).skip
    False
    """
    tuner = Backprop(learning_rate=0.01, anneal=0.99)
    plain = DBN(
        pretrain=CD(), finetune=tuner, skip=False, gate=False, robust=False, initial=FanIn()
    )
    return with_settings(plain, settings)


def meemd_dbn_sa(**settings: object) -> NARX:
    """A forecaster that decomposes a series by MEEMD, and sums the forecasts of a DBN per part.

    Each DBN's structure is chosen by simulated annealing.

    Args:
        **settings: Fields of `DBN`, `Annealing` or `NARX` to override.

    Returns:
        A `NARX` config around an `Annealing` search.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    >>> meemd_dbn_sa(budget=6).config.budget
    6
    """
    return with_settings(NARX(Annealing(bp_dbn(), budget=18), decompose=MEEMD()), settings)


def ics_mvc_dbn(**settings: object) -> ICSMVC:
    """A DBN on the inputs that MIC finds relevant, with redundant ones removed by a vertex cover.

    Args:
        **settings: Fields of `DBN` or `ICSMVC` to override.

    Returns:
        An `ICSMVC` config around `bp_dbn()`.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    >>> ics_mvc_dbn(redundancy=0.9).rule
    VertexCover()
    """
    return with_settings(ICSMVC(bp_dbn(), rule=VertexCover()), settings)


def lwda_dbn(**settings: object) -> DBN:
    """A DBN whose training rows are augmented with interpolated rows before each RBM.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config with `LWDA`.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    >>> lwda_dbn().augment
    LWDA()
    """
    return with_settings(bp_dbn(augment=LWDA()), settings)


def vsp_dr_dbn(**settings: object) -> DBN:
    """A DBN pre-trained with variable learning rates, rising momentum and dropout.

    Its initial weights have Glorot's scale.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    >>> vsp_dr_dbn().pretrain.dropout
    0.2
    """
    cd = CD(momentum=0.5, final_momentum=0.9, variable_rate=VariableRate(), dropout=0.2)
    return with_settings(bp_dbn(pretrain=cd, initial=Glorot()), settings)


def edbn_ampso(**settings: object) -> PSO:
    """A DBN of continuous units, whose structure is chosen by PSO with adaptive mutation.

    Args:
        **settings: Fields of `DBN` or `PSO` to override.

    Returns:
        A `PSO` search around a `DBN` config.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    >>> edbn_ampso(particles=4).particles
    4
    """
    units = Continuous(gain=2.0, rate=0.01)  # at a higher rate the learnt gains collapse
    return with_settings(PSO(bp_dbn(visible=units, units=units), budget=32), settings)


def greedy_dbn(**settings: object) -> Greedy:
    """A DBN that gains units and layers for as long as its validation error falls.

    Args:
        **settings: Fields of `DBN` or `Greedy` to override.

    Returns:
        A `Greedy` search around `bp_dbn()`.

    References:
        "Research on Deep Belief Networks Optimization Technology" (thesis).

    >>> greedy_dbn(depth=(1, 2)).depth
    (1, 2)
    """
    return with_settings(Greedy(bp_dbn(), budget=32), settings)


def weighted_error_dbn(**settings: object) -> LayerWise:
    """A DBN whose depth is chosen by `WeightedError`, and its widths by `Bisection`.

    Args:
        **settings: Fields of `DBN` or `LayerWise` to override.

    Returns:
        A `LayerWise` search around `bp_dbn()`.

    References:
        "Research on Deep Belief Networks Optimization Technology" (thesis).

    >>> weighted_error_dbn().width_rule
    Bisection()
    """
    return with_settings(LayerWise(bp_dbn(), budget=24, depth_rule=WeightedError()), settings)


def bp_network(**settings: object) -> DBN:
    """A network with one hidden layer and no pre-training, trained by plain gradient descent.

    For Levenberg-Marquardt, give `finetune=jdbn.LM()`.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config with `pretrain=None`.

    References:
        "Machine Learning Week 8th" (lecture notes).

    >>> bp_network().hidden
    (16,)
    """
    tuner = Backprop(optax.sgd, learning_rate=0.1)
    return with_settings(bp_dbn(hidden=(16,), pretrain=None, finetune=tuner), settings)


def regularised_rbf(**settings: object) -> RBF:
    """A regularisation network: an RBF network with a centre at each row, and one shared width.

    Args:
        **settings: Fields of `RBF` to override.

    Returns:
        An `RBF` config with `centres=None`.

    References:
        "Machine Learning Week 8th" (lecture notes).

    >>> regularised_rbf().centres is None
    True
    """
    return with_settings(RBF(centres=None), settings)


def generalised_rbf(**settings: object) -> RBF:
    """A generalised RBF network: centres from k-means, each with its own width.

    Args:
        **settings: Fields of `RBF` to override.

    Returns:
        An `RBF` config, by default with 30 centres.

    References:
        "Machine Learning Week 8th" (lecture notes).

    >>> generalised_rbf(centres=12).centres
    12
    """
    return with_settings(RBF(centres=30), settings)
