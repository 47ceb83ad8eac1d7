"""Feeding a model its own outputs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jdbn.core import chunks
from jdbn.core.one_kernel import in_one_kernel

_BLOCK = 256  # steps in one kernel: its launch then costs little, and its arrays are still small

Step = Callable[[Array, Array], Array]
"""The next y of each of a batch of runs, from their past u and past y."""


def run(
    step: Step, past_u: Array, past_y: Array, measured: Array | None = None
) -> tuple[Array, Array]:
    """A batch of free runs: each step's outputs, (steps, runs, outputs), and its past y.

    Args:
        step: The model.
        past_u: (steps, runs, lags, inputs).
        past_y: Where each run starts, (runs, lags, outputs).
        measured: Values to feed back in place of the outputs, where they are not NaN.
    """

    def advance(past: Array, now: tuple[Array, Array | None]) -> tuple[Array, tuple[Array, Array]]:
        inputs, known = now
        outputs = step(inputs, past)
        fed = outputs if known is None else jnp.where(jnp.isnan(known), outputs, known)
        return pushed(fed, past), (outputs, past)

    return lax.scan(advance, past_y, (past_u, measured))[1]


def run_alone(step: Partial, past_u: Array, past_y: Array) -> Array:
    """The outputs of a single `run`."""
    return scan_alone(Partial(_fed_back, step), past_y, past_u)


def scan_alone(advance: Partial, state: Array, inputs: Array) -> Array:
    """The outputs of `lax.scan`, for steps so tiny that each block of them should be one kernel."""

    def block(state: Array, inputs: Array) -> tuple[Array, Array]:
        return in_one_kernel(lax.scan, advance, state, inputs)

    if not len(inputs):
        return lax.scan(advance, state, inputs)[1]
    outputs = lax.scan(block, state, chunks.split(inputs, _BLOCK))[1]
    return lax.collapse(outputs, 0, 2)[: len(inputs)]


def _fed_back(step: Step, past_y: Array, past_u: Array) -> tuple[Array, Array]:
    outputs = step(past_u, past_y)
    return pushed(outputs, past_y), outputs


def run_only(steps: Array, step: Step, past_u: Array, past_y: Array) -> Array:
    """The outputs of `run` for a costly `step`, which is skipped after the first `steps`."""

    def advance(past: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        time, inputs = now
        outputs = lax.cond(time < steps, step, lambda _, past: past[:, 0], inputs, past)
        return pushed(outputs, past), outputs

    return lax.scan(advance, past_y, (jnp.arange(len(past_u)), past_u))[1]


def pushed(latest: Array, past: Array) -> Array:
    """`past`, (runs, lags, ...), one step on."""
    return jnp.concatenate([latest[:, None], past], 1)[:, :-1]


def windows[T](rows: T, horizon: int) -> T:
    """Each array's rows cut into consecutive runs, (steps, runs, ...), with zeros at the end."""

    def cut(array: Array) -> Array:
        steps = min(horizon, len(array))
        padded = jnp.pad(array, [(0, -len(array) % steps)] + [(0, 0)] * (array.ndim - 1))
        return padded.reshape(len(padded) // steps, steps, *array.shape[1:]).swapaxes(0, 1)

    return jax.tree.map(cut, rows)


def rejoined(runs: Array, rows: int) -> Array:
    """The inverse of `windows`."""
    return lax.collapse(runs.swapaxes(0, 1), 0, 2)[:rows]


def starts(
    past_u: Array, past_y: Array, y: Array, free: Array, horizon: int
) -> tuple[Array, Array, Array]:
    """The arguments of `run` for a record cut into runs of `horizon` steps.

    A run follows the measured y through the rows that are not `free`, and goes on from there.
    """
    measured = jnp.where(free[:, None], jnp.nan, _filled(y))
    past_u, measured = windows((_filled(past_u), measured), horizon)
    return past_u, _filled(past_y[::horizon]), measured


def _filled(values: Array) -> Array:
    return jnp.where(jnp.isfinite(values), values, 0)
