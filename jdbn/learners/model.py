"""What every fitted model is, and how a plug-in's model gets the schema of its data."""

from dataclasses import replace
from typing import Any, NoReturn, Self

from jax import Array

from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.data.schema import Predictor, Schema


class Model:
    """The base of every fitted model. A subclass, under `jdbn.pytree`, needs only `predict`.

    Each method takes a checked floating table, (rows, inputs). Users call `jdbn.predict` and its
    kin, which convert lists, data frames and single rows first.

    Attributes:
        schema: The shape and names of the training data. The library adds it to a model that has
            none, and then shapes that model's predictions like y.

    >>> import jdbn, numpy as np
    >>> @jdbn.pytree
    ... class Line(jdbn.Model):
    ...     slope: float
    ...     def predict(self, x):
    ...         return self.slope * x
    >>> jdbn.predict(Line(2.0), np.ones((1, 1)))
    Array([[2.]], dtype=float32)
    """

    schema: Schema

    def predict(self, x: Array) -> Array:
        """Targets in the user's units, or labels."""
        lacks(self, "predict")

    def predict_table(self, x: Array) -> Array:
        """`predict` as (rows, outputs), like `Data.y`, even if the user's y was 1-D."""
        predicted = self.predict(x)
        return predicted[:, None] if predicted.ndim == 1 else predicted

    def predict_proba(self, x: Array) -> Array:
        """A classifier's probability for each class, (rows, classes)."""
        lacks(self, "predict_proba")

    def predict_std(self, x: Array) -> Array:
        """The standard deviation of an ensemble's members."""
        lacks(self, "predict_std")

    def features(self, x: Array) -> list[Array]:
        """Each hidden layer's activations, from the bottom up."""
        lacks(self, "features")

    def half_width(self, x: Array, level: Scalar) -> Array:
        """Half the width of the interval around `predict`, or infinity if too little is known."""
        lacks(self, "predict_interval", ": fit its learner inside jdbn.Blend([config])")

    def clipped(self, y: Array) -> Array:
        """Values shaped like its predictions, within the bounds on its outputs if it has any."""
        return y

    def novelty(self, x: Array) -> Array:
        """For each row, about one at the edge of the training rows, and more beyond it."""
        lacks(self, "novelty", ": fit its learner inside jdbn.Blend([config])")

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        """The model after these rows, whose y is (rows, outputs). NaN in y marks a row to skip."""
        lacks(self, "updated")


class WrapperModel(Model):
    """The base of a model that changes its inputs, and hands them to another, its field `model`.

    A subclass defines `transform`, and then has every method that the inner model has.

    >>> import jdbn, jax.numpy as jnp
    >>> @jdbn.pytree
    ... class OfLogs(jdbn.WrapperModel):
    ...     model: jdbn.Model
    ...     def transform(self, x):
    ...         return jnp.log(x)
    """

    model: Model

    def transform(self, x: Array) -> Array:
        """The table that the inner model sees."""
        return x

    def predict(self, x: Array) -> Array:
        return self._ask("predict", x)

    def predict_proba(self, x: Array) -> Array:
        return self._ask("predict_proba", x)

    def predict_std(self, x: Array) -> Array:
        return self._ask("predict_std", x)

    def features(self, x: Array) -> list[Array]:
        return self._ask("features", x)

    def half_width(self, x: Array, level: Scalar) -> Array:
        return self._ask("half_width", x, level)

    def novelty(self, x: Array) -> Array:
        return self._ask("novelty", x)

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        return replace(self, model=self._ask("updated", x, y, memory))  # pyright: ignore[reportArgumentType]

    def _ask(self, method: str, x: Array, *more: object) -> Any:
        if not hasattr(self.model, method):
            lacks(self.model, method)
        return getattr(self.model, method)(self.transform(x), *more)


@pytree
class SchemaModel(WrapperModel):
    """A plug-in's `model` with the `schema` of its data. Other attributes are those of `model`."""

    model: Predictor
    schema: Schema

    def predict(self, x: Array) -> Array:
        """The model's predictions, shaped like the y of training."""
        predicted = self.model.predict(x)
        return self.schema.shaped(predicted[:, None] if predicted.ndim == 1 else predicted)

    def half_width(self, x: Array, level: Scalar) -> Array:
        """The model's half-widths, shaped like its predictions."""
        return self.schema.shaped(super().half_width(x, level).reshape(len(x), -1))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy and pickle ask an instance that has no fields yet
            raise AttributeError(name)
        return getattr(self.model, name)


def with_schema(model: Any, schema: Schema) -> Model:
    """`model` as users and wrappers get it: with a schema, so that it takes frames and rows."""
    return model if hasattr(model, "schema") else SchemaModel(model, schema)


def lacks(model: object, method: str, hint: str = "") -> NoReturn:
    """Raise the error for a method that `model` does not have."""
    hint = ": fit returns (model, info)" if isinstance(model, tuple) else hint
    raise ValueError(f"{type(model).__name__} is not a model that has {method}{hint}")
