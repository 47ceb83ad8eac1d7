"""`Data`: the one form in which rows reach a learner."""

from dataclasses import field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.tree import all_finite, pytree, static
from jdbn.data import convert, duplicates, frames
from jdbn.data.losses import CrossEntropy, Loss, Squared
from jdbn.data.schema import Schema

VALIDATION = 1 / 6
_MOST_CLASSES = 30_000  # the largest image sets have about 22,000


@pytree
class Data:
    """Rows of fixed shape. Weights alone say what each row is for, so all of it can be vmapped.

    Attributes:
        x: Inputs, (rows, inputs).
        y: Targets, (rows, outputs); one-hot for classes.
        weights: Training weights, (rows,).
        validation: Weights of the rows that choose when to stop, (rows,).
        share: The fraction that `split` sets aside for validation, or None if the caller chose
            the rows. Only rows that `split` set aside may be trained on in the end.
        unlabelled: More inputs, for scaling and pre-training only, (extra rows, inputs).
        loss: How outputs are compared with y.
        schema: The shape and names of the user's data.
        bare: None, or a mask of the rows of x that have no target, and serve as `unlabelled` does.
        resumed: Whether the network that is tuned on it was trained before, on other rows.
    """

    x: Array
    y: Array
    weights: Array
    validation: Array
    validation_fraction: Array | float | None
    unlabelled: Array
    loss: Loss
    schema: Schema
    bare: Array | None = field(default=None, kw_only=True)
    resumed: bool = field(default=False, kw_only=True, metadata=static().metadata)

    caution = 1.0  # multiplies the evidence that the gate asks, and the penalty on noisy data
    reach = None  # in ranges, if inputs are to be believed further out than a `Box` would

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
        numbers = all_finite((self.x, self.y, self.unlabelled, self.weights, self.validation))
        return (
            numbers & (jnp.minimum(self.weights, self.validation).min() >= 0) & self.weights.any()
        )

    def inputs(self, weights: Array) -> tuple[Array, Array]:
        """All the inputs, with `weights` for those that have targets, and one for the others."""
        weights = weights if self.bare is None else weights + self.bare
        extra = jnp.ones(len(self.unlabelled), weights.dtype)
        return jnp.concatenate([self.x, self.unlabelled]), jnp.append(weights, extra)

    def error(self, outputs: Array, weights: Array | None = None) -> Array:
        """RMSE in the user's units, or the error rate; by default on the `judges`."""
        weights = self.eval_weights if weights is None else weights
        return self.loss.error(outputs.reshape(self.y.shape), self.y, weights)

    def score(self, model: Any, weights: Array | None = None) -> Array:
        """The `error` of any model's predictions."""
        predicted = model.predict(self.x)
        if isinstance(self.loss, CrossEntropy):
            predicted = jax.nn.one_hot(predicted, self.y.shape[1], dtype=self.y.dtype)
        return self.error(predicted, weights)

    def rows(self, index: Any) -> tuple[Any, Any]:
        """x and y of some rows, with y in the form that the user gave."""
        y = self.y[index]
        y = y.argmax(1)[:, None] if isinstance(self.loss, CrossEntropy) else y
        return self.x[index], self.schema.shaped(y)

    def split(self, key: Array) -> "Data":
        """Draw the validation rows afresh, unless the caller chose them."""
        if self.validation_fraction is None:
            return self
        return self.holding(self.draw(key, self.refit_weights > 0, self.validation_fraction))

    def holding(self, held: Array) -> "Data":
        """The pool, with these rows for validation."""
        pool = self.refit_weights
        return replace(self, weights=jnp.where(held, 0, pool), validation=jnp.where(held, pool, 0))

    def keeping(self, rows: Array) -> "Data":
        """The data with zero weights and targets outside `rows`."""
        y = jnp.where(rows[:, None], self.y, 0)
        return replace(self, y=y, weights=self.weights * rows, validation=self.validation * rows)

    def originals(self) -> Array:
        """For each row of the pool, the first that it is a copy of, or itself."""
        return duplicates.originals(jnp.concatenate([self.x, self.y], 1), self.refit_weights > 0)

    def merged(self) -> "Data":
        """Copies merged into one row with their summed weight, so that no split parts them."""
        weights = jnp.zeros_like(self.weights).at[self.originals()].add(self.refit_weights)
        return replace(
            self, weights=weights, validation=self.validation * (self.validation_fraction is None)
        )

    def draw(self, key: Array, used: Array, share: Any) -> Array:
        """`share` of the used rows, rounded down, at random."""
        count = jnp.minimum(jnp.floor(share * used.sum() + 1e-3).astype(int), used.sum() - 1)
        tickets = jnp.where(used, random.bits(key, used.shape), np.uint32(2**32 - 1))
        return tickets < jnp.sort(tickets, stable=False)[count]

    def assign_folds(self, key: Array, rows: int, folds: int) -> np.ndarray:
        """A fold for each of so many rows, at random."""
        return np.argsort(np.argsort(random.bits(key, (rows,)))) % folds

    def comparing(self, configs: list[Any]) -> "Data":
        """This data, set to `score` the models of all these configs alike."""
        return self

    def cleared(self) -> "Data":
        """Zero the unused rows, since `0 * NaN` is NaN, and give used ones a mean weight of one."""
        total = self.weights + self.validation
        read = total if self.bare is None else total + self.bare
        x, y = jnp.where(read[:, None] > 0, self.x, 0), jnp.where(total[:, None] > 0, self.y, 0)
        mean = self.refit_weights.sum() / (self.refit_weights > 0).sum()
        return replace(
            self, x=x, y=y, weights=self.weights / mean, validation=self.validation / mean
        )


def build(
    x: Any,
    y: Any,
    weights: Any = None,
    validation: Any = False,
    unlabelled: Any = None,
    classes: int | None = None,
) -> Data:
    """Check a user's arguments, as `jdbn.fit` takes them, and gather them. Nothing is split yet."""
    rows = convert.row_count("x", x)
    frames.require_same_rows(x=x, y=y, weights=weights, validation=validation)
    given = None if weights is None else convert.row_weights("weights", weights, rows)
    inputs = convert.table("x", x, given)
    schema = Schema.of(x, y)
    targets = inputs[:, :0] if y is None else target_table("y", y, rows, classes, given)
    weights = np.ones(rows, inputs.dtype) if given is None else given

    held, share = np.zeros(rows, inputs.dtype), None
    if _is_pair(validation):
        x_val = schema.check(validation[0], "validation x")
        y_val = schema.paired(validation[0], validation[1], "validation y")
        y_val = target_table("validation y", y_val, len(x_val), classes)
        if y_val.shape[1] != targets.shape[1]:
            raise ValueError(f"validation y has {y_val.shape[1]} outputs, y {targets.shape[1]}")
        inputs, targets = _join(inputs, x_val), _join(targets, y_val)
        weights, held = _join(weights, np.zeros(len(x_val))), _join(held, np.ones(len(x_val)))
    elif np.ndim(validation):
        mask = _row_mask(validation, weights)
        weights, held = weights * (1 - mask), weights * mask
    else:
        share = 0.0 if validation is False or validation is None else validation
        checks.rate("validation", share, below=1)

    extra = np.zeros((0, schema.inputs))
    extra = extra if unlabelled is None else schema.check(unlabelled, "unlabelled")
    dtype = np.promote_types(inputs.dtype, inputs.dtype if classes else targets.dtype)
    arrays = [a if a.dtype == dtype else a.astype(dtype) for a in (inputs, targets, weights, held)]
    loss = CrossEntropy() if classes else Squared()
    return Data(*arrays, share, extra.astype(dtype), loss, schema)  # pyright: ignore


def target_table(name: str, y: Any, rows: int, classes: int | None, used: Any = None) -> Any:
    """`y` as a checked table for `rows` rows; labels become one-hot."""
    shape = convert.shape(name, y)
    if shape[:1] != (rows,):
        raise ValueError(f"{name} has shape {shape}, but x has {rows} rows: the lengths must match")
    table = convert.table(name, y, used)
    if not classes:
        return table
    if table.shape[1] != 1:
        raise ValueError(f"{name} has {table.shape[1]} columns: give one label a row")
    if classes > _MOST_CLASSES:
        raise ValueError(
            f"classes={classes:,}, and the limit is {_MOST_CLASSES:,}: merge rare ones"
        )
    checks.size(f"classes={classes:,} on {rows:,} rows", rows * classes, "use fewer rows")
    hot = table == np.arange(classes)
    if checks.traced(hot, used):
        return jnp.where(hot.any(1, keepdims=True), hot, jnp.nan).astype(table.dtype)
    bad = ~np.asarray(hot).any(1) & (True if used is None else np.asarray(used) > 0)
    if bad.any():
        raise ValueError(
            f"{name} has the label {table[bad.argmax(), 0]:g} in row {bad.argmax()}, "
            f"but classes={classes} takes whole numbers from 0 to {classes - 1}"
        )
    return hot.astype(table.dtype)


def _is_pair(validation: Any) -> bool:
    sequence = isinstance(validation, tuple | list) and len(validation) == 2
    return sequence and hasattr(validation[0], "__len__") and not np.isscalar(validation[0])


def _join(first: Any, second: Any) -> Any:
    return checks.array_namespace(first, second).concatenate([first, second])


def _row_mask(validation: Any, weights: Any) -> Any:
    mask = convert.row_weights("validation", validation, len(weights))
    if not checks.traced(mask, weights):
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("validation must be a fraction, a boolean row mask or (x, y)")
        if not np.any(weights * (1 - mask)):
            raise ValueError("validation holds every row: leave some to train on")
    return mask
