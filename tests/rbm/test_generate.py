import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jdbn import rbm
from jdbn.data.scaling import Scaler

KEY = jax.random.key(0)


def stacked(*rbms):
    return rbm.RBMStack(rbms, tuple(Scaler(0 * p.a, jnp.ones_like(p.a)) for p in rbms))


def test_samples_follow_the_enumerated_distribution(tiny, truth, frequencies):
    params = tiny()
    v = rbm.sample(KEY, params, 60_000, steps=30)
    assert_allclose(frequencies(v), truth(params).p, atol=0.008)


def test_gaussian_samples_have_the_moments_of_the_quadrature(tiny, truth):
    params = tiny(2, scale=0.7, units=rbm.Gaussian())
    v, exact = np.asarray(rbm.sample(KEY, params, 60_000, steps=30)), truth(params)
    assert_allclose(v.mean(0), exact.p @ exact.v, atol=0.02)
    assert_allclose(np.cov(v.T), np.cov(exact.v.T, aweights=exact.p, ddof=0), atol=0.03)


def test_a_stack_samples_its_top_rbm_and_then_each_conditional(tiny, truth, frequencies):
    rbms = tiny(4, 3, seed=1), tiny(3, 2, seed=2), tiny(2, 3, seed=3)
    expected = truth(rbms[2]).p
    for exact in map(truth, rbms[1::-1]):
        expected = exact.joint / exact.joint.sum(0) @ expected
    v = rbm.sample(KEY, stacked(*rbms), 60_000, steps=30)
    assert_allclose(frequencies(v), expected, atol=0.008)


def test_reconstruction_passes_means_up_and_down(tiny):
    low, high, v = tiny(4, 3), tiny(3, 2, seed=1), np.array([1.0, 0, 0.5, 1])
    h = jax.nn.sigmoid(v @ low.w + low.b)
    assert_allclose(rbm.reconstruct(low, v), jax.nn.sigmoid(low.w @ h + low.a), rtol=1e-5)
    h = jax.nn.sigmoid(high.w @ jax.nn.sigmoid(h @ high.w + high.b) + high.a)
    expected = jax.nn.sigmoid(low.w @ h + low.a)
    assert_allclose(rbm.reconstruct(stacked(low, high), v), expected, rtol=1e-5)


def test_bad_input_names_its_cause(tiny):
    with pytest.raises(ValueError, match="train_stack"):
        rbm.sample(KEY, (tiny(), None), 3)
    with pytest.raises(ValueError, match="rows"):
        rbm.sample(KEY, tiny(), 0)
    with pytest.raises(ValueError, match="4 units"):
        rbm.reconstruct(tiny(), np.ones(3))
