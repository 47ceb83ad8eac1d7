from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jdbn
from jdbn import CD, rbm

KEY = jax.random.key(0)
ROWS = np.array([[1.0, 0, 0, 1], [0, 1, 1, 1], [0, 0, 0, 0]])


@jdbn.pytree
class Noiseless:
    """Sigmoid units that sample their mean, so that a step has one right answer."""

    def init(self, size):
        return self

    def mean(self, pre):
        return jax.nn.sigmoid(pre)

    def sample(self, key, pre):
        return self.mean(pre)


def noiseless(params):
    return replace(params, visible=Noiseless(), hidden=Noiseless())


def flat(params):
    return np.concatenate([np.ravel(x) for x in (params.w, params.a, params.b)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def statistics(params, v, p):
    h = sigmoid(v @ np.asarray(params.w) + np.asarray(params.b))
    return np.concatenate([(v.T * p @ h).ravel(), p @ v, p @ h])


def textbook(params, v, steps, rates, momenta, decay=0.0, persistent=False, variable=None):
    """Full-batch noiseless CD-1 in NumPy."""
    theta, velocity, factors, chain = flat(params), 0.0, 1.0, v
    even = np.full(len(v), 1 / len(v))
    for rate, momentum in zip(
        np.linspace(*rates, steps), np.linspace(*momenta, steps), strict=True
    ):
        now = rbm.RBM(theta[:12].reshape(4, 3), theta[12:16], theta[16:])
        chain = sigmoid(sigmoid((chain if persistent else v) @ now.w + now.b) @ now.w.T + now.a)
        gradient = statistics(now, v, even) - statistics(now, chain, even)
        gradient[:12] -= decay * theta[:12]
        if variable:
            change = np.choose(np.sign(gradient * velocity).astype(int) + 1, variable[:3])
            factors = np.clip(factors * change, 1 / variable[3], variable[3])
        velocity = momentum * velocity + rate * factors * gradient
        theta = theta + velocity
    return theta


def test_cd_k_has_the_mean_of_k_transitions_and_approaches_the_exact_gradient(tiny, truth):
    params = tiny(scale=2.0, seed=3)
    exact = truth(params)
    transition = (exact.joint / exact.p[:, None]) @ (exact.joint / exact.joint.sum(0)).T
    data = (exact.v[:, None] == ROWS).all(2).mean(1)
    gradient = statistics(params, exact.v, data - exact.p)
    errors = []
    for k in (1, 3, 100):
        estimate = flat(jax.jit(rbm.cd_gradient, static_argnums=3)(KEY, params, many(ROWS), k))
        after = data @ np.linalg.matrix_power(transition, k)
        assert_allclose(estimate, statistics(params, exact.v, data - after), atol=0.008)
        errors.append(np.abs(estimate - gradient).max())
    assert errors[0] > errors[1] > 0.02 > 0.008 > errors[2]
    derivative = jax.grad(lambda p: rbm.log_likelihood(p, ROWS).mean())(params)
    assert_allclose(flat(derivative), gradient, atol=1e-5)


def many(rows):
    return np.tile(rows, (20_000, 1))


def test_gaussian_cd_approaches_the_exact_gradient(tiny, truth):
    params, v = tiny(2, scale=0.6, units=rbm.Gaussian()), np.array([[2.0, -1], [0.5, 1]])
    exact = truth(params)
    gradient = statistics(params, v, np.full(2, 0.5)) - statistics(params, exact.v, exact.p)
    estimate = jax.jit(rbm.cd_gradient, static_argnums=3)(KEY, params, many(v), 30)
    assert_allclose(flat(estimate), gradient, atol=0.025)


def test_persistent_chains_reach_the_model_distribution(tiny, truth, frequencies):
    params, v, config = tiny(scale=2.0, seed=3), many(ROWS), CD(learning_rate=0.0, persistent=True)
    state, _ = jax.lax.scan(
        lambda state, key: rbm.cd_step(key, state, v, config),
        rbm.cd_init(params, v, config),
        jax.random.split(KEY, 100),
    )
    assert_allclose(frequencies(state.chain), truth(params).p, atol=0.008)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"momentum": 0.6, "weight_decay": 0.1}, {"momenta": (0.6, 0.6), "decay": 0.1}),
        ({"persistent": True}, {"persistent": True}),
        (
            {
                "momentum": 0.5,
                "final_momentum": 0.9,
                "final_learning_rate": 0.1,
                "variable_rate": rbm.VariableRate(rise=0.3, fall=0.4, limit=2.0),
            },
            {"momenta": (0.5, 0.9), "rates": (0.5, 0.1), "variable": (0.6, 1, 1.3, 2)},
        ),
    ],
)
def test_training_follows_the_textbook_update(x64, tiny, options, expected):
    params = noiseless(tiny())
    trained, _ = rbm.train(KEY, params, ROWS, CD(epochs=12, learning_rate=0.5, **options))
    settings = {"rates": (0.5, 0.5), "momenta": (0, 0)} | expected
    assert_allclose(flat(trained), textbook(params, ROWS, 12, **settings), atol=1e-12)


def test_a_centred_step_is_a_plain_step_in_centred_states(x64, tiny):
    params, config = noiseless(tiny()), CD(learning_rate=0.5, centred=True)
    w, a, b = map(np.asarray, (params.w, params.a, params.b))
    h = sigmoid(ROWS @ w + b)
    v1 = sigmoid(h @ w.T + a)
    h1, mu, nu = sigmoid(v1 @ w + b), ROWS.mean(0), h.mean(0)
    a, b = a + w @ nu + 0.5 * (ROWS - v1).mean(0), b + mu @ w + 0.5 * (h - h1).mean(0)
    w = w + 0.5 * ((ROWS - mu).T @ (h - nu) - (v1 - mu).T @ (h1 - nu)) / 3
    state, error = rbm.cd_step(KEY, rbm.cd_init(params, ROWS, config), ROWS, config)
    assert_allclose(flat(state.params), flat(rbm.RBM(w, a - w @ nu, b - mu @ w)), atol=1e-12)
    assert_allclose(error, ((ROWS - v1) ** 2).mean(0), atol=1e-12)


def test_dropout_drops_its_share_and_keeps_the_mean():
    # The fantasy is all zeros, so the step in w is the data's statistic: 0.5 before dropout.
    params = rbm.RBM(jnp.zeros((1, 20_000)), jnp.full(1, -50.0), jnp.zeros(20_000))
    config = CD(learning_rate=1.0, dropout=0.2)

    @jax.jit
    def step(v):
        return rbm.cd_step(KEY, rbm.cd_init(params, v, config), v, config)[0].params.w

    one, two = np.asarray(step(jnp.ones((1, 1)))), np.asarray(step(jnp.ones((2, 1))))
    assert_allclose([(one == 0).mean(), one.mean()], [0.2, 0.5], atol=0.01)
    assert_allclose((two == 0).mean(), 0.2**2, atol=0.005)


def test_a_persistent_step_needs_a_row_for_each_chain(tiny):
    config = CD(persistent=True)
    with pytest.raises(ValueError, match="3 chains"):
        rbm.cd_step(KEY, rbm.cd_init(tiny(), ROWS, config), ROWS[:2], config)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (CD, "k", 0),
        (CD, "batch_size", 2.5),
        (CD, "learning_rate", -1.0),
        (CD, "momentum", 1.0),
        (CD, "final_momentum", 1.0),
        (CD, "final_learning_rate", np.nan),
        (CD, "dropout", 1.0),
        (CD, "variable_rate", True),
        (rbm.VariableRate, "fall", 1.0),
        (rbm.VariableRate, "limit", 0.5),
    ],
)
def test_bad_settings_are_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})


def test_a_step_needs_one_share_for_each_row():
    state = rbm.cd_init(rbm.init(KEY, 4, 2), ROWS, CD())
    with pytest.raises(ValueError, match="one for each of 3 rows"):
        rbm.cd_step(KEY, state, ROWS, CD(), jnp.ones(2))
