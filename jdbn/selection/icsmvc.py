"""ICS-MVC: any learner, on the inputs that MIC finds relevant and not redundant."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import random
from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.tree import pytree, static
from jdbn.data.dataset import Data
from jdbn.data.schema import Schema
from jdbn.dbn.config import DBN
from jdbn.learners.learner import Config
from jdbn.learners.model import Model, WrapperModel, with_schema
from jdbn.learners.running import run
from jdbn.learners.wrapper import Wrapper
from jdbn.selection.evidence import Evidence, gather
from jdbn.selection.mic import MAX_ROWS
from jdbn.selection.rules import VertexCover

_MOST_SEARCHES = 100_000  # of the grids of 1000 rows: about ten minutes on one core

Rule = Callable[[Array, Array], Array]
"""Which inputs to keep, from the graph of redundant pairs and each input's relevance."""


@pytree
class SelectedModel(WrapperModel):
    """A model of some of the inputs. It takes the full table.

    Attributes:
        model: The inner learner's model.
        mask: One for each kept input, and zero for each dropped one. For a failed fit it is NaN,
            and so are the predictions.
        schema: The shape and names of the full table.

    >>> model, _ = jdbn.fit(key, frame, y, ICSMVC())  # doctest: +SKIP
    >>> model.columns  # doctest: +SKIP
    ('flow', 'temperature')
    """

    model: Model
    mask: Array
    schema: Schema

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The kept inputs: their names if x was a data frame, and otherwise their positions."""
        names = self.schema.labels or range(self.schema.inputs)
        return tuple(name for name, on in zip(names, self._one().tolist(), strict=True) if on > 0)

    def transform(self, x: Array) -> Array:
        """`x` with zeros in the dropped columns."""
        return _masked(x, self._one())

    def migrated(self) -> Self:
        """Format 1 holds a plug-in's model without its schema."""
        return replace(self, model=with_schema(self.model, self.schema))

    def _one(self) -> Array:
        if self.mask.ndim > 1:
            raise ValueError("this is a batch of models: use jax.vmap(jdbn.predict, (0, None))")
        return self.mask


@pytree
class SelectionInfo(Info):
    """What was selected, and why.

    Attributes:
        ok: Whether the data and the inner fit were finite.
        score: The inner learner's score.
        kept: Whether each input was kept, (inputs,).
        relevant: Whether it passed the test of relevance, so that only redundancy could drop it.
        relevance: Its MIC with the target; with several targets or classes, the highest.
        matrix: The MIC of each pair of inputs, (inputs, inputs).
        inner: The inner learner's info.

    >>> _, info = jdbn.fit(key, frame, y, ICSMVC())  # doctest: +SKIP
    >>> jdbn.plot.mic(info, frame.columns)  # doctest: +SKIP
    """

    kept: Array
    relevant: Array
    relevance: Array
    matrix: Array
    inner: Info


@pytree
class ICSMVC(Wrapper):
    """Drop the irrelevant inputs and thin out the redundant ones, then fit `config` to the rest.

    Only training rows are scored, and at least one input is kept.

    Attributes:
        config: Any learner. It sees zeros in place of the dropped inputs.
        rule: Which of the redundant inputs stay: the published `VertexCover()`, or `OneOfEach()`.
        relevance: The least MIC with the target that an input needs.
        redundancy: Two inputs are joined if their MIC is at least this share of the larger of
            their MICs with themselves, which is one unless they have heavy ties.
        shuffles: An input must also score higher with the target than with this many shuffles of
            it, which a useless one does once in `shuffles + 1`. Zero turns the test off. MIC can
            miss a weak smooth effect, so an input with a clear trend in ranks passes too.
        rows: The most training rows to score; they are drawn at random.

    >>> import jdbn
    >>> ICSMVC(jdbn.RBF(), relevance=0.1)
    ICSMVC(config=RBF(), relevance=0.1)
    """

    config: Config = DBN()
    rule: Rule = VertexCover()
    relevance: float = 0.0
    redundancy: float = 0.99
    shuffles: int = static(9)
    rows: int = static(1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.plug_in("rule", self.rule, "__call__")
        checks.rate("relevance", self.relevance, below=1)
        checks.rate("redundancy", self.redundancy)
        checks.count("shuffles", self.shuffles, least=0)
        checks.count("rows", self.rows, least=4)

    def fit(self, key: Array, data: Data) -> tuple[SelectedModel, SelectionInfo]:
        return self.resume(key, data, None)

    def resume(
        self, key: Array, data: Data, init: Model | None
    ) -> tuple[SelectedModel, SelectionInfo]:
        """A `SelectedModel` given as `init` keeps its columns."""
        self._require_fit(data, init)
        used = data.weights > 0
        evidence = gather(random.fold(key, 0), data.x, data.y, used, self.rows, self.shuffles)
        relevant, kept = _choose(evidence, self.rule, self.relevance, self.redundancy)
        if isinstance(init, SelectedModel):
            kept, init = init.mask > 0, init.model
        mask, seen = _hide(data, kept)
        model, inner = run(random.fold(key, 1), self.config, seen, init)
        ok = inner.ok & jnp.isfinite(mask).all()
        score = jnp.where(ok, inner.score, jnp.inf)
        info = SelectionInfo(ok, score, kept, relevant, evidence.relevance, evidence.matrix, inner)
        return SelectedModel(model, mask, data.schema), info

    def _require_fit(self, data: Data, init: Model | None) -> None:
        if not data.y.size:
            raise ValueError("y is None: input selection needs targets")
        rows, inputs = min(len(data.x), self.rows), data.x.shape[1]
        if isinstance(init, SelectedModel) and init.schema.inputs != inputs:
            raise ValueError(f"x has {inputs} columns, init {init.schema.inputs}")
        searches = inputs * (inputs + 2 * (self.shuffles + 1) * data.y.shape[1])
        if rows > MAX_ROWS or searches * max(rows / 1000, 0.1) ** 1.8 > _MOST_SEARCHES:
            raise ValueError(
                f"MIC of {searches // 2:,} pairs of columns on {rows:,} rows would take too long: "
                "lower rows= or shuffles=, or give fewer inputs"
            )


@jax.jit
def _choose(evidence: Evidence, rule: Rule, least: float, redundancy: float) -> tuple[Array, Array]:
    """The relevant inputs, and those of them that `rule` keeps."""
    relevance, significant, matrix = evidence
    # If no input beats chance, MIC has told us nothing, so none is dropped for that.
    significant |= ~significant.any()
    best = jnp.where(significant, relevance, 0).max()
    relevant = significant & ~(relevance < jnp.minimum(least, best))
    own = jnp.diagonal(matrix)
    joined = (matrix >= redundancy * jnp.maximum(own, own[:, None])) & (matrix > 0)
    joined &= relevant & relevant[:, None] & ~jnp.eye(len(own), dtype=bool)
    return relevant, relevant & rule(joined, relevance)


@jax.jit
def _hide(data: Data, kept: Array) -> tuple[Array, Data]:
    """The mask, and the data without the dropped columns. Bad values in those still fail a fit."""
    mask = jnp.where(data.ok, kept, jnp.nan).astype(data.x.dtype)
    return mask, data.map_inputs(lambda x: _masked(x, kept))


def _masked(x: Array, mask: Array) -> Array:
    return jnp.where(mask == 0, 0, x * mask)
