"""PLSR and LM against explicit Jacobians, scikit-learn's PLS and ridge."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

import jdbn
from jdbn.core import chunks, machine
from jdbn.data.losses import CrossEntropy
from jdbn.data.reader import TableReader
from jdbn.dbn.finetune import jacobian, lm, plsr
from jdbn.dbn.finetune.problem import Problem, joined
from jdbn.learners import linear

KEY = jax.random.key(0)


def random_problem(outputs, rows=30, masks=None):
    rng = np.random.default_rng(outputs)
    shapes = [(3, 5), (5, 4), (7, outputs)]
    params = tuple(jdbn.Layer(rng.normal(size=s), rng.normal(size=s[1])) for s in shapes)
    network = jdbn.Network(params, (jdbn.rbm.Bernoulli(),) * 2, masks, skip=True, tame=True)
    x, y = rng.normal(size=(rows, 3)), rng.normal(size=(rows, outputs))
    return Problem(network, jax.device_put(TableReader().read(x, y, rng.uniform(size=rows))))


def autodiff(problem):
    slopes = jax.jit(jax.jacobian(lambda theta: problem.at(theta)(problem.data.x)))(problem.start)
    return slopes.reshape(-1, len(problem.start))


@pytest.mark.parametrize("masks", [None, (np.array([1.0, 1, 1, 0, 0]), np.zeros(4))])
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.core
def test_the_unformed_predictors_are_the_jacobian(outputs, masks, x64):
    problem = random_problem(outputs, masks=masks)

    @jax.jit
    def products():
        matrices = problem.matrices(problem.start)
        _, maps = jacobian.linearised(problem.network, matrices, problem.x[0])
        maps = maps.factors() if outputs == 1 else maps
        return maps.forward(matrices), joined(maps.backward(problem.data.y))

    expected, (change, pull) = autodiff(problem), products()
    np.testing.assert_allclose(change.ravel(), expected @ problem.start, atol=1e-10)
    np.testing.assert_allclose(pull, problem.data.y.ravel() @ expected, atol=1e-10)


def test_lm_sums_the_normal_equations_over_chunks(x64, monkeypatch):
    monkeypatch.setattr(lm, "_CHUNK", 1)
    problem = random_problem(2, rows=301)
    weights, theta = problem.data.weights, problem.start
    gram, gradient = jax.jit(
        lambda: lm.normal_equations(problem, theta, problem.data.loss, weights)
    )()
    j, w = autodiff(problem), np.repeat(weights, 2)
    np.testing.assert_allclose(gram, j.T * w @ j, atol=1e-9)
    residual = problem.data.y - problem.outputs(theta)
    np.testing.assert_allclose(gradient, j.T * w @ residual.ravel(), atol=1e-9)


@pytest.mark.parametrize("shape", [(75, 150, 3), (3, 5000, 10)])
@pytest.mark.core
def test_the_compiled_curvature_of_cross_entropy_is_its_hessian(shape):
    rng, loss = np.random.default_rng(0), CrossEntropy()
    outputs, changes = np.float32(rng.normal(size=shape[1:])), np.float32(rng.normal(size=shape))
    hessians = jax.vmap(jax.hessian(jax.nn.logsumexp))(outputs)
    expected = np.einsum("rij,crj->cri", hessians, changes)
    np.testing.assert_allclose(jax.jit(loss.curvature)(outputs, None, changes), expected, atol=1e-5)


def test_a_sweep_over_chunks_is_the_sweep_over_all_rows(x64, monkeypatch):
    def tuned():
        problem = random_problem(2, rows=101)
        tune = jax.jit(lambda: jdbn.PLSR(sweeps=2).tune(KEY, problem.network, problem.data))
        return tune()[0](problem.data.x)

    whole = tuned()
    monkeypatch.setattr(chunks, "split", partial(chunks.split, most=30))
    np.testing.assert_allclose(tuned(), whole, atol=1e-7)


@pytest.mark.core
def test_the_recurrence_is_pls(x64):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 9)) @ rng.normal(size=(9, 9)), rng.normal(size=40)
    x, y = x - x.mean(0), y - y.mean()
    step = plsr._regress(lambda v: x.T @ (x @ v), lambda v: v, jnp.asarray(y @ x), 0.0, 3)
    np.testing.assert_allclose(step, PLSRegression(3, scale=False).fit(x, y).coef_[0], atol=1e-10)


@pytest.mark.parametrize("shape", [(40, 5), (15, 30)])
def test_the_linear_start_is_leave_one_out_ridge(shape, x64):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])) + rng.normal(size=shape)
    y = x[:, :2].sum(1, keepdims=True) + rng.normal(size=(len(x), 1))
    z = StandardScaler().fit_transform(x)
    expected = RidgeCV(linear._PENALTIES * np.linalg.norm(z, 2) ** 2).fit(z, y).predict(z)
    layer = jax.jit(linear.ridge)(x, y, np.ones(len(x)))
    np.testing.assert_allclose(layer(x).ravel(), expected.ravel(), atol=1e-7)


def test_the_classifiers_start_is_logistic_regression():
    x, labels = load_wine(return_X_y=True)
    z = StandardScaler().fit_transform(x)
    layer = jax.jit(linear.logistic)(x, np.eye(3)[labels], np.ones(len(x)))
    found, w = np.asarray(jax.nn.softmax(layer(x))), np.asarray(layer.w) * x.std(0)[:, None]
    penalty = np.sum(z.T @ (np.eye(3)[labels] - found) * w) / np.sum(w**2)  # the one it chose
    assert 1 <= penalty < 10
    expected = LogisticRegression(alpha=penalty, tol=1e-8).fit(z, labels).predict_proba(z)
    np.testing.assert_allclose(found, expected, atol=0.02)


@given(st.integers(0, 2**31 - 1), st.sampled_from([0, 0.01, 1, 100]))
def test_no_step_raises_an_objective_with_a_fixed_penalty(seed, noise):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, size=(300, 4))
    y = np.sin(x @ rng.normal(size=4)) + noise * rng.standard_t(2, size=300)
    config = jdbn.DBN(finetune=jdbn.PLSR(penalty=0.0), robust=False, gate=False)
    objective = jdbn.fit(jax.random.key(seed), x, y, config)[1].finetune[0].objective
    assert (np.diff(objective) <= 1e-5 * objective[:-1]).all()
    assert objective[-1] < objective[0]


@pytest.mark.parametrize("seed", range(5))
def test_float32_picks_the_same_penalty_on_wide_noise(seed):
    rng = np.random.default_rng(seed)
    x, y = np.float32(rng.normal(size=(30, 50))), np.float32(rng.normal(size=(30, 1)))
    z = StandardScaler().fit_transform(np.float64(x))
    expected = RidgeCV(linear._PENALTIES * np.linalg.norm(z, 2) ** 2).fit(z, y).predict(z)
    layer = jax.jit(linear.ridge)(x, y, np.ones(30, np.float32))
    np.testing.assert_allclose(layer(x).ravel(), expected.ravel(), atol=0.02)


def test_lm_is_refused_at_once_on_too_many_weights():
    config = jdbn.DBN(hidden=(500,), classes=10, finetune=jdbn.LM())
    with pytest.raises(ValueError, match=r"LM on 40\d,\d+ weights.*GB.*Backprop"):
        jdbn.fit(KEY, np.eye(20, 784), np.arange(20) % 10, config)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.slow
def test_the_accelerators_form_of_plsr_takes_the_same_steps(outputs, x64):
    x = np.random.default_rng(0).uniform(-2, 2, (60, 2))
    y = np.sin(x * x[:, :1])[:, :outputs]
    config = jdbn.DBN((5, 4), None, jdbn.PLSR(sweeps=6, components=3), gate=False, robust=False)
    plain, plain_info = jdbn.fit(jax.random.key(0), x, y, config)
    with machine.as_accelerator():
        model, info = jdbn.fit(jax.random.key(0), x, y, config)
    np.testing.assert_allclose(info.train_error, plain_info.train_error, rtol=1e-6)
    np.testing.assert_allclose(jdbn.predict(model, x), jdbn.predict(plain, x), atol=1e-6)
