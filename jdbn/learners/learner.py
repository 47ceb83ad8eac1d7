"""The one shape that every learner has, and the one way that any of them is run."""

import inspect
from dataclasses import replace
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import caches, checks
from jdbn.data import dataset
from jdbn.data.dataset import Data


class Learner(Protocol):
    """Any `pytree` config with this method. Its model has `predict(x)`; its info, `ok` and `score`.

    A config may also have:

    - `classes`, the number of classes, if y holds labels;
    - `host = True`, if it needs Python between compiled calls, and so cannot be transformed;
    - `eager = True`, if it can be transformed but is faster when `fit` itself is not compiled;
    - `reader`, a value whose `read` builds the `Data` from `fit`'s arguments, as for a series;
    - `padded(configs)` and `cost`, so that configs of different sizes can be stacked.
    """

    def fit(self, key: Array, data: Data) -> tuple[Any, Any]:
        """Fit a model to the training rows of `data`."""
        ...


def prepare(config: Any, x: Any, y: Any, weights: Any, validation: Any, unlabelled: Any) -> Data:
    """A user's arguments as the `Data` that `config` learns from."""
    checks.plug_in("config", config, "fit")
    if own := reader(config):
        return own.read(x, y, weights, validation, unlabelled)
    return dataset.build(x, y, weights, validation, unlabelled, classes(config))


def reader(config: Any) -> Any:
    """What reads the data of `config`, or None if it takes a plain table."""
    return getattr(config, "reader", None)


def classes(config: Any) -> int | None:
    """The number of classes that `config` tells apart, or None for regression."""
    return getattr(config, "classes", None)


def on_host(config: Any) -> bool:
    """Whether `config` needs Python between compiled calls, and so cannot be transformed."""
    return getattr(config, "host", False)


def eager(config: Any) -> bool:
    """Whether `config` is faster when `fit` itself is not compiled."""
    return getattr(config, "eager", False)


def starts(config: Any, init: Any) -> tuple[Any, ...]:
    """The last arguments of `config.fit`: `init`, if there is one and it can be taken."""
    if init is not None and len(inspect.signature(config.fit).parameters) < 3:
        raise ValueError(f"{type(config).__name__} cannot train a model further: drop init")
    return () if init is None else (init,)


def run(key: Array, config: Any, data: Data, *init: Any) -> tuple[Any, Any]:
    """Split off validation rows, clear the unused ones, and fit: compiled, if it can be."""
    transformed = checks.traced(key, config, data, init)
    if on_host(config) and transformed:
        raise ValueError(
            f"{type(config).__name__} runs on the host, so jit and vmap cannot transform it: "
            "call jdbn.fit in a loop, or use jdbn.sweep"
        )
    direct = on_host(config) or (eager(config) and not transformed)
    return (_run if direct else _compiled)(key, config, data, *init)


def run_without(key: Array, config: Any, data: Data, held: Array, share: Any) -> tuple[Any, ...]:
    """A model that never saw the `held` rows, its info, and its error on them, or infinity.

    It splits `share` off the other training rows, to choose when to stop.
    """
    weights = jnp.where(held > 0, 0, data.weights)
    own = replace(data, weights=weights, validation=0 * weights, validation_fraction=share)
    model, info = run(key, config, own)
    with jax.default_matmul_precision("highest"):
        error = data.score(model, held)
    return model, info, jnp.where(info.ok & jnp.isfinite(error), error, jnp.inf)


@jax.custom_jvp
def without_derivatives(tree: Any) -> Any:
    """`tree`, with a clear error if JAX asks for a derivative in it."""
    return tree


@without_derivatives.defjvp
def _(primals: Any, tangents: Any) -> Any:
    raise ValueError(
        "fit has no derivative, since it stops early and chooses among models: differentiate "
        "jdbn.predict, or pass fit its arguments through jax.lax.stop_gradient"
    )


def _run(key: Array, config: Any, data: Data, *init: Any) -> tuple[Any, Any]:
    if checks.traced(data):
        caches.make_room()
    # Accelerators multiply float32 with fewer bits unless asked, and the solvers need them all.
    with jax.default_matmul_precision("highest"):
        return config.fit(random.fold(key, 0), ready(key, data), *init)


@jax.jit
def ready(key: Array, data: Data) -> Data:
    """`data` as `run` hands it to a learner, for this key."""
    return data.merged().split(random.fold(key, 1)).cleared()


_compiled = jax.jit(_run)
