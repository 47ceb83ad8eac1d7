"""The columns that a model was fitted on, and how later data is matched to them."""

from typing import Protocol, Self

import numpy as np
from jax import Array

from jdbn.core.tree import pytree, static
from jdbn.core.types import Table, Values
from jdbn.data import frames
from jdbn.data.convert import numeric, shape, table


class Predictor(Protocol):
    """The least that a fitted model must do."""

    def predict(self, x: Array) -> Array:
        """Predictions for a table of inputs: (rows, outputs), or (rows,) if there is one."""
        ...


@pytree
class Schema:
    """What a model remembers of its data.

    Attributes:
        inputs: The number of columns of x.
        columns: Their names, if x was a data frame.
        flat: Whether y was 1-D.
        targets: The names of y's columns, if it was a data frame with several.
    """

    inputs: int = static()
    columns: frames.Names | None = static(None)
    flat: bool = static(False)
    targets: frames.Names | None = static(None)

    @classmethod
    def of(cls, x: Table | None, y: Table | None) -> Self:
        """The schema of a user's x and y. y may be None."""
        inputs = (*shape("x", x), 1, 1)[1]
        targets = frames.column_names(y) or ()
        flat = y is not None and len(shape("y", y)) == 1
        return cls(inputs, frames.column_names(x), flat, targets if len(targets) > 1 else None)

    def check(self, x: Table | None, name: str = "x", used: Values | None = None) -> Array:
        """`x` as a table of these inputs. With several inputs, a vector is one row."""
        return self.sized(table(name, self.arranged(x, name), used, training=False), name)

    def arranged(self, x: Table | None, name: str) -> Table | None:
        """`x` with its columns in order, and with two axes if it is one row."""
        x = self.ordered(x, name)
        if self.is_row(x):
            return numeric(name, frames.row_in_order(name, x, self.columns)).reshape(1, -1)
        return x

    def sized(self, array: Array, name: str) -> Array:
        """A table, if it has the right number of columns."""
        if array.shape[1] != self.inputs:
            raise ValueError(
                f"{name} has {array.shape[1]} columns, but the model takes {self.inputs} inputs"
            )
        return array

    def ordered(self, x: Table | None, name: str = "x") -> Table | None:
        """A data frame with its columns in the order of training; anything else as it is."""
        return frames.in_order(name, x, self.columns)

    def paired(self, x: Table | None, y: Table, name: str = "y") -> Table:
        """`y` with its columns in the order of training, if its rows are labelled as x's are."""
        frames.require_same_rows(x=x, y=y)
        return frames.in_order(name, y, self.targets)

    def is_row(self, x: Table | None) -> bool:
        """Whether `x` is a single row, as `jax.vmap` and `jax.grad` pass it."""
        found = shape("x", x)
        return found == () or (self.inputs > 1 and found == (self.inputs,))

    def shaped[ValuesT: (Array, np.ndarray)](self, outputs: ValuesT) -> ValuesT:
        """Outputs of shape (..., outputs), shaped like the y of training."""
        return outputs[..., 0] if self.flat else outputs
