"""What Levenberg-Marquardt needs of free runs: derivatives carried forward through each of them."""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import chunks, machine
from jdbn.core.numerics import reciprocal
from jdbn.core.types import PyTree, Scalar
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune.lm import products

_BLOCK = 2**20  # derivatives held at once: 4 MB, which a CPU's cache can hold
_ACCELERATOR_BLOCK = 2**27  # there, every run should advance in the same launch
_FEWEST_STEPS = 16  # in a block, so that its products are worth a call
_LONGEST_FUSED = 16  # terms: each one adds to the compile time


class Runs(NamedTuple):
    """A batch of runs that has been simulated. Every array is (steps, runs, ...)."""

    states: Array  # before each step
    inputs: PyTree  # all else that a step reads
    fitted: Array
    y: Array
    weights: Array


def normal_equations(
    step: Callable[[Array, Array, PyTree], Array],
    carry: Callable[[Array, Array, PyTree], Array],
    theta: Array,
    runs: Runs,
    loss: ScaledLoss,
) -> tuple[Array, Array]:
    """`Jᵀ W J` and `Jᵀ W e`, in blocks of runs and of steps, so that neither sets the memory.

    The sensitivities follow `dz/dθ = ∂z/∂θ + ∂z/∂state · dstate/dθ`, from zero at each start.

    Args:
        step: `z = step(theta, state, inputs)` for one row: a vector that begins with the outputs.
        carry: The next `dstate/dθ` of a batch of runs, from `dz/dθ`, the last one and the inputs.
        theta: The weights at which `runs` were simulated.
        runs: The runs.
        loss: What compares `runs.fitted` with `runs.y`.
    """
    partials = jax.vmap(jax.jacrev(step, (0, 1)), (None, 0, 0))
    outputs = runs.y.shape[2]
    most = _ACCELERATOR_BLOCK if machine.on_accelerator() else _BLOCK
    rows = max(most // (len(theta) * outputs), 1)

    def advance(before: Array, now: tuple[Array, PyTree]) -> tuple[Array, Array]:
        direct, through = partials(theta, *now)
        through, flat = lax.collapse(through, 2), lax.collapse(before, 1, before.ndim - 1)
        slopes = direct + _product(through, flat)
        return carry(slopes, before, now[1]), slopes[:, :outputs]

    def add(sums: tuple[Array, PyTree], block: Runs) -> tuple[tuple[Array, PyTree], None]:
        after, slopes = lax.scan(advance, sums[0], (block.states, block.inputs))
        slopes, fitted, y, weights = (lax.collapse(a, 0, 2) for a in (slopes, *block[2:]))
        terms = products(loss, fitted, jnp.moveaxis(slopes, 2, 0), y, weights)
        return (after, jax.tree.map(jnp.add, sums[1], terms)), None

    def total(group: Runs) -> tuple[Array, Array]:
        count = len(group.y)
        blocks = chunks.split(_swapped(group), max(rows // count, 1))
        start = jnp.zeros((count, *runs.states.shape[2:], len(theta)), theta.dtype)
        zeros = jnp.zeros((len(theta), len(theta)), theta.dtype), jnp.zeros_like(theta)
        return lax.scan(add, (start, zeros), blocks)[0][1]

    return chunks.total(total, chunks.split(_swapped(runs), max(rows // _FEWEST_STEPS, 1)))


def redundancy(errors: Array, weights: Array, longest_run: Scalar) -> Array:
    """Rows for each independent one: `(1 + ρ) / (1 - ρ)` if successive errors correlate by ρ."""
    errors = jnp.where(weights[:, None] > 0, errors, 0)
    rho = jnp.vdot(errors[1:], errors[:-1]) * reciprocal(jnp.vdot(errors, errors))
    return jnp.clip((1 + rho) * reciprocal(1 - rho), 1, longest_run)


def _product(a: Array, b: Array) -> Array:
    """`a @ b` for batches of matrices. Written out, a short sum is fused, which is faster."""
    if a.shape[2] > _LONGEST_FUSED:
        return a @ b
    return cast(Array, sum(a[:, :, i, None] * b[:, None, i] for i in range(a.shape[2])))


def _swapped(runs: Runs) -> Runs:
    return jax.tree.map(lambda array: array.swapaxes(0, 1), runs)
