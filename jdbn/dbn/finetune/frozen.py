"""The gradient-free fine-tuner of the PLSR-DBN paper."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jdbn import pls
from jdbn.core import checks, linalg
from jdbn.core.numerics import average, effective_rows
from jdbn.core.tree import all_finite, pytree, select, static
from jdbn.data.dataset import Data
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners import relevance
from jdbn.learners.network import Layer, Network
from jdbn.pls.kernel import fit_rows
from jdbn.pls.rows import training_rows

# The multiples of a refit to try. Cross-entropy has little curvature, so the best can be hundreds.
_LENGTHS = (0.0, *(2 ** (half / 2) for half in range(20)))
# Entries of the features, 4 MB in float32. They are usually too collinear for a fit from `XᵀX`, and
# up to this size one from the rows takes less time than compiling both.
_MOST_BY_ROWS = 2**20
# On a few validation rows, some count of components does well by luck and then extrapolates wildly.
# So more components must win by a χ² that chance passes once in forty. The margin fades out at 40
# rows, which give an RMSE to about a tenth.
_CLEAR, _ENOUGH = 5.0, 40


@pytree
class FrozenPLSR:
    """Fine-tuning by PLS on frozen features, with no derivative of any layer.

    The output layer is a PLS model of the targets on the top features, with as many components as
    fit the validation rows best. It needs a few hundred features, as `recipes.plsr_dbn` has. Qiao,
    Wang, Li and Li, "A deep belief network with PLSR for nonlinear system modeling" (2018).

    In a regression with under 40 validation rows, more components must win clearly. Validation rows
    are never trained on. Classes are fitted as one-hot targets, and their temperature is calibrated
    on the validation rows. With another loss, the outputs are fitted by least squares and then
    shifted to the least validation loss.

    `refits` and `rounds` are this library's additions. A round moves each input by a typical
    standard deviation about 128 training rows, and records how the outputs change. The eigenvectors
    of the Gram matrix of those changes are directions among the inputs. The first layer's weights
    are shrunk along each by the square root of its change, relative to the largest.

    Attributes:
        components: The most components for the output layer.
        lower_components: The most for each lower layer's PLS model, whose responses are its frozen
            pre-activations. It is kept only if the validation loss falls. With all its components
            it returns the pre-trained weights, so zero keeps those and skips the work.
        refits: How many more PLS models are added to the output layer, each fitted to the
            residuals that are left. For classes this moves it from least squares, which penalises
            a row for being clearly right, toward logistic regression. The paper has none.
        rounds: The most times that the first layer is shrunk along the directions of the inputs
            that move the outputs least, and the output layer fitted again. It stops at the first
            round that does not lower the validation loss. With over 1,024 inputs there are none.
            The paper has none.

    >>> import jdbn
    >>> jdbn.DBN(hidden=(64, 200), finetune=FrozenPLSR(components=150, rounds=3))
    DBN(hidden=(64, 200), finetune=FrozenPLSR(components=150, rounds=3))
    """

    components: int = static(64)
    lower_components: int = static(0)
    refits: int = static(0)
    rounds: int = static(0)

    pads_rows = True

    def __post_init__(self) -> None:
        checks.count("components", self.components)
        for name in ("lower_components", "refits", "rounds"):
            checks.count(name, getattr(self, name), least=0)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Fit the layers from the top down. The history has an entry for each that is fitted."""
        attempt, propose = partial(self._with_head, data), partial(_focused, data)
        network = relevance.refined(attempt, propose, network, self.rounds, data.x.shape[1])
        frozen = network.layer_inputs(data.x)
        if self.refits:
            head = lax.fori_loop(
                0, self.refits, lambda _, h: self._refit(h, frozen[-1], data), network.head
            )
            network = network.with_head(head)
        history = [_errors(network, data)]
        for index in reversed(range(len(frozen) - 1 if self.lower_components else 0)):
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

    def _with_head(self, data: Data, network: Network) -> tuple[Network, Array]:
        """`network` with its output layer fitted and calibrated, and its validation loss."""
        features = network.head_inputs(data.x)
        head = _regress(features, data.y, data, self.components)
        gain, offset = data.loss.base.calibration(head(features), data.y, data.eval_weights)
        head = Layer(head.w * gain, head.b * gain + offset)
        loss = average(data.loss.deviance(head(features), data.y), data.eval_weights)
        return network.with_head(head), loss

    def _refit(self, head: Layer, features: Array, data: Data) -> Layer:
        """`head` plus the multiple of its residuals' model that has the least validation loss."""
        outputs = head(features)
        extra = _regress(features, data.loss.residual(outputs, data.y), data, self.components)
        change, lengths = extra(features), jnp.asarray(_LENGTHS, outputs.dtype)

        def loss(length: Array) -> Array:
            return average(data.loss.deviance(outputs + length * change, data.y), data.eval_weights)

        length = lengths[lax.map(loss, lengths).argmin()]
        return Layer(head.w + length * extra.w, head.b + length * extra.b)


def _focused(data: Data, network: Network) -> Network:
    """`network` with its first layer shrunk along the directions that move its outputs least.

    Each input is moved by a typical standard deviation, about the probe rows. The eigenvectors of
    the Gram matrix of the outputs' changes are the directions, so they need not be single inputs.
    """
    first, *middle, head = network.params
    x = network.activations(data.x[relevance.probe_rows(data.weights)])[0]
    live, pre = first.w.any(1), first(x)

    def outputs(shift: Array) -> Array:
        values = network.activate(0, pre + shift, pre)
        for index, layer in enumerate(middle, 1):
            values = network.activate(index, layer(values), values)
        return linalg.dot(values, head.w[: values.shape[1]])

    step = jnp.sqrt(average(x.var(0), live))
    changes = relevance.secants(outputs, step * first.w)
    power, directions = linalg.eigh(linalg.dot(changes, changes.T))
    w = linalg.dot(directions * relevance.shrinkage(power), linalg.inner(directions, first.w))
    w *= live[:, None]
    first = Layer(w, first.b + linalg.dot(x.mean(0), first.w - w))  # the mean row is unmoved
    return network.with_params((first, *middle, head))


def _regress(x: Array, y: Array, data: Data, components: int) -> Layer:
    """The PLS model of y on x with the fewest components that validate as well as any."""
    rows, schema = training_rows(x, y, data.weights)
    model = fit_rows(rows, schema, min(components, x.shape[1]), False, x.size <= _MOST_BY_ROWS)
    errors = pls.errors(model, x, y, weights=data.eval_weights)
    slack = _CLEAR * jnp.maximum(1 / effective_rows(data.eval_weights) - 1 / _ENOUGH, 0)
    slack *= not data.loss.categorical  # a label is bounded, however far its logit goes
    model = pls.truncate(model, (errors <= errors.min() * jnp.exp(slack)).argmax())
    return Layer(model.coef, model.intercept)


def _errors(network: Network, data: Data) -> Array:
    """The error on training and on validation rows, then the loss on each."""
    outputs, rows = network(data.x), (data.weights, data.eval_weights)
    deviance = data.loss.deviance(outputs, data.y)
    return jnp.stack([data.error(outputs, w) for w in rows] + [average(deviance, w) for w in rows])
