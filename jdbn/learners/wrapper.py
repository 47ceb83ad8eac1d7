"""Learners that wrap others: what they pass through, and how to reach the settings inside."""

from dataclasses import fields, replace
from typing import Any, Self

from jdbn.data.losses import Loss
from jdbn.learners.learner import Config, Execution, Learner, as_learner


class Wrapper(Learner):
    """The base of a learner that holds another in its field `config`.

    It takes that learner's classes, loss, execution, widths and cost as its own, so it is run,
    swept and searched like it. Its `fit` calls `jdbn.run`.

    >>> import jax.numpy as jnp, jdbn
    >>> @jdbn.pytree
    ... class Unweighted(jdbn.Wrapper):
    ...     config: jdbn.Learner
    ...     def fit(self, key, data):
    ...         return jdbn.run(key, self.config, replace(data, weights=jnp.sign(data.weights)))
    >>> Unweighted(jdbn.DBN(classes=3)).with_hidden((8,))
    Unweighted(config=DBN(hidden=(8,), classes=3))
    """

    config: Config

    def __post_init__(self) -> None:
        as_learner(self.config)

    @property
    def inner(self) -> Learner:
        """`config`, with the defaults of `Learner` if it is no subclass."""
        return as_learner(self.config)

    @property
    def classes(self) -> int | None:
        return self.inner.classes

    @property
    def loss(self) -> Loss | None:
        return self.inner.loss

    @property
    def execution(self) -> Execution:
        return self.inner.execution

    @property
    def hidden(self) -> tuple[int, ...] | None:
        return self.inner.hidden

    @property
    def max_depth(self) -> int | None:
        return self.inner.max_depth

    @property
    def cost(self) -> int:
        return self.inner.cost

    def with_hidden(self, hidden: tuple[int, ...]) -> Self:
        return replace(self, config=self.inner.with_hidden(hidden))  # pyright: ignore[reportArgumentType]


def with_settings(config: Any, settings: dict[str, object]) -> Any:
    """Change settings anywhere within a learner and those that it wraps.

    Args:
        config: Any learner.
        settings: Values by field name. Each goes to the innermost config that has such a field.

    Returns:
        The changed config.

    >>> import jdbn
    >>> with_settings(jdbn.Ensemble(), {"classes": 3, "members": 2})
    Ensemble(config=DBN(classes=3), members=2)
    """
    if unknown := settings.keys() - _names(config):
        name, known = type(config).__name__, ", ".join(sorted(_names(config)))
        raise ValueError(f"{name} has no setting {min(unknown)!r}: it takes {known}")
    inner = settings.get("config", getattr(config, "config", None))
    below = {name: settings[name] for name in settings.keys() & _names(inner) - {"config"}}
    own = {name: value for name, value in settings.items() if name not in below}
    return replace(config, **own | ({"config": with_settings(inner, below)} if below else {}))


def _names(config: Any) -> set[str]:
    """The fields of `config` and of all that it wraps."""
    if config is None:
        return set()
    return {field.name for field in fields(config)} | _names(getattr(config, "config", None))
