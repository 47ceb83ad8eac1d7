"""Fine-tuning by backpropagation, with any first-order optax optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jdbn import checks, random
from jdbn.data import Data
from jdbn.finetune.problem import with_ones
from jdbn.finetune.protocol import TuneInfo
from jdbn.loss import average, softened, trust
from jdbn.network import Layer, Network
from jdbn.tree import all_finite, cast, pytree, select, static

_BLOW_UP = 1e4  # Adam's steps are bounded and never overflow, so divergence shows only as size
_JUDGED_AT_ONCE = 256

Matrices = list[Array]
"""Each layer's weights above its biases, (inputs + 1, outputs): half as many arrays to update."""


@pytree
class Backprop:
    """Gradient descent on shuffled minibatches, keeping the epoch of least validation loss.

    It descends `mean(deviance) / 2 + weight_decay · |w|² / 2`. Validation rows are never trained
    on. The training history is of each minibatch as it was met, dropout included.

    Attributes:
        optimizer: A function from a learning rate to an optax optimiser, such as `optax.sgd` or
            `functools.partial(optax.sgd, momentum=0.9)`.
        learning_rate: The first epoch's rate.
        epochs: How often every training row is visited.
        batch_size: The rows in a step.
        anneal: The share of the rate that is lost over the epochs, along half a cosine.
        dropout: The chance that a hidden unit is left out for a row.
        input_dropout: The same for the first layer's inputs.
        weight_decay: The penalty on weights. Biases have none.
    """

    optimizer: Callable[..., Any] = static(optax.adam)
    learning_rate: float = 1e-3
    epochs: int = static(200)
    batch_size: int = static(64)
    anneal: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size"):
            checks.count(name, getattr(self, name))
        for name in ("learning_rate", "weight_decay"):
            checks.rate(name, getattr(self, name))
        for name in ("anneal", "dropout", "input_dropout"):
            checks.rate(name, getattr(self, name), below=1)
        _require_first_order(self.optimizer)

    def tune(self, key: Array, network: Network, data: Data) -> tuple[Network, TuneInfo]:
        """Train every layer. The history has one entry an epoch, and the start may be the best."""
        config, loss, judges = cast(self, data.x.dtype), data.loss, data.judges
        judged = _batches(jnp.arange(len(judges)), judges, _JUDGED_AT_ONCE)

        def epoch(carry: Any, number: Array) -> tuple[Any, Array]:
            state, cap, best = carry
            state, train = config._epoch(key, number, network, data, state, cap)
            outputs = _outputs(_with_matrices(network, state[0]), data, *judged)
            deviance = loss.deviance(outputs, data.y)
            new, old = softened(jnp.stack([deviance, best[1]]), loss.cap(deviance, judges)) @ judges
            best = select(new < old, (state[0], deviance, data.error(outputs), number + 1), best)
            cap, error, objective = train
            return (state, cap, best), jnp.stack([error, data.error(outputs), objective, new])

        start = [jnp.concatenate([layer.w, layer.b[None]]) for layer in network.params]
        outputs = _outputs(network, data, *judged)
        deviance = loss.deviance(outputs, data.y)
        state = start, config.optimizer(config.learning_rate).init(start)
        best = start, deviance, data.error(outputs), jnp.zeros((), int)
        carry = state, loss.cap(deviance, judges), best
        (_, _, best), history = lax.scan(epoch, carry, jnp.arange(self.epochs))

        (matrices, _, score, count), (train, validation, objective, held) = best, history.T
        worst = jnp.maximum(objective, held / judges.sum()).max()
        ok = all_finite(history) & (worst < _BLOW_UP * (1 + average(deviance, judges)))
        info = TuneInfo(ok, score, train, validation, objective, count)
        return _with_matrices(network, matrices), info

    def _epoch(
        self, key: Array, number: Array, network: Network, data: Data, state: Any, cap: Array
    ) -> tuple[Any, tuple[Array, Array, Array]]:
        """The next matrices and optimiser state; the next cap, the error and the objective."""
        key, loss, size = random.fold(key, number), data.loss, min(self.batch_size, len(data.x))
        order = random.shuffled_grid(key, -(-len(data.x) // size), size).ravel()
        rows, shares, count = _batches(order, data.weights, size)
        y, keys = data.y[rows], _keys(key, len(rows), len(network.params))
        fade = jnp.sin(jnp.pi / 2 * number.astype(y.dtype) / self.epochs) ** 2
        optimizer = self.optimizer(self.learning_rate * (1 - self.anneal * fade))

        def step(i: Array, carry: Any) -> Any:
            (matrices, memory), seen = carry
            forward = partial(self._forward, keys[i], network, data.x[rows[i]])
            outputs, pull = jax.vjp(forward, matrices)
            weights = shares[i] * trust(loss.deviance(outputs, y[i]), cap)
            (gradient,) = pull(-weights[:, None] * loss.residual(outputs, y[i]))
            gradient = [
                g + self.weight_decay * _unbiased(m)
                for g, m in zip(gradient, matrices, strict=True)
            ]
            updates, memory = optimizer.update(gradient, memory, matrices)
            return (optax.apply_updates(matrices, updates), memory), seen.at[i].set(outputs)

        state, seen = lax.fori_loop(0, count, step, (state, jnp.zeros_like(y)))
        seen, y, shares = (lax.collapse(a, 0, 2) for a in (seen, y, shares))
        deviance = loss.deviance(seen, y)
        penalty = self.weight_decay * sum((_unbiased(m) ** 2).sum() for m in state[0])
        objective = average(softened(deviance, cap), shares) + penalty
        return state, (loss.cap(deviance, shares), loss.error(seen, y, shares), objective)

    def _forward(self, keys: Array, network: Network, x: Array, matrices: Matrices) -> Array:
        """The outputs under dropout, which spares the skip path."""
        *hidden, head = matrices
        top = jnp.arange(len(head) - 1) < hidden[-1].shape[1]
        chances = [self.input_dropout] + [self.dropout] * (len(hidden) - 1) + [self.dropout * top]
        layers: Any = tuple(map(partial, [_layer] * len(matrices), keys, chances, matrices))
        return network.with_params(layers)(x)


def _keys(key: Array, batches: int, layers: int) -> Array:
    """A key for each batch and layer. The output layer's is the same at any padded depth."""
    return jax.random.wrap_key_data(
        jnp.roll(random.bits(random.fold(key, 0), (batches, layers, 2)), -1, 1), impl=random.IMPL
    )


def _layer(key: Array, chance: Array, matrix: Array, x: Array) -> Array:
    kept = random.uniform(key, x.shape, x.dtype) >= chance
    return _affine(jnp.where(kept, x * (1 / (1 - chance)), 0), matrix)


@jax.custom_vjp
def _affine(x: Array, matrix: Array) -> Array:
    return x @ matrix[:-1] + matrix[-1]


def _affine_pull(saved: tuple[Array, Array], delta: Array) -> tuple[Array, Array]:
    x, matrix = saved
    # Joining the ones to the transpose keeps XLA off its slow CPU path for a transposed operand.
    return delta @ matrix[:-1].T, with_ones(x) @ delta


_affine.defvjp(lambda x, matrix: (_affine(x, matrix), (x, matrix)), _affine_pull)


def _unbiased(matrix: Array) -> Array:
    return jnp.where(jnp.arange(len(matrix))[:, None] < len(matrix) - 1, matrix, 0)


def _with_matrices(network: Network, matrices: Matrices) -> Network:
    return network.with_params(tuple(Layer(m[:-1], m[-1]) for m in matrices))


def _batches(order: Array, weights: Array, size: int) -> tuple[Array, Array, Array]:
    """The rows of `order` that have weight, packed into batches so that the rest cost nothing.

    Returns rows and shares, both (batches, size), and how many batches are in use. Shares sum to
    one in the average batch. Spare slots hold a row past the last, with no share.
    """
    used = weights.at[order].get(mode="fill", fill_value=0) > 0
    slots = -(-len(weights) // size) * size
    places = jnp.where(used, jnp.cumsum(used) - 1, slots)
    rows = jnp.full(slots, len(weights), order.dtype).at[places].set(order, mode="drop")
    rows, count = rows.reshape(-1, size), -(-used.sum() // size)
    return rows, weights.at[rows].get(mode="fill", fill_value=0) * count / weights.sum(), count


def _outputs(network: Network, data: Data, rows: Array, _: Array, count: Array) -> Array:
    """The outputs for the first `count` batches of `rows`, and zero for all other rows."""

    def fill(i: Array, outputs: Array) -> Array:
        return outputs.at[rows[i]].set(network(data.x[rows[i]]), mode="drop")

    return lax.fori_loop(0, count, fill, jnp.zeros_like(data.y))


def _require_first_order(factory: Any) -> None:
    def first_step(params: Matrices) -> Any:
        optimizer = factory(1e-3)
        return optimizer.update(params, optimizer.init(params), params)

    try:
        jax.eval_shape(first_step, [jax.ShapeDtypeStruct((2, 2), jnp.float32)])
    except (TypeError, AttributeError) as error:
        raise ValueError(
            "optimizer must make a first-order optimiser from a learning rate: give optax.adam, "
            "not optax.adam(1e-3); in place of L-BFGS, use jdbn.LM"
        ) from error
