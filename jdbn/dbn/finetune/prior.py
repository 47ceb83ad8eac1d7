"""The weight penalty of `PLSR`: how strong it is, and how it is shared among the weights.

The constants were chosen on the development families of the stress study, and on training rows of
the benchmarks.
"""

import jax.numpy as jnp
from jax import Array

from jdbn.core.numerics import capped_weights
from jdbn.dbn.finetune.damped import Objective, Point
from jdbn.dbn.finetune.problem import Problem, joined

_CLEAN = 1.5e-4  # a scaled squared error below this is mostly misfit, which no penalty helps
_LABEL_NOISE = 0.3  # below one, since logits need larger weights than standardised targets do
# At first the network explains nothing, and a penalty for that much noise would stop it learning.
# So the noise estimate has a ceiling, which rises to the whole variance over this many steps.
_WARM_UP = 20
_FIRST = 3.0  # an input's share of the penalty is this over its mean squared weight
_UNUSED = 0.006  # added to that mean, so that the penalty on an unused input stays finite
_HEAD = 0.3  # low, since a sigmoid feature varies less than a standardised input does
_SKIP = 100.0  # the linear model has chosen these weights already


def strength(problem: Problem, now: Point, objective: Objective) -> Array:
    """The penalty that a Gaussian prior implies: the noise variance, from the held-out error."""
    m = objective.held_out_noise
    noise = _LABEL_NOISE if objective.loss.categorical else m**2 / (m + _CLEAN)
    if not problem.data.resumed:
        noise = jnp.minimum(noise, ((now.steps + 1) / _WARM_UP) ** 3)
    # Much of the noise of a noisy series is drift, which a network would chase.
    noise *= problem.data.evidence_factor ** jnp.minimum(noise, 1)
    return noise * capped_weights(objective.weights).sum() / objective.weights.sum()


def least_steps(problem: Problem) -> int:
    """The fewest steps to keep. A classifier that stops within the warm-up is overconfident."""
    return _WARM_UP if problem.data.loss.categorical and not problem.data.resumed else 0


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
