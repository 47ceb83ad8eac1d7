"""The columns that a model was fitted on, and how later data is matched to them."""

from dataclasses import replace
from typing import Protocol, Self

import numpy as np
from jax import Array

from jdbn.core import checks
from jdbn.core.tree import pytree, static
from jdbn.core.types import Table, Values
from jdbn.data import categories, frames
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
        inputs: The number of columns that the model reads: those of x, once it is encoded.
        columns: The names of x's own columns, if it was a data frame.
        flat: Whether y was 1-D.
        targets: The names of y's columns, if it was a data frame with several.
        gaps: Whether x may hold NaN.
        levels: None, unless x had categorical columns. It then holds the levels of each of x's own
            columns, or None for a column of numbers. Each level becomes one input.

    >>> import pandas as pd
    >>> x = pd.DataFrame({"age": [30, 40], "town": pd.Categorical(["Oslo", "Bergen"])})
    >>> schema = Schema.of(x, None).with_levels(x)
    >>> schema.labels, schema.sources
    (('age', 'town=Bergen', 'town=Oslo'), (0, 1, 1))
    >>> schema.check([35, "Oslo"]).tolist()
    [[35.0, 0.0, 1.0]]
    """

    inputs: int = static()
    columns: frames.Names | None = static(None)
    flat: bool = static(False)
    targets: frames.Names | None = static(None)
    gaps: bool = static(False)
    levels: categories.Encoding | None = static(None)

    @classmethod
    def of(cls, x: Table | None, y: Table | None) -> Self:
        """The schema of a user's x and y. y may be None."""
        inputs = (*shape("x", x), 1, 1)[1]
        targets = frames.column_names(y) or ()
        flat = y is not None and len(shape("y", y)) == 1
        return cls(inputs, frames.column_names(x), flat, targets if len(targets) > 1 else None)

    def with_levels(self, x: Table | None, used: Values | None = None) -> Self:
        """The schema, set to encode also the levels that occur in the `used` rows of `x`."""
        levels = categories.find(x, used, self.levels)
        if levels is None:
            return self
        return replace(self, inputs=sum(categories.widths(levels)), levels=levels)

    def resized(self, inputs: int) -> Self:
        """The schema of a table of so many new columns, which were computed from these."""
        return replace(self, inputs=inputs, columns=None, levels=None)

    @property
    def sources(self) -> tuple[int, ...]:
        """For each input, the position of the user's column that it comes from."""
        widths = [1] * self.inputs if self.levels is None else categories.widths(self.levels)
        return tuple(column for column, width in enumerate(widths) for _ in range(width))

    @property
    def labels(self) -> frames.Names | None:
        """The name of each input, such as "town=Oslo" for a level, if x's columns had names."""
        if self.levels is None or self.columns is None:
            return self.columns
        return tuple(
            name if levels is None else f"{name}={'?' if level is None else level}"
            for name, levels in zip(self.columns, self.levels, strict=True)
            for level in levels or [None]
        )

    def check(self, x: Table | None, name: str = "x", used: Values | None = None) -> Array:
        """`x` as a table of these inputs. With several inputs, a vector is one row."""
        return self.converted(self.arranged(x, name), name, used, training=False)

    def converted(self, x: Table | None, name: str, used: Values | None, training: bool) -> Array:
        """`convert.table` of an `x` whose columns are in order, with its categories encoded."""
        labels = None if self.levels is None else self.labels
        x = self.encoded(x, name)
        return self.sized(
            table(name, x, used, training=training, gaps=self.gaps, labels=labels), name
        )

    def arranged(self, x: Table | None, name: str) -> Table | None:
        """`x` with its columns in order, and with two axes if it is one row."""
        x = self.ordered(x, name)
        if not self.is_row(x):
            return x
        row = frames.row_in_order(name, x, self.columns)
        return (frames.cells(row) if self._has_levels(x) else numeric(name, row)).reshape(1, -1)

    def encoded(self, x: Table | None, name: str = "x") -> Table | None:
        """A table whose columns are in order, with one column for each level of a category."""
        if self.levels is None or not self._has_levels(x):
            return x
        columns = frames.columns(x)
        if len(columns) != len(self.levels):
            raise ValueError(
                f"{name} has {len(columns)} columns, but the model takes {len(self.levels)}, "
                f"or an array of the {self.inputs} that they are encoded as"
            )
        return categories.encode(columns, self.columns or (name,), self.levels)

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
        if self.levels is None or not self._has_levels(x):
            found, width = shape("x", x), self.inputs
        else:
            tabular = len(getattr(x, "shape", ())) == 2
            found, width = (0, 0) if tabular else frames.cells(x).shape, len(self.levels)
        return found == () or (width > 1 and found == (width,))

    def shaped[ValuesT: (Array, np.ndarray)](self, outputs: ValuesT) -> ValuesT:
        """Outputs of shape (..., outputs), shaped like the y of training."""
        return outputs[..., 0] if self.flat else outputs

    def _has_levels(self, x: Table | None) -> bool:
        """Whether `x` still needs encoding. A numeric array with a column an input does not."""
        if self.levels is None or x is None:
            return False
        numbers = isinstance(x, Array | np.ndarray) and x.dtype.kind not in "OSUV"
        if numbers and shape("x", x)[-1:] == (self.inputs,):
            return False
        if checks.traced(x):
            raise ValueError(
                f"the model has categorical columns, so a traced x must hold all its {self.inputs} "
                "encoded inputs: pass model.schema.check(frame) into jit, vmap or grad"
            )
        return True
