"""A stack of RBMs as a belief network: directed layers under an undirected top RBM."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jdbn import random
from jdbn.core.tree import pytree
from jdbn.core.types import Table
from jdbn.data.scaling import Scaler
from jdbn.rbm.labels import checked_labels
from jdbn.rbm.model import RBM, hidden_mean, sample_hidden, sample_visible, visible_mean
from jdbn.rbm.units import HasEnergy, feature_units, label_count


@pytree
class RBMStack:
    """A stack of RBMs, each trained on the hidden means of the one below. See `jdbn.train_stack`.

    Attributes:
        rbms: The RBMs, from the bottom up. The top one's visible layer may end in label units.
        scalers: `scalers[i]` standardises the input of `rbms[i]`, apart from any label. For bounded
            visible units it is the identity.
        generative: None while the weights are tied. After `up_down`, each RBM below the top has a
            copy here whose `w` and `a` pass states down, while its own `w` and `b` pass them up.

    >>> params = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> RBMStack((params,), (Scaler(jnp.zeros(3), jnp.ones(3)),)).classes
    0
    """

    rbms: tuple[RBM, ...]
    scalers: tuple[Scaler, ...]
    generative: tuple[RBM, ...] | None = None

    @property
    def top(self) -> RBM:
        """The top RBM."""
        return self.rbms[-1]

    @property
    def classes(self) -> int:
        """The number of classes, or zero if the top RBM has no label units."""
        return label_count(self.top.visible)

    @property
    def downward(self) -> tuple[RBM, ...]:
        """The layers below the top that pass states down, from the bottom up."""
        return self.rbms[:-1] if self.generative is None else self.generative


def as_stack(model: object) -> RBMStack:
    """A stack as it is, or an RBM as a stack of one."""
    if isinstance(model, RBMStack):
        return model
    if not isinstance(model, RBM):
        raise ValueError(
            f"model is {type(model).__name__}: give an RBM, or the RBMStack of train_stack"
        )
    zeros = jnp.zeros(len(model.a) - label_count(model.visible), model.a.dtype)
    return RBMStack((model,), (Scaler(zeros, zeros + 1),))


def stack_labels(
    stack: RBMStack, labels: Table | None, rows: int, weights: Array | None = None
) -> Array:
    """A user's labels as one-hot rows, (rows, classes), which have no columns without classes."""
    if labels is None:
        none = np.zeros((rows, stack.classes), stack.top.a.dtype)
        return none  # pyright: ignore[reportReturnType]  # JAX takes a NumPy array for an Array
    require_classes(stack)
    return checked_labels(labels, stack.classes, rows, weights).astype(stack.top.a.dtype)


def require_classes(stack: RBMStack) -> None:
    """Raise `ValueError` unless the top RBM has label units."""
    if not stack.classes:
        raise ValueError(
            "the model has no label units: train it by "
            "jdbn.train_stack(key, v, jdbn.DBN(..., classes=), labels=)"
        )


def models_states(stack: RBMStack, index: int) -> bool:
    """Whether the RBM above `rbms[index]` models that one's hidden states with units of their type.

    Otherwise it models their means: Gaussian units do so in a stack with no labels, and so do units
    that define no energy, since their noise would swamp what the RBM above was trained on.
    """
    below, above = stack.rbms[index].hidden, feature_units(stack.rbms[index + 1].visible)
    return type(above) is type(below) and isinstance(below, HasEnergy)


def pass_up(key: Array | None, stack: RBMStack, v: Array) -> list[Array]:
    """Each RBM's unscaled input, from `v` up to the top's: states, or with no key, means."""
    layers = [v]
    for index, params in enumerate(stack.rbms[:-1]):
        below = stack.scalers[index].apply(layers[-1])
        if key is not None and models_states(stack, index):
            layers.append(sample_hidden(random.fold(key, index), params, below))
        else:
            layers.append(hidden_mean(params, below))
    return layers


def pass_down(key: Array | None, stack: RBMStack, top: Array) -> list[Array]:
    """The same list as `pass_up`, generated from the top RBM's visible states."""
    layers = [stack.scalers[-1].undo(top[..., : top.shape[-1] - stack.classes])]
    lower = zip(stack.downward, stack.scalers, strict=False)
    for index, (params, scaler) in enumerate(reversed(list(lower)), 3):  # 0 to 2 are for the top
        if key is None:
            below = visible_mean(params, layers[0])
        else:
            below = sample_visible(random.fold(key, index), params, layers[0])
        layers.insert(0, scaler.undo(below))
    return layers


def top_input(stack: RBMStack, features: Array, labels: Array) -> Array:
    """The top RBM's visible states, from its unscaled input and one-hot labels."""
    return jnp.concatenate([stack.scalers[-1].apply(features), labels], -1)


def data_mean(stack: RBMStack, h: Array) -> Array:
    """The expected data, in the user's units, given the states of the first hidden layer."""
    scaler = stack.scalers[0]
    mean = visible_mean((*stack.downward, stack.top)[0], h)
    return scaler.undo(mean[..., : len(scaler.scale)])
