"""Which inputs a fitted model depends on, and refitting with the others shrunk.

Random features and radial units resolve every direction of the inputs equally, so each direction
that does not matter costs them rows. Both gain from shrinking those directions and fitting again.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.numerics import reciprocal
from jdbn.core.tree import select

_PROBES = 128  # rows: they give a mean square to about an eighth, and a scale to about 3 %
_MOST_INPUTS = 1024  # a proposal costs up to their number cubed, which is seconds from here on
_LEAST_POWER = 1e-6  # of the largest: float32 resolves no smaller eigenvalue


def probe_rows(weights: Array) -> Array:
    """The indices of a fixed number of rows, evenly spaced among those of positive weight."""
    counts = jnp.cumsum(weights > 0)
    ranks = jnp.arange(_PROBES) * counts[-1] // _PROBES
    return jnp.searchsorted(counts, ranks, side="right", method="compare_all")


def secants(shifted: Callable[[Array], Array], steps: Array) -> Array:
    """`shifted(step / 2) - shifted(-step / 2)` for each row of `steps`, flattened into a row."""

    def secant(step: Array) -> Array:
        ends = jax.vmap(shifted)(jnp.stack([step, -step]) / 2)
        return (ends[0] - ends[1]).ravel()

    return lax.map(secant, steps)


def shrinkage(power: Array) -> Array:
    """A factor for each direction, from its mean squared secant. The largest factor is one.

    It is the square root of the secant's relative size, so a direction that one poor fit
    underrates can still be used by the next.
    """
    return jnp.maximum(power * reciprocal(power.max()), _LEAST_POWER) ** 0.25


def refined[Start, Fit](
    attempt: Callable[[Start], tuple[Fit, Array]],
    propose: Callable[[Fit], Start],
    start: Start,
    rounds: int,
    inputs: int,
) -> Fit:
    """Fit from `start`, then from up to `rounds` proposals, for as long as each lowers the loss.

    Args:
        attempt: From a start to a fit and its loss. It is compiled once.
        propose: From the best fit so far to the next start.
        start: The first start.
        rounds: The most proposals.
        inputs: The number of inputs. With over 1,024 of them, there are no proposals.

    Returns:
        The fit with the least loss.
    """
    if not rounds or inputs > _MOST_INPUTS:
        return attempt(start)[0]
    jitted = jax.jit(attempt)  # so that one trace serves both its shapes and its run

    def step(state: tuple[Array, Array, Fit, Array]) -> tuple[Array, Array, Fit, Array]:
        done, _, best, least = state
        fit, loss = jitted(lax.cond(done == 0, lambda _: start, propose, best))
        better = (done == 0) | (loss < least)
        return done + 1, better, *select(better, (fit, loss), (best, least))

    blank = jax.tree.map(jnp.zeros_like, jitted.eval_shape(start))
    first = jnp.zeros((), int), jnp.array(True), *blank
    return lax.while_loop(lambda state: state[1] & (state[0] <= rounds), step, first)[2]
