"""Rules for which inputs to keep, given a graph whose edges join redundant pairs of inputs.

A rule is called with `joined`, the symmetric boolean adjacency matrix with a false diagonal, and
each input's `relevance`. It returns whether to keep each input, and keeps all that have no edge.
"""

import chex
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core.tree import pytree

EXACT = 16
"""The most inputs with edges for which the cover is exact. Trying 2¹⁶ subsets is still cheap."""


@pytree
class OneOfEach:
    """Keep one input from each redundant group: a greedy maximal independent set of the graph.

    Inputs are visited from the most relevant down, and each is kept unless an edge joins it to one
    that is already kept. It has no settings.

    Of three copies of one input, it keeps the most relevant:

    >>> OneOfEach()(~jnp.eye(3, dtype=bool), jnp.array([0.5, 0.9, 0.7])).tolist()
    [False, True, False]
    """

    def __call__(self, joined: Array, relevance: Array) -> Array:
        """Whether to keep each input, given the adjacency matrix and each input's relevance."""
        chex.assert_shape(joined, (len(relevance), len(relevance)))
        order = jnp.argsort(-relevance)

        def visit(kept: Array, node: Array) -> tuple[Array, None]:
            return kept.at[node].set(~(joined[node] & kept).any()), None

        return lax.scan(visit, jnp.zeros(len(order), bool), order)[0]


@pytree
class VertexCover:
    """The published rule: keep a minimum vertex cover of the graph, and the inputs with no edge.

    A vertex cover is a set of inputs that touches every edge. Among the smallest, the one with the
    most total relevance is kept. If more than 16 inputs have edges, the cover is found greedily and
    may not be the smallest. It has no settings.

    References:
        "Research on Optimal Design of Deep Belief Network and Its Applications" (thesis).

    Of three copies of one input, it keeps two, where `OneOfEach` keeps one:

    >>> VertexCover()(~jnp.eye(3, dtype=bool), jnp.array([0.5, 0.9, 0.7])).tolist()
    [False, True, True]
    """

    def __call__(self, joined: Array, relevance: Array) -> Array:
        """Whether to keep each input, given the adjacency matrix and each input's relevance."""
        chex.assert_shape(joined, (len(relevance), len(relevance)))
        has_edge = joined.any(1)
        cover = _exact_cover(joined, relevance)
        if len(joined) > EXACT:
            cover = jnp.where(has_edge.sum() <= EXACT, cover, _greedy_cover(joined, relevance))
        return cover | ~has_edge


def _exact_cover(joined: Array, relevance: Array) -> Array:
    """The best cover of up to `EXACT` nodes with edges, by trying every subset as a bit mask."""
    nodes = jnp.lexsort((-relevance, ~joined.any(1)))[:EXACT]
    bits = 1 << jnp.arange(len(nodes))
    neighbours = (joined[nodes][:, nodes] * bits).sum(1)
    subsets = jnp.arange(2 ** len(nodes))[:, None]
    inside = subsets & bits > 0
    covers = (inside | (neighbours & ~subsets == 0)).all(1)
    sizes = jnp.where(covers, inside.sum(1), len(nodes) + 1)
    total_relevance = jnp.where(sizes == sizes.min(), (inside * relevance[nodes]).sum(1), -jnp.inf)
    return jnp.zeros(len(joined), bool).at[nodes].set(inside[total_relevance.argmax()])


def _greedy_cover(joined: Array, relevance: Array) -> Array:
    """Repeatedly exclude the undecided node of least degree, and add its neighbours."""

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        cover, undecided = state
        degree = jnp.where(undecided, (joined & undecided).sum(1), len(joined))
        node = jnp.where(degree == degree.min(), relevance, jnp.inf).argmin()
        return cover | (joined[node] & undecided), (undecided & ~joined[node]).at[node].set(False)

    start = jnp.zeros(len(joined), bool), jnp.ones(len(joined), bool)
    return lax.while_loop(lambda state: state[1].any(), step, start)[0]
