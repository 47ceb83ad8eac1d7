"""The gradient-free fine-tuner of the PLSR-DBN paper."""

import jax.numpy as jnp
from jax import Array, lax

from jdbn import pls
from jdbn.core import checks
from jdbn.core.numerics import average
from jdbn.core.tree import all_finite, pytree, select, static
from jdbn.data.dataset import Data
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Layer, Network

# The multiples of a refit to try. Cross-entropy has little curvature, so the best can be hundreds.
_LENGTHS = (0.0, *(2 ** (half / 2) for half in range(20)))


@pytree
class FrozenPLSR:
    """One PLS model for each pair of layers, from the top down, on frozen features.

    The output layer's responses are the targets. A lower layer's are its frozen pre-activations,
    and its refit is kept only if the validation loss falls. Each model takes as many components
    as fit its responses best on the validation rows. Qiao, Wang, Li and Li, "A deep belief network
    with PLSR for nonlinear system modeling" (2018).

    Attributes:
        components: The most components for the output layer.
        lower_components: The most for a lower layer, where each costs its width cubed.
        refits: How many more PLS models are added to the output layer, each fitted to the
            residuals that are left. For classes this moves it from least squares, which penalises
            a row for being clearly right, toward logistic regression. The paper has none.

    >>> import jdbn
    >>> jdbn.DBN(hidden=(64, 200), finetune=FrozenPLSR(components=150))
    DBN(hidden=(64, 200), finetune=FrozenPLSR(components=150))
    """

    components: int = static(64)
    lower_components: int = static(64)
    refits: int = static(0)

    pads_rows = True

    def __post_init__(self) -> None:
        checks.count("components", self.components)
        checks.count("lower_components", self.lower_components)
        checks.count("refits", self.refits, least=0)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Refit each layer once. The history has one entry a layer."""
        frozen = network.layer_inputs(data.x)
        head = _regress(frozen[-1], data.y, data, self.components)
        gain, offset = data.loss.base.calibration(head(frozen[-1]), data.y, data.eval_weights)
        head = Layer(head.w * gain, head.b * gain + offset)
        if self.refits:
            head = lax.fori_loop(
                0, self.refits, lambda _, h: self._refit(h, frozen[-1], data), head
            )
        network = network.with_head(head)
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

    def _refit(self, head: Layer, features: Array, data: Data) -> Layer:
        """`head` plus the multiple of its residuals' model that has the least validation loss."""
        outputs = head(features)
        extra = _regress(features, data.loss.residual(outputs, data.y), data, self.components)
        change, lengths = extra(features), jnp.asarray(_LENGTHS, outputs.dtype)

        def loss(length: Array) -> Array:
            return average(data.loss.deviance(outputs + length * change, data.y), data.eval_weights)

        length = lengths[lax.map(loss, lengths).argmin()]
        return Layer(head.w + length * extra.w, head.b + length * extra.b)


def _regress(x: Array, y: Array, data: Data, components: int) -> Layer:
    model = pls.fit(x, y, min(components, x.shape[1]), weights=data.weights)
    model = pls.truncate(model, pls.errors(model, x, y, weights=data.eval_weights).argmin())
    return Layer(model.coef, model.intercept)


def _errors(network: Network, data: Data) -> Array:
    """The error on training and on validation rows, then the loss on each."""
    outputs, rows = network(data.x), (data.weights, data.eval_weights)
    deviance = data.loss.deviance(outputs, data.y)
    return jnp.stack([data.error(outputs, w) for w in rows] + [average(deviance, w) for w in rows])
