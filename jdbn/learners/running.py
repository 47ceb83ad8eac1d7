"""The one way that any learner is called, by the library and by wrappers."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import caches, checks, compiling
from jdbn.core.info import Info
from jdbn.core.types import Scalar
from jdbn.data.dataset import Data
from jdbn.learners.learner import Config, Execution, Learner, as_learner
from jdbn.learners.model import Model, SchemaModel, with_schema
from jdbn.rbm.precision import full_precision


def run(
    key: Array, config: Config, data: Data, init: object = None, *, resplit: bool = False
) -> tuple[Model, Any]:
    """Fit a learner to `Data`, as a wrapper does with the learner inside it.

    It compiles the fit if the learner's `execution` allows, and applies its loss and the schema.

    Args:
        key: A JAX random key.
        config: Any learner.
        data: The rows, which the wrapper may have changed.
        init: A model to train further, or None.
        resplit: Whether to draw the validation rows afresh, unless the user named them.

    Returns:
        The model, whose predictions are shaped like the user's y, and the learner's info.

    >>> import jdbn, numpy as np
    >>> x = np.linspace(-3, 3, 200)
    >>> data = jdbn.RBF().reader.read(x, np.sin(x), validation=0.2)
    >>> model, info = run(jax.random.key(0), jdbn.RBF(), data, resplit=True)
    >>> model.predict_table(data.x).shape
    (200, 1)
    """
    learner, transformed = as_learner(config), checks.traced(key, config, data, init)
    if learner.execution == Execution.HOST and transformed:
        raise ValueError(
            f"{type(config).__name__} runs on the host, so jit and vmap cannot transform it: "
            "call jdbn.fit in a loop, or use jdbn.sweep"
        )
    if transformed or learner.execution == Execution.JIT:
        call = _quickly_compiled if not transformed and compiling.suits(data.x) else _compiled
    else:
        call = _fit
    return call(key, learner, data, init.model if isinstance(init, SchemaModel) else init, resplit)


def run_without(
    key: Array, config: Config, data: Data, held: Array, fraction: Scalar | None
) -> tuple[Model, Info, Array]:
    """A model that never saw the `held` rows, its info, and its error on them, or infinity.

    It splits `fraction` off the other training rows, to choose when to stop.
    """
    model, info = run(key, config, without(data, held, fraction), resplit=True)
    return model, info, held_out_error(config, model, info, data, held)


def without[DataT: Data](data: DataT, held: Array, fraction: Scalar | None) -> DataT:
    """The training rows that are not `held`, not yet split by `fraction`."""
    weights = jnp.where(held > 0, 0, data.weights)
    return replace(data, weights=weights, validation=0 * weights, validation_fraction=fraction)


def held_out_error(config: Config, model: Model, info: Info, data: Data, held: Array) -> Array:
    """A fit's error on the `held` rows under its learner's loss, or infinity if it failed."""
    error = score(model, data.with_loss(as_learner(config).loss), held)
    return jnp.where(info.ok & jnp.isfinite(error), error, jnp.inf)


@jax.jit
def score(model: Model, data: Data, weights: Array | None = None) -> Array:
    """`data.score`, compiled and at full precision."""
    with jax.default_matmul_precision("highest"):
        return data.score(model, weights)


@jax.jit
def split[DataT: Data](key: Array, data: DataT) -> DataT:
    """`data` as `run` hands it to a learner under `resplit`, for this key."""
    return data.merged().split(random.fold(key, 1)).cleared()


@jax.custom_jvp
def without_derivatives(tree: Any) -> Any:
    """`tree`, with a clear error if JAX asks for a derivative in it."""
    return tree


@without_derivatives.defjvp
def _(primals: object, tangents: object) -> tuple[Any, Any]:
    raise ValueError(
        "fit has no derivative, since it stops early and chooses among models: differentiate "
        "jdbn.predict, or pass fit its arguments through jax.lax.stop_gradient"
    )


def _fit(
    key: Array, learner: Learner, data: Data, init: object, resplit: bool
) -> tuple[Model, Info]:
    if checks.traced(data):
        caches.make_room()
    key, data = (random.fold(key, 0), split(key, data)) if resplit else (key, _cleared(data))
    data = data.with_loss(learner.loss)
    with full_precision():
        model, info = learner.fit(key, data) if init is None else learner.resume(key, data, init)
    return with_schema(model, data.schema), info


_cleared = jax.jit(lambda data: data.cleared())
_compiled = caches.droppable(jax.jit(_fit, static_argnums=4))
_quickly_compiled = caches.droppable(
    jax.jit(_fit, static_argnums=4, compiler_options=compiling.quick_options())
)
