"""Encodings of a DBN's inputs."""

from collections.abc import Callable
from typing import Protocol

import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.numerics import average, order_statistics, reciprocal
from jdbn.core.tree import pytree, static

_SWING = 2.0  # a bin's range, which gives a middle one the unit variance of a scaled input


class Encoding(Protocol):
    """Any `jdbn.pytree` with `fit`."""

    def fit(self, x: Array, weights: Array) -> Callable[[Array], Array]:
        """A `jdbn.pytree` that maps scaled inputs, (rows, inputs), to (rows, features)."""
        ...


@pytree
class Bins:
    """Each input as piecewise-linear bins between the quantiles of its training rows.

    A bin's feature is `clip((x - left) / (right - left), 0, 1)`, centred. A network then learns
    steps and kinks more easily, and predictions are level beyond the range of training. Gorishniy,
    Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep Learning" (2022).

    Attributes:
        count: The bins of each input. Those between equal quantiles stay unused.

    >>> x = jnp.arange(5.0)[:, None]
    >>> Bins(2).fit(x, jnp.ones(5)).edges.tolist()
    [[0.0, 2.0, 4.0]]
    """

    count: int = static(8)

    pads_rows = True

    def __post_init__(self) -> None:
        checks.count("count", self.count)

    def fit(self, x: Array, weights: Array) -> "Binned":
        """The bins of the rows of positive weight."""
        checks.size(f"{self} on inputs of shape {x.shape}", x.size * self.count, "use fewer bins")
        used = weights > 0
        ranks = jnp.round(jnp.linspace(0, 1, self.count + 1) * (used.sum() - 1)).astype(int)
        edges = order_statistics(x, used, ranks).T
        return Binned(edges, average(_ramps(x, edges), weights))


@pytree
class Binned:
    """Fitted `Bins`.

    Attributes:
        edges: (inputs, bins + 1), in scaled units.
        centre: Each bin's mean, (inputs, bins).
    """

    edges: Array
    centre: Array

    def __call__(self, x: Array) -> Array:
        return _SWING * lax.collapse(_ramps(x, self.edges) - self.centre, 1)


@pytree
class Fitted:
    """The `Encoding` of a model that is trained further, which keeps its own."""

    encoder: Callable[[Array], Array]

    def fit(self, x: Array, weights: Array) -> Callable[[Array], Array]:
        """The model's encoder."""
        return self.encoder


def _ramps(x: Array, edges: Array) -> Array:
    return jnp.clip((x[..., None] - edges[:, :-1]) * reciprocal(jnp.diff(edges)), 0, 1)
