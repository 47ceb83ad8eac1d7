import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jdbn import rbm

KEY = jax.random.key(0)


@pytest.mark.parametrize(("units", "visible"), [(rbm.Bernoulli(), 4), (rbm.Gaussian(), 2)])
@given(seed=st.integers(0, 1000))
def test_energies_and_conditionals_match_enumeration(tiny, truth, units, visible, seed):
    with jax.enable_x64(True):
        params = tiny(visible, seed=seed, scale=0.7, units=units)
        exact = truth(params)
        assert_allclose(rbm.energy(params, exact.v[:, None], exact.h), exact.energy, atol=1e-10)
        assert_allclose(rbm.free_energy(params, exact.v), exact.free, atol=1e-10)
        assert_allclose(rbm.hidden_mean(params, exact.v), exact.hidden_mean, atol=1e-10)
        assert_allclose(rbm.visible_mean(params, exact.h), exact.visible_mean, atol=1e-8)
        assert_allclose(rbm.log_partition(params), exact.log_z, atol=1e-9)
        assert_allclose(rbm.log_likelihood(params, exact.v), -exact.free - exact.log_z, atol=1e-9)


def test_one_row_lists_and_booleans(tiny):
    params = tiny()
    many = rbm.free_energy(params, np.array([[1.0, 0, 1, 1]]))
    for row in [1, 0, 1, 1], np.array([True, False, True, True]):
        assert rbm.free_energy(params, row).shape == ()
        assert_allclose(rbm.free_energy(params, row), many[0], rtol=1e-6)


@pytest.mark.parametrize("size", [-200.0, 200.0])
def test_free_energy_is_finite_at_huge_preactivations(size):
    params = rbm.RBM(jnp.full((1, 2), size), jnp.zeros(1), jnp.zeros(2))
    value, gradient = jax.value_and_grad(rbm.free_energy)(params, jnp.ones(1))
    assert_allclose(value, -2 * max(size, 0), atol=1e-6)
    assert_allclose(gradient.w, -float(size > 0), atol=1e-6)


def test_gibbs_chains_of_a_zero_rbm_are_fair_and_independent():
    params = rbm.init(KEY, 8, 4, scale=0.0)

    def chain(key):
        def step(v, key):
            return (rbm.gibbs_step(key, params, v),) * 2

        return jax.lax.scan(step, jnp.zeros((8, 8)), jax.random.split(key, 1000))[1]

    signs = 2 * np.asarray(jax.vmap(chain)(jax.vmap(jax.random.key)(jnp.arange(8)))) - 1
    assert abs(signs.mean()) < 4 / np.sqrt(signs.size)
    for axis in range(4):  # seeds, steps, rows, units
        for lag in (1, 2, 3):
            assert abs((signs * np.roll(signs, lag, axis)).mean()) < 4 / np.sqrt(signs.size)


def test_init_draws_weights_of_the_given_scale_and_type(x64):
    params = rbm.init(KEY, 200, 100, scale=np.float64(0.5), dtype=jnp.float32)
    assert {leaf.dtype for leaf in jax.tree.leaves(params)} == {np.dtype(np.float32)}
    assert_allclose(params.w.std(), 0.5, rtol=0.02)
    assert not params.a.any()
    assert not params.b.any()


def test_continuous_units_follow_their_equations():
    units = rbm.Continuous(noise=0.3, rate=0.5, gain=2.0, low=-2.0, high=4.0).init(2)
    assert_allclose(units.mean(jnp.array([0.0, 1])), [1, -2 + 6 / (1 + np.exp(-2))], rtol=1e-6)
    on = (np.asarray(units.sample(KEY, jnp.full((20_000, 2), 0.5))) + 2) / 6
    noise = np.log(on / (1 - on)) / 2 - 0.5
    assert_allclose([noise.mean(), noise.std()], [0, 0.3], atol=0.006)
    data, model = jnp.array([[2.0, 0], [0, 0]]), jnp.array([[1.0, 0], [1, 99]])
    learnt = units.adapt(data, model, jnp.array([0.75, 0.25]))
    assert_allclose(learnt.gain, [2 + 0.5 * (3 - 1) / 4, 0.1], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: rbm.free_energy(p, np.ones(5)), "4 units"),
        (lambda p: rbm.energy(p, np.ones(4), np.ones(4)), "h has shape"),
        (lambda p: rbm.gibbs(KEY, p, np.ones(4), -1), "steps"),
        (lambda p: rbm.init(0, 4, 3), "key"),
        (lambda p: rbm.init(KEY, 4, 0), "n_hidden"),
        (lambda p: rbm.init(KEY, 4, 3, visible=rbm.Gaussian), "call it"),
        (lambda p: rbm.free_energy(rbm.init(KEY, 1, 1, hidden=rbm.Continuous()), [0]), "energy"),
        (lambda p: rbm.Continuous(low=1.0, high=0.0), "low first"),
        (lambda p: rbm.Continuous(noise=-1.0), "noise"),
    ],
)
def test_bad_input_names_its_cause(tiny, call, message):
    with pytest.raises(ValueError, match=message):
        call(tiny())
