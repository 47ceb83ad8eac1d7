"""Training on simulation error: Levenberg-Marquardt through free runs."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jdbn import parallel
from jdbn.core import checks, chunks, linalg
from jdbn.core.numerics import average, reciprocal
from jdbn.data import outliers
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune.lm import LM, products
from jdbn.dbn.finetune.problem import Problem
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.model import Model
from jdbn.learners.network import Network
from jdbn.learners.network_model import NetworkModel
from jdbn.many.ensemble import EnsembleModel
from jdbn.parallel.members import Members, joined
from jdbn.series import runs
from jdbn.series.narx.model import NARXModel
from jdbn.series.narx.table import LagTable
from jdbn.series.record import Record

_CHUNK = 2**21  # derivatives held at once, unless one run needs more
_RIDGE = 1e-3  # on the variance of scaled inputs, so that whitening does not raise their noise
_SKIP_DECAY = 1e5  # in effect it fixes the skip path at the stable one-step fit


def tuned(model: NARXModel, record: Record, table: LagTable, lm: LM) -> tuple[NARXModel, TuneInfo]:
    """The model tuned on free runs of the record's horizon, and the tuner's info.

    The members of an ensemble are each tuned on their own runs.
    """
    if not isinstance(model.model, EnsembleModel):
        return _tuned(model, record, table, lm)
    ensemble, shared = model.model, (replace(model, model=None), record, table, lm)
    results = [parallel.map(_member, group, *shared) for group in ensemble.members.groups]
    ensemble = replace(ensemble, members=Members(tuple(group for group, _ in results)))
    return replace(model, model=ensemble), joined([infos for _, infos in results])


def _member(
    member: Model, model: NARXModel, record: Record, table: LagTable, lm: LM
) -> tuple[Model, TuneInfo]:
    model, info = tuned(replace(model, model=member), record, table, lm)
    return model.model, info


@jax.jit
def _tuned(model: NARXModel, record: Record, table: LagTable, lm: LM) -> tuple[NARXModel, TuneInfo]:
    with jax.default_matmul_precision("highest"):
        problem = FreeRuns(model, record, table, record.horizon or 1)
        network, info = lm.solve(problem, problem.equations)
    return problem.around(network), replace(info, outputs=None)


class FreeRuns(Problem):
    """A network whose outputs are those of its free runs, in the units that it was trained in.

    Lags are nearly collinear, and what matters lies in their differences, which damping and
    rounding would swamp. So `theta` holds the weights of whitened inputs.
    """

    def __init__(self, model: NARXModel, record: Record, table: LagTable, horizon: int) -> None:
        self.nodes, self.wrapping = jax.tree.flatten(
            model, lambda node: isinstance(node, NetworkModel)
        )
        found = [node for node in self.nodes if isinstance(node, NetworkModel)]
        if len(found) != 1 or found[0].inputs.centre.ndim > 1 or found[0].targets is None:
            raise ValueError(
                "horizon tunes a DBN or an RBF network, or each member of an Ensemble that stands "
                f"directly inside NARX, but the learner returned {type(model.model).__name__}"
            )
        is_linear = isinstance(found[0].network, Network) and not found[0].network.units
        if is_linear or found[0].encoder is not None:
            raise ValueError("horizon takes no Linear, and no DBN with encode=: drop one of them")
        self.centre, self.y, scale = model.span.centre, record.y, found[0].targets.scale
        self.unit = jnp.where(scale > 0, scale, 1)
        free = table.weights + table.validation > 0
        self.starts = runs.starts(*model.pasts(record.x, record.y), record.y, free, horizon)
        y = jnp.where(free[:, None], self._scaled(record.y), 0)
        x = found[0].inputs.apply(table.x)
        x -= average(x, table.weights)
        covariance = (x.T * table.weights) @ x / table.weights.sum() + _RIDGE * jnp.eye(x.shape[1])
        self.root = linalg.inverse_root(covariance.astype(x.dtype))
        network = _mixed(found[0].network, self.root @ covariance.astype(x.dtype))
        robust = getattr(network, "tame", True)  # which a DBN is unless robust=False
        loss = ScaledLoss(
            table.loss.base, self.unit, outliers.allowed(free.sum()) if robust else None
        )
        super().__init__(network, replace(table, y=y, loss=loss))
        # Hidden units are bounded, so only the skip path can make a run diverge. Left free, it
        # turns unstable wherever they can hold it in check within the range of training.
        self.decay = jnp.where(self.skipping, _SKIP_DECAY, self.decay)
        if not isinstance(network, Network):  # an RBF's large weights were regularised already
            self.anchor = self.start
        self.horizon = len(self.starts[0])
        self.longest_run = jnp.minimum(horizon, record.length)

    def at(self, theta: Array) -> Network:
        return _mixed(super().at(theta), self.root.T)

    def around(self, network: Network) -> NARXModel:
        """The whole model, with this network in it."""
        nodes = [
            replace(n, network=network) if isinstance(n, NetworkModel) else n for n in self.nodes
        ]
        return self.wrapping.unflatten(nodes)

    def outputs(self, theta: Array) -> Array:
        outputs, _ = runs.run(self._step(theta), *self.starts)
        return self._scaled(runs.rejoined(outputs, len(self.y)))

    def redundancy(self, outputs: Array, weights: Array) -> Array:
        """`(1 + ρ) / (1 - ρ)`, for the correlation ρ of successive errors."""
        errors = jnp.where(weights[:, None] > 0, outputs - self.data.y, 0)
        rho = jnp.vdot(errors[1:], errors[:-1]) * reciprocal(jnp.vdot(errors, errors))
        return jnp.clip((1 + rho) * reciprocal(1 - rho), 1, self.longest_run)

    def equations(self, theta: Array, loss: ScaledLoss, weights: Array) -> tuple[Array, Array]:
        """The normal equations, summed over chunks of runs."""
        each = self.horizon * self.y.shape[1] * len(theta)
        checks.size(f"horizon={self.horizon}", each, "shorten it, or use a smaller network")
        outputs, past_y = runs.run(self._step(theta), *self.starts)
        past_u, _, measured = self.starts
        targets = runs.windows((self.data.y, weights), self.horizon)
        steps = past_u, past_y, jnp.isnan(measured), self._scaled(outputs), *targets

        def term(chunk: list[Array]) -> tuple[Array, Array]:
            past_u, past_y, free, *rows = (array.swapaxes(0, 1) for array in chunk)
            slopes = self._slopes(theta, past_u, past_y, free) / self.unit[:, None]
            slopes, fitted, y, weight = (lax.collapse(a, 0, 2) for a in (slopes, *rows))
            return products(loss, fitted, jnp.moveaxis(slopes, 2, 0), y, weight)

        by_run = [array.swapaxes(0, 1) for array in steps]
        return chunks.total(term, chunks.split(by_run, max(_CHUNK // each, 1)))

    def _slopes(self, theta: Array, past_u: Array, past_y: Array, free: Array) -> Array:
        """`dy[t]/dθ = ∂y[t]/∂θ + Σ_k ∂y[t]/∂y[t-k] · dy[t-k]/dθ`: (steps, runs, outputs, θ)."""

        def one(theta: Array, past_u: Array, past_y: Array) -> Array:
            return self._step(theta)(past_u[None], past_y[None])[0]

        partials = jax.vmap(jax.jacrev(one, (0, 2)), (None, 0, 0))

        def advance(past: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            direct, through = partials(theta, *now[:2])
            slopes = direct + jnp.einsum("rolp,rlpw->row", through, past)
            return runs.pushed(jnp.where(now[2][..., None], slopes, 0), past), slopes

        start = jnp.zeros((*past_y.shape[1:], len(theta)), theta.dtype)
        return lax.scan(advance, start, (past_u, past_y, free))[1]

    def _step(self, theta: Array) -> runs.Step:
        return self.around(self.at(theta)).bounded(self.y)

    def _scaled(self, y: Array) -> Array:
        return (y - self.centre) / self.unit


def _mixed(network: Network, matrix: Array) -> Network:
    """The network with `matrix` applied to every weight on its inputs. An RBF network has none."""
    if not isinstance(network, Network):
        return network
    first, *rest, head = network.params
    if network.skip:
        features, inputs = jnp.split(head.w, [-len(matrix) % len(head.w)])
        head = replace(head, w=jnp.concatenate([features, matrix @ inputs]))
    return network.with_params((replace(first, w=matrix @ first.w), *rest, head))
