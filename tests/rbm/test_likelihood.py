import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jdbn import rbm

KEY = jax.random.key(0)


@pytest.mark.parametrize("shape", [(11, 12), (12, 2), (1, 1)])
def test_log_partition_sums_over_either_layer_and_many_chunks(tiny, truth, shape):
    params = tiny(*shape)
    assert_allclose(rbm.log_partition(params), truth(params).log_z, rtol=1e-5)


def test_pseudo_likelihood_is_the_sum_of_exact_conditionals(tiny, truth):
    params = tiny()
    exact, codes = truth(params), np.arange(16)
    expected = sum(np.log(exact.p / (exact.p + exact.p[codes ^ 2**i])) for i in range(4))
    assert_allclose(rbm.pseudo_likelihood(params, exact.v), expected, atol=1e-5)
    assert_allclose(rbm.pseudo_likelihood(params, exact.v[5]), expected[5], atol=1e-5)


@pytest.mark.parametrize(("units", "scale"), [(rbm.Bernoulli(), 1.0), (rbm.Gaussian(), 0.2)])
def test_ais_agrees_with_the_exact_value_within_its_error_bar(tiny, units, scale):
    params = tiny(30, 10, scale=scale, units=units)
    exact, v = rbm.log_partition(params), np.random.default_rng(0).random((50, 30)) < 0.3
    runs = jax.vmap(lambda key: rbm.ais(key, params, v, steps=300))(jax.random.split(KEY, 24))
    scores = np.asarray((runs.log_z - exact) / runs.error)
    assert runs.error.max() < 0.1
    assert abs(scores.mean()) < 3 / np.sqrt(24)
    assert 0.6 < scores.std() < 1.5


def test_ais_is_unbiased_even_with_two_steps(tiny, truth):
    params = tiny()
    estimate = rbm.ais(KEY, params, chains=200_000, steps=2)
    assert abs(estimate.log_z - truth(params).log_z) < 3 * estimate.error < 0.02
    row = [1, 0, 0, 1]
    expected = np.log(truth(params).p[0b1001])
    assert_allclose(rbm.log_likelihood(params, row, estimate.log_z), expected, atol=0.02)


def test_long_annealing_stays_accurate_in_float32(tiny):
    params = tiny(100, 4, scale=0.5)
    estimate = rbm.ais(KEY, params, chains=8, steps=50_000)
    assert_allclose(estimate.log_z, rbm.log_partition(params), atol=0.02)


def zeros(visible, hidden, *units):
    return rbm.RBM(jnp.zeros((visible, hidden)), jnp.zeros(visible), jnp.zeros(hidden), *units)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rbm.log_partition(zeros(784, 25)), "784 x 25.*ais"),
        (lambda: rbm.log_likelihood(zeros(2, 30, rbm.Gaussian()), [0, 0]), "ais"),
        (lambda: rbm.log_likelihood(zeros(2, 2), [0.5, 1]), "binarise"),
        (lambda: rbm.pseudo_likelihood(zeros(2, 2, rbm.Gaussian()), [0, 1]), "Bernoulli"),
        (lambda: rbm.ais(KEY, zeros(2, 2, rbm.Continuous())), "no energy"),
        (lambda: rbm.ais(KEY, zeros(2, 2), chains=1), "chains"),
        (lambda: rbm.ais(KEY, zeros(2, 2), [[0, 255]]), "rescale"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
