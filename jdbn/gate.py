"""The test that a network must pass to be preferred to the linear model."""

import jax.numpy as jnp
from jax import Array

from jdbn.data import Data
from jdbn.loss import average, softened

_LIKELIHOOD_RATIO = 12.0  # a true gain of two standard errors has about 16, and a lucky one about 4


def clearly_better(outputs: Array, baseline: Array, data: Data) -> Array:
    """Whether `rows · log(baseline loss / loss)` on the validation rows is more than chance."""
    judges = data.judges
    new, old = data.loss.deviance(jnp.stack([outputs, baseline]), data.y)
    cap = data.loss.cap(old, judges)
    new, old = (average(softened(deviance, cap), judges) for deviance in (new, old))
    rows = judges.sum() ** 2 / (judges**2).sum()
    return rows * jnp.log(old / new) > data.caution * _LIKELIHOOD_RATIO
