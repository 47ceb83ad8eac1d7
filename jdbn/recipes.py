"""Published systems by name. Each function returns a config for `jdbn.fit`.

A keyword argument sets the field of that name in the innermost config that has one: the network,
or else a wrapper around it.

>>> greedy_dbn(classes=10, budget=20).config.classes
10

The sources give no hyperparameters, so every size and rate here is this library's choice. Each
network's rates and initial scale are the best of the same 24 draws, in `python -m bench tuning`.
"""

from dataclasses import replace

import optax

from jdbn.dbn.augment import LWDA
from jdbn.dbn.config import DBN
from jdbn.dbn.finetune.backprop import Backprop
from jdbn.dbn.finetune.frozen import FrozenPLSR
from jdbn.dbn.pretrain import FanIn, Glorot
from jdbn.emd import MEEMD
from jdbn.learners.wrapper import with_settings
from jdbn.rbf import RBF, InverseMultiquadric
from jdbn.rbm import CD, Bernoulli, Continuous, VariableRate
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

# In float32, Gaussian units lose their precision as they widen, and this basis loses less. On clean
# data the best width is just short of that loss, so the candidates lie closest there.
_RADIAL = RBF(
    basis=InverseMultiquadric(), width=(0.04, 0.1, 0.25, 0.5, 0.7, 1.0, 1.4, 2.5), rounds=2
)


def plsr_dbn(**settings: object) -> DBN:
    """A wide DBN, pre-trained by CD and then fitted by PLS on frozen features, with no gradient.

    For regression it has layers of 64 and 200 units, and this library's addition
    `FrozenPLSR(rounds=3)`. With `classes=` it has one layer of 400, over Bernoulli visible units.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config with `FrozenPLSR`.

    References:
        Qiao, Wang, Li and Li, "A deep belief network with PLSR for nonlinear system modeling"
        (2018).

    >>> plsr_dbn(hidden=(20, 10)).finetune
    FrozenPLSR(components=150, rounds=3)
    """
    if settings.get("classes"):
        # Bounded units scale each input by its range, so a rarely active pixel stays small.
        cd, tuner = CD(epochs=30, learning_rate=0.03), FrozenPLSR(components=100)
        wide = bp_dbn(hidden=(400,), visible=Bernoulli())
    else:
        cd, tuner = CD(epochs=2, learning_rate=0.001), FrozenPLSR(components=150, rounds=3)
        wide = bp_dbn(hidden=(64, 200))
    wide = replace(wide, pretrain=cd, finetune=tuner, initial=FanIn(gain=1.5, bias=0.5))
    return with_settings(wide, settings)


def bp_dbn(**settings: object) -> DBN:
    """The classical DBN: pre-training by contrastive divergence, then backpropagation with Adam.

    This library's additions `skip`, `gate` and `robust` are off. The other DBN recipes build on it.
    It has two layers of 16 units, or of 32 with `classes=`.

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
    tuner = Backprop(learning_rate=0.05, anneal=0.99, weight_decay=1e-6)
    plain = DBN(
        (16, 16), CD(), tuner, skip=False, gate=False, robust=False, initial=FanIn(1.0, 1.0)
    )
    if settings.get("classes"):
        cd, tuner = CD(learning_rate=0.003), replace(tuner, weight_decay=1e-5)
        plain = replace(
            plain, hidden=(32, 32), pretrain=cd, finetune=tuner, initial=FanIn(3.0, 0.0)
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
    return with_settings(ICSMVC(_base(settings), rule=VertexCover()), settings)


def lwda_dbn(**settings: object) -> DBN:
    """A DBN whose training rows are augmented with interpolated rows before each RBM.

    Args:
        **settings: Fields of `DBN` to override.

    Returns:
        A `DBN` config with `LWDA`.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    >>> lwda_dbn().augment
    LWDA(weight=0.8)
    """
    return with_settings(_base(settings, augment=LWDA(weight=0.8)), settings)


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
    0.4
    """
    cd = CD(
        learning_rate=0.001,
        momentum=0.5,
        final_momentum=0.9,
        variable_rate=VariableRate(),
        dropout=0.4,
    )
    tuner = Backprop(learning_rate=0.05, anneal=0.99, weight_decay=1e-7)
    network = _base(settings, pretrain=cd, finetune=tuner, initial=Glorot(gain=4.0))
    return with_settings(network, settings)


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
    units = Continuous(noise=0.1, gain=2.0, rate=0.01)  # at a higher rate the learnt gains collapse
    cd, tuner = (
        CD(learning_rate=0.003),
        Backprop(learning_rate=0.03, anneal=0.99, weight_decay=1e-6),
    )
    network = _base(
        settings, visible=units, units=units, pretrain=cd, finetune=tuner, initial=FanIn(2.0, 0.5)
    )
    return with_settings(PSO(network, _widths(network), budget=32), settings)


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
    network = _base(settings)
    return with_settings(Greedy(network, _widths(network), budget=32), settings)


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
    network = _base(settings)
    search = LayerWise(network, _widths(network), budget=24, depth_rule=WeightedError())
    return with_settings(search, settings)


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
    tuner = Backprop(optax.sgd, learning_rate=0.5, weight_decay=1e-5)
    network = bp_dbn(hidden=(16,), pretrain=None, finetune=tuner, initial=FanIn(3.0, 0.0))
    return with_settings(network, settings)


def regularised_rbf(**settings: object) -> RBF:
    """A regularisation network: an RBF network with a centre at each row, and one shared width.

    Its basis is the inverse multiquadric. Its `rounds=2` are this library's addition.

    Args:
        **settings: Fields of `RBF` to override.

    Returns:
        An `RBF` config with `centres=None`.

    References:
        "Machine Learning Week 8th" (lecture notes).

    >>> regularised_rbf().centres is None
    True
    """
    return with_settings(replace(_RADIAL, centres=None), settings)


def generalised_rbf(**settings: object) -> RBF:
    """A generalised RBF network: centres from k-means, each with its own width.

    Its basis is the inverse multiquadric. Its `rounds=2` are this library's addition.

    Args:
        **settings: Fields of `RBF` to override.

    Returns:
        An `RBF` config, with 300 centres, or one for each distinct row if those are fewer.

    References:
        "Machine Learning Week 8th" (lecture notes).

    >>> generalised_rbf(centres=12).centres
    12
    """
    return with_settings(replace(_RADIAL, centres=300), settings)


def _base(settings: dict[str, object], **changes: object) -> DBN:
    """`bp_dbn` as it is for the classes in `settings`, with a recipe's own changes."""
    return bp_dbn(classes=settings.get("classes"), **changes)


def _widths(network: DBN) -> tuple[int, int]:
    """A search's width bounds: up to twice the network's widest layer."""
    return 4, 2 * max(network.hidden)
