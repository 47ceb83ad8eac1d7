"""The default learners of a `Blend`."""

from jdbn.dbn.config import DBN
from jdbn.dbn.encode import Bins
from jdbn.learners.learner import Learner
from jdbn.learners.linear_config import Linear


def portfolio(inputs: int, classes: int | None) -> tuple[Learner, ...]:
    """The learners for a table with so many inputs."""
    return (
        Linear(classes),
        DBN(gate=False, classes=classes),
        DBN(gate=False, encode=Bins(8), classes=classes),
    )
