"""Fine-tuning by backpropagation, with any first-order optax optimiser."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, machine, progress, rates
from jdbn.core.linalg import transposed
from jdbn.core.numerics import average, even_parts
from jdbn.core.tree import all_finite, cast, pytree, select, static, take
from jdbn.core.types import PyTree, Scalar
from jdbn.data.dataset import Data
from jdbn.dbn.finetune import jacobian
from jdbn.dbn.finetune.jacobian import Matrices, to_layer, to_matrix
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Network, Params
from jdbn.rbm.batches import Batches
from jdbn.rbm.precision import users_precision

# A loss this many times (1 + the initial validation loss) means divergence. Waiting for NaN is not
# enough: Adam's steps are bounded, so its weights grow without ever overflowing.
_DIVERGENCE_FACTOR = 1e4
# Validation rows are evaluated in batches of at most this many: enough for efficient matrix
# products, and few enough that the last batch wastes little on padding.
_EVAL_BATCH_SIZE = 256

# The weights, the optimiser's state, and each batch's outputs so far. Joining each layer's weights
# and biases in one matrix halves the number of arrays that the optimiser updates.
_StepCarry = tuple[Matrices, optax.OptState, Array]


class _State(NamedTuple):
    """What one epoch passes to the next."""

    params: Params
    opt_state: optax.OptState
    cap: Array  # a row whose deviance exceeds this is an outlier, and is not trained on
    order: Array  # the next epoch's shuffle; unless carried, XLA recomputes it for each use


class _Evaluation(NamedTuple):
    """The weights after a number of epochs, and their loss on the validation rows."""

    params: Params
    epochs: Array
    deviance: Array  # of each validation row
    error: Array


@pytree
class Backprop:
    """Gradient descent on shuffled minibatches, keeping the epoch of least validation loss.

    It minimises `mean(deviance) / 2 + weight_decay · |w|² / 2`, where a row's deviance is its
    squared error, or twice its cross-entropy. Validation rows are never trained on. The training
    history averages each minibatch's error just before its step, with dropout on.

    Rumelhart, Hinton and Williams, "Learning Representations by Back-Propagating Errors" (1986).
    Srivastava et al., "Dropout: A Simple Way to Prevent Neural Networks from Overfitting" (2014).

    Attributes:
        optimizer: A function from a learning rate to an optax optimiser, such as `optax.sgd` or
            `functools.partial(optax.sgd, momentum=0.9)`. It is given one matrix for each layer,
            (outputs, inputs + 1), with the biases last.
        learning_rate: The first epoch's rate, or an optax schedule of the number of steps taken.
        epochs: The number of passes over the training rows.
        batch_size: The largest number of rows in a minibatch.
        anneal: The fraction by which the rate falls over training. In epoch `t`, the updates are
            multiplied by `1 - anneal · sin²(π t / (2 epochs))`.
        dropout: The probability that a hidden unit is dropped for one row in one step.
        input_dropout: The same for the first layer's inputs.
        weight_decay: The strength of the L2 penalty on the weights. Biases are not penalised.

    >>> Backprop(optax.sgd, learning_rate=0.1, epochs=50)
    Backprop(optimizer=sgd, learning_rate=0.1, epochs=50)
    """

    optimizer: Callable[..., optax.GradientTransformation] = static(optax.adam)
    learning_rate: Scalar | optax.Schedule | rates.StaticRate = 1e-3
    epochs: int = static(200)
    batch_size: int = static(64)
    anneal: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    weight_decay: Scalar = 0.0

    pads_rows = True

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size"):
            checks.count(name, getattr(self, name))
        checks.rate("weight_decay", self.weight_decay)
        for name in ("anneal", "dropout", "input_dropout"):
            checks.rate(name, getattr(self, name), below=1)
        rate = rates.checked("learning_rate", self.learning_rate)
        if not _takes_traced_rate(self.optimizer) and isinstance(rate, int | float):
            rate = rates.StaticRate(rate)
        object.__setattr__(self, "learning_rate", rate)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Train every layer of `network`.

        Args:
            key: The random key for shuffling and dropout.
            network: The network to start from.
            data: The scaled rows, with their training and validation weights.

        Returns:
            The network of least validation loss, which may be the initial one, and a `TuneInfo`
            whose histories have one entry for each epoch.
        """
        config, loss, eval_weights = cast(self, data.x.dtype), data.loss, data.eval_weights
        batches = Batches.of(data.weights, self.batch_size)
        eval_batches = Batches.of(eval_weights, even_parts(len(data.x), _EVAL_BATCH_SIZE)[1])

        def epoch(
            carry: tuple[_State, _Evaluation], done: Array
        ) -> tuple[tuple[_State, _Evaluation], tuple[Array, ...]]:
            state, best = carry
            state, error, objective = config._epoch(key, done - 1, network, data, batches, state)
            outputs = _outputs(network.with_params(state.params), data, eval_batches)
            deviance = loss.deviance(outputs, data.y)
            now = _Evaluation(state.params, done, deviance, data.error(outputs))
            # A row is an outlier only if both sets of weights fit it badly.
            least = jnp.where(done == 0, now.deviance, jnp.minimum(now.deviance, best.deviance))
            weights = loss.without_outliers(least, eval_weights)
            new, old = (average(one.deviance, weights) for one in (now, best))
            best = select((done == 0) | (new < old), now, best)
            progress.tick("Backprop", done, self.epochs)
            return (state, best), (error, now.error, objective, new)

        opt_state = config._optimizer().init([to_matrix(layer) for layer in network.params])
        zero = jnp.zeros_like(eval_weights)
        order = jnp.zeros(batches.shape, jnp.int32)
        cap = loss.outlier_limit(loss.deviance(network(data.x), data.y), data.weights)
        state = _State(network.params, opt_state, cap, order)
        start = _Evaluation(network.params, jnp.zeros((), int), zero, zero[0])
        # Iteration 0 takes no step and evaluates the initial weights. Doing that inside the loop
        # compiles the evaluation once instead of twice.
        (_, best), history = lax.scan(epoch, (state, start), jnp.arange(self.epochs + 1))

        limit, history = _DIVERGENCE_FACTOR * (1 + history[-1][0]), take(history, slice(1, None))
        train, validation, objective, validation_loss = history
        ok = all_finite(history) & (jnp.maximum(objective, validation_loss).max() < limit)
        info = TuneInfo(ok, best.error, train, validation, objective, best.epochs)
        return network.with_params(best.params), info

    def _optimizer(self) -> optax.GradientTransformation:
        return self.optimizer(rates.plain(self.learning_rate))

    def _epoch(
        self,
        key: Array,
        number: Array,
        network: Network,
        data: Data,
        batches: Batches,
        state: _State,
    ) -> tuple[_State, Array, Array]:
        """One pass over the training rows: the new state, the training error and the objective.

        `number` counts epochs from zero. At -1, no step is taken.
        """
        loss, (rows, row_weights) = data.loss, batches.rows(state.order)
        y, keys = data.y[rows], _keys(random.fold(key, number), len(rows), len(network.params))
        decay = jnp.sin(jnp.pi / 2 * number.astype(y.dtype) / self.epochs) ** 2
        # Annealing scales the updates, because some optimisers copy the rate into their state.
        optimizer, scale = self._optimizer(), 1 - self.anneal * decay

        def step(i: Array, carry: _StepCarry) -> _StepCarry:
            matrices, opt_state, predicted = carry
            forward = partial(self._forward, keys[i], network, data.x[rows[i]])
            outputs, vjp = jax.vjp(forward, matrices)
            weights = jnp.where(loss.deviance(outputs, y[i]) > state.cap, 0, row_weights[i])
            (grads,) = vjp(-weights[:, None] * loss.residual(outputs, y[i]))
            grads = jax.tree.map(
                lambda g, m: g + self.weight_decay * _without_biases(m), grads, matrices
            )
            updates, opt_state = optimizer.update(grads, opt_state, matrices)
            moved: PyTree = optax.apply_updates(matrices, optax.tree.scale(scale, updates))
            taken = (i < batches.count) & (number >= 0)
            return *select(taken, (moved, opt_state), carry[:2]), predicted.at[i].set(outputs)

        start = [to_matrix(layer) for layer in state.params], state.opt_state, jnp.zeros_like(y)
        trips = batches.trips if machine.on_accelerator() else batches.trips * (number >= 0)
        with users_precision():
            matrices, opt_state, predicted = lax.fori_loop(0, trips, step, start)
        params = tuple(map(to_layer, matrices))
        predicted, targets, weights = (lax.collapse(a, 0, 2) for a in (predicted, y, row_weights))
        deviance = loss.deviance(predicted, targets)
        penalty = self.weight_decay * sum((layer.w**2).sum() for layer in params)
        objective = average(jnp.minimum(deviance, state.cap), weights) + penalty
        cap = jnp.where(number >= 0, loss.outlier_limit(deviance, weights), state.cap)
        state = _State(params, opt_state, cap, batches.shuffled(random.fold(key, number + 1)))
        return state, loss.error(predicted, targets, weights), objective

    def _forward(self, keys: Array, network: Network, x: Array, matrices: Matrices) -> Array:
        """The outputs with dropout. Inputs that skip to the output layer are never dropped."""
        *hidden, head = matrices
        is_hidden = jnp.arange(head.shape[1] - 1)[:, None] < len(hidden[-1])
        chances = [self.input_dropout] + [self.dropout] * (len(hidden) - 1)
        chances += [self.dropout * is_hidden]
        layers = [
            partial(_dropout_layer, *args) for args in zip(keys, chances, matrices, strict=True)
        ]
        return layers[-1](jacobian.layer_inputs(network, layers, x.T)[-1]).T


def _keys(key: Array, batches: int, layers: int) -> Array:
    """Dropout keys of shape (batches, layers).

    The output layer takes the first key drawn, so its key does not depend on the padded depth.
    """
    words = random.bits(random.fold(key, 0), (batches, layers, 2))
    return jax.random.wrap_key_data(jnp.roll(words, -1, 1), impl=random.IMPL)


def _dropout_layer(key: Array, chance: Array, matrix: Array, x: Array) -> Array:
    """Apply a layer to x, (inputs, rows), after dropping each entry with probability `chance`."""
    kept = random.uniform(key, x.T.shape, x.dtype).T >= chance
    return _affine(matrix, jnp.where(kept, x * (1 / (1 - chance)), 0))


@jax.custom_vjp
def _affine(matrix: Array, x: Array) -> Array:
    """`jacobian.affine`, with the gradient of the weights and biases in one matrix product."""
    return jacobian.affine(matrix, x)


def _affine_backward(saved: tuple[Array, Array], delta: Array) -> tuple[Array, Array]:
    matrix, x = saved
    # Copying the transpose keeps XLA off its slow CPU path for a transposed left operand.
    return delta @ jacobian.with_ones(x).T, transposed(matrix[:, :-1]) @ delta


_affine.defvjp(lambda matrix, x: (_affine(matrix, x), (matrix, x)), _affine_backward)


def _without_biases(matrix: Array) -> Array:
    """The matrix with its biases set to zero."""
    return jnp.where(jnp.arange(matrix.shape[1]) < matrix.shape[1] - 1, matrix, 0)


def _outputs(network: Network, data: Data, batches: Batches) -> Array:
    """The outputs for the rows of `batches`, and zero for all other rows."""
    rows, shares = batches.rows(batches.in_order())
    places = jnp.where(shares > 0, rows, len(data.x))

    def fill(i: Array, outputs: Array) -> Array:
        return outputs.at[places[i]].set(network(data.x[rows[i]]), mode="drop")

    return lax.fori_loop(0, batches.trips, fill, jnp.zeros_like(data.y))


@lru_cache  # the check traces the optimiser, which takes as long as a small fit
def _takes_traced_rate(factory: Callable[..., optax.GradientTransformation]) -> bool:
    """Whether `factory` accepts a traced rate. Some optimisers branch on the rate in Python."""

    def first_step(params: Matrices, rate: Scalar = 1e-3) -> PyTree:
        optimizer = factory(rate)
        return optimizer.update(params, optimizer.init(params), params)

    params = [jax.ShapeDtypeStruct((2, 2), jnp.float32)]
    try:
        jax.eval_shape(first_step, params)
    except (TypeError, AttributeError) as error:
        raise ValueError(
            "optimizer must make a first-order optimiser from a learning rate: give optax.adam, "
            "not optax.adam(1e-3); in place of L-BFGS, use jdbn.LM"
        ) from error
    try:
        jax.eval_shape(first_step, params, 1e-3)
    except jax.errors.JAXTypeError:
        return False
    return True
