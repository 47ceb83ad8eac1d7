"""`Data`: the one form in which rows reach a learner."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks, sizes
from jdbn.core.tree import all_finite, pytree, static
from jdbn.core.types import Scalar, Values
from jdbn.data import duplicates
from jdbn.data.losses import Loss
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.data.schema import Predictor, Schema

VALIDATION = 1 / 6  # the default fraction: six folds then hold out every row once


@pytree
class Data:
    """Rows of fixed shape. Weights alone say what each row is for, so all of it can be vmapped.

    Attributes:
        x: Inputs, (rows, inputs).
        y: Targets, (rows, outputs); one-hot for classes.
        weights: Training weights, (rows,).
        validation: Weights of the rows that choose when to stop, (rows,).
        validation_fraction: The fraction that `split` sets aside, or None if the caller named the
            rows. Only rows that `split` set aside may be trained on in the end.
        unlabelled: More inputs, for scaling and pre-training only, (extra rows, inputs).
        loss: How outputs are compared with y. `loss.deviance(outputs, y)` is each row's loss.
        schema: The shape and names of the user's data.
        unlabelled_rows: None, or a mask of the rows of x that have no target, and serve as
            `unlabelled` does.
        unlabelled_weights: None, or one for each row of `unlabelled` and zero for its padding.
        resumed: Whether the network that is tuned on it was trained before, on other rows.

    >>> import jdbn
    >>> data = jdbn.DBN().reader.read([0, 1, 2], [1, 3, 5], validation=[False, False, True])
    >>> data.y.shape, data.weights.tolist(), float(data.error(jnp.array([1, 3, 7])))
    ((3, 1), [1.0, 1.0, 0.0], 2.0)
    """

    x: Array
    y: Array
    weights: Array
    validation: Array
    validation_fraction: Scalar | None
    unlabelled: Array
    loss: ScaledLoss
    schema: Schema
    unlabelled_rows: Array | None = field(default=None, kw_only=True)
    unlabelled_weights: Array | None = field(default=None, kw_only=True)
    resumed: bool = field(default=False, kw_only=True, metadata=static().metadata)

    # The lag table of a series changes these two.
    evidence_factor = 1.0  # multiplies the evidence that the gate asks, and the penalty on noise
    input_reach = None  # how many ranges outside training an input is read as it is, if not `Box`'s

    @property
    def refit_weights(self) -> Array:
        """Weights of all the rows that may be trained on, once stopping is chosen."""
        return self.weights if self.validation_fraction is None else self.weights + self.validation

    @property
    def eval_weights(self) -> Array:
        """The validation weights, or the training weights if there are no validation rows."""
        return jnp.where(self.validation.any(), self.validation, self.weights)

    @property
    def ok(self) -> Array:
        """Whether cleared data is fit to train on. Traced data cannot be checked sooner."""
        inputs = self._gaps_as(0, self.x), self._gaps_as(0, self.unlabelled)
        finite = all_finite((inputs, self.y, self.weights, self.validation))
        return finite & (jnp.minimum(self.weights, self.validation).min() >= 0) & self.weights.any()

    def inputs(self, weights: Array) -> tuple[Array, Array]:
        """All the inputs, with `weights` for those that have targets, and one for the others."""
        weights = weights if self.unlabelled_rows is None else weights + self.unlabelled_rows
        extra = self.unlabelled_weights
        extra = jnp.ones(len(self.unlabelled), weights.dtype) if extra is None else extra
        return jnp.concatenate([self.x, self.unlabelled]), jnp.append(weights, extra)

    def map_inputs(self, function: Callable[[Array], Array]) -> Self:
        """The data with `function` of each table of inputs. It may change the number of columns."""
        x, schema = function(self.x), self.schema
        if x.shape[1] != schema.inputs:
            schema = schema.resized(x.shape[1])
        return replace(self, x=x, unlabelled=function(self.unlabelled), schema=schema)

    def padded(self) -> Self:
        """Concrete data with rows of weight zero at its end, up to its size class."""
        if checks.traced(self) or not sizes.worth_padding(self.x):
            return self
        x, y, weights, held = sizes.padded((self.x, self.y, self.weights, self.validation))
        data = replace(self, x=x, y=y, weights=weights, validation=held)
        if not len(self.unlabelled) or not sizes.worth_padding(self.unlabelled):
            return data
        extra, real = sizes.padded((self.unlabelled, np.ones(len(self.unlabelled), x.dtype)))
        return replace(data, unlabelled=extra, unlabelled_weights=real)

    def with_loss(self, loss: Loss | None) -> Self:
        """The data under a learner's own loss, if it has one."""
        return self if loss is None else replace(self, loss=replace(self.loss, base=loss))

    def error(self, outputs: Array, weights: Array | None = None) -> Array:
        """The loss's score, such as RMSE in the user's units; by default on the `eval_weights`."""
        if outputs.size != self.y.size:
            raise ValueError(
                f"y has {self.y.shape[1]} outputs, but the predictions have shape {outputs.shape}"
            )
        weights = self.eval_weights if weights is None else weights
        return self.loss.error(outputs.reshape(self.y.shape), self.y, weights)

    def score(self, model: Predictor, weights: Array | None = None) -> Array:
        """The `error` of any model's predictions."""
        predicted = model.predict(self.x)
        if self.loss.categorical:
            predicted = jax.nn.one_hot(predicted, self.y.shape[1], dtype=self.y.dtype)
        return self.error(predicted, weights)

    def held_out_errors(self, errors: Array) -> object:
        """What a model keeps of the signed errors: nothing, except on the lags of a series."""
        return None

    def rows(self, mask: np.ndarray) -> tuple[Values | None, Values]:
        """x and y of some rows, with y in the form that the user gave."""
        y = self.y[mask]
        y = y.argmax(1)[:, None] if self.loss.categorical else y
        return self.x[mask], self.schema.shaped(y)

    def split(self, key: Array) -> Self:
        """Draw the validation rows afresh, unless the caller named them."""
        if self.validation_fraction is None:
            return self
        held = self.draw_rows(key, self.refit_weights > 0, self.validation_fraction)
        return self.with_validation(held)

    def with_validation(self, held: Array) -> Self:
        """The rows that may be trained on, split so that `held` are for validation."""
        every = self.refit_weights
        return replace(
            self, weights=jnp.where(held, 0, every), validation=jnp.where(held, every, 0)
        )

    def restricted_to(self, rows: Array) -> Self:
        """The data with zero weights and targets outside `rows`."""
        y = jnp.where(rows[:, None], self.y, 0)
        return replace(self, y=y, weights=self.weights * rows, validation=self.validation * rows)

    def originals(self) -> Array:
        """For each row that may be trained on, the first that it is a copy of, or itself."""
        x = self._gaps_as(jnp.inf, self.x)  # unlike NaN, infinity equals itself
        return duplicates.originals(jnp.concatenate([x, self.y], 1), self.refit_weights > 0)

    def merged(self) -> Self:
        """Copies merged into one row with their summed weight, so that no split parts them."""
        weights = jnp.zeros_like(self.weights).at[self.originals()].add(self.refit_weights)
        named = self.validation * (self.validation_fraction is None)
        return replace(self, weights=weights, validation=named)

    def draw_rows(self, key: Array, used: Array, fraction: Scalar) -> Array:
        """A mask of this fraction of the used rows, rounded down, at random."""
        count = jnp.minimum(jnp.floor(fraction * used.sum() + 1e-3).astype(int), used.sum() - 1)
        draws = jnp.where(used, random.bits(key, used.shape), np.uint32(2**32 - 1))
        return draws < jnp.sort(draws, stable=False)[count]

    def assign_folds(self, key: Array, rows: int, folds: int) -> np.ndarray:
        """A fold for each of so many rows, at random."""
        return np.argsort(np.argsort(random.bits(key, (rows,)))) % folds

    def for_comparing(self, configs: Sequence[object]) -> Self:
        """Score only on rows that every config can predict. In a table, that is all of them."""
        return self

    def cleared(self) -> Self:
        """Zero the unused rows, since `0 * NaN` is NaN, and give used ones a mean weight of one."""
        total = self.weights + self.validation
        read = total if self.unlabelled_rows is None else total + self.unlabelled_rows
        x, y = jnp.where(read[:, None] > 0, self.x, 0), jnp.where(total[:, None] > 0, self.y, 0)
        mean = self.refit_weights.sum() / (self.refit_weights > 0).sum()
        return replace(
            self, x=x, y=y, weights=self.weights / mean, validation=self.validation / mean
        )

    def _gaps_as(self, value: float, x: Array) -> Array:
        return jnp.where(jnp.isnan(x), value, x) if self.schema.gaps else x
