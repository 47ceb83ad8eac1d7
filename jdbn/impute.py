"""`Impute`: any learner of a table, on inputs that have gaps."""

from typing import Any

from jax import Array

from jdbn.core.tree import pytree, static
from jdbn.data.dataset import Data
from jdbn.data.gaps import Filler
from jdbn.data.reader import TableReader
from jdbn.data.schema import Schema
from jdbn.dbn.config import DBN
from jdbn.learners.learner import Config
from jdbn.learners.model import Model, WrapperModel
from jdbn.learners.running import run
from jdbn.learners.wrapper import Wrapper


@pytree
class ImputedModel(WrapperModel):
    """A model whose inputs may hold NaN.

    Attributes:
        model: The inner learner's model.
        filler: What fills the gaps.
        schema: The shape and names of the training data.
    """

    model: Model
    filler: Filler
    schema: Schema

    def transform(self, x: Array) -> Array:
        """`x` with its gaps filled, and then any flags."""
        return self.filler(x)


@pytree
class Impute(Wrapper):
    """Fill each NaN in x from the rest of its row, then fit `config`. Its info is that learner's.

    A gap gets its conditional mean under a Gaussian model of the rows that may be trained on. The
    model fills gaps when it predicts too, even in a column that had none in training.

    The Gaussian is fitted by ten rounds of EM, with its correlations shrunk by
    `inputs / (inputs + rows)`. It learns from unlabelled rows too, but never from y, from isolated
    outliers or from validation rows that you name. A filled value stays within the training range.
    A row with no values gets the columns' means, as does every gap in a table of over 1,024 inputs.
    A column with no values in training is filled with zero.

    `model.transform(x)` gives the filled array, and `model.model` is the inner model. `init=` keeps
    the filler of that model. A learner of your own can use the same filler,
    `jdbn.data.gaps.Filler`.

    Attributes:
        config: Any learner of a table.
        flags: Whether the learner also gets a column for each input, with a one where it was
            missing. Set it if a gap says something about y, as when a sensor fails at high values.

    >>> import jax, jdbn, numpy as np
    >>> t = np.linspace(-3, 3, 200)
    >>> x = np.c_[t, 2 * t]
    >>> x[::7, 0] = np.nan
    >>> model, _ = jdbn.fit(jax.random.key(0), x, np.sin(t), Impute(jdbn.RBF()))
    >>> round(float(jdbn.predict(model, [np.nan, 2.0])), 1)
    0.8
    """

    config: Config = DBN()
    flags: bool = static(False)

    takes_gaps = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.inner.reader, TableReader):
            raise ValueError("Impute takes a table, and a series may have gaps as it is: drop it")

    @property
    def pads_rows(self) -> bool:
        """As its learner does, since rows of weight zero do not change the filler."""
        return self.inner.pads_rows

    def fit(self, key: Array, data: Data) -> tuple[ImputedModel, Any]:
        return self.resume(key, data, None)

    def resume(self, key: Array, data: Data, init: Model | None) -> tuple[ImputedModel, Any]:
        """An `ImputedModel` given as `init` keeps its filler, which its inner model is used to."""
        if isinstance(init, ImputedModel):
            if init.schema.inputs != data.schema.inputs:
                raise ValueError(f"x has {data.schema.inputs} columns, init {init.schema.inputs}")
            if init.filler.flags != self.flags:
                raise ValueError(f"flags={self.flags}, but init has flags={init.filler.flags}")
            filler, init = init.filler, init.model
        else:
            filler = Filler.fit(data, self.flags)
        model, info = run(key, self.config, filler.filled(data), init)
        return ImputedModel(model, filler, data.schema), info
