"""A fitted `Blend`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import jax.numpy as jnp
from jax import Array

from jdbn.core.tree import pytree
from jdbn.core.types import Scalar
from jdbn.data.scaling import Scaler
from jdbn.data.schema import Schema
from jdbn.learners import leverage
from jdbn.learners.intervals import Intervals
from jdbn.learners.leverage import Leverage
from jdbn.learners.model import Model
from jdbn.learners.network_model import labels
from jdbn.many.ensemble import EnsembleModel


@pytree
class BlendModel(Model):
    """A weighted mean of learners, each of which is the mean of its folds' models.

    Attributes:
        parts: For each learner, the ensemble of its folds.
        weights: (learners, outputs), or one column for classes. Each column sums to one.
        schema: The shape and names of the training data.
        inputs: The scaler of x for `leverage`.
        targets: The scaler of y, or None for classes.
        leverage: Where the training rows lie, in their inputs and predictions.
        intervals: The intervals from the out-of-fold residuals, or None for classes.
    """

    parts: tuple[EnsembleModel, ...]
    weights: Array
    schema: Schema
    inputs: Scaler
    targets: Scaler | None
    leverage: Leverage
    intervals: Intervals | None

    def __repr__(self) -> str:
        return f"BlendModel({len(self.parts)} learners)"

    def predict(self, x: Array) -> Array:
        """The weighted mean, or the label with the highest weighted mean probability."""
        means = self._mixed(lambda part: outputs_of(part, x, self.targets is None))
        return self.schema.shaped(labels(means) if self.targets is None else means)

    def predict_proba(self, x: Array) -> Array:
        """The weighted mean probability of each class."""
        return self._mixed(lambda part: part.predict_proba(x))

    def predict_std(self, x: Array) -> Array:
        """The weighted standard deviation of all the members, within learners and between them."""
        classifies = self.targets is None
        mean = self._mixed(lambda part: outputs_of(part, x, classifies))

        def squared(part: EnsembleModel) -> Array:
            within = part.predict_std(x).reshape(mean.shape)
            return within**2 + (outputs_of(part, x, classifies) - mean) ** 2

        spread = jnp.sqrt(self._mixed(squared))
        return spread if classifies else self.schema.shaped(spread)

    def half_width(self, x: Array, level: Scalar) -> Array:
        if self.intervals is None:
            raise ValueError("a classifier has no intervals: use jdbn.predict_proba")
        whitened = self.leverage.whitened(self._design(x))
        return self.schema.shaped(self.intervals.half_width(whitened, level))

    def novelty(self, x: Array) -> Array:
        leverage.require_narrow(len(self.leverage.centre) > 0, "novelty")
        return self.leverage.novelty(self._design(x))

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        new = replace(self, parts=tuple(part.updated(x, y, memory) for part in self.parts))
        if self.intervals is None:
            return new
        # Approximate leave-one-out errors, by undoing 1 / n of the update. For one row it is exact.
        before, after = self.predict_table(x), new.predict_table(x)
        share = 1 / jnp.isfinite(y).all(1).astype(after.dtype).sum()
        errors = y - after + share * (after - before)
        whitened = self.leverage.whitened(new._design(x))
        return replace(new, intervals=self.intervals.updated(whitened, errors))

    def _design(self, x: Array) -> Array:
        if self.targets is None:
            return design_of(self.inputs.apply(x), x[:, :0])
        return design_of(self.inputs.apply(x), self.targets.apply(self.predict_table(x)))

    def _mixed(self, function: Callable[[EnsembleModel], Array]) -> Array:
        if self.weights.ndim > 2:
            raise ValueError("this is a batch of models: use jax.vmap(jdbn.predict, (0, None))")
        return weighted(jnp.stack([function(part) for part in self.parts]), self.weights)


def weighted(each: Array, weights: Array) -> Array:
    """The weighted sum over the learners. One with no weight may hold NaN."""
    return jnp.where(weights[:, None] == 0, 0, weights[:, None] * each).sum(0)


def outputs_of(model: Model, x: Array, classifies: bool) -> Array:
    """What is averaged: probabilities or predictions, as a table."""
    return model.predict_proba(x) if classifies else model.predict_table(x)


def design_of(inputs: Array, predictions: Array) -> Array:
    """The features of `leverage`. With the inputs' sizes, noise may grow toward both ends."""
    return leverage.narrow(jnp.hstack([inputs, jnp.abs(inputs), predictions]))
