"""Let jdbn run when the caller has turned on JAX's strict promotion rules.

jdbn broadcasts biases and multiplies by boolean masks, as NumPy allows. It still runs for a caller
who forbids that with `jax_numpy_rank_promotion` or `jax_numpy_dtype_promotion`.
"""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import jax

P = ParamSpec("P")


def standard_promotion[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` under JAX's default promotion rules, then restore the caller's rules."""

    @wraps(function)
    def relaxed(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return function(*args, **kwargs)

    return relaxed
