"""A `NARX`'s past as one state vector.

It holds the rows y[t-1], y[t-2], ..., and then each input's u[t-1], u[t-2], ... in turn, back to
the oldest value that is read.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core.types import Values
from jdbn.series.narx.lags import Lags


def after(lags: Lags, u: Array, y: Array) -> Array:
    """The state for the row that follows these tables. Padding that is never read is zero."""
    oldest_y, oldest_u = lags.oldest_read
    inputs, ages = _layout(lags, u.shape[1])
    past_u = _latest(u, int(ages.max(initial=0)))[ages - 1, inputs]
    past_u = jnp.where(ages <= jnp.broadcast_to(oldest_u, u.shape[1:])[inputs], past_u, 0)
    past_y = jnp.where(jnp.arange(lags.memory)[:, None] < oldest_y, _latest(y, lags.memory), 0)
    return jnp.concatenate([past_y.ravel(), past_u])


def pasts(lags: Lags, state: Array, u: Array, outputs: int) -> tuple[Array, Array]:
    """One row of `Lags.pasts`, given the present input."""
    past_y, past_u = jnp.split(state, [lags.memory * outputs])
    return _at(lags, past_u, u, np.arange(len(u)), lags.u_ages), past_y.reshape(-1, outputs)


def advanced(lags: Lags, state: Array, u: Array, y: Array) -> Array:
    """The state after a row with this u and y."""
    past_y, past_u = jnp.split(state, [lags.memory * len(y)])
    inputs, ages = _layout(lags, len(u))
    moved_y = jnp.concatenate([y, past_y])[: len(past_y)]
    return jnp.concatenate([moved_y, _at(lags, past_u, u, inputs, ages - 1)])


def _lengths(lags: Lags, inputs: int) -> np.ndarray:
    """How many past values of each input the state holds."""
    if lags.stacked is not None:
        return np.full(inputs, lags.stacked.oldest_u)
    return np.broadcast_to(np.max(lags.u_ages, 0, initial=0), inputs)


def _layout(lags: Lags, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The input and the age of each value of u in the state."""
    lengths = _lengths(lags, inputs)
    columns, ages = np.nonzero(np.arange(lengths.max(initial=0)) < lengths[:, None])
    return columns, ages + 1


def _at(lags: Lags, past_u: Array, u: Array, inputs: np.ndarray, ages: Values) -> Array:
    """`u[t - ages, inputs]`, from the present u and the state's part for u."""
    lengths = _lengths(lags, len(u))
    before = len(u) + np.cumsum(lengths) - lengths - 1
    return jnp.concatenate([u, past_u])[(ages > 0) * (before[inputs] + ages - inputs) + inputs]


def _latest(values: Array, count: int) -> Array:
    """The last `count` rows, latest first; NaN before the start."""
    latest = values[::-1][:count]
    return jnp.pad(latest, ((0, count - len(latest)), (0, 0)), constant_values=jnp.nan)
