"""Levenberg-Marquardt with Bayesian regularisation."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array

from jdbn.core import checks, chunks, linalg
from jdbn.core.numerics import reciprocal
from jdbn.core.tree import pytree, static
from jdbn.data.dataset import Data
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune import jacobian
from jdbn.dbn.finetune.damped import FIRST_DAMPING, Objective, Point, Step, descend
from jdbn.dbn.finetune.problem import Problem
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Network

_MOST_WEIGHTS = 10_000  # their Gram matrix then takes 400 MB in float32
_CHUNK = 2**20  # entries of the Jacobian held at once, unless that is under 256 rows
_DAMPING_UNIT = 0.05  # raw weights curve the loss less than whitened ones
_PENALTY_CHANGE = 2.0  # unbounded, the evidence can run away and flatten the network

Equations = Callable[[Array, ScaledLoss, Array], tuple[Array, Array]]


@pytree
class LM:
    """Damped Gauss-Newton steps on all the weights at once, for up to 10,000 of them.

    Each step solves `(Jᵀ W J + (penalty + damping) I) Δ = Jᵀ W e - penalty · w`. MacKay, "Bayesian
    Interpolation" (1992), gives the rule for the penalty.

    That rule changes the penalty by at most a factor of two a step, since unbounded it can run away
    and flatten the network.

    Attributes:
        steps: The most steps before the best one is chosen.
        penalty: The first cost of the squared weights, in scaled units.
        evidence: Whether each step moves the penalty toward the value that the data supports.
        patience: It stops after this many steps with no better validation loss. That needs
            validation rows that you named, or at least 200 that `fit` split off.

    >>> import jdbn
    >>> jdbn.DBN(hidden=(10,), finetune=LM(steps=300))
    DBN(hidden=(10,), finetune=LM(steps=300))
    """

    steps: int = static(100)
    penalty: float = 0.01
    evidence: bool = static(True)
    patience: int = static(30)

    pads_rows = True

    def __post_init__(self) -> None:
        checks.count("steps", self.steps)
        checks.count("patience", self.patience)
        checks.rate("penalty", self.penalty)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Train every layer."""
        problem = Problem(network, data)
        return self.solve(problem, partial(normal_equations, problem))

    def solve(
        self,
        problem: Problem,
        equations: Equations,
        damping: Array | float = FIRST_DAMPING,
        stops: bool = True,
    ) -> tuple[Network, TuneInfo]:
        """Descend on any problem, given its `equations(theta, loss, row_weights)`.

        `damping` and `stops` are those of `descend`.
        """
        count = len(problem.start)
        remedy = "use PLSR or Backprop, whose memory is linear in the weights"
        checks.size(f"LM on {count:,} weights", count**2, remedy, _MOST_WEIGHTS**2)
        step = partial(self._step, problem, equations)
        return descend(
            problem, step, self.steps, self.patience, self.penalty, damping=damping, stops=stops
        )

    def _step(
        self, problem: Problem, equations: Equations, now: Point, objective: Objective
    ) -> Step:
        data, (theta, loss, weights, noise, _) = problem.data, objective
        gram, gradient = equations(theta, loss, weights)
        rounding = 16 * jnp.finfo(gram.dtype).eps * jnp.diag(gram)
        added = now.penalty * problem.decay + _DAMPING_UNIT * now.damping * weights.sum() + rounding
        pull = problem.decay * (theta - problem.anchor)
        sides = jnp.stack([gradient, pull], 1)
        steps, root = linalg.solve(gram + jnp.diag(added), sides)
        penalty = now.penalty
        if self.evidence:
            # The number of weights that the data determines, trace(G H⁻¹).
            determined = (1 - added * (root**2).sum(0)).sum()
            count = weights.sum() * data.y.shape[1]
            variance = noise * count / jnp.maximum(count - determined, 1)
            variance *= problem.redundancy(now.outputs, weights)
            variance = 1 if data.loss.categorical else variance
            size = problem.squared_weights(now.theta, problem.decay)
            wanted = determined * variance * reciprocal(size)
            wanted = jnp.clip(wanted, penalty / _PENALTY_CHANGE, penalty * _PENALTY_CHANGE)
            penalty = jnp.where(jnp.isnan(wanted), penalty, wanted)
        return Step(steps[:, 0] - penalty * steps[:, 1], penalty, problem.decay)


def normal_equations(
    problem: Problem, theta: Array, loss: ScaledLoss, weights: Array
) -> tuple[Array, Array]:
    """`Jᵀ W J` and `Jᵀ W e`, summed over chunks of rows so that memory does not grow with them."""
    data, matrices = problem.data, problem.matrices(theta)
    outputs = data.y.shape[1]

    def term(chunk: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        x, y, weight = chunk
        return products(loss, *dense_jacobian(problem.network, matrices, x), y, weight)

    most = max(_CHUNK // (len(theta) * outputs), 256 // outputs, 1)
    return chunks.total(term, chunks.split((data.x, data.y, weights), most))


def products(
    loss: ScaledLoss, fitted: Array, slopes: Array, y: Array, weights: Array
) -> tuple[Array, Array]:
    """Some rows' terms of the normal equations, from their `dense_jacobian`."""
    # With half the weight on each side, a squared loss needs one copy of the slopes and not two.
    root = jnp.sqrt(weights)[:, None]
    slopes = slopes * root
    curved, flat = (a.reshape(len(a), -1) for a in (loss.curvature(fitted, y, slopes), slopes))
    return linalg.symmetric_product(curved, flat), flat @ (loss.residual(fitted, y) * root).ravel()


def dense_jacobian(network: Network, matrices: list[Array], x: Array) -> tuple[Array, Array]:
    """The outputs and their derivatives, (weights, rows, outputs), in the order of `theta`."""
    outputs, linear = jacobian.linearised(network, matrices, x.T)
    (inputs, sensitivities), (rows, count) = linear.factors(), outputs.shape
    head = jnp.broadcast_to(jnp.eye(count, dtype=x.dtype)[..., None], (count, count, rows))
    blocks = [
        (s.reshape(-1, 1, count, rows).mT * a[..., None]).reshape(-1, rows, count)
        for a, s in zip(inputs, [*sensitivities, head], strict=True)
    ]
    return outputs, jnp.concatenate(blocks)
