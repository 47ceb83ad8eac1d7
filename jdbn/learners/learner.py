"""The contract of a learner: all that the library asks of a config."""

from enum import IntEnum
from typing import Any, Protocol, Self

from jax import Array

from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.tree import pytree
from jdbn.data.dataset import Data
from jdbn.data.losses import Loss
from jdbn.data.reader import Reader, TableReader
from jdbn.data.schema import Predictor


class Execution(IntEnum):
    """How the library calls a learner's `fit`. A wrapper needs at least what its learner needs.

    Attributes:
        JIT: As one compiled program.
        EAGER: Directly, so that it can use threads. `jit` and `vmap` can still transform it.
        HOST: Directly and on concrete data, since it needs Python between compiled calls.

    >>> max(Execution.EAGER, Execution.HOST).name
    'HOST'
    """

    JIT = 0
    EAGER = 1
    HOST = 2


class SupportsFit[ModelT, InfoT](Protocol):
    """The least that a config must do. It gives `jdbn.fit` the types of its results."""

    def fit(self, key: Array, data: Data) -> tuple[ModelT, InfoT]:
        """Fit a model to the training rows of `data`."""
        ...


Config = SupportsFit[Any, Any]
"""A `Learner`, or any other pytree that has `fit`."""


class Learner:
    """The base of every config. A subclass, under `jdbn.pytree`, needs only `fit`.

    It may replace each attribute by a field, a constant or a property.

    Attributes:
        classes: The number of classes, if y holds labels.
        loss: The `Loss` that `data.loss` is to hold, or None for squared error or cross-entropy.
        execution: How `fit` is called.
        pads_rows: Whether concrete data may get more rows of weight zero, so that tables of
            similar lengths share a compilation. It suits a `fit` that such rows cannot change.
        takes_gaps: Whether x may hold NaN, in `fit` and in the predictions of its model.
        hidden: The widths that a search may change through `with_hidden`, or None.
        max_depth: The most widths that `with_hidden` takes, or None for any number.
        cost: About the number of weights. `jdbn.sweep` uses it to limit padding.

    >>> import jax, jdbn
    >>> @jdbn.pytree
    ... class Level(jdbn.Model):
    ...     mean: jax.Array
    ...     def predict(self, x):
    ...         return self.mean + 0 * x[:, :1]
    >>> @jdbn.pytree
    ... class Mean(jdbn.Learner):
    ...     def fit(self, key, data):
    ...         model = Level(data.weights @ data.y / data.weights.sum())
    ...         return model, jdbn.Info(data.ok, data.score(model))
    >>> model, info = jdbn.fit(jax.random.key(0), [0, 1], [2, 4], Mean(), validation=False)
    >>> float(jdbn.predict(model, 7)), info
    (3.0, Info(ok=True, score=1))
    """

    classes: int | None = None
    loss: Loss | None = None
    execution: Execution = Execution.JIT
    pads_rows: bool = False
    takes_gaps: bool = False
    hidden: tuple[int, ...] | None = None
    max_depth: int | None = None
    cost: int = 0

    @property
    def reader(self) -> Reader:
        """What turns the arguments of `jdbn.fit` into `Data`."""
        return TableReader(self.classes, self.takes_gaps)

    def fit(self, key: Array, data: Data) -> tuple[Predictor, Info]:
        """Fit a model to the training rows of `data`. Users call `jdbn.fit`."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(key, data)")

    def resume(self, key: Array, data: Data, init: Any) -> tuple[Predictor, Info]:
        """As `fit`, starting from the model `init`. Users call `jdbn.fit(..., init=)`."""
        raise ValueError(f"{type(self).__name__} cannot train a model further: drop init")

    def with_hidden(self, hidden: tuple[int, ...]) -> Self:
        """The same learner with other widths."""
        raise ValueError(f"{type(self).__name__} has no widths to change")

    @classmethod
    def padded(cls, configs: list[Any]) -> list[Any]:
        """The configs with equal static sizes and their real sizes as leaves, for `jdbn.stack`."""
        return configs


@pytree
class _Bare(Learner):
    """The defaults of `Learner` around a config that has only `fit`, `classes` and `host`."""

    config: Config

    @property
    def classes(self) -> int | None:
        return getattr(self.config, "classes", None)

    @property
    def execution(self) -> Execution:
        return Execution.HOST if getattr(self.config, "host", False) else Execution.JIT

    def fit(self, key: Array, data: Data) -> tuple[Predictor, Info]:
        return self.config.fit(key, data)

    def resume(self, key: Array, data: Data, init: object) -> tuple[Predictor, Info]:
        raise ValueError(
            f"{type(self.config).__name__} cannot train a model further: drop init, or subclass "
            "jdbn.Learner and define resume"
        )


def as_learner(config: Config, name: str = "config") -> Learner:
    """`config`, checked, with the whole contract of a `Learner`."""
    checks.plug_in(name, config, "fit")
    return config if isinstance(config, Learner) else _Bare(config)
