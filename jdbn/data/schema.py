"""The columns that a model was fitted on, and how later data is matched to them."""

from typing import Any, Self

from jax import Array

from jdbn.core.tree import pytree, static
from jdbn.data import frames
from jdbn.data.convert import numeric, shape, table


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
    def of(cls, x: Any, y: Any) -> Self:
        """The schema of a user's x and y. y may be None."""
        inputs = (*shape("x", x), 1, 1)[1]
        targets = frames.column_names(y) or ()
        flat = y is not None and len(shape("y", y)) == 1
        return cls(inputs, frames.column_names(x), flat, targets if len(targets) > 1 else None)

    def check(self, x: Any, name: str = "x", used: Any = None) -> Array:
        """`x` as a table of these inputs. With several inputs, a vector is one row."""
        return self.sized(table(name, self.arranged(x, name), used, training=False), name)

    def arranged(self, x: Any, name: str) -> Any:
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

    def ordered(self, x: Any, name: str = "x") -> Any:
        """A data frame with its columns in the order of training; anything else as it is."""
        return frames.in_order(name, x, self.columns)

    def paired(self, x: Any, y: Any, name: str = "y") -> Any:
        """`y` with its columns in the order of training, if its rows are labelled as x's are."""
        frames.require_same_rows(x=x, y=y)
        return frames.in_order(name, y, self.targets)

    def is_row(self, x: Any) -> bool:
        """Whether `x` is a single row, as `jax.vmap` and `jax.grad` pass it."""
        found = shape("x", x)
        return found == () or (self.inputs > 1 and found == (self.inputs,))

    def shaped(self, outputs: Array) -> Array:
        """Outputs of shape (..., outputs), shaped like the y of training."""
        return outputs[..., 0] if self.flat else outputs

    def predictions(self, model: Any, x: Array) -> Array:
        """Any model's predictions for a table, shaped like the y of training."""
        predicted = model.predict(x)
        return self.shaped(predicted[:, None] if predicted.ndim == 1 else predicted)


@pytree
class SchemaModel:
    """A plug-in's `model` with the `schema` of its data. Other attributes are those of `model`."""

    model: Any
    schema: Schema

    def predict(self, x: Array) -> Array:
        """The model's predictions, shaped like the y of training."""
        return self.schema.predictions(self.model, x)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy and pickle ask an instance that has no fields yet
            raise AttributeError(name)
        return getattr(self.model, name)


def with_schema(model: Any, schema: Schema) -> Any:
    """`model` as users get it: with a schema, so that it takes frames and single rows."""
    return model if hasattr(model, "schema") else SchemaModel(model, schema)
