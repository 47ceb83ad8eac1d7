"""The table of lags, as the learner inside a `NARX` sees it."""

import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.data.dataset import Data
from jdbn.series import residuals

_BLOCKS = 5  # few, so that few validation rows border on training rows, yet spread over the record


@pytree
class LagTable(Data):
    """Rows of lags. Neighbouring rows are alike, so validation rows are drawn in blocks."""

    evidence_factor = 5.0  # series drift, and a gain that is barely significant does not last
    input_reach = 1e4  # a trend may go anywhere, until it counts as diverged

    def originals(self) -> Array:
        """Equal rows at different times are not copies."""
        return jnp.arange(len(self.weights))

    def held_out_errors(self, errors: Array) -> residuals.Residuals:
        """Those of the validation rows, for `forecast_interval`."""
        return residuals.kept(errors, self.validation)

    def draw_rows(self, key: Array, used: Array, fraction: Scalar) -> Array:
        """This fraction of the used rows, in evenly spaced blocks with a random offset."""
        phase = (jnp.cumsum(used) * _BLOCKS / used.sum() + random.uniform(key, ())) % 1
        held = used & (phase < fraction)
        return held & (held != used).any()
