"""Which inputs to keep, given a graph that joins the redundant ones.

A rule is called with `joined`, a symmetric boolean matrix with a false diagonal, and each input's
`relevance`. It returns a flag for each input, and keeps all that are joined to none.
"""

import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.tree import pytree

EXACT = 16
"""The most joined inputs whose subsets are all tried."""


@pytree
class OneOfEach:
    """From the most relevant down, keep each input unless it is joined to one already kept."""

    def __call__(self, joined: Array, relevance: Array) -> Array:
        order = jnp.argsort(-relevance)

        def visit(kept: Array, node: Array) -> tuple[Array, None]:
            return kept.at[node].set(~(joined[node] & kept).any()), None

        return lax.scan(visit, jnp.zeros(len(order), bool), order)[0]


@pytree
class VertexCover:
    """The published rule: keep the fewest inputs that touch every edge, and the unjoined ones.

    Ties go to the more relevant. Beyond 16 joined inputs the cover is greedy, so it may be larger.
    """

    def __call__(self, joined: Array, relevance: Array) -> Array:
        linked = joined.any(1)
        cover = _exact_cover(joined, relevance)
        if len(joined) > EXACT:
            cover = jnp.where(linked.sum() <= EXACT, cover, _greedy_cover(joined, relevance))
        return cover | ~linked


def _exact_cover(joined: Array, relevance: Array) -> Array:
    """The best of all subsets of the first `EXACT` joined nodes. A subset is an integer's bits."""
    nodes = jnp.lexsort((-relevance, ~joined.any(1)))[:EXACT]
    bits = 1 << jnp.arange(len(nodes))
    neighbours = (joined[nodes][:, nodes] * bits).sum(1)
    subsets = jnp.arange(2 ** len(nodes))[:, None]
    inside = subsets & bits > 0
    covers = (inside | (neighbours & ~subsets == 0)).all(1)
    sizes = jnp.where(covers, inside.sum(1), len(nodes) + 1)
    worth = jnp.where(sizes == sizes.min(), (inside * relevance[nodes]).sum(1), -jnp.inf)
    return jnp.zeros(len(joined), bool).at[nodes].set(inside[worth.argmax()])


def _greedy_cover(joined: Array, relevance: Array) -> Array:
    """Leave out the node with the fewest open edges, which puts its neighbours in, and repeat."""

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        cover, undecided = state
        degree = jnp.where(undecided, (joined & undecided).sum(1), len(joined))
        node = jnp.where(degree == degree.min(), relevance, jnp.inf).argmin()
        return cover | (joined[node] & undecided), (undecided & ~joined[node]).at[node].set(False)

    start = jnp.zeros(len(joined), bool), jnp.ones(len(joined), bool)
    return lax.while_loop(lambda state: state[1].any(), step, start)[0]
