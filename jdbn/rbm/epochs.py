"""The training loop that CD and up-down share: epochs of steps on shuffled minibatches."""

from collections.abc import Callable
from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn import random
from jdbn.core.progress import tick
from jdbn.core.tree import select
from jdbn.rbm.batches import Batches
from jdbn.rbm.precision import users_precision
from jdbn.rbm.settings import CD


@dataclass(frozen=True)
class Task[State]:
    """What the loop trains.

    Attributes:
        name: The label of the progress bar.
        start: The first state, from one batch.
        step: From a key, a state, a batch, the settings at that step and the rows' shares, the next
            state and the weighted squared errors, which are shaped like the batch.
        columns: The number of columns whose errors count. Any others must have none.
        dtype: The floating type of the parameters, to which each batch is cast.
    """

    name: str
    start: Callable[[Array], State]
    step: Callable[[Array, State, Array, CD, Array], tuple[State, Array]]
    columns: int
    dtype: np.dtype


def run_epochs[State](
    key: Array, task: Task[State], v: Array, config: CD, weights: Array | None
) -> tuple[State, Array]:
    """The last state, and each epoch's mean squared error."""
    if weights is None:
        batches = Batches.of_all(len(v), config.batch_size)
    else:
        chex.assert_shape(weights, (len(v),))
        batches = Batches.of(weights, config.batch_size)
    steps, dtype = config.epochs * batches.count, task.dtype

    def batch(rows: Array) -> Array:
        return v.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False).astype(dtype)

    def order(number: Array | int) -> Array:
        """An epoch's shuffle. The scan carries it, or XLA would recompute it for each use."""
        return batches.shuffled(random.fold(key, number))

    def epoch(carry: tuple[State, Array], number: Array) -> tuple[tuple[State, Array], Array]:
        state, (rows, shares) = carry[0], batches.rows(carry[1])
        keys = jax.vmap(random.fold, (None, 0))(random.fold(key, number), jnp.arange(len(rows)))

        def step(i: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            state, total = carry
            settings = config.at((number * batches.count + i) / jnp.maximum(steps - 1, 1), steps)
            new, errors = task.step(
                keys[i], state, batch(rows[i]), settings, shares[i].astype(dtype)
            )
            return select(i < batches.count, new, state), total + errors

        zeros = jnp.zeros((rows.shape[1], v.shape[1]), jnp.promote_types(dtype, jnp.float32))
        state, errors = lax.fori_loop(0, batches.trips, step, (state, zeros))
        tick(task.name, number + 1, config.epochs)
        return (state, order(number + 1)), errors.sum() / (task.columns * batches.count)

    with users_precision():
        start = task.start(batch(batches.rows(batches.in_order())[0][0])), order(0)
        (state, _), errors = lax.scan(epoch, start, jnp.arange(config.epochs))
    return state, errors.astype(dtype)
