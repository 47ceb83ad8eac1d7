"""The columns that a model was fitted on, and how later inputs are matched to them."""

from typing import Any

from jax import Array

from jdbn.checks import column_names, index_kind, numeric, table
from jdbn.tree import pytree, static


@pytree
class Schema:
    """What a model remembers of its data: the inputs' number and names, and whether y was 1-D."""

    inputs: int = static()
    columns: tuple[str, ...] | None = static(None)
    flat: bool = static(False)

    def check(self, x: Any, name: str = "x", used: Any = None) -> Array:
        """`x` as a table of these inputs. With several inputs, a vector is one row."""
        return self.sized(table(name, self.arranged(x, name), used, training=False), name)

    def arranged(self, x: Any, name: str) -> Any:
        """`x` with its columns in order, and with two axes if it is one row."""
        if hasattr(x, "columns"):
            return self.ordered(x, name)
        if self.is_row(x) and index_kind(x) == "string":
            return self.ordered(x.to_frame().T, name)  # a row of a data frame
        return numeric(name, x).reshape(1, -1) if self.is_row(x) else x

    def sized(self, array: Array, name: str) -> Array:
        """A table, if it has the right number of columns."""
        if array.shape[1] != self.inputs:
            raise ValueError(
                f"{name} has {array.shape[1]} columns, but the model takes {self.inputs} inputs"
            )
        return array

    def ordered(self, x: Any, name: str = "x") -> Any:
        """A data frame with its columns in the order of training; anything else as it is."""
        names = column_names(x)
        if not names or not self.columns or names == self.columns:
            return x
        if sorted(names) != sorted(self.columns) or len(set(names)) < len(names):
            raise ValueError(f"{name} has columns {names}, but the model has {self.columns}")
        return x[[x.columns[names.index(column)] for column in self.columns]]

    def is_row(self, x: Any) -> bool:
        """Whether `x` is a single row, as `jax.vmap` and `jax.grad` pass it."""
        shape = x.shape if hasattr(x, "shape") else numeric("x", x).shape
        return shape == () or (self.inputs > 1 and shape == (self.inputs,))

    def shaped(self, outputs: Array) -> Array:
        """Outputs of shape (..., outputs), shaped like the y of training."""
        return outputs[..., 0] if self.flat else outputs
