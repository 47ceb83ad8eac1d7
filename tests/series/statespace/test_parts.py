"""The filter, the derivatives and the subspace fit, each against a plain computation."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import jdbn
from jdbn.series import sensitivities
from jdbn.series.statespace import kalman, subspace, training
from jdbn.series.statespace.dynamics import Dynamics, stable
from jdbn.series.statespace.problem import Free, StateRuns


def dynamics(rng, scale):
    """One input, two outputs and two states, with a network of this strength."""
    head = rng.normal(size=(6, 4)) * np.array([scale] * 3 + [1] * 3)[:, None]
    head[-2:, -2:] = np.array([[0.7, 0.2], [-0.3, 0.8]]) - np.eye(2)
    layers = jdbn.Layer(rng.normal(size=(3, 3)), rng.normal(size=3)), jdbn.Layer(head, np.zeros(4))
    gain, noise = 0.2 * rng.normal(size=(2, 2)), np.array([0.1, 0.3])
    network, ones = (layers, (jdbn.rbm.Bernoulli(),), None, True, False), np.ones(2)
    model = Dynamics(*network, rates=ones, gain=gain, noise=noise, prior=ones)
    return jax.tree.map(jnp.asarray, model)


def test_the_filter_and_the_smoother_condition_the_joint_gaussian(x64):
    rng = np.random.default_rng(0)
    model, u, y = dynamics(rng, 0), rng.normal(size=(6, 1)), rng.normal(size=(6, 2))
    y[2], y[4, 0] = np.nan, np.nan
    w = np.asarray(model.head.w)
    a, b, c, d = np.eye(2) + w[4:, 2:].T, w[3:4, 2:].T, w[4:, :2].T, w[3:4, :2].T
    # Each state and output as an affine map of the first state and of every innovation.
    x, states, outputs = np.eye(2, 15, 1), [], []
    for t in range(6):
        noise, one = np.eye(2, 15, 3 + 2 * t), np.eye(1, 15)
        states.append(x), outputs.append(c @ x + d * u[t] @ one + noise)
        x = a @ x + b * u[t] @ one + np.asarray(model.gain) @ noise
    variance, outputs = np.r_[1, 1, np.tile(model.noise, 6)], np.vstack(outputs)

    def given_rows(state, count, mean=np.zeros(14)):
        seen = np.flatnonzero(np.isfinite(y[:count]))
        maps, surprise = outputs[seen, 1:], y.ravel()[seen] - outputs[seen] @ np.r_[1, mean]
        shift = variance * (maps.T @ np.linalg.solve(maps * variance @ maps.T, surprise))
        return state @ np.r_[1, mean + shift]

    rows, _ = kalman.rows_of(u, y, np.zeros(6, bool))
    trace = jax.jit(kalman.filtered)(model, rows)
    np.testing.assert_allclose(trace.x, [given_rows(s, t) for t, s in enumerate(states)], atol=1e-9)
    second = np.r_[given_rows(states[0], 6), np.zeros(12)]  # the mean that the second pass assumes
    expected = [given_rows(state, 6, second) for state in states]
    np.testing.assert_allclose(jax.jit(kalman.smoothed)(model, rows)[0], expected, atol=1e-9)


@pytest.mark.slow
def test_the_normal_equations_are_those_of_the_differentiated_runs(x64, monkeypatch):
    monkeypatch.setattr(sensitivities, "_BLOCK", 700)
    monkeypatch.setattr(sensitivities, "_FEWEST_STEPS", 4)
    rng = np.random.default_rng(1)
    model, y = dynamics(rng, 0.3), rng.normal(size=(50, 2))
    y[17] = np.nan
    record = jdbn.StateSpace().reader.read(rng.normal(size=50), y)
    record = replace(record, weights=np.isfinite(y[:, 0]) * rng.uniform(size=50))

    @jax.jit
    def both(model, horizon):
        one, schedule = training.Round(horizon, refits=jnp.array(False)), (8, 20, 1, 1.0)
        cut = training._cut(model, one, record, record.age == 0, training.Schedule(*schedule))
        problem = StateRuns(model, model, *cut[:2], Free(True, True, True))
        theta, root = problem.start, jnp.sqrt(problem.data.weights)[:, None]
        slopes = (jax.jacfwd(problem.outputs)(theta) * root[..., None]).reshape(100, -1)
        residual = ((problem.data.y - problem.outputs(theta)) * root).ravel()
        found = problem.equations(theta, problem.data.loss, problem.data.weights)
        return found, (slopes.T @ slopes, slopes.T @ residual)

    for horizon in (1.0, 0.0):
        for ours, truth in zip(*both(model, horizon), strict=True):
            assert np.abs(truth).max() > 1
            np.testing.assert_allclose(ours, truth, atol=1e-8)


@given(st.integers(0, 2**31 - 1), st.sampled_from([0.1, 0.5, 3.0]))
def test_only_an_unstable_matrix_is_changed_and_then_it_is_stable(seed, size):
    a = np.float32(size * np.random.default_rng(seed).normal(size=(3, 3)))
    found = np.eye(3) + jax.jit(stable)(a - np.eye(3, dtype="f"), np.ones(3))
    assert np.abs(np.linalg.eigvals(found)).max() < 1 + 1e-4
    if np.abs(np.linalg.eigvals(a)).max() < 1:
        np.testing.assert_allclose(found, a, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "poles", [(0.9, 0.6 + 0.5j, 0.6 - 0.5j), (1.0, 0.7), (0.995, 0.97), (-0.5,)], ids=str
)
def test_the_subspace_fit_finds_the_order_the_poles_and_an_integrator(poles):
    u = np.repeat(np.random.default_rng(0).normal(size=1000), 2)
    y = signal.lfilter([0, 1], np.poly(poles).real, u)
    u, y = (np.float32((a - a.mean()) / a.std())[:, None] for a in (u, y))
    rows = subspace.Rows(u, y, np.ones(2000, "f"), np.arange(2000))
    fit = jax.jit(subspace.linear_model, static_argnums=3)
    line, _ = jax.device_get(fit(jax.random.key(0), rows, np.ones(4, bool), 500))
    a = (np.eye(4) + line.w[-4:, -4:])[line.used][:, line.used]
    np.testing.assert_allclose(np.poly(a), np.poly(poles), atol=5e-3)
    assert line.integrating.sum() == poles.count(1)
