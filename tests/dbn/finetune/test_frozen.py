import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression

import jdbn
from jdbn import FrozenPLSR, Layer, Network
from jdbn.data.reader import TableReader

KEY, RNG = jax.random.key(0), np.random.default_rng(0)


def random_network(inputs, units):
    rng = np.random.default_rng(1)
    first = Layer(2 * rng.normal(size=(inputs, units)) / inputs**0.5, rng.normal(size=units))
    layers = jax.tree.map(jnp.asarray, (first, Layer(np.zeros((units, 1)), np.zeros(1))))
    return Network(layers, (jdbn.rbm.Bernoulli(),), None, False, False)


def test_refits_lead_to_logistic_regression_on_the_frozen_features():
    rng = np.random.default_rng(0)
    x, w = np.float32(rng.normal(size=(300, 3))), np.float32(rng.normal(size=(3, 3)))
    features = expit(x @ w)
    labels = (4 * (features - 0.5) + rng.gumbel(size=(300, 3))).argmax(1)
    layers = Layer(w, np.zeros(3, "f4")), Layer(0 * w, np.zeros(3, "f4"))
    network = Network(layers, (jdbn.rbm.Bernoulli(),), None, False, False)
    tune = jax.jit(FrozenPLSR(refits=50).tune)
    tuned, _ = tune(KEY, network, TableReader(classes=3).read(x, labels))
    expected = (
        LogisticRegression(alpha=1e-8, tol=1e-8).fit(features, labels).predict_proba(features)
    )
    np.testing.assert_allclose(softmax(np.asarray(tuned(x)), 1), expected, atol=0.01)


def test_the_output_layer_is_pls_and_full_lower_models_change_nothing(x64):
    x, network = RNG.normal(size=(80, 3)), random_network(3, 6)
    y, features = np.sin(x[:, :1]), expit(network.params[0](x))
    tune = jax.jit(FrozenPLSR(components=2, lower_components=3).tune)
    tuned, _ = tune(KEY, network, TableReader().read(x, y, validation=False))
    expected = PLSRegression(2, scale=False).fit(features, y).predict(features)
    np.testing.assert_allclose(tuned(x), expected, atol=1e-8)
    np.testing.assert_allclose(tuned.params[0].w, network.params[0].w, atol=1e-8)


def test_rounds_turn_the_first_layer_toward_the_one_direction_that_matters():
    x = np.float32(np.c_[RNG.normal(size=(500, 6)), np.zeros(500)])
    direction = np.array([1, -1, 1, 0, 0, 0, 0]) / 3**0.5
    network = random_network(7, 100)
    first = network.params[0]
    network = network.with_params((Layer(first.w * x.any(0)[:, None], first.b), network.head))
    data = TableReader().read(x, np.sin(2 * x @ direction), validation=np.arange(500) >= 400)
    tuned, info = jax.jit(FrozenPLSR(rounds=4).tune)(KEY, network, data)
    w = np.asarray(tuned.params[0].w)
    assert np.sum((direction @ w) ** 2) > 0.9 * np.sum(w**2)
    assert info.score < 0.1
    assert not w[-1].any()


def test_a_few_validation_rows_seldom_choose_components_of_pure_noise():
    tune, network = jax.jit(FrozenPLSR().tune), random_network(2, 100)
    spreads = []
    for seed in range(40):
        x, y = np.split(np.random.default_rng(seed).normal(size=(50, 3)), [2], 1)
        tuned, _ = tune(KEY, network, TableReader().read(x, y, validation=np.arange(50) >= 42))
        spreads.append(np.std(tuned(np.float32(x))))
    assert np.mean(np.array(spreads) < 1e-6) > 2 / 3


@pytest.mark.parametrize("name", ["refits", "rounds", "lower_components"])
def test_a_negative_count_is_refused(name):
    with pytest.raises(ValueError, match=name):
        FrozenPLSR(**{name: -1})
