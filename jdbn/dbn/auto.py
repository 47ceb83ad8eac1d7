"""The default pre-training, which is brief unless there are unlabelled rows to learn from."""

from typing import Any

import jax.numpy as jnp

from jdbn.core.numerics import ceil_div
from jdbn.core.tree import pytree, static
from jdbn.rbm import CD, RBM, Bernoulli
from jdbn.rbm.units import Bounded, feature_units, unit_count

_BRIEF = 2  # epochs: where every row has a target, more seldom lower the error after fine-tuning
# On tables of 7 columns, longer pre-training on unlabelled rows gained nothing, and sometimes lost.
# On images of 64 pixels it gave better features. This lies between them.
FEWEST_COLUMNS = 32

# The rest were chosen on held-out training rows of MNIST, and checked on small tables.
_BATCH_SIZE = 128
_STEPS = 3000  # for each RBM: 7 epochs of MNIST, and later ones gain little
_MOST_EPOCHS = 100  # a few rows have little more to teach after this
_BOUNDED_RATE = 0.3
_UNBOUNDED_RATE = 0.03
# Unbounded units regress on the centred hidden states, whose covariance has eigenvalues of at most
# width / 4. At a momentum of 0.9 that diverges from a rate of 15 / width, and this is about half.
_STABLE_RATE = 8.0
_WEIGHT_DECAY = 3e-4  # erases the random initial weights in directions where the data never varies
_ACTIVE_UNITS = 10  # the sparsity target leaves so many on, but from a tenth to half of a layer
_DISCRIMINATIVE = 8.0  # the label is one input among many, so its own term needs more weight


@pytree
class AutoCD(CD):
    """The default `pretrain` of a `DBN`: `CD(epochs=2)`, unless the RBMs have more to do.

    In a fit with `unlabelled` rows of at least 32 columns, and in `train_stack` with labels, each
    RBM takes about 3,000 steps of centred CD with momentum, a falling rate and a sparsity target.
    Setting any field, as by `dataclasses.replace`, gives a plain `CD`, which is used as it is.

    That long schedule has batches of 128 rows, 2 to 100 epochs, a momentum of 0.9 and weight decay,
    and with labels `discriminative=8`. Hidden units other than `Bernoulli` get only its epochs. It
    pays for images in wide layers, with `visible=Bernoulli()`. The rows of a series that have no
    target do not turn it on.

    >>> AutoCD().epochs, AutoCD(epochs=5)
    (2, CD(epochs=5))
    """

    epochs: int = static(_BRIEF)

    def __new__(cls, *values: Any, **settings: Any) -> CD:
        if values or settings:
            if len(values) < 2:  # `epochs` is the second field
                settings.setdefault("epochs", _BRIEF)
            return CD(*values, **settings)
        return super().__new__(cls)

    def thorough(self, params: RBM, rows: int) -> CD:
        """The settings for training this RBM in earnest on so many rows."""
        epochs = min(max(ceil_div(_STEPS, ceil_div(rows, _BATCH_SIZE)), _BRIEF), _MOST_EPOCHS)
        if not isinstance(feature_units(params.hidden), Bernoulli):
            return CD(epochs=epochs)  # the rates below assume hidden states in [0, 1]
        width, rate = unit_count(params.hidden, params.b), _BOUNDED_RATE
        if not isinstance(feature_units(params.visible), Bounded):
            rate = jnp.minimum(_UNBOUNDED_RATE, _STABLE_RATE / width)
        return CD(
            epochs=epochs,
            batch_size=_BATCH_SIZE,
            learning_rate=rate,
            final_learning_rate=0.0,
            momentum=0.9,
            weight_decay=_WEIGHT_DECAY,
            centred=True,
            sparsity=jnp.clip(_ACTIVE_UNITS / width, 0.1, 0.5),
            discriminative=_DISCRIMINATIVE,
        )
