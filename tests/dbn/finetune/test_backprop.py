from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jdbn
from jdbn import Backprop, Layer, Network
from jdbn.core import machine
from jdbn.data.reader import TableReader
from jdbn.data.scaled_loss import ScaledLoss
from jdbn.dbn.finetune.jacobian import to_layer, to_matrix

KEY = jax.random.key(0)
ROWS = 23
tune = jax.jit(lambda tuner, network, data: tuner.tune(KEY, network, data))


def network(*widths, skip=False, scale=0.5):
    rng = np.random.default_rng(1)
    reads = [*widths[:-2], widths[-2] + skip * widths[0]]
    layers = tuple(
        Layer(scale * rng.normal(size=(a, b)), scale * rng.normal(size=b))
        for a, b in zip(reads, widths[1:], strict=True)
    )
    return Network(layers, (jdbn.rbm.Bernoulli(),) * (len(widths) - 2), None, skip, False)


def table(outputs=2):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 3))
    return x, np.sin(x[:, :outputs]), rng.uniform(0.5, 2, ROWS)


def assert_same(tree, other, atol=1e-10):
    jax.tree.map(partial(np.testing.assert_allclose, atol=atol, rtol=0), tree, other)


@pytest.mark.parametrize(
    ("factory", "classes"), [(optax.adam, None), (partial(optax.sgd, momentum=0.9), 2)]
)
def test_full_batches_match_a_plain_optax_loop(x64, factory, classes):
    x, y, weights = table()
    y = y.argmax(1) if classes else y
    start = network(3, 5, 4, 2)

    def objective(params):
        h = x
        for layer in params[:-1]:
            h = jax.nn.sigmoid(h @ layer.w + layer.b)
        out = h @ params[-1].w + params[-1].b
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels
        losses = cross_entropy(out, y) if classes else optax.l2_loss(out, y).sum(1)
        return jnp.average(losses, weights=weights) + 0.005 * sum((p.w**2).sum() for p in params)

    optimizer = factory(optax.cosine_decay_schedule(0.02, 6, alpha=0.3))
    params, state, gradient = (
        start.params,
        optimizer.init(start.params),
        jax.jit(jax.grad(objective)),
    )
    for _ in range(6):
        updates, state = optimizer.update(gradient(params), state)
        params = optax.apply_updates(params, updates)

    tuner = Backprop(factory, 0.02, epochs=6, anneal=0.7, weight_decay=0.01)
    tuned, info = tune(tuner, start, TableReader(classes).read(x, y, weights))
    assert info.ok
    assert info.best == 6
    assert_same(tuned.params, params)


def test_an_epoch_counts_every_training_row_once_and_no_other(x64):
    # On one-hot inputs, a skip weight moves only when its own row is met.
    weights = np.random.default_rng(0).uniform(0.5, 2, ROWS) * (np.arange(ROWS) % 4 > 0)
    data = TableReader().read(np.eye(ROWS), np.ones(ROWS), weights)
    tuner = Backprop(optax.sgd, 1e-8, epochs=1, batch_size=4)
    tuned, _ = tune(tuner, network(ROWS, 1, 1, skip=True, scale=0), data)
    steps = 5  # for 17 rows
    assert_same(tuned.params[-1].w[1:, 0] / 1e-8, steps * weights / weights.sum(), 1e-6)


def test_the_best_validation_epoch_is_kept_and_divergence_is_flagged():
    x, y, _ = table(1)
    held = np.arange(ROWS) % 2 == 0
    data = TableReader().read(
        x, 3 + y + np.random.default_rng(2).normal(size=y.shape), validation=held
    )
    start = network(3, 12, 1)
    tuned, info = tune(Backprop(learning_rate=0.1, batch_size=4), start, data)
    error = np.sqrt(np.mean((tuned(x) - data.y)[held] ** 2))
    assert info.ok
    assert info.best == info.validation_error.argmin() + 1 < 100
    np.testing.assert_allclose([info.score, info.validation_error.min()], error, rtol=1e-5)
    assert info.train_error[-1] < info.train_error[info.best] / 2

    assert not tune(Backprop(learning_rate=1e6, batch_size=4), start, data)[1].ok
    tuned, info = tune(Backprop(learning_rate=0.0, batch_size=4), start, data)
    assert (info.ok, info.best) == (True, 0)
    assert_same(tuned.params, start.params, 1e-6)


def test_dropout_has_the_expected_loss():
    # Four units at 1/2 with weights 1 sum to 2. Inverted dropout adds the variance p / (1 - p).
    start = network(1, 4, 1, scale=0).with_head(Layer(np.ones((4, 1)), np.zeros(1)))
    data = TableReader().read(np.zeros(2000), np.full(2000, 2.0))
    _, info = tune(Backprop(learning_rate=0.0, epochs=10, dropout=0.2), start, data)
    np.testing.assert_allclose(info.objective.mean(), 0.25, rtol=0.04)
    assert len(np.unique(info.objective)) == 10
    assert info.validation_error.max() < 1e-6


def test_a_robust_loss_resists_a_wild_target():
    x = np.linspace(-1, 1, 100)
    data = TableReader().read(x, np.where(np.arange(100) == 50, 100, x))
    data = replace(data, loss=ScaledLoss(max_outliers=np.array(2)))
    tuned, _ = tune(Backprop(learning_rate=0.02, anneal=0.99), network(1, 2, 1, skip=True), data)
    assert np.abs(tuned(data.x) - data.x).max() < 0.05


def test_a_padded_network_trains_as_it_would_alone(x64):
    alone = network(3, 4, 2, skip=True)
    first, head = alone.params
    layers = (
        Layer(np.pad(first.w, ((0, 0), (0, 2))), np.pad(first.b, (0, 2))),
        Layer(np.zeros((6, 5)), np.zeros(5)),
        Layer(np.insert(head.w, 4, 0, axis=0), head.b),
    )
    padded = Network(layers, alone.units * 2, ((np.arange(6) < 4) * 1.0, np.zeros(5)), True, False)
    tuner = Backprop(epochs=9, batch_size=5, dropout=0.3, input_dropout=0.1, weight_decay=0.1)
    data = TableReader().read(*table())
    (small, info), (large, padded_info) = tune(tuner, alone, data), tune(tuner, padded, data)
    assert info.best > 0
    assert_same((large(data.x), padded_info), (small(data.x), info))


@pytest.mark.parametrize("form", [nullcontext, machine.as_accelerator])
@pytest.mark.parametrize("batch_size", [5, 64])
def test_trailing_rows_of_weight_zero_change_nothing(x64, form, batch_size):
    rate = optax.linear_schedule(0.05, 0.0, 20)
    tuner = Backprop(learning_rate=rate, epochs=6, batch_size=batch_size, dropout=0.2)
    arrays, start = (*table(), np.arange(ROWS) % 5 == 0), network(3, 4, 2)
    longer = [np.concatenate([a, np.zeros((300, *a.shape[1:]), a.dtype)]) for a in arrays]
    alone = tune(tuner, start, TableReader().read(*arrays))
    with form():
        padded = tune(tuner, start, TableReader().read(*longer))
    assert alone[1].best > 0
    assert_same(padded, alone)


@pytest.mark.timeout(120, method="thread")
def test_a_random_start_on_few_rows_finishes_compiling():
    x = np.random.default_rng(0).normal(size=(200, 3))
    plain = {"skip": False, "gate": False, "robust": False, "units": jdbn.rbm.Continuous(gain=2.0)}
    _, info = jdbn.fit(KEY, x, x[:, 0], jdbn.DBN(pretrain=None, finetune=Backprop(), **plain))
    assert info.score < 0.5


@pytest.mark.parametrize(
    "setting",
    [
        {"optimizer": optax.adam(1e-3)},
        {"optimizer": optax.lbfgs},
        {"optimizer": "adam"},
        {"learning_rate": -1.0},
        {"epochs": 0},
        {"batch_size": 2.5},
        {"anneal": 2},
        {"dropout": 1.0},
        {"input_dropout": -0.1},
        {"weight_decay": np.nan},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Backprop(**setting)


def descended(tuner):
    return tune(tuner, network(3, 4, 2), TableReader().read(*table()))[0].params


def test_annealing_reaches_optimisers_that_keep_their_rate(x64):
    annealed = Backprop(optax.adam, 0.01, epochs=5, anneal=0.9)
    injected = replace(annealed, optimizer=optax.inject_hyperparams(optax.adam))
    assert_same(descended(injected), descended(annealed))
    plain, slowed = (
        descended(replace(annealed, optimizer=optax.rprop, anneal=a)) for a in (0, 0.9)
    )
    assert np.abs(plain[0].w - slowed[0].w).max() > 1e-3


def test_a_schedule_may_be_the_rate_or_be_made_from_it(x64):
    def schedule(peak):
        return optax.warmup_cosine_decay_schedule(0.0, peak, 2, 8)

    given = descended(Backprop(learning_rate=schedule(0.05), epochs=8))
    made = Backprop(lambda rate: optax.adam(schedule(rate)), 0.01, epochs=8)
    assert_same(descended(replace(made, learning_rate=0.05)), given)
    assert np.abs(descended(Backprop(learning_rate=0.05, epochs=8))[0].w - given[0].w).max() > 0.01


def test_a_matrix_has_a_row_for_each_output_with_the_bias_last():
    layer = Layer(jnp.array([[1.0, 2], [3, 4], [5, 6]]), jnp.array([7.0, 8]))
    matrix = to_matrix(layer)
    assert matrix.tolist() == [[1, 3, 5, 7], [2, 4, 6, 8]]
    jax.tree.map(np.testing.assert_array_equal, to_layer(matrix), layer)
