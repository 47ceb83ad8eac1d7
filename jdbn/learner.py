"""The one shape that every learner has, and the one way that any of them is run."""

from typing import Any, Protocol

import jax
from jax import Array

from jdbn import checks, data, random
from jdbn.data import Data


class Learner(Protocol):
    """Any `pytree` config with this method. Its model has `predict(x)`; its info, `ok` and `score`.

    A config may also have `classes`; `host = True`, if it runs Python between compiled calls;
    `prepare`, to check users' data in place of `jdbn.data.build`; and `padded(configs)`, to bring
    configs of different sizes to one size for `jdbn.stack`.
    """

    def fit(self, key: Array, data: Data) -> tuple[Any, Any]:
        """Fit a model to the training rows of `data`."""
        ...


def prepare(config: Any, x: Any, y: Any, weights: Any, validation: Any, unlabelled: Any) -> Data:
    """A user's arguments as the `Data` that `config` learns from."""
    checks.plug_in("config", config, "fit")
    build = getattr(config, "prepare", data.build)
    return build(x, y, weights, validation, unlabelled, getattr(config, "classes", None))


def on_host(config: Any) -> bool:
    """Whether `config` needs Python between compiled calls, and so cannot be transformed."""
    return getattr(config, "host", False)


def run(key: Array, config: Any, data: Data, *init: Any) -> tuple[Any, Any]:
    """Split off validation rows, clear the unused ones, and fit: compiled, if it can be."""
    if not on_host(config):
        return _compiled(key, config, data, *init)
    if checks.traced(key, config, data):
        raise ValueError(
            f"{type(config).__name__} runs on the host, so jit and vmap cannot transform it: "
            "call jdbn.fit in a loop, or use jdbn.sweep"
        )
    return _run(key, config, data, *init)


def _run(key: Array, config: Any, data: Data, *init: Any) -> tuple[Any, Any]:
    # Accelerators multiply float32 with fewer bits unless asked, and the solvers need them all.
    with jax.default_matmul_precision("highest"):
        return config.fit(random.fold(key, 0), data.split(random.fold(key, 1)).cleared(), *init)


_compiled = jax.jit(_run)
