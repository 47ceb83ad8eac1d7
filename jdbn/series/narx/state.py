"""A `NARX`'s past as one state vector.

It holds the rows y[t-1], y[t-2], ..., and then the rows u[t-1], u[t-2], ..., in which each input
appears only back to its own oldest lag.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.series.narx.lags import Lags, gathered


def after(lags: Lags, u: Array, y: Array) -> Array:
    """The state for the row that follows these tables. Padding that is never read is zero."""
    oldest_y, oldest_u = lags.oldest_read
    held = _held(lags, u.shape[1])[1:]
    past_u, past_y = _latest(u, len(held), oldest_u), _latest(y, lags.memory, oldest_y)
    return jnp.concatenate([past_y.ravel(), past_u[held]])


def pasts(lags: Lags, state: Array, u: Array, outputs: int) -> tuple[Array, Array]:
    """One row of `Lags.pasts`, given the present input."""
    size, places = lags.memory * outputs, _places(_held(lags, len(u)))
    places = places if lags.stacked is None else jnp.asarray(places)
    read = places[lags.u_ages, np.arange(len(u))]
    past_u = gathered(jnp.concatenate([u, state[size:]]), read.ravel())
    return past_u.reshape(read.shape), state[:size].reshape(-1, outputs)


def advanced(lags: Lags, state: Array, u: Array, y: Array) -> Array:
    """The state after a row with this u and y."""
    size, held = lags.memory * len(y), _held(lags, len(u))
    moved_u = gathered(jnp.concatenate([u, state[size:]]), _places(held)[:-1][held[1:]])
    return jnp.concatenate([jnp.concatenate([y, state])[:size], moved_u])


def _held(lags: Lags, inputs: int) -> np.ndarray:
    """Whether `u[t - age, input]` is in the state, or at age zero is given: (ages, inputs)."""
    stacked = lags.stacked
    oldest = np.max(lags.u_ages, 0, initial=0) if stacked is None else stacked.oldest_u
    return np.arange(np.max(oldest) + 1)[:, None] <= np.broadcast_to(oldest, inputs)


def _places(held: np.ndarray) -> np.ndarray:
    """Where each of the `held` values lies in the present u followed by the state's part for u."""
    return np.cumsum(held).reshape(held.shape) - 1


def _latest(values: Array, count: int, oldest: Array | np.ndarray) -> Array:
    """The last `count` rows, latest first: NaN before the start, and zero beyond the `oldest`."""
    latest = values[::-1][:count]
    latest = jnp.pad(latest, ((0, count - len(latest)), (0, 0)), constant_values=jnp.nan)
    return jnp.where(np.arange(count)[:, None] < oldest, latest, 0)
