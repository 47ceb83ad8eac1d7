"""The precision of matrix products: full for the solvers, and the user's for gradient descent.

Accelerators multiply float32 with fewer bits unless asked. The solvers need every bit, so a fit
runs at full precision. CD and `Backprop` take noisy steps anyway, so they return to the precision
that the user set with `jax.default_matmul_precision`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import jax

_NOT_OVERRIDDEN = "not overridden"  # None is a precision: the device's default
_USERS = jax.make_user_context(_NOT_OVERRIDDEN)  # part of `jit`'s cache key


@contextmanager
def full_precision() -> Iterator[None]:
    """Multiply at full precision, and remember the user's setting for `users_precision`."""
    with _USERS(_users()), jax.default_matmul_precision("highest"):
        yield


def users_precision() -> AbstractContextManager[object]:
    """Multiply at the precision that held outside every enclosing `full_precision`."""
    return jax.default_matmul_precision(_users())


def _users() -> str | None:
    if _USERS.value != _NOT_OVERRIDDEN:
        return _USERS.value
    return jax.config.jax_default_matmul_precision  # pyright: ignore[reportAttributeAccessIssue]
