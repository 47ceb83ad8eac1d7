"""The model of a DBN or an RBF network: scaling on the way in, and y's form on the way out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn.core.numerics import average, capped_weights
from jdbn.core.tree import cast, pytree
from jdbn.core.types import Scalar
from jdbn.data import outliers, scaling
from jdbn.data.box import Box
from jdbn.data.dataset import Data
from jdbn.data.scaling import Scaler
from jdbn.data.schema import Schema
from jdbn.learners import leverage
from jdbn.learners.intervals import Intervals
from jdbn.learners.leverage import Leverage
from jdbn.learners.model import Model
from jdbn.learners.network import Layer, Params
from jdbn.learners.recursive import Recursion

_LARGEST_TARGET = 1e6  # in spreads: a larger one is an outlier, whose square could overflow


class FeedForward(Protocol):
    """A network in scaled units, of which only `params` is trained."""

    @property
    def params(self) -> Params | Layer: ...

    def __call__(self, x: Array) -> Array:
        """The outputs, (rows, outputs)."""
        ...

    def activations(self, x: Array) -> list[Array]:
        """The first layer's input, then each hidden layer's activations."""
        ...

    def head_inputs(self, x: Array) -> Array:
        """What the output layer reads."""
        ...

    @property
    def head(self) -> Layer: ...

    @property
    def reads_inputs(self) -> bool: ...

    def with_head(self, head: Layer) -> Self:
        """The same network with another output layer."""
        ...

    def padding(self) -> np.ndarray:
        """The positions of the `head_inputs` that `trimmed` removes."""
        ...

    def trimmed(self) -> Self:
        """A concrete padded network at its real size."""
        ...


@pytree
class NetworkModel[NetworkT: FeedForward](Model):
    """A network in scaled units, between the scalers of its inputs and of its targets.

    Every leaf is a floating array, so `jax.grad` takes a whole model. Only `network.params` was
    trained. `targets` is None for a classifier, whose network gives logits. `box`, if there is
    one, bounds the inputs, and `encoder` turns the scaled inputs into the network's. `leverage`,
    `intervals` and `recursion` serve `jdbn.novelty`, `predict_interval` and `update`, and
    `held_out` is what `Data.held_out_errors` kept.
    """

    network: NetworkT
    inputs: Scaler
    targets: Scaler | None
    schema: Schema
    box: Box | None = None
    encoder: Callable[[Array], Array] | None = None
    leverage: Leverage | None = None
    intervals: Intervals | None = None
    recursion: Recursion | None = None
    held_out: Any = None

    def predict(self, x: Array) -> Array:
        """Targets in the user's units, or labels."""
        if self.targets is None:
            return self.schema.shaped(labels(self.predict_proba(x)))
        return self.schema.shaped(self.targets.undo(self.network(self._read(x))))

    def predict_proba(self, x: Array) -> Array:
        """Each class's probability, (rows, classes)."""
        if self.targets is not None:
            raise ValueError("this model is a regression: fit it with classes= for probabilities")
        return jax.nn.softmax(self.network(self._read(x)))

    def features(self, x: Array) -> list[Array]:
        """Each hidden layer's activations, from the bottom up."""
        return self.network.activations(self._read(x))[1:]

    def half_width(self, x: Array, level: Scalar) -> Array:
        place = self._leverage("predict_interval")
        if self.intervals is None:
            raise ValueError("a classifier has no intervals: use jdbn.predict_proba")
        return self.schema.shaped(self.intervals.half_width(place.whitened(self._design(x)), level))

    def novelty(self, x: Array) -> Array:
        place = self._leverage("novelty")
        leverage.require_narrow(len(place.centre) > 0, "novelty")
        return place.novelty(self._design(x))

    def updated(self, x: Array, y: Array, memory: Scalar) -> Self:
        place, head = self._leverage("update"), self.network.head
        leverage.require_narrow(len(place.centre) > 0, "update")
        if self.recursion is None or self.targets is None:
            raise ValueError("update is least squares: it takes no classifier, and no other loss")
        if y.shape[1] != len(head.b):
            raise ValueError(f"y has {y.shape[1]} outputs, but the model has {len(head.b)}")
        # A target that was constant in training has no scale, so it takes that of the user's units.
        targets = replace(
            self.targets, scale=jnp.where(self.targets.scale > 0, self.targets.scale, 1)
        )
        rows = cast((self.network.head_inputs(self._read(x)), targets.apply(y)), head.w.dtype)
        recursion, head, errors = self.recursion.step(head, place, *rows, memory)
        intervals = self.intervals and self.intervals.updated(
            place.whitened(self._design(x)), errors * targets.scale
        )
        tuned = replace(self, network=self.network.with_head(head), targets=targets)
        return replace(tuned, recursion=recursion, intervals=intervals)

    def calibrated(self, x: Array, scaled: Data, outputs: Array, inliers: Array) -> Self:
        """The model with its `leverage`, `intervals`, `recursion` and `held_out`.

        Args:
            x: The training inputs, in the user's units.
            scaled: The data in the network's units.
            outputs: The network's outputs, from before it was trained on the validation rows.
            inliers: The rows that it may be trained on.
        """
        design, weights = self._design(x), scaled.refit_weights * inliers
        if self.targets is None:
            return replace(self, leverage=Leverage.of(design, weights, 1.0))
        residuals = scaled.y - outputs
        noise = average(jnp.minimum(residuals**2, 1), scaled.eval_weights).mean()
        place = Leverage.of(design, weights, noise)
        rows = capped_weights(weights), scaled.validation > 0
        errors = residuals * self.targets.scale
        intervals = Intervals.of(place.whitened(design), errors, *rows)
        updates = scaled.loss.base.quadratic and design.shape[1] > 0
        recursion = Recursion.start(self.network.head, place) if updates else None
        kept = scaled.held_out_errors(errors)
        return replace(
            self, leverage=place, intervals=intervals, recursion=recursion, held_out=kept
        )

    def trimmed(self) -> Self:
        """A concrete padded model at its real size."""
        network, padding = self.network.trimmed(), self.network.padding()
        if self.leverage is None or not padding.size or not self.leverage.centre.shape[-1]:
            return replace(self, network=network)
        parts = {name: getattr(self, name) for name in ("leverage", "intervals", "recursion")}
        cut = {name: part.without(padding) for name, part in parts.items() if part is not None}
        return replace(self, network=network, **cut)

    def scaled(self, data: Data, robust: bool) -> Data:
        """`data` in the network's units. If `robust`, its loss leaves out outlying targets."""
        data = data.map_inputs(self._read)
        if self.targets is None:
            return data
        y = self.targets.apply(data.y)
        # Targets that tie with the median do not count, so the few others are not outliers.
        most = outliers.allowed(((y != 0).any(1) & (data.refit_weights > 0)).sum())
        loss = replace(data.loss, units=self.targets.scale, max_outliers=most if robust else None)
        return replace(data, y=y, loss=loss)

    def nan_unless(self, ok: Array) -> Self:
        """This model if `ok`, and otherwise one that predicts NaN, never a quiet constant."""
        centre = jnp.where(ok, self.inputs.centre, jnp.nan)
        return replace(self, inputs=replace(self.inputs, centre=centre))

    def __repr__(self) -> str:
        try:
            layers = jax.tree.leaves(self.network.params)[1::2]
            centres = getattr(self.network, "widths", None)
            arrays = [a for a in (self.inputs.centre, centres, *layers) if a is not None]
            sizes, batch = [str(a.shape[-1]) for a in arrays], arrays[0].shape[:-1]
        except (AttributeError, IndexError):  # JAX also prints trees of placeholders
            return "Model(...)"
        notes = ["classifier"] * (self.targets is None) + [f"batch of {batch}"] * bool(batch)
        return f"Model({', '.join(['-'.join(sizes), *notes])})"

    def _leverage(self, work: str) -> Leverage:
        if self.leverage is None:
            raise ValueError(
                f"{work} needs statistics of the training rows, which a model that was saved by "
                "jdbn 0.2 or only pre-trained lacks: fit it again"
            )
        return self.leverage

    def _design(self, x: Array) -> Array:
        """What the output layer reads, and then the scaled inputs if it does not read those.

        They are not kept within the box, since a far input is exactly what is novel.
        """
        own, inputs = self.network.head_inputs(self._read(x)), self.inputs.apply(x)
        if self.encoder is None and self.network.reads_inputs:
            own = own[:, : own.shape[1] - inputs.shape[1]]
        return leverage.narrow(jnp.hstack([own, inputs]))

    def _read(self, x: Array) -> Array:
        if self.inputs.centre.ndim > 1:
            raise ValueError("this is a batch of models: use jax.vmap(jdbn.predict, (0, None))")
        x = self.inputs.apply(x if self.box is None else self.box.read(x))
        return x if self.encoder is None else self.encoder(x)


def target_scaler(data: Data) -> Scaler | None:
    """The scaler of y, or None for labels."""
    if data.loss.categorical:
        return None
    return scaling.standard_with_tails(data.y, data.refit_weights > 0)


def trainable_targets(scaled: Data) -> Array:
    """The rows whose scaled targets are small enough to square."""
    return (jnp.abs(scaled.y) < _LARGEST_TARGET).all(1)


def labels(probabilities: Array) -> Array:
    """The likeliest class as a column, or -1 where a failed model gave NaN."""
    best = probabilities.argmax(-1, keepdims=True)
    return jnp.where(jnp.isnan(probabilities[..., :1]), -1, best)
