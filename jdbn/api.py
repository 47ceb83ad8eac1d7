"""The functions that users call on any learner and any model."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core import checks, sizes
from jdbn.core.progress import shown
from jdbn.core.promotion import standard_promotion
from jdbn.core.types import Scalar, Table
from jdbn.data import convert, frames
from jdbn.data.dataset import VALIDATION
from jdbn.data.reader import Validation, continuing
from jdbn.data.schema import Predictor
from jdbn.dbn.config import DBN
from jdbn.learners.intervals import LEVELS
from jdbn.learners.learner import SupportsFit, as_learner
from jdbn.learners.model import Model, lacks
from jdbn.learners.running import run

_DEFAULT = DBN()


@standard_promotion
def fit[ModelT, InfoT](
    key: Array,
    x: Table | None,
    y: Table | None,
    config: SupportsFit[ModelT, InfoT] = _DEFAULT,
    *,
    weights: Table | None = None,
    validation: Validation = VALIDATION,
    unlabelled: Table | None = None,
    init: Predictor | None = None,
    progress: bool = False,
) -> tuple[ModelT, InfoT]:
    """Fit a model.

    Work that is too large is refused before it starts. Rows are counted with their padding:

    - A network: 2³⁰ weights in a layer, and 2³⁰ for rows × width.
    - `classes`: 30,000.
    - `PLSR`: 2³⁰ for rows × outputs × the larger of hidden units and outputs.
    - `LM`: 10,000 weights.
    - The linear start: 32,768 for the smaller of rows and inputs.

    With `init`, the model keeps its scaling and is not pre-trained again, and the penalty pulls
    toward its weights. A config, if you give one, must have its `hidden`, `skip`, `units` and
    `encode`.

    On a CPU, a fit of at most 4,096 rows and 2¹⁷ entries asks XLA for a quicker compilation, unless
    it is traced or `XLA_FLAGS` names the same options.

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

    Returns:
        The model, and the learner's `Info`, which has at least `ok` and `score`.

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
    chosen = DBN.like(init) if init is not None and config is _DEFAULT else config
    if schema := getattr(init, "schema", None):
        x, y = schema.ordered(x), frames.in_order("y", y, schema.targets)
    learner = as_learner(chosen)
    reader = continuing(learner.reader, schema)
    data = reader.read(x, y, weights, validation, unlabelled).for_comparing([chosen])
    data = data.padded() if learner.pads_rows else data
    if progress and checks.traced(key, chosen, data, init):
        raise ValueError("progress=True cannot follow jit or vmap: drop it, or use jdbn.sweep")
    with shown() if progress else nullcontext():
        model, info = run(key, chosen, data, init, resplit=True)
    checks.require_ok(info, "training diverged or met non-finite values: lower the learning rates")
    return cast(ModelT, model), info


@standard_promotion
def predict(model: Predictor, x: Table) -> Array:
    """Predict targets or labels. It is differentiable in x and in the model.

    Args:
        model: What `fit` returned.
        x: A table of inputs, or one row. A data frame's columns are matched by name.

    Returns:
        Predictions in the units and shape of the y of training, or labels.

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = fit(jax.random.key(0), x, np.sin(x), jdbn.RBF())
    >>> print(np.asarray(predict(model, [-1.0, 1.0]), float).round(2))
    [-0.84  0.84]
    """
    return _apply(model, "predict", x)


@standard_promotion
def predict_proba(model: Predictor, x: Table) -> Array:
    """A classifier's probability for each class.

    Args:
        model: A model that was fitted with `classes=`.
        x: As for `predict`.

    Returns:
        Probabilities, (rows, classes).

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = fit(jax.random.key(0), x, x > 0, jdbn.RBF(classes=2))
    >>> predict_proba(model, [-2.0, 2.0]).round().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return _apply(model, "predict_proba", x)


@standard_promotion
def predict_std(model: Predictor, x: Table) -> Array:
    """How much an ensemble's members disagree.

    Args:
        model: A model that an `Ensemble` fitted.
        x: As for `predict`.

    Returns:
        The members' standard deviation, shaped like the predictions or the probabilities.

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = fit(jax.random.key(0), x, np.sin(x), jdbn.Ensemble(jdbn.RBF(), members=3))
    >>> inside, outside = predict_std(model, [0.0, 6.0])
    >>> bool(inside < outside)
    True
    """
    return _apply(model, "predict_std", x)


@standard_promotion
def predict_interval(model: Predictor, x: Table, level: Scalar = 0.9) -> tuple[Array, Array]:
    """Conformal intervals for new targets, which are wider where the model is less sure.

    They come from the residuals of the rows that training held out. They cover about `level` of new
    rows that are drawn like those, on average over x.

    Args:
        model: A regression model.
        x: As for `predict`.
        level: The share of targets to cover, from 0 to 0.999.

    Returns:
        The lower and the upper ends, each shaped like the predictions.

    Raises:
        ValueError: Too few rows were held out. Under a transformation the ends are infinite.

    >>> import jdbn
    >>> x, noise = np.linspace(-3, 3, 1000), np.random.default_rng(0).normal(size=1000)
    >>> model, _ = fit(jax.random.key(0), x, x + noise, jdbn.Linear())
    >>> [round(float(end)) for end in predict_interval(model, 1.0, level=0.95)]
    [-1, 3]
    """
    if not checks.traced(level) and not (np.ndim(level) == 0 and 0 < level <= LEVELS[-1]):
        raise ValueError(f"level={level!r}: give one number above 0, and at most {LEVELS[-1]}")
    if not hasattr(model, "half_width"):
        lacks(model, "predict_interval")
    low, high = _apply(model, _interval, x, level)
    if not checks.traced(low) and np.isneginf(low).size and np.isneginf(low).all():
        needed = next(rows for rows in range(1000) if round(float(level), 6) <= rows / (rows + 1))
        raise ValueError(
            f"level={level} needs at least {needed} held-out rows: "
            "fit with validation rows, or with jdbn.Blend, which holds out every row once"
        )
    return low, high


@standard_promotion
def novelty(model: Predictor, x: Table) -> Array:
    """How far each row lies from the training rows.

    It is a Mahalanobis distance among the inputs and the model's features, so it also rises when
    each input is in range but their combination is new. 99 % of rows like those of training score
    below one.

    Args:
        model: What `fit` returned.
        x: As for `predict`.

    Returns:
        (rows,): about one at the edge of the training rows, and larger beyond it.

    >>> import jdbn
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = fit(jax.random.key(0), x, 2 * x, jdbn.Linear())
    >>> novelty(model, [0.0, 3.0, 6.0]).round().tolist()
    [0.0, 1.0, 2.0]
    """
    return _apply(model, "novelty", x)


@standard_promotion
def features(model: Predictor, x: Table, layer: int = -1) -> Array:
    """The activations of one hidden layer.

    Args:
        model: A fitted or pre-trained network.
        x: As for `predict`.
        layer: The layer's position, from the bottom up. By default it is the top one.

    Returns:
        Activations, (rows, units).

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = fit(jax.random.key(0), x, np.sin(x), jdbn.RBF())
    >>> features(model, x).shape
    (200, 30)
    """
    layers = _apply(model, "features", x)
    if not -len(layers) <= layer < len(layers):
        raise ValueError(f"layer={layer}, but the model has {len(layers)} hidden layers")
    return layers[layer]


def _interval(model: Any, x: Array, level: Scalar) -> tuple[Array, Array]:
    centre, half = model.predict(x), model.half_width(x, level)
    ends = jnp.stack([centre - half, centre + half])
    if isinstance(model, Model):  # an infinite end stays, as the sign of too few held-out rows
        ends = jnp.where(jnp.isinf(ends), ends, model.clipped(ends))
    return ends[0], ends[1]


def _apply(model: Predictor, method: str | Callable[..., object], x: Table, *more: object) -> Any:
    """One of the model's methods, or a function of the model, on the user's rows."""
    if isinstance(method, str) and not hasattr(model, method):
        lacks(model, method)
    schema = getattr(model, "schema", None)
    table = convert.table("x", x, training=False) if schema is None else schema.check(x)
    if len(table) <= 1 or checks.traced(model) or not sizes.worth_padding(table):
        return _call(model, method, table, schema is not None and schema.is_row(x), *more)
    # The last row is repeated, since a row of zeros may be outside a plug-in's domain.
    padded = sizes.padded(table, fill=np.asarray(table)[-1])
    return sizes.unpadded(_call(model, method, padded, False, *more), len(table))


@jax.jit(static_argnums=(1, 3))
def _call(
    model: Predictor, method: str | Callable[..., object], x: Array, single: bool, *more: object
) -> object:
    with jax.default_matmul_precision("highest"):
        result = getattr(model, method)(x) if isinstance(method, str) else method(model, x, *more)
    return jax.tree.map(lambda rows: rows[0], result) if single else result
