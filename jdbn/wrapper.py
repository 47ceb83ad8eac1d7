"""What every learner that wraps another passes through."""

from typing import Any

from jdbn import learner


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
    def cost(self) -> int:
        """The inner learner's cost."""
        return getattr(self.config, "cost", 0)
