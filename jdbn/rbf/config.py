"""Radial basis function networks: a centre for each row, or centres from k-means."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks
from jdbn.core.info import Info
from jdbn.core.numerics import average, reciprocal
from jdbn.core.tree import all_finite, cast, pytree, static, take
from jdbn.core.types import Scalar
from jdbn.data import scaling
from jdbn.data.dataset import Data
from jdbn.learners import relevance
from jdbn.learners.learner import Learner
from jdbn.learners.network import Layer
from jdbn.learners.network_model import NetworkModel, target_scaler
from jdbn.learners.running import without_derivatives
from jdbn.rbf.kmeans import kmeans, squared_distances
from jdbn.rbf.network import Basis, GaussianBasis, RBFNetwork
from jdbn.rbf.ridge import interpolation_path, regression_path

_LARGEST_SYSTEM = 8192  # unknowns; each width costs an eigendecomposition of this size


class _Choice(NamedTuple):
    """The best fit to the training rows, for one scaling of the inputs."""

    network: RBFNetwork
    factors: Array  # on the scaled inputs
    width: Array
    ridge: Array
    fitted: Array
    ok: Array


@pytree
class RBFInfo(Info):
    """How a fit went.

    Attributes:
        ok: Whether the data and the result were finite.
        score: RMSE in y's units, or the error rate, on the validation rows before they were
            trained on; with no validation rows, on the training rows.
        width: The width that was chosen.
        ridge: The ridge that was chosen.

    >>> import jax, jdbn
    >>> x = np.linspace(-3, 3, 200)
    >>> _, info = jdbn.fit(jax.random.key(0), x, np.sin(x), RBF())
    >>> float(info.width) in RBF().width
    True
    """

    width: Array
    ridge: Array


@pytree
class RBF(Learner):
    """`y = b + Σ_j w_j basis(|x - centre_j|² / width_j²)`, on scaled inputs.

    The generalised network takes its centres from k-means, widens each with the distance to its
    neighbours, and penalises `ridge · |w|²`. The regularised network has a centre for each row
    and one width, and solves `(Φ + ridge / row weights) w = y - mean`. Poggio and Girosi, "Networks
    for Approximation and Learning" (1990).

    For each width, the generalised network takes time rows · centres², and the regularised one
    rows³. All the ridges share one eigendecomposition, and a ridge below its rounding error is
    raised to it. Over 8,192 centres, or 2³⁰ for rows · centres, are refused. Validation rows that
    `fit` split off rejoin for the last solve.

    The loss is plain least squares, which does not leave out wild targets. Classes are fitted as
    one-hot targets, and calibrated on the validation rows. In float32, rounding limits the accuracy
    on clean data whose inputs are strongly correlated, such as the lags of a smooth series.
    `InverseMultiquadric` loses less precision there than a wide Gaussian.

    Each of the `rounds` moves every input by one standard deviation about 128 training rows. It
    then multiplies that input by the square root of the outputs' change, relative to the largest
    such change. `model.inputs.scale` holds the result.

    Attributes:
        centres: How many centres, or None for the regularised network.
        basis: `GaussianBasis()`, `ReflectedSigmoid()`, `InverseMultiquadric()` or your own.
        width: A typical width, or candidates, in multiples of `sqrt(inputs that vary)`.
        ridge: A penalty, or candidates. The pair with the least squared error is chosen, by
            leave-one-out on the training rows together with the validation rows. Validation rows
            that you name choose alone.
        classes: The number of classes, labelled from zero, or None for regression.
        active: Set by `jdbn.stack`: how many of `centres` are real.
        rounds: The most times to refit with the inputs that matter less shrunk, which gives each
            input a width of its own. It stops at the first round that does not lower the error.
            With over 1,024 inputs there are none.

    >>> import jax, jdbn
    >>> x = np.linspace(-3, 3, 200)
    >>> model, _ = jdbn.fit(jax.random.key(0), x, np.sin(x), RBF())
    >>> round(float(jdbn.predict(model, 1.0)), 2)
    0.84
    """

    centres: int | None = static(30)
    basis: Basis = GaussianBasis()
    width: Scalar | tuple[float, ...] = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0)
    ridge: Scalar | tuple[float, ...] = (1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 1e3)
    classes: int | None = static(None)
    active: int | Array | None = None
    rounds: int = static(0)

    max_depth = 1

    def __post_init__(self) -> None:
        if self.centres is not None:
            checks.count("centres", self.centres)
        if self.classes is not None:
            checks.count("classes", self.classes, least=2)
        checks.count("rounds", self.rounds, least=0)
        checks.plug_in("basis", self.basis, "__call__")
        for name in ("width", "ridge"):
            value = getattr(self, name)
            checks.rate(name, value)
            if not checks.traced(value) and not (np.size(value) and np.all(value)):
                raise ValueError(f"{name}={value!r}: give one or more positive numbers")

    @property
    def hidden(self) -> tuple[int, ...] | None:
        """The number of centres, as the one width that a search may change."""
        return None if self.centres is None else (self.centres,)

    @property
    def pads_rows(self) -> bool:
        """Unless every row is a centre."""
        return self.centres is not None

    def with_hidden(self, hidden: tuple[int, ...]) -> Self:
        if len(hidden) != 1:
            raise ValueError(f"hidden={hidden}: an RBF network has one layer")
        return replace(self, centres=hidden[0], active=None)

    @classmethod
    def padded(cls, configs: list[Self]) -> list[Self]:
        """The configs at one number of centres, for `jdbn.stack`."""
        if len({(config.centres, config.active is None) for config in configs}) == 1:
            return configs
        if any(config.centres is None for config in configs):
            raise ValueError("centres=None does not stack with numbers of centres: use jdbn.sweep")
        most = max(config.centres or 0 for config in configs)
        return [replace(c, centres=most, active=c.active or c.centres) for c in configs]

    def fit(self, key: Array, data: Data) -> tuple[NetworkModel[RBFNetwork], RBFInfo]:
        self._require_fit(data)
        self, data = without_derivatives((self, data))
        inputs = scaling.standard(data.x, data.refit_weights > 0)
        model, ok = NetworkModel(None, inputs, target_scaler(data), data.schema), data.ok  # pyright: ignore[reportArgumentType]
        x, data = data.x, model.scaled(data, robust=False)
        attempt, live = partial(self._attempt, key, data), (inputs.scale > 0).astype(data.x.dtype)
        best = relevance.refined(
            attempt, partial(_next_factors, data), live, self.rounds, len(live)
        )

        features = best.network.head_inputs(data.x * best.factors)
        heads, _ = self._solve(features, data.y, data.refit_weights, best.ridge[None])
        gain, offset = data.loss.base.calibration(best.fitted, data.y, data.eval_weights)
        network = best.network.with_head(Layer(heads.w[0] * gain, heads.b[0] * gain + offset))
        inputs = replace(inputs, scale=inputs.scale * reciprocal(best.factors))

        ok &= best.ok & all_finite(network.params)
        outputs = best.fitted * gain + offset
        score = jnp.where(ok, data.error(outputs), jnp.inf)
        model = replace(model, network=network, inputs=inputs)
        model = model.calibrated(x, data, outputs, data.refit_weights > 0)
        return model.nan_unless(ok), RBFInfo(ok, score, best.width, best.ridge)

    def _attempt(self, key: Array, data: Data, factors: Array) -> tuple[_Choice, Array]:
        """The best width and ridge for the inputs times `factors`, and their error."""
        x = data.x * factors
        widths, ridges = (jnp.array(v, x.dtype).ravel() for v in (self.width, self.ridge))
        unit = self._placed(key, x, data, jnp.maximum(factors @ factors, 1))
        # Rows that the caller named choose alone, since they may differ from the training rows.
        named = data.validation_fraction is None
        judged = data.eval_weights if named else data.refit_weights

        def trial(width: Array) -> tuple[Array, tuple[Array, Layer, Array]]:
            features = replace(unit, widths=unit.widths * width).head_inputs(x)
            heads, left_out = self._solve(features, data.y, data.weights, ridges)
            fitted = jnp.tensordot(features, heads.w, (1, 1)) + heads.b
            held_out = ((fitted - data.y[:, None]) ** 2).sum(-1)
            errors = average(jnp.where(data.weights[:, None] > 0, left_out, held_out), judged)
            return errors.min(), take((ridges, heads, fitted.swapaxes(0, 1)), errors.argmin())

        errors, found = lax.map(trial, widths)
        width, (ridge, head, fitted) = take((widths, found), errors.argmin())
        network = replace(unit, params=head, widths=unit.widths * width)
        ok = all_finite(errors) & (widths.min() > 0)
        return _Choice(network, factors, width, ridge, fitted, ok), errors.min()

    def _require_fit(self, data: Data) -> None:
        if not data.y.size:
            raise ValueError("y is None: an RBF network needs targets")
        rows, units = len(data.x), self.centres or len(data.x)
        work = f"An RBF network with {units:,} centres on {rows:,} rows"
        remedy = "use fewer, as in jdbn.RBF(centres=300)"
        checks.size(work, units**2, remedy, _LARGEST_SYSTEM**2)
        checks.size(work, rows * units, remedy)

    def _placed(self, key: Array, x: Array, data: Data, inputs: Array) -> RBFNetwork:
        """The network on `x` at a typical width of `sqrt(inputs)`, with no output layer yet."""
        if self.centres is None:
            centres, live, spacing = x, data.refit_weights > 0, jnp.ones(len(x))
        else:
            wanted = jnp.arange(self.centres) < (
                self.centres if self.active is None else self.active
            )
            centres, live = kmeans(key, x, data.weights, wanted)
            spacing = _spacing(centres, live)
        head = Layer(x[:0], x[0, :0])
        network = RBFNetwork(head, centres, spacing * jnp.sqrt(inputs), live, self.basis)
        return cast(network, x.dtype)

    def _solve(
        self, features: Array, y: Array, weights: Array, ridges: Array
    ) -> tuple[Layer, Array]:
        solve = interpolation_path if self.centres is None else regression_path
        return solve(features, y, weights, ridges)


def _next_factors(data: Data, choice: _Choice) -> Array:
    """Each input's factor, shrunk further the less the network depends on that input."""
    rows = relevance.probe_rows(data.weights)
    x, steps = data.x[rows] * choice.factors, jnp.diag(choice.factors)
    changes = relevance.secants(lambda step: choice.network(x + step), steps)
    factors = choice.factors * relevance.shrinkage((changes**2).sum(1))
    return factors * reciprocal(factors.max())


def _spacing(centres: Array, live: Array) -> Array:
    """The root of each centre's distance to its nearest neighbour, over the typical such root."""
    others = live & ~jnp.eye(len(live), dtype=bool)
    nearest = jnp.where(others, squared_distances(centres, centres), jnp.inf).min(1)
    logs = jnp.log(jnp.clip(nearest, 1e-6, 1e6)) / 4
    return jnp.where(live, jnp.exp(logs - average(logs, live)), 1)
