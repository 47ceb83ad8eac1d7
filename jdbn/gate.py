"""The test that a network must pass to be preferred to the linear model."""

import jax.numpy as jnp
from jax import Array

from jdbn.data import Data
from jdbn.loss import average, softened

_STANDARD_ERRORS = 2.0
_LIKELIHOOD_RATIO = 12.0


def clearly_better(outputs: Array, baseline: Array, data: Data) -> Array:
    """Whether `outputs` beat `baseline` on the validation rows by more than chance.

    Either the mean gain is two standard errors, or `rows · log(baseline loss / loss)` is large.
    The second test decides when there are too few rows for the first, but the gain is vast.
    """
    judges = data.judges
    new, old = data.loss.deviance(jnp.stack([outputs, baseline]), data.y)
    cap = data.loss.cap(old, judges)
    new, old = softened(new, cap), softened(old, cap)
    rows = judges.sum() ** 2 / (judges**2).sum()
    gain = average(old - new, judges)
    variance = average((old - new - gain) ** 2, judges)
    steady = (gain > 0) & (gain**2 * (rows - 1) > data.caution * _STANDARD_ERRORS**2 * variance)
    ratio = rows * jnp.log(average(old, judges) / average(new, judges))
    return steady | (ratio > data.caution * _LIKELIHOOD_RATIO)
