"""Fine-tuning by partial least squares on the linearised network."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks, chunks, linalg, machine
from jdbn.core.numerics import reciprocal
from jdbn.core.tree import pytree, select, static
from jdbn.data.dataset import Data
from jdbn.dbn.finetune import jacobian, prior, whitening
from jdbn.dbn.finetune.damped import Objective, Point, Step, descend
from jdbn.dbn.finetune.jacobian import Factors, Jacobian
from jdbn.dbn.finetune.problem import Problem, joined
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Network

_TOLERANCE = 1e-4  # components stop once the squared covariance left is this share of the first
# Up to this many weights, an accelerator forms their covariance sooner than it could launch the
# small products that avoid it.
_MOST_DENSE = 1024
_UNROLLED = 20  # on an accelerator the default components need no loop, and a third fewer kernels

LinearMap = Callable[[Array], Array]
Chunk = tuple[Array, Factors | Jacobian, Array]
"""Some rows' outputs, linearised network and shares of the weight."""


@pytree
class PLSR:
    """The default fine-tuner: each step regresses the residual on the linearised layers by PLS.

    A layer with inputs `A` and sensitivities `S` has the predictors `A ⊗ S`. They are whitened
    layer by layer and never formed, so a step's cost is linear in rows and in weights. Unlike
    `FrozenPLSR`, it uses derivatives. The whitening is that of Martens and Grosse, "Optimizing
    Neural Networks with Kronecker-factored Approximate Curvature" (2015).

    It is this library's extension of the PLSR-DBN paper. One step:

    1. Moves ahead by 0.8 of the last step, and linearises the network there.
    2. Whitens each layer's `A` and `S` by their own small Gram matrices.
    3. Regresses the residual on all layers' predictors together, by damped PLS.
    4. Tries the result whole and at 0.4 of its length, and keeps neither unless the objective
       falls.

    The objective is the loss plus a weight penalty. The penalty is held down in the first 20 steps,
    so that a hard curve can leave the linear start. An input's share of it falls as the first layer
    uses that input more, so idle inputs drop out. From the third hidden layer up it pulls toward
    the pre-trained weights, since a deep stack of small weights passes no signal. On a noisy series
    it is up to five times as strong. If the `DBN` is `robust`, each output is weighted by the
    inverse of its own error, up to a thousandfold, so that a noisy one does not drown a clean one.

    A classifier takes at least 20 steps. Validation rows that `fit` split off join up to 10 last
    steps.

    Attributes:
        sweeps: The most steps, each over all the layers, before the best one is chosen.
        components: The most PLS components in a step.
        penalty: The strength of the weight penalty, which also follows the error on held-out
            rows, so that noisy data is regularised and clean data is not.
        patience: It stops after this many steps with no better validation loss. That needs
            validation rows that you named, or at least 200 that `fit` split off.

    >>> import jdbn
    >>> jdbn.DBN(finetune=PLSR(sweeps=100))
    DBN(finetune=PLSR(sweeps=100))
    """

    sweeps: int = static(30)
    components: int = static(20)
    penalty: float = 0.3
    patience: int = static(12)

    pads_rows = True

    def __post_init__(self) -> None:
        for name in ("sweeps", "components", "patience"):
            checks.count(name, getattr(self, name))
        checks.rate("penalty", self.penalty)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Train every layer. No step raises the objective, at the penalty that it sets."""
        units = sum(len(layer.b) for layer in network.params[:-1])
        work = f"PLSR with {units} hidden units on targets of shape {data.y.shape}"
        checks.size(work, max(units, data.y.shape[1]) * data.y.size, "use Backprop or FrozenPLSR")
        problem = Problem(network, data)
        step, least = partial(self._step, problem), prior.least_steps(problem)
        return descend(problem, step, self.sweeps, self.patience, least=least)

    def _step(self, problem: Problem, now: Point, objective: Objective) -> Step:
        data, theta, loss, weights = (
            problem.data,
            objective.theta,
            objective.loss,
            objective.weights,
        )
        penalty = (self.penalty * prior.strength(problem, now, objective)).astype(theta.dtype)
        decay = prior.decay(problem, now.theta)
        shares, ridge = weights / weights.sum(), penalty / weights.sum()
        output_weights = jnp.broadcast_to(loss.output_weights, data.y.shape[1:]).astype(theta.dtype)
        matrices = problem.matrices(theta)

        def linearise(chunk: tuple[Array, Array, Array]) -> tuple[Chunk, tuple[Array, Factors]]:
            x, y, share = chunk
            outputs, linear = jacobian.linearised(problem.network, matrices, x)
            factors = linear.factors()
            linear = factors if y.shape[1] == 1 else linear
            covariance = joined(linear.backward(share[:, None] * loss.residual(outputs, y)))
            grams = whitening.grams(factors, share, output_weights)
            return (outputs, linear, share), (covariance, grams)

        def curvature(step: Array) -> Array:
            def term(chunk: tuple[Chunk, Array]) -> Array:
                (outputs, linear, share), y = chunk
                curved = loss.curvature(outputs, y, linear.forward(problem.matrices(step)))
                return joined(linear.backward(share[:, None] * curved))

            return chunks.total(term, (rows, targets)) + ridge * decay * step

        def whitened_covariance(chunk: tuple[tuple[Array, Factors, Array], Array]) -> Array:
            (outputs, factors, share), y = chunk
            predictors = roots.predictors(factors)
            return predictors * loss.curvature(outputs, y, share[:, None]).T @ predictors.T

        targets, row_shares = chunks.split((data.y, shares))
        rows, terms = chunks.each(linearise, (problem.x, targets, row_shares))
        gradient, grams = jax.tree.map(lambda term: term.sum(0), terms)
        gradient -= ridge * decay * (theta - problem.anchor)
        penalties = problem.matrices(ridge * decay)
        roots = whitening.Roots.of(grams, output_weights, ridge, penalties[-1][0])
        regress = partial(_regress, damping=now.damping, components=self.components)

        def through(roots: whitening.Roots, vector: Array) -> Array:
            return joined(roots.apply(problem.matrices(vector)))

        if machine.on_accelerator() and data.y.shape[1] == 1 and len(theta) <= _MOST_DENSE:
            matrix = chunks.total(whitened_covariance, (rows, targets)) + roots.penalty(penalties)
            found = regress(lambda v: (matrix * v).sum(1), lambda v: v, through(roots, gradient))
            return Step(through(roots.transposed(), found), penalty, decay)
        return Step(regress(curvature, partial(through, roots.squared()), gradient), penalty, decay)


class _Regression(NamedTuple):
    taken: Array
    step: Array
    left: Array  # the covariance of the predictors with what is left of the residual
    direction: Array
    raw: Array  # the direction before whitening, which the damping acts on
    size: Array
    peak: Array
    earlier: Array  # each earlier component's `left`, at a whitened length of one
    duals: Array  # the same, whitened: they pick that component out


def _regress(
    curvature: LinearMap, whiten: LinearMap, gradient: Array, damping: Array, components: int
) -> Array:
    """The damped PLS coefficients of the residual on the whitened predictors.

    With one response, PLS with k components is k steps of conjugate gradients on the normal
    equations, which needs no deflation. The weights are reorthogonalised: otherwise rounding
    grows until a member under `vmap` parts from the same fit alone, even in float64.
    """

    def component(state: _Regression) -> _Regression:
        left = state.left - linalg.dot(state.duals, state.left) @ state.earlier
        weight = whiten(left)
        size = left @ weight
        turn = size * reciprocal(state.size)
        direction, raw = weight + turn * state.direction, left + turn * state.raw
        effect = curvature(direction) + damping * raw
        length = size * reciprocal(direction @ effect)
        scale = jnp.sqrt(reciprocal(size))
        return _Regression(
            taken=state.taken + 1,
            step=state.step + length * direction,
            left=left - length * effect,
            direction=direction,
            raw=raw,
            size=size,
            peak=jnp.maximum(state.peak, size),
            earlier=lax.dynamic_update_index_in_dim(state.earlier, left * scale, state.taken, 0),
            duals=lax.dynamic_update_index_in_dim(state.duals, weight * scale, state.taken, 0),
        )

    def unfinished(state: _Regression) -> Array:
        return (state.taken < components) & (state.size >= _TOLERANCE * state.peak)

    none = jnp.zeros((components, len(gradient)), gradient.dtype)
    vector, zero = none[0], none[0, 0]
    start = _Regression(
        jnp.zeros((), int), vector, gradient, vector, vector, zero, zero, none, none
    )
    if not machine.on_accelerator():
        return lax.while_loop(unfinished, component, start).step

    def unless_finished(index: int, state: _Regression) -> _Regression:
        state = state._replace(taken=jnp.asarray(index, int))
        new, wanted = component(state), unfinished(state)
        step, size = select(wanted, (new.step, new.size), (state.step, zero))
        return new._replace(step=step, size=size)

    # To test for the end, the host would wait for the device after every component.
    return lax.fori_loop(0, components, unless_finished, start, unroll=_UNROLLED).step
