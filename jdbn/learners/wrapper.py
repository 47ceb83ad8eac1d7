"""Learners that wrap others: what they pass through, and how to reach the settings inside."""

from dataclasses import fields, replace
from typing import Any

from jdbn.learners import learner


class Wrapper:
    """A base for a config that holds another learner as `config`, and is run and swept like it."""

    config: Any

    @property
    def classes(self) -> int | None:
        """The inner learner's number of classes."""
        return learner.classes(self.config)

    @property
    def host(self) -> bool:
        """Whether the inner learner needs the host."""
        return learner.on_host(self.config)

    @property
    def eager(self) -> bool:
        """Whether the inner learner is faster when `fit` itself is not compiled."""
        return learner.eager(self.config)

    @property
    def cost(self) -> int:
        """The inner learner's cost."""
        return getattr(self.config, "cost", 0)


def with_settings(config: Any, settings: dict[str, Any]) -> Any:
    """`config` with each setting given to the innermost config that has such a field."""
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
