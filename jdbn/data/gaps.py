"""Filling the gaps in a table of inputs, from the values that each row does have."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import linalg
from jdbn.core.numerics import average, effective_rows, reciprocal
from jdbn.core.tree import pytree, static
from jdbn.data import outliers, scaling
from jdbn.data.dataset import Data
from jdbn.data.scaling import Scaler

# Each round of EM shrinks the error by about the fraction of information that is missing, so with
# half of it missing this many leave a thousandth.
_ROUNDS = 10
_LEAST_SHRINKAGE = 1e-3  # keeps the correlations of copied columns invertible in float32
_WIDEST = 1024  # columns: beyond it the precision matrix, of over 4 MB, dwarfs the model itself
_TOLERANCE = 100  # a row is solved once its residual has fallen to this many machine epsilons
_MOST_STEPS = 100  # a row needs about one step for each gap, and far fewer if it has very many

type _Search = tuple[Array, Array, Array, Array]  # steps taken, solution, residual and direction


@pytree
class Filler:
    """A Gaussian model of the inputs, which replaces each NaN by its conditional mean.

    In scaled units, a row's missing values m follow from its observed values o by
    `P[m, m] z[m] = -P[m, o] z[o]`. Present values pass through unchanged.

    Attributes:
        scaler: Each column's mean and standard deviation.
        precision: P, (inputs, inputs); None for a very wide table, which is filled with means.
        low: Each column's least training value, without outliers, (inputs,).
        high: Its greatest. A gap is filled from values clipped to this range, and within it.
        flags: Whether to append a column for each input, with a one where it was missing.

    >>> import jdbn, numpy as np
    >>> x = np.linspace(0, 1, 1001)
    >>> filler = Filler.fit(jdbn.Impute().reader.read(np.c_[x, 2 * x], x))
    >>> np.asarray(filler(np.array([[0.25, np.nan], [np.nan, np.nan]])), float).round(2).tolist()
    [[0.25, 0.5], [0.5, 1.0]]
    """

    scaler: Scaler
    precision: Array | None
    low: Array
    high: Array
    flags: bool = static(False)

    @staticmethod
    def fit(data: Data, flags: bool = False) -> "Filler":
        """Learn from the rows that may be trained on, by their weights, and the unlabelled ones."""
        return replace(_fit(data), flags=flags)

    @jax.jit
    def __call__(self, x: Array) -> Array:
        """`x`, (rows, inputs), with its gaps filled. No row affects another."""
        if self.low.ndim > 1:
            raise ValueError("this is a batch of models: use jax.vmap(jdbn.predict, (0, None))")
        gaps = jnp.isnan(x)

        def fill() -> Array:
            z = self._scaled(x, gaps)
            z = z if self.precision is None else _completed(z, gaps, self.precision)
            estimate = jnp.clip(self.scaler.undo(z), self.low, self.high)
            return jnp.where(gaps, estimate.astype(x.dtype), x)

        filled = lax.cond(gaps.any(), fill, lambda: x)
        return jnp.hstack([filled, gaps.astype(x.dtype)]) if self.flags else filled

    def filled[DataT: Data](self, data: DataT) -> DataT:
        """`data` with no gaps in its inputs, for a learner that takes none."""
        data = data.map_inputs(self)
        return replace(data, schema=replace(data.schema, gaps=False))

    def _scaled(self, x: Array, gaps: Array) -> Array:
        # The gaps are replaced first, since a NaN would reach the gradient even if it is not used.
        known = jnp.clip(jnp.where(gaps, self.low, x), self.low, self.high)
        return jnp.where(gaps, 0, self.scaler.apply(known))


@jax.jit
def _fit(data: Data) -> Filler:
    x, weights = data.inputs(data.refit_weights)
    used = weights[:, None] > 0
    known = _without_outliers(x, used & jnp.isfinite(x))
    moments = jax.vmap(scaling.moments, 1)(x, known * weights[:, None])
    bounds = jnp.where(known, x, jnp.inf).min(0), jnp.where(known, x, -jnp.inf).max(0)
    mean, spread, low, high = (jnp.where(known.any(0), a, 0) for a in (*moments, *bounds))
    filler = Filler(Scaler(mean, spread), None, low, high)
    if x.shape[1] > _WIDEST:
        return filler
    shift, precision = _gaussian(filler._scaled(x, ~known), used & ~known, weights)
    return Filler(Scaler(filler.scaler.undo(shift), spread), precision, low, high)


def _without_outliers(x: Array, known: Array) -> Array:
    """`known`, less the isolated outliers of each column, which would swamp its covariances."""
    median = jax.vmap(scaling.standard, 1)(x[..., None], known).centre[:, 0]
    return known & ~outliers.among(jnp.where(known, jnp.abs(x - median), 0))


def _gaussian(z: Array, gaps: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and precision of standardised rows that hold zeros in their gaps, by EM.

    The E-step is mean-field: a gap has its exact conditional mean, and the variance `1 / P[j, j]`,
    which is exact in a row with one gap. So no row needs a matrix of its own. The covariance is
    shrunk as if there were one more row of independent values for each column.

    Reference: Dempster, Laird and Rubin (1977), "Maximum Likelihood from Incomplete Data via the
    EM Algorithm".
    """
    columns = z.shape[1]
    shrinkage = jnp.maximum(columns / (columns + effective_rows(weights)), _LEAST_SHRINKAGE)
    missing = average(gaps.astype(z.dtype), weights)

    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        mean, precision = state
        rows = mean + _completed(z - mean, gaps, precision)
        mean = average(rows, weights)
        scatter = linalg.inner((rows - mean) * weights[:, None], rows - mean) / weights.sum()
        covariance = scatter + jnp.diag(missing / jnp.diagonal(precision))
        root = linalg.inverse_root((1 - shrinkage) * covariance + shrinkage * identity)
        return mean, linalg.inner(root, root)

    identity = jnp.eye(columns, dtype=z.dtype)
    return lax.fori_loop(0, jnp.where(gaps.any(), _ROUNDS, 1), step, (0 * identity[0], identity))


def _completed(z: Array, gaps: Array, precision: Array) -> Array:
    """Centred rows, with the conditional mean under `precision` in their gaps."""

    def among_gaps(values: Array) -> Array:
        return jnp.where(gaps, linalg.dot(jnp.where(gaps, values, 0), precision), values)

    sides = jnp.where(gaps, -linalg.dot(jnp.where(gaps, 0, z), precision), 0)
    # This gives the derivative by another solve, since a loop of unknown length has no transpose.
    means = lax.custom_linear_solve(among_gaps, sides, _conjugate_gradients, symmetric=True)
    return jnp.where(gaps, means, z)


def _conjugate_gradients(product: Callable[[Array], Array], sides: Array) -> Array:
    """Solve a positive definite system for each row. A row stops changing once it is solved."""

    def dots(a: Array, b: Array) -> Array:
        return (a * b).sum(1, keepdims=True)

    goal = (_TOLERANCE * jnp.finfo(sides.dtype).eps) ** 2 * dots(sides, sides)

    def unsolved(state: _Search) -> Array:
        count, _, residual, _ = state
        return (count < _MOST_STEPS) & (dots(residual, residual) > goal).any()

    def step(state: _Search) -> _Search:
        count, solution, residual, direction = state
        size, image = dots(residual, residual), product(direction)
        length = jnp.where(size > goal, size * reciprocal(dots(direction, image)), 0)
        residual -= length * image
        turn = jnp.where(size > goal, dots(residual, residual) * reciprocal(size), 0)
        return count + 1, solution + length * direction, residual, residual + turn * direction

    return lax.while_loop(unsolved, step, (jnp.array(0), jnp.zeros_like(sides), sides, sides))[1]
