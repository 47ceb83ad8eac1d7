"""What every fit reports."""

from jax import Array

from jdbn.core.tree import pytree


@pytree
class Info:
    """The report of a fit. Subclass it, under `jdbn.pytree`, to report more.

    Attributes:
        ok: Whether the fit succeeded. If not, `jdbn.fit` raises `FitError`, except under `jit` or
            `vmap`, where this flag is the only sign.
        score: The error on held-out rows. Lower is better.

    >>> import jax.numpy as jnp
    >>> Info(jnp.array(True), jnp.array(0.25))
    Info(ok=True, score=0.25)
    """

    ok: Array
    score: Array
