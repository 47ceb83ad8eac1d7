"""Radial basis function networks: a centre for each row, or centres from k-means."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jdbn.core import checks, linalg
from jdbn.core.info import Info
from jdbn.core.numerics import average
from jdbn.core.tree import all_finite, cast, pytree, static, take
from jdbn.core.types import Scalar
from jdbn.data import scaling
from jdbn.data.dataset import Data
from jdbn.learners.learner import Learner
from jdbn.learners.network import Layer
from jdbn.learners.network_model import NetworkModel, target_scaler
from jdbn.learners.running import without_derivatives
from jdbn.rbf.kmeans import kmeans, squared_distances
from jdbn.rbf.network import Basis, GaussianBasis, RBFNetwork

_LARGEST_SYSTEM = 8192  # unknowns; each width costs an eigendecomposition of this size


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

    Attributes:
        centres: How many centres, or None for the regularised network.
        basis: `GaussianBasis()`, `ReflectedSigmoid()`, `InverseMultiquadric()` or your own.
        width: A typical width, or candidates, in multiples of `sqrt(inputs that vary)`.
        ridge: A penalty, or candidates. The pair with the least squared error on the validation
            rows is chosen; with none, by generalised cross-validation.
        classes: The number of classes, labelled from zero, or None for regression.
        active: Set by `jdbn.stack`: how many of `centres` are real.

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

    max_depth = 1

    def __post_init__(self) -> None:
        if self.centres is not None:
            checks.count("centres", self.centres)
        if self.classes is not None:
            checks.count("classes", self.classes, least=2)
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
        widths, ridges = (jnp.array(v, data.x.dtype).ravel() for v in (self.width, self.ridge))
        unit = self._placed(key, data, jnp.maximum((inputs.scale > 0).sum(), 1))

        def trial(width: Array) -> tuple[Array, Array, Array]:
            features = replace(unit, widths=unit.widths * width).activations(data.x)[-1]
            heads, freedom = self._solve(features, data.y, data.weights, ridges)
            fitted = jnp.tensordot(features, heads.w, (1, 1)) + heads.b
            errors = average(((fitted - data.y[:, None]) ** 2).sum(-1), data.eval_weights)
            left_over = jnp.maximum(1 - freedom / (data.weights > 0).sum(), 1e-2)
            errors /= jnp.where(data.validation.any(), 1, left_over**2)
            return errors.min(), ridges[errors.argmin()], fitted[:, errors.argmin()]

        errors, *best = lax.map(trial, widths)
        width, ridge, fitted = take((widths, *best), errors.argmin())
        network = replace(unit, widths=unit.widths * width)
        heads, _ = self._solve(
            network.activations(data.x)[-1], data.y, data.refit_weights, ridge[None]
        )
        gain, offset = data.loss.base.calibration(fitted, data.y, data.eval_weights)
        network = replace(network, params=Layer(heads.w[0] * gain, heads.b[0] * gain + offset))

        ok &= all_finite((network.params, errors)) & (widths.min() > 0)
        outputs = fitted * gain + offset
        score = jnp.where(ok, data.error(outputs), jnp.inf)
        model = replace(model, network=network).calibrated(x, data, outputs, data.refit_weights > 0)
        return model.nan_unless(ok), RBFInfo(ok, score, width, ridge)

    def _require_fit(self, data: Data) -> None:
        if not data.y.size:
            raise ValueError("y is None: an RBF network needs targets")
        rows, units = len(data.x), self.centres or len(data.x)
        work = f"An RBF network with {units:,} centres on {rows:,} rows"
        remedy = "use fewer, as in jdbn.RBF(centres=300)"
        checks.size(work, units**2, remedy, _LARGEST_SYSTEM**2)
        checks.size(work, rows * units, remedy)

    def _placed(self, key: Array, data: Data, inputs: Array) -> RBFNetwork:
        """The network at a typical width of `sqrt(inputs)`, with no output layer yet."""
        if self.centres is None:
            centres, live, spacing = data.x, data.refit_weights > 0, jnp.ones(len(data.x))
        else:
            wanted = jnp.arange(self.centres) < (
                self.centres if self.active is None else self.active
            )
            centres, live = kmeans(key, data.x, data.weights, wanted)
            spacing = _spacing(centres, live)
        head = Layer(data.x[:0], data.x[0, :0])
        network = RBFNetwork(head, centres, spacing * jnp.sqrt(inputs), live, self.basis)
        return cast(network, data.x.dtype)

    def _solve(
        self, features: Array, y: Array, weights: Array, ridges: Array
    ) -> tuple[Layer, Array]:
        """An output layer for each ridge, stacked, and the degrees of freedom that each uses."""
        root, mean = jnp.sqrt(weights)[:, None], average(y, weights)
        if self.centres is None:
            w, freedom = _ridge_path(root * features * root.T, root * (y - mean), ridges)
            return Layer(root * w, jnp.tile(mean, (len(ridges), 1))), freedom
        level = weights @ features / weights.sum()
        design = (root * (features - level)).T
        w, freedom = _ridge_path(design @ design.T, design @ (root * (y - mean)), ridges)
        return Layer(w, mean - level @ w), freedom + 1


def _spacing(centres: Array, live: Array) -> Array:
    """The root of each centre's distance to its nearest neighbour, over the typical such root."""
    others = live & ~jnp.eye(len(live), dtype=bool)
    nearest = jnp.where(others, squared_distances(centres, centres), jnp.inf).min(1)
    logs = jnp.log(jnp.clip(nearest, 1e-6, 1e6)) / 4
    return jnp.where(live, jnp.exp(logs - average(logs, live)), 1)


def _ridge_path(gram: Array, target: Array, ridges: Array) -> tuple[Array, Array]:
    """`(gram + ridge)⁻¹ target` for each ridge, and `Σ eigenvalue / (eigenvalue + ridge)`.

    A ridge is at least the rounding error of `gram`. It moves negative eigenvalues, which the
    reflected sigmoid has, away from zero too.
    """
    values, vectors = linalg.eigh(gram)
    rounding = jnp.finfo(gram.dtype).eps * values[-1]
    ridges = jnp.maximum(ridges, rounding)[:, None]
    gains = jnp.where(values < -rounding, -1, 1) / (jnp.abs(values) + ridges)
    return vectors @ (gains[..., None] * (vectors.T @ target)), gains @ values
