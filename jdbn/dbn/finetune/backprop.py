"""Fine-tuning by backpropagation, with any first-order optax optimiser."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jdbn import random
from jdbn.core import checks, progress, rates
from jdbn.core.numerics import average, ceil_div, even_parts
from jdbn.core.tree import all_finite, cast, pytree, select, static, take
from jdbn.data.dataset import Data
from jdbn.dbn.finetune.jacobian import with_ones
from jdbn.dbn.finetune.protocol import TuneInfo
from jdbn.learners.network import Layer, Network, Params

_BLOW_UP = 1e4  # Adam's steps are bounded and never overflow, so divergence shows only as size
_JUDGED_AT_ONCE = 256

Matrices = list[Array]
"""Each layer's weights above its biases, (inputs + 1, outputs): half as many arrays to update."""


class _State(NamedTuple):
    params: Params
    memory: Any  # the optimiser's own state
    cap: Array  # the deviance beyond which a row is a slip
    order: Array  # of the next epoch: drawn ahead, or XLA would draw it again for each use


class _Judged(NamedTuple):
    params: Params
    epochs: Array
    deviance: Array  # of each validation row
    error: Array


@pytree
class Backprop:
    """Gradient descent on shuffled minibatches, keeping the epoch of least validation loss.

    It descends `mean(deviance) / 2 + weight_decay · |w|² / 2`. Validation rows are never trained
    on. The training history is of each minibatch as it was met, dropout included.

    Attributes:
        optimizer: A function from a learning rate to an optax optimiser, such as `optax.sgd` or
            `functools.partial(optax.sgd, momentum=0.9)`.
        learning_rate: The first epoch's rate, or an optax schedule, which counts steps.
        epochs: How often every training row is visited.
        batch_size: The rows in a step.
        anneal: The share of the rate that is lost over the epochs, along half a cosine.
        dropout: The chance that a hidden unit is left out for a row.
        input_dropout: The same for the first layer's inputs.
        weight_decay: The penalty on weights. Biases have none.
    """

    optimizer: Callable[..., Any] = static(optax.adam)
    learning_rate: Any = 1e-3
    epochs: int = static(200)
    batch_size: int = static(64)
    anneal: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    weight_decay: float = 0.0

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
        """Train every layer. The history has one entry an epoch, and the start may be the best."""
        config, loss, judges = cast(self, data.x.dtype), data.loss, data.eval_weights
        at_once = even_parts(len(judges), _JUDGED_AT_ONCE)[1]
        rows, _, count = _batches(jnp.arange(len(judges)), judges, at_once)

        def epoch(carry: tuple[_State, _Judged], done: Array) -> tuple[Any, tuple[Array, ...]]:
            state, best = carry
            state, error, objective = config._epoch(key, done - 1, network, data, state)
            outputs = _outputs(network.with_params(state.params), data, rows, count)
            now = _Judged(state.params, done, loss.deviance(outputs, data.y), data.error(outputs))
            least = jnp.where(done == 0, now.deviance, jnp.minimum(now.deviance, best.deviance))
            weights = loss.without_outliers(least, judges)
            new, old = (average(one.deviance, weights) for one in (now, best))
            best = select((done == 0) | (new < old), now, best)
            progress.tick("Backprop", done, self.epochs)
            return (state, best), (error, now.error, objective, new)

        # The loop's first turn only judges the start, so that judging is compiled once.
        memory = config._optimizer().init(_joined(network.params))
        zero = jnp.zeros_like(judges)
        order = jnp.zeros_like(self._order(key, len(judges)))
        cap = loss.outlier_limit(loss.deviance(network(data.x), data.y), data.weights)
        state = _State(network.params, memory, cap, order)
        start = _Judged(network.params, jnp.zeros((), int), zero, zero[0])
        (_, best), history = lax.scan(epoch, (state, start), jnp.arange(self.epochs + 1))

        limit, history = _BLOW_UP * (1 + history[-1][0]), take(history, slice(1, None))
        train, validation, objective, held = history
        ok = all_finite(history) & (jnp.maximum(objective, held).max() < limit)
        info = TuneInfo(ok, best.error, train, validation, objective, best.epochs)
        return network.with_params(best.params), info

    def _optimizer(self) -> optax.GradientTransformation:
        return self.optimizer(rates.plain(self.learning_rate))

    def _order(self, key: Array, rows: int) -> Array:
        """The row numbers, and a few more that fill the last batch, shuffled."""
        size = min(self.batch_size, rows)
        return random.shuffled_grid(key, ceil_div(rows, size), size)

    def _epoch(
        self, key: Array, number: Array, network: Network, data: Data, state: _State
    ) -> tuple[_State, Array, Array]:
        """The state after one pass over the training rows, their error and the objective.

        Epochs count from zero. One before that takes no step.
        """
        loss, following = data.loss, self._order(random.fold(key, number + 1), len(data.x))
        rows, shares, count = _batches(state.order.ravel(), data.weights, state.order.shape[1])
        y, keys = data.y[rows], _keys(random.fold(key, number), len(rows), len(network.params))
        fade = jnp.sin(jnp.pi / 2 * number.astype(y.dtype) / self.epochs) ** 2
        # The updates are annealed, and not the rate, which some optimisers keep in their state.
        optimizer, length = self._optimizer(), 1 - self.anneal * fade

        def step(i: Array, carry: tuple[Matrices, Any, Array]) -> tuple[Matrices, Any, Array]:
            matrices, memory, seen = carry
            forward = partial(self._forward, keys[i], network, data.x[rows[i]])
            outputs, pull = jax.vjp(forward, matrices)
            weights = jnp.where(loss.deviance(outputs, y[i]) > state.cap, 0, shares[i])
            (slopes,) = pull(-weights[:, None] * loss.residual(outputs, y[i]))
            slopes = jax.tree.map(
                lambda g, m: g + self.weight_decay * _weights(m), slopes, matrices
            )
            updates, memory = optimizer.update(slopes, memory, matrices)
            moved: Any = optax.apply_updates(matrices, optax.tree.scale(length, updates))
            return moved, memory, seen.at[i].set(outputs)

        start = _joined(state.params), state.memory, jnp.zeros_like(y)
        matrices, memory, seen = lax.fori_loop(0, count * (number >= 0), step, start)
        params = tuple(Layer(matrix[:-1], matrix[-1]) for matrix in matrices)
        seen, targets, weights = (lax.collapse(a, 0, 2) for a in (seen, y, shares))
        deviance = loss.deviance(seen, targets)
        penalty = self.weight_decay * sum((layer.w**2).sum() for layer in params)
        objective = average(jnp.minimum(deviance, state.cap), weights) + penalty
        cap = jnp.where(number >= 0, loss.outlier_limit(deviance, weights), state.cap)
        state = _State(params, memory, cap, following)
        return state, loss.error(seen, targets, weights), objective

    def _forward(self, keys: Array, network: Network, x: Array, matrices: Matrices) -> Array:
        """The outputs under dropout, which spares the skip path."""
        *hidden, head = matrices
        top = jnp.arange(len(head) - 1) < hidden[-1].shape[1]
        chances = [self.input_dropout] + [self.dropout] * (len(hidden) - 1) + [self.dropout * top]
        layers: Any = [partial(_layer, *own) for own in zip(keys, chances, matrices, strict=True)]
        return network.with_params(layers)(x)


def _keys(key: Array, batches: int, layers: int) -> Array:
    """A key for each batch and layer. The output layer's is the same at any padded depth."""
    words = random.bits(random.fold(key, 0), (batches, layers, 2))
    return jax.random.wrap_key_data(jnp.roll(words, -1, 1), impl=random.IMPL)


def _layer(key: Array, chance: Array, matrix: Array, x: Array) -> Array:
    kept = random.uniform(key, x.shape, x.dtype) >= chance
    return _affine(jnp.where(kept, x * (1 / (1 - chance)), 0), matrix)


@jax.custom_vjp
def _affine(x: Array, matrix: Array) -> Array:
    return x @ matrix[:-1] + matrix[-1]


def _affine_pull(saved: tuple[Array, Array], delta: Array) -> tuple[Array, Array]:
    x, matrix = saved
    # Joining the ones to the transpose keeps XLA off its slow CPU path for a transposed operand.
    return delta @ matrix[:-1].T, with_ones(x.T) @ delta


_affine.defvjp(lambda x, matrix: (_affine(x, matrix), (x, matrix)), _affine_pull)


def _weights(matrix: Array) -> Array:
    """The matrix with its biases zeroed."""
    return jnp.where(jnp.arange(len(matrix))[:, None] < len(matrix) - 1, matrix, 0)


def _joined(params: Params) -> Matrices:
    return [jnp.concatenate([layer.w, layer.b[None]]) for layer in params]


def _batches(order: Array, weights: Array, size: int) -> tuple[Array, Array, Array]:
    """The rows of `order` that have weight, packed into batches so that the rest cost nothing.

    Returns rows and shares, both (batches, size), and how many batches are in use. Shares sum to
    one in the average batch. Spare slots hold a row past the last, with no share.
    """
    used = weights.at[order].get(mode="fill", fill_value=0) > 0
    slots = ceil_div(len(weights), size) * size
    places = jnp.where(used, jnp.cumsum(used) - 1, slots)
    rows = jnp.full(slots, len(weights), order.dtype).at[places].set(order, mode="drop")
    rows, count = rows.reshape(-1, size), ceil_div(used.sum(), size)
    return rows, weights.at[rows].get(mode="fill", fill_value=0) * count / weights.sum(), count


def _outputs(network: Network, data: Data, rows: Array, count: Array) -> Array:
    """The outputs for the first `count` batches of `rows`, and zero for all other rows."""

    def fill(i: Array, outputs: Array) -> Array:
        return outputs.at[rows[i]].set(network(data.x[rows[i]]), mode="drop")

    return lax.fori_loop(0, count, fill, jnp.zeros_like(data.y))


@lru_cache  # tracing takes as long as a small fit
def _takes_traced_rate(factory: Any) -> bool:
    """Whether `factory` works on a traced rate. Some schedules compare theirs in Python."""

    def first_step(params: Matrices, rate: Any = 1e-3) -> Any:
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
