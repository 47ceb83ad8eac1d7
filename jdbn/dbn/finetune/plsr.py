"""Fine-tuning by partial least squares on the linearised network."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn.core import checks, chunks, linalg
from jdbn.core.numerics import reciprocal
from jdbn.core.tree import pytree, static
from jdbn.data.dataset import Data
from jdbn.dbn.finetune import jacobian, prior
from jdbn.dbn.finetune.damped import Aim, Point, Step, descend
from jdbn.dbn.finetune.jacobian import Factors
from jdbn.dbn.finetune.problem import Problem, joined
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Network

_INPUT_RIDGE, _SENSITIVITY_RIDGE = 1e-3, 1e-2  # as shares of the mean variance
_ROUNDING_RIDGE = 2e-6  # as a share of the total variance: what a float32 Cholesky needs
_TOLERANCE = 1e-4  # components stop once the squared covariance left is this share of the first
_TYPICAL_VARIANCE = 1.5  # a rarely active input has far more, and must not set the others' ridge
_SHARED_OUT = 10  # the penalty curves every direction, over the other factor's variance of 0.1
_WIDEST_WHITENED = 1024  # wider layers are only scaled, since whitening costs the width cubed

Linear = Callable[[Array], Array]


@pytree
class PLSR:
    """The default fine-tuner: each sweep regresses the residual on the linearised layers by PLS.

    A layer with inputs `A` and sensitivities `S` has the predictors `A ⊗ S`. They are whitened
    layer by layer and never formed, so a sweep's cost is linear in rows and in weights. Unlike
    `FrozenPLSR`, it uses derivatives.

    Attributes:
        sweeps: The most sweeps before the best one is chosen.
        components: The most PLS components in a sweep.
        penalty: The strength of the weight penalty, which also follows the error on held-out
            rows, so that noisy data is regularised and clean data is not.
        patience: It stops after this many sweeps with no better validation loss. That needs
            validation rows that you named, or at least 200 that `fit` split off.
    """

    sweeps: int = static(30)
    components: int = static(20)
    penalty: float = 0.3
    patience: int = static(12)

    def __post_init__(self) -> None:
        for name in ("sweeps", "components", "patience"):
            checks.count(name, getattr(self, name))
        checks.rate("penalty", self.penalty)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Train every layer. No sweep raises the objective, at the penalty that it sets."""
        units = sum(len(layer.b) for layer in network.params[:-1])
        work = f"PLSR with {units} hidden units on targets of shape {data.y.shape}"
        checks.size(work, max(units, data.y.shape[1]) * data.y.size, "use Backprop or FrozenPLSR")
        problem = Problem(network, data)
        sweep, least = partial(self._sweep, problem), prior.least_sweeps(problem)
        return descend(problem, sweep, self.sweeps, self.patience, least=least)

    def _sweep(self, problem: Problem, now: Point, aim: Aim) -> Step:
        data, theta, loss, weights = problem.data, aim.theta, aim.loss, aim.weights
        penalty = (self.penalty * prior.strength(problem, now, aim)).astype(theta.dtype)
        decay = prior.decay(problem, now.theta)
        shares, ridge = weights / weights.sum(), penalty / weights.sum()
        emphasis = jnp.broadcast_to(loss.emphasis, data.y.shape[1:]).astype(theta.dtype)
        matrices = problem.matrices(theta)

        def survey(chunk: tuple[Array, Array, Array]) -> Any:
            x, y, share = chunk
            outputs, linear = jacobian.linearised(problem.network, matrices, x)
            factors = linear.factors()
            linear = factors if y.shape[1] == 1 else linear
            covariance = joined(linear.backward(share[:, None] * loss.residual(outputs, y)))
            return (outputs, linear, share), (covariance, _grams(factors, share, emphasis))

        def curvature(step: Array) -> Array:
            def term(chunk: Any) -> Array:
                outputs, linear, share = chunk
                change = linear.forward(problem.matrices(step))
                return joined(linear.backward(share[:, None] * loss.curvature(outputs, change)))

            return chunks.total(term, rows) + ridge * decay * step

        rows, terms = chunks.each(survey, (problem.x, *chunks.split((data.y, shares))))
        gradient, (inputs, sensitivities) = jax.tree.map(lambda term: term.sum(0), terms)
        gradient -= ridge * decay * (theta - problem.anchor)
        whiten = _whitening(problem, inputs, sensitivities, emphasis, ridge, decay)
        change = _regress(curvature, whiten, gradient, now.damping, self.components)
        return Step(change, penalty, decay)


def _grams(factors: Factors, shares: Array, emphasis: Array) -> Factors:
    """Each factor's weighted Gram matrix, or only its diagonal if it is wide."""

    def gram(values: Array, weights: Array) -> Array:
        wide = len(values) > _WIDEST_WHITENED
        return values**2 @ weights if wide else (values * weights) @ values.T

    each = jnp.outer(emphasis, shares).ravel()
    return Factors(
        [gram(a, shares) for a in factors.inputs], [gram(s, each) for s in factors.sensitivities]
    )


def _whitening(
    problem: Problem,
    inputs: list[Array],
    sensitivities: list[Array],
    emphasis: Array,
    ridge: Array,
    decay: Array,
) -> Linear:
    """The inverse of the predictors' covariance, taken as `cov(A) ⊗ cov(S)` within each layer."""
    floor, top, last = _SHARED_OUT * ridge, ridge * problem.matrices(decay)[-1][0], len(inputs) - 1
    # The first layer has no ridge of its own: faint directions, such as between lags, matter.
    rights = [
        _precision(a, _INPUT_RIDGE * (i > 0), top if i == last else floor)
        for i, a in enumerate(inputs)
    ]
    lefts = [_precision(s, _SENSITIVITY_RIDGE, floor) for s in sensitivities]

    def whiten(gradient: Array) -> Array:
        *hidden, head = (
            m @ right if right.ndim == 2 else m * right
            for m, right in zip(problem.matrices(gradient), rights, strict=True)
        )
        hidden = [
            left @ m if left.ndim == 2 else left[:, None] * m
            for m, left in zip(hidden, lefts, strict=True)
        ]
        return joined([*hidden, head / emphasis[:, None]])

    return whiten


def _precision(gram: Array, ridge: float, floor: Array | float) -> Array:
    """The ridged inverse of a Gram matrix, or of its diagonal.

    It is zero if that is, as it is for sensitivities until the output layer uses the features.
    """
    wide = gram.ndim == 1
    variances = gram if wide else jnp.diag(gram)
    typical = jnp.minimum(variances, _TYPICAL_VARIANCE).sum()
    level = typical / jnp.maximum((variances > 0).sum(), 1)  # padding must not count
    rounding = _ROUNDING_RIDGE * (typical + 4 * variances)
    added = ridge * level + rounding + floor + (level == 0)
    if wide:
        return (level > 0) / (variances + added)
    root = linalg.inverse_root(gram + jnp.diag(added))
    return (root.T * (level > 0)) @ root


class _Regression(NamedTuple):
    taken: Array
    step: Array
    left: Array  # the covariance of the predictors with what is left of the residual
    direction: Array
    raw: Array  # the direction before whitening, which the damping acts on
    size: Array
    peak: Array
    earlier: Array  # each earlier component's `left`
    duals: Array  # and its whitened weights, scaled to pick that component out


def _regress(
    curvature: Linear, whiten: Linear, gradient: Array, damping: Array, components: int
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
        return _Regression(
            taken=state.taken + 1,
            step=state.step + length * direction,
            left=left - length * effect,
            direction=direction,
            raw=raw,
            size=size,
            peak=jnp.maximum(state.peak, size),
            earlier=lax.dynamic_update_index_in_dim(state.earlier, left, state.taken, 0),
            duals=lax.dynamic_update_index_in_dim(
                state.duals, weight * reciprocal(size), state.taken, 0
            ),
        )

    def unfinished(state: _Regression) -> Array:
        return (state.taken < components) & (state.size >= _TOLERANCE * state.peak)

    none = jnp.zeros((components, len(gradient)), gradient.dtype)
    vector, zero = none[0], none[0, 0]
    start = _Regression(
        jnp.zeros((), int), vector, gradient, vector, vector, zero, zero, none, none
    )
    return lax.while_loop(unfinished, component, start).step
