"""The default learners of a `Blend`.

They were chosen on generated tables, and on inner splits of the standard tables' training rows. No
DBN has a gate, since the blend weighs each against `Linear` on every row.
"""

from dataclasses import replace

from jax import Array

from jdbn.core.info import Info
from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.data.dataset import VALIDATION, Data
from jdbn.dbn.config import DBN
from jdbn.dbn.encode import Bins
from jdbn.dbn.finetune.backprop import Backprop
from jdbn.dbn.finetune.frozen import FrozenPLSR
from jdbn.learners.learner import Config
from jdbn.learners.linear_config import Linear
from jdbn.learners.model import Model
from jdbn.learners.running import run
from jdbn.learners.wrapper import Wrapper
from jdbn.rbf.config import RBF
from jdbn.rbm import CD, Bernoulli

_MOST_FEATURES = 256  # of all inputs' bins; the linear start costs their number cubed
_FEWEST_BINS = 3  # with fewer, the raw inputs serve as well
_CENTRES = 128, 384  # for regression and for classes, whose regions need more of them


@pytree
class Stopping(Wrapper):
    """A learner with its own fraction of rows for choosing when to stop."""

    config: Config
    fraction: Scalar

    def fit(self, key: Array, data: Data) -> tuple[Model, Info]:
        return run(key, self.config, replace(data, validation_fraction=self.fraction), resplit=True)


def portfolio(inputs: int, rows: Scalar, classes: int | None) -> dict[str, Config]:
    """The learners for a table of this size, by name."""

    def binned(bins: int, epochs: int, penalty: float, fraction: float) -> Stopping:
        """Adam at a high, annealed rate. `PLSR` would whiten every bin in every step."""
        count = min(bins, _MOST_FEATURES // inputs)
        tuner = Backprop(
            learning_rate=0.02,
            epochs=epochs,
            batch_size=128,
            anneal=0.99,
            weight_decay=penalty / rows,
        )
        encode = Bins(count) if count >= _FEWEST_BINS else None
        return Stopping(DBN((32, 16), None, tuner, classes, gate=False, encode=encode), fraction)

    # The fewer the inputs, the more finely the rows resolve each: 64 bins for 4, and 16 from 8 on.
    fine = min(max(1024 // inputs**2, 16), 64)
    learners: dict[str, Config] = {
        "linear": Linear(classes),
        "DBN": DBN(classes=classes, gate=False),
        # These two never stop early: each fit overfits in its own way, and their mean does not.
        "DBN on coarse bins": binned(8, 160, 0.003, 0.0),
        "DBN on fine bins": binned(fine, 80, 0.02, 0.0),
        "DBN on fine bins, stopped early": binned(fine, 80, 0.1, VALIDATION),
        "RBF": RBF(_CENTRES[bool(classes)], classes=classes),
    }
    if classes:
        # Its bounded units scale each input by its range, so a rarely active one stays small.
        tuner = FrozenPLSR(components=150, lower_components=1)
        frozen = DBN((400,), CD(epochs=30), tuner, classes, gate=False, visible=Bernoulli())
        learners["wide frozen DBN"] = frozen
    return learners
