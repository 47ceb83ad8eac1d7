"""The weight penalty of `PLSR`: how strong it is, and how it is shared among the weights.

The constants were chosen on the development families of the stress study, and on training rows of
the benchmarks.
"""

import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import capped_weights
from jdbn.data.losses import Squared
from jdbn.dbn.finetune.damped import Aim, Point
from jdbn.dbn.finetune.problem import Problem, joined

_CLEAN = 1.5e-4  # a scaled squared error below this is mostly misfit, which no penalty helps
_LABEL_NOISE = 0.3  # below one, since logits need larger weights than standardised targets do
# At first all is unexplained, and the penalty for that much noise would keep it so. So the noise is
# believed only up to a limit, which reaches the whole variance after this many sweeps.
_WARM_UP = 20
_FIRST = 3.0  # over an input's mean squared weight
_UNUSED = 0.006  # the mean squared weight below which an input is dropped no further
_HEAD = 0.3  # low, since a sigmoid feature varies less than a standardised input does
_SKIP = 100.0  # the linear model has chosen these weights already


def strength(problem: Problem, now: Point, aim: Aim) -> Array:
    """The noise's variance, as a Gaussian prior asks, judged by the error on held-out rows."""
    m = aim.unexplained
    noise = m**2 / (m + _CLEAN) if isinstance(aim.loss, Squared) else _LABEL_NOISE
    if not problem.data.resumed:
        noise = jnp.minimum(noise, ((now.age + 1) / _WARM_UP) ** 3)
    # Much of the noise of a noisy series is drift, which a network would chase.
    noise *= problem.data.caution ** jnp.minimum(noise, 1)
    return noise * capped_weights(aim.weights).sum() / aim.weights.sum()


def least_sweeps(problem: Problem) -> int:
    """The fewest sweeps to keep. A classifier that stops within the warm-up is overconfident."""
    return 0 if isinstance(problem.data.loss, Squared) or problem.data.resumed else _WARM_UP


def decay(problem: Problem, theta: Array) -> Array:
    """Each weight's share of the penalty.

    An input's share falls as the first layer uses it more, so the ones that do not matter drop out:
    Neal's automatic relevance determination, from "Bayesian Learning for Neural Networks" (1996).
    """
    first, *middle, head = problem.matrices(problem.decay)
    if not problem.data.resumed:
        w = problem.matrices(theta)[0]
        usage = (w**2).sum(0) / jnp.maximum(w.any(1).sum(), 1)  # padding must not count
        first = (first > 0) * _FIRST / (usage + _UNUSED)
    return jnp.where(problem.skipping, _SKIP, joined([first, *middle, _HEAD * head]))
