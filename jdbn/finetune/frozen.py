"""The gradient-free fine-tuner of the PLSR-DBN paper.

Qiao, Wang, Li and Li, "A deep belief network with PLSR for nonlinear system modeling" (2018).
"""

import jax.numpy as jnp
from jax import Array

from jdbn import checks, pls
from jdbn.data import Data
from jdbn.finetune.protocol import TuneInfo
from jdbn.loss import average
from jdbn.network import Layer, Network
from jdbn.tree import all_finite, pytree, select, static


@pytree
class FrozenPLSR:
    """One PLS model for each pair of layers, from the top down, on frozen features.

    The output layer's responses are the targets. A lower layer's are its frozen pre-activations,
    and its refit is kept only if the validation loss falls. Each model takes as many components
    as fit its responses best on the validation rows.

    Attributes:
        components: The most components for the output layer.
        lower_components: The most for a lower layer, where each costs its width cubed.
    """

    components: int = static(64)
    lower_components: int = static(64)

    def __post_init__(self) -> None:
        checks.count("components", self.components)
        checks.count("lower_components", self.lower_components)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Refit each layer once. The history has one entry a layer."""
        frozen = network.layer_inputs(data.x)
        head = _regress(frozen[-1], data.y, data, self.components)
        gain, offset = data.loss.calibration(head(frozen[-1]), data.y, data.judges)
        network = network.with_head(Layer(head.w * gain, head.b * gain + offset))
        history = [_errors(network, data)]
        for index in reversed(range(len(frozen) - 1)):
            params = list(network.params)
            responses = params[index](frozen[index])
            params[index] = _regress(frozen[index], responses, data, self.lower_components)
            refitted = network.with_params(tuple(params))
            new, old = _errors(refitted, data), history[-1]
            network, errors = select(new[-1] < old[-1], (refitted, new), (network, old))
            history.append(errors)
        train, validation, objective, _ = jnp.stack(history, 1)
        ok, steps = all_finite(history), jnp.asarray(len(history))
        return network, TuneInfo(ok, validation[-1], train, validation, objective, steps)


def _regress(x: Array, y: Array, data: Data, components: int) -> Layer:
    model = pls.fit(x, y, min(components, x.shape[1]), weights=data.weights)
    model = pls.truncate(model, pls.errors(model, x, y, weights=data.judges).argmin())
    return Layer(model.coef, model.intercept)


def _errors(network: Network, data: Data) -> Array:
    """The error on training and on validation rows, then the loss on each."""
    outputs, rows = network(data.x), (data.weights, data.judges)
    deviance = data.loss.deviance(outputs, data.y)
    return jnp.stack([data.error(outputs, w) for w in rows] + [average(deviance, w) for w in rows])
