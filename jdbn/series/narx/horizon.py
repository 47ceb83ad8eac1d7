"""Training on simulation error: Levenberg-Marquardt through free runs."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jdbn import parallel
from jdbn.core import linalg
from jdbn.core.numerics import average
from jdbn.data import outliers
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune.lm import LM
from jdbn.dbn.finetune.problem import Problem
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.model import Model
from jdbn.learners.network import Network
from jdbn.learners.network_model import NetworkModel
from jdbn.many.ensemble import EnsembleModel
from jdbn.parallel.members import Members, joined
from jdbn.series import runs, sensitivities
from jdbn.series.narx.model import NARXModel
from jdbn.series.narx.table import LagTable
from jdbn.series.record import Record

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
        return sensitivities.redundancy(outputs - self.data.y, weights, self.longest_run)

    def equations(self, theta: Array, loss: ScaledLoss, weights: Array) -> tuple[Array, Array]:
        """The normal equations. A run's state is its past y."""
        outputs, past_y = runs.run(self._step(theta), *self.starts)
        past_u, _, measured = self.starts
        targets = runs.windows((self.data.y, weights), self.horizon)
        inputs = past_u, jnp.isnan(measured)
        simulated = sensitivities.Runs(past_y, inputs, self._scaled(outputs), *targets)

        def step(theta: Array, past_y: Array, inputs: tuple[Array, Array]) -> Array:
            return self._step(theta)(inputs[0][None], past_y[None])[0] / self.unit

        def carry(slopes: Array, past: Array, inputs: tuple[Array, Array]) -> Array:
            fed = jnp.where(inputs[1][..., None], slopes * self.unit[None, :, None], 0)
            return runs.pushed(fed, past)

        return sensitivities.normal_equations(step, carry, theta, simulated, loss)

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
