"""The sample of one-step errors that a model keeps for `forecast_interval`."""

import jax
import jax.numpy as jnp
from jax import Array

from jdbn.core.tree import pytree
from jdbn.data.dataset import Data
from jdbn.series.reading import present

FEWEST = 20  # with fewer errors, even their whole range covers about 90 % of new ones at most
_ROWS = 2048  # the share of errors within a 90 % interval is then known to under one point
_BLOCK = 16  # consecutive rows kept together when there are more, to keep their serial dependence


@pytree
class Residuals:
    """Rows of `y - prediction`, in order of time.

    Attributes:
        errors: (2048, outputs), with zeros after the first `count` rows.
        count: How many rows are real. It is a float, so that `jax.grad` takes a whole model.
    """

    errors: Array
    count: Array

    @property
    def real(self) -> Array:
        """Whether each row holds an error."""
        return jnp.arange(_ROWS) < self.count[..., None]


@jax.jit
def kept(errors: Array, weights: Array) -> Residuals:
    """The finite rows of positive weight, or evenly spaced blocks of them if they are too many.

    Args:
        errors: `y - prediction` in order of time, (rows, outputs).
        weights: Which rows were held out, (rows,). Their sizes do not matter.

    Returns:
        A sample whose shape does not depend on the number of rows.

    >>> sample = kept(jnp.array([[1.0], [jnp.nan], [3.0], [4.0]]), jnp.array([1, 1, 0, 1]))
    >>> sample.errors[sample.real].tolist()
    [[1.0], [4.0]]
    """
    rank = jnp.cumsum((weights > 0) & present(errors))
    total, slot = rank[-1], jnp.arange(_ROWS)
    share = (slot // _BLOCK) / (_ROWS // _BLOCK - 1)
    skipped = (share * jnp.maximum(total - _ROWS, 0)).astype(int)
    rows = jnp.take(errors, jnp.searchsorted(rank, slot + skipped + 1), 0, mode="clip")
    count = jnp.minimum(total, _ROWS).astype(errors.dtype)
    return Residuals(jnp.where(slot[:, None] < total, rows, 0), count)


def held_or_all(errors: Array, data: Data) -> Residuals:
    """The errors of the validation rows, or of every row if those are too few."""
    enough = (present(errors) & (data.validation > 0)).sum() >= FEWEST
    return kept(errors, data.validation + jnp.where(enough, 0, data.weights))
