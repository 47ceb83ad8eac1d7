"""The model of a DBN or an RBF network: scaling on the way in, and y's form on the way out."""

from dataclasses import replace
from typing import Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from jdbn.core.tree import pytree
from jdbn.data import outliers, scaling
from jdbn.data.box import Box
from jdbn.data.dataset import Data
from jdbn.data.scaling import Scaler
from jdbn.data.schema import Schema
from jdbn.learners.model import Model
from jdbn.learners.network import Layer, Params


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


@pytree
class NetworkModel[NetworkT: FeedForward](Model):
    """A network in scaled units, between the scalers of its inputs and of its targets.

    Every leaf is a floating array, so `jax.grad` takes a whole model. Only `network.params` was
    trained. `targets` is None for a classifier, whose network gives logits. `box`, if there is
    one, bounds the inputs.
    """

    network: NetworkT
    inputs: Scaler
    targets: Scaler | None
    schema: Schema
    box: Box | None = None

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

    def _read(self, x: Array) -> Array:
        if self.inputs.centre.ndim > 1:
            raise ValueError("this is a batch of models: use jax.vmap(jdbn.predict, (0, None))")
        return self.inputs.apply(x if self.box is None else self.box.read(x))


def target_scaler(data: Data) -> Scaler | None:
    """The scaler of y, or None for labels."""
    if data.loss.categorical:
        return None
    return scaling.standard_with_tails(data.y, data.refit_weights > 0)


def labels(probabilities: Array) -> Array:
    """The likeliest class as a column, or -1 where a failed model gave NaN."""
    best = probabilities.argmax(-1, keepdims=True)
    return jnp.where(jnp.isnan(probabilities[..., :1]), -1, best)
