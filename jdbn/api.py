"""The functions that users call on any learner and any model."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
from jax import Array

from jdbn.core import checks
from jdbn.core.progress import shown
from jdbn.core.promotion import standard_promotion
from jdbn.data import convert, frames
from jdbn.data.dataset import VALIDATION
from jdbn.data.schema import SchemaModel, with_schema
from jdbn.dbn.config import DBN
from jdbn.dbn.starts import architecture
from jdbn.learners import learner

_DEFAULT = DBN()


@standard_promotion
def fit(
    key: Array,
    x: Any,
    y: Any,
    config: learner.Learner = _DEFAULT,
    *,
    weights: Any = None,
    validation: Any = VALIDATION,
    unlabelled: Any = None,
    init: Any = None,
    progress: bool = False,
) -> tuple[Any, Any]:
    """Fit a model, and return it with an info that has `ok` and `score`.

    Args:
        key: A JAX random key.
        x: Inputs, (rows, inputs) or (rows,): an array, a list or a data frame.
        y: Targets, (rows, outputs) or (rows,), or labels from zero.
        config: A learner, such as `DBN`.
        weights: A weight for each row. A row with weight zero may hold anything.
        validation: The rows that choose when to stop: a fraction, a row mask, `(x, y)` or False.
            The default learner trains on a fraction in the end, but never on rows that you name.
        unlabelled: More inputs, for scaling and pre-training.
        init: A model to train further. It is returned unless held-out rows show a clear gain.
        progress: Whether to show a bar for the epochs and steps. It needs its own compilation.

    Raises:
        ValueError: The data or the config is wrong.
        FitError: Training failed. Under a transformation `info.ok` is false instead.

    >>> import numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, info = fit(jax.random.key(0), x, np.sin(x))
    >>> round(float(predict(model, 1.0)), 2)
    0.84
    """
    checks.key(key)
    if init is not None and config is _DEFAULT:
        config = DBN(**architecture(init))
    if schema := getattr(init, "schema", None):
        x, y = schema.ordered(x), frames.in_order("y", y, schema.targets)
    data = learner.prepare(config, x, y, weights, validation, unlabelled)
    starts = learner.starts(config, init.model if isinstance(init, SchemaModel) else init)
    if progress and checks.traced(key, config, data, init):
        raise ValueError("progress=True cannot follow jit or vmap: drop it, or use jdbn.sweep")
    with shown() if progress else nullcontext():
        model, info = learner.run(key, config, data, *starts)
    checks.require_ok(info, "training diverged or met non-finite values: lower the learning rates")
    return with_schema(model, data.schema), info


@standard_promotion
def predict(model: Any, x: Any) -> Array:
    """Predictions in y's units and shape, or labels. x is a table, or one row."""
    return _apply(model, "predict", x)


@standard_promotion
def predict_proba(model: Any, x: Any) -> Array:
    """A classifier's probability for each class: (rows, classes)."""
    return _apply(model, "predict_proba", x)


@standard_promotion
def predict_std(model: Any, x: Any) -> Array:
    """The standard deviation of an ensemble's members, shaped like its predictions."""
    return _apply(model, "predict_std", x)


@standard_promotion
def features(model: Any, x: Any, layer: int = -1) -> Array:
    """The activations of one hidden layer, by default the top one: (rows, units)."""
    layers = _apply(model, "features", x)
    if not -len(layers) <= layer < len(layers):
        raise ValueError(f"layer={layer}, but the model has {len(layers)} hidden layers")
    return layers[layer]


def _apply(model: Any, method: str, x: Any) -> Any:
    if not hasattr(model, method):
        hint = ": fit returns (model, info)" if isinstance(model, tuple) else ""
        raise ValueError(f"{type(model).__name__} is not a model that has {method}{hint}")
    schema = getattr(model, "schema", None)
    if schema is None:
        return _call(model, method, convert.table("x", x, training=False), False)
    return _call(model, method, schema.check(x), schema.is_row(x))


@partial(jax.jit, static_argnums=(1, 3))
def _call(model: Any, method: str, x: Array, single: bool) -> Any:
    with jax.default_matmul_precision("highest"):
        result = getattr(model, method)(x)
    return jax.tree.map(lambda rows: rows[0], result) if single else result
