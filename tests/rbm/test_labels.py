import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

from jdbn import rbm

KEY = jax.random.key(0)
BITS = np.array(list(itertools.product((0.0, 1.0), repeat=2)))
HIDDEN = np.array(list(itertools.product((0.0, 1.0), repeat=3)))


def log_joint(params, features):
    """Unnormalised `log p(features, label)` for 3 classes, summed over every hidden state."""
    w, a, b = (np.asarray(x, float) for x in (params.w, params.a, params.b))
    v = np.array([[[*row, *label] for label in np.eye(3)] for row in features])
    return logsumexp((v @ a)[..., None] + HIDDEN @ b + v @ w @ HIDDEN.T, -1)


@given(seed=st.integers(0, 10_000))
def test_the_label_posterior_is_that_of_enumeration(belief, seed):
    stack, features = belief.draw(seed), belief.v
    for params in stack.rbms[:-1]:
        features = expit(features @ np.asarray(params.w) + np.asarray(params.b))
    expected = softmax(log_joint(stack.top, features), 1)
    assert_allclose(rbm.classify_proba(stack, belief.v), expected, atol=1e-5)
    assert_array_equal(rbm.classify(stack, belief.v), expected.argmax(1))


def test_label_units_have_the_enumerated_partition_function(belief):
    top = belief.stack.top
    assert_allclose(rbm.log_partition(top), logsumexp(log_joint(top, BITS)), rtol=1e-5)


def test_the_discriminative_step_follows_the_slope_of_the_log_posterior(belief):
    top, labels = belief.stack.top, np.eye(4, 3)  # the last row has no label
    v, steps = np.hstack([BITS, labels]), []
    for weight in (0.0, 4.0):  # the same key gives both the same generative step
        cd = rbm.CD(learning_rate=1.0, discriminative=weight)
        steps.append(rbm.cd_step(KEY, rbm.cd_init(top, v, cd), v, cd)[0].params)

    def objective(name, index, shift):
        moved = np.array(getattr(top, name), float)
        moved[index] += shift
        logits = log_joint(replace(top, **{name: moved}), BITS)
        return (labels * np.log(softmax(logits, 1))).sum()

    for name in "wab":
        for index, found in np.ndenumerate(getattr(steps[1], name) - getattr(steps[0], name)):
            slope = (objective(name, index, 1e-5) - objective(name, index, -1e-5)) / 2e-5
            assert_allclose(found, slope, atol=1e-4)


def test_samples_follow_the_enumerated_distribution_of_their_label(belief, frequencies):
    labels = np.repeat([0, 1, 2, -1], 20_000)
    v = np.asarray(rbm.sample(KEY, belief.stack, len(labels), labels=labels, steps=50))
    expected = np.column_stack([belief.joint / belief.joint.sum(0), belief.joint.sum(1)])
    for label in (0, 1, 2, -1):
        assert_allclose(frequencies(v[labels == label]), expected[:, label], atol=0.012)
    means = rbm.sample(KEY, belief.stack, 20_000, labels=1, steps=50, mean=True)
    assert_allclose(np.mean(np.asarray(means), 0), expected[:, 1] @ belief.v, atol=0.01)


def test_rectified_units_have_the_moments_of_a_censored_normal():
    pre = np.array([-2.0, 0.0, 0.5, 4.0])
    states = np.asarray(jax.jit(rbm.Rectified().sample)(KEY, np.tile(pre, (50_000, 1))))
    spread = np.sqrt(expit(pre))
    z = pre / spread
    assert_allclose((states > 0).mean(0), norm.cdf(z), atol=0.01)
    assert_allclose(states.mean(0), pre * norm.cdf(z) + spread * norm.pdf(z), atol=0.015)


def test_traced_rows_that_cannot_be_checked_are_marked(belief):
    @jax.jit
    def both(v, labels):
        return rbm.classify(belief.stack, v), rbm.sample(KEY, belief.stack, 2, labels=labels)

    labels, v = both(np.array([[0, 1, 0], [0, np.nan, 0]]), jnp.array([2, 3]))
    assert (np.asarray(labels) == -1).tolist() == np.isnan(v).all(1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: rbm.classify(s.rbms[0], np.ones(3)), "no label units"),
        (lambda s: rbm.classify(s, np.ones(6)), "3 units"),
        (lambda s: rbm.classify(s, [0, np.nan, 1]), "NaN in row 0"),
        (lambda s: rbm.sample(KEY, s.rbms[0], 2, labels=0), "no label units"),
        (lambda s: rbm.sample(KEY, s, 2, labels=[0, 3]), "label 3 in row 1"),
        (lambda s: rbm.sample(KEY, s, 2, labels=0.5), "whole numbers"),
        (lambda s: rbm.sample(KEY, s, 2, labels=np.eye(2, 3)), "each of the 2 rows"),
        (lambda s: rbm.train(KEY, s.top, [[0, 1, 1, 1, 0]]), "one-hot"),
        (lambda s: rbm.init(KEY, 3, 2, visible=rbm.Softmax(3)), "no room"),
        (lambda s: rbm.Softmax(1), "classes"),
        (lambda s: rbm.CD(discriminative=-1.0), "discriminative"),
        (lambda s: rbm.CD(sparsity=1.5), "sparsity"),
    ],
)
def test_bad_input_names_its_cause(belief, call, message):
    with pytest.raises(ValueError, match=message):
        call(belief.stack)
