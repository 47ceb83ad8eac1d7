"""Permutation importance: how much a fitted model relies on each column."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core import checks
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Table
from jdbn.data.dataset import Data
from jdbn.data.reader import TableReader
from jdbn.data.schema import Predictor, Schema
from jdbn.learners.model import Model, lacks, with_schema


@standard_promotion
def importance(key: Array, model: Predictor, x: Table, y: Table, *, repeats: int = 5) -> Array:
    """How much a model's error rises when each column of x is shuffled among the rows.

    Give rows that the model was not trained on. The result describes this model and not the
    process: of two columns that carry the same information, it may rely on either or on both.

    Args:
        key: A JAX random key.
        model: Any fitted model of a table.
        x: Inputs, as for `predict`.
        y: Their targets or labels.
        repeats: How many shuffles to average. It is static under `jit`.

    Returns:
        The rise in the RMSE, in y's units, or in a classifier's error rate: (columns of x,). The
        order is that of training, `model.schema.columns`. A categorical column has one entry.

    References:
        Breiman, "Random Forests" (2001).

    >>> import jdbn
    >>> key, x = jax.random.key(0), np.random.default_rng(0).normal(size=(200, 3))
    >>> model, _ = jdbn.fit(key, x[:150], x[:150, 1], jdbn.RBF())
    >>> int(importance(key, model, x[150:], x[150:, 1]).argmax())
    1
    """
    checks.key(key)
    checks.count("repeats", repeats)
    if not hasattr(model, "predict"):
        lacks(model, "predict")
    fitted = model if hasattr(model, "schema") else with_schema(model, Schema.of(x, y))
    schema = fitted.schema  # pyright: ignore[reportAttributeAccessIssue]
    if type(schema) is not Schema:
        raise ValueError(
            "importance shuffles rows, so it takes a model of a table, and not of a series"
        )
    data = TableReader(_classes(fitted, schema)).read_test(x, y, fitted)
    if len(data.x) < 2:
        raise ValueError("importance shuffles rows, so x needs at least two")
    return _rises(key, fitted, data.padded(), repeats)


def _classes(model: Predictor, schema: Schema) -> int | None:
    """The number of classes of a model that predicts labels, found without running it."""
    row = np.zeros((1, schema.inputs), np.float32)
    if jnp.issubdtype(_predicted.eval_shape(model, row).dtype, jnp.floating):
        return None
    return _probabilities.eval_shape(model, row).shape[1]


@jax.jit
def _predicted(model: Model, x: Array) -> Array:
    return model.predict(x)


@jax.jit
def _probabilities(model: Model, x: Array) -> Array:
    return model.predict_proba(x)


@jax.jit(static_argnums=3)
def _rises(key: Array, model: Model, data: Data, repeats: int) -> Array:
    sources = np.array(data.schema.sources)
    columns = jnp.arange(-1, sources[-1] + 1)  # -1 shuffles nothing, and so gives the baseline

    def errors(repeat: Array) -> Array:
        # Every column gets the same shuffle, so that their differences have less noise.
        shuffled = data.x[_permutation(random.fold(key, repeat), data.weights > 0)]

        def error(column: Array) -> Array:
            return replace(data, x=jnp.where(sources == column, shuffled, data.x)).score(model)

        return lax.map(error, columns)

    with jax.default_matmul_precision("highest"):
        table = lax.map(errors, jnp.arange(repeats))
    return (table[:, 1:] - table[:, :1]).mean(0)


def _permutation(key: Array, real: Array) -> Array:
    """A random order of the `real` rows, which the padding after them neither joins nor changes."""
    return jnp.argsort(jnp.where(real, random.bits(key, real.shape), np.uint32(2**32 - 1)))
