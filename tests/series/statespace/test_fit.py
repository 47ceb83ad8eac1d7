"""Whole fits. All but the last few have one shape, and share a compilation."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

import jdbn
from jdbn import StateSpace, series

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
CONFIG = StateSpace(2, (6,), delay=(0, 3))
A = np.array([[0.8, 0.3], [-0.3, 0.7]])


def plant(seed, rows=500, bend=lambda v: v, a=A, noise=0.0):
    """Two inputs, of which the second arrives 3 steps late, and two outputs."""
    rng = np.random.default_rng(seed)
    u, x, y = rng.uniform(-1, 1, (rows + 3, 2)), rng.normal(size=2), np.zeros((rows, 2))
    for t in range(rows):
        y[t] = x[0] + 5, 20 * (x[0] - x[1])
        x = a @ x + [0.2 * u[t + 3, 0], bend(u[t + 3, 0] + u[t, 1])]
    return u[3:], y + noise * y.std(0) * rng.normal(size=y.shape)


def bent(v):
    return np.tanh(2 * v) + 0.3 * v**2


def error(model, u, y, start=10):
    """The worse output's free-run RMSE, as a share of its spread."""
    run = np.asarray(series.simulate(model, u, y[:start]))
    return (np.sqrt(np.mean((run - y)[start:] ** 2, 0)) / y.std(0)).max()


U, Y = plant(1, 100, bent)


@pytest.fixture(scope="module")
def fitted():
    return jdbn.fit(KEY, *plant(0, bend=bent, noise=0.02), CONFIG)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-3), (0.1, 0.02)])
def test_a_linear_plant_gives_its_poles(noise, tolerance):
    u, y = plant(0, noise=noise)
    model, _ = jdbn.fit(KEY, u, y, CONFIG)
    a, *_ = series.linearise(model, series.start(model, u, y), [0, 0])
    delay = [0, 0, 0]
    np.testing.assert_allclose(np.poly(a), np.poly([*np.linalg.eigvals(A), *delay]), atol=tolerance)
    assert error(model, *plant(1), start=5) < 2 * tolerance


def test_a_nonlinear_plant_is_learnt_to_below_its_noise(fitted):
    model, info = fitted
    assert error(model, U, Y) < 0.03
    assert not info.linear
    assert info.rows == 497
    titles = [axes.get_title() for axes in jdbn.plot.training(info, figure=Figure()).axes]
    assert titles == ["pre-training", "further tuning"]


def test_several_records_with_gaps():
    u, y = map(
        list, zip(*(plant(seed, 125, bent, noise=0.02) for seed in range(2, 6)), strict=True)
    )
    y[0][::3], y[1][40:70], y[2][50, 0], u[3][60, 1] = np.nan, np.nan, np.nan, np.nan
    model, _ = jdbn.fit(KEY, u, y, CONFIG)
    assert error(model, U, Y) < 0.05
    record = CONFIG.reader.read(u, y).for_comparing([CONFIG])
    assert jdbn.learners.running.score(model, record) < 0.05 * Y[:, 1].std()


def test_an_integrator_holds_far_outside_the_range_of_training():
    options = {"a": np.array([[1, 0.1], [0, 0.8]]), "bend": lambda v: np.tanh(2 * v)}
    model, _ = jdbn.fit(KEY, *plant(0, **options), CONFIG)
    u, y = plant(1, 100, **options)
    assert error(model, u, y + np.array([100, 2000])) < 0.05


def test_constant_outputs_and_inputs_are_harmless():
    u, y = plant(0)
    model, _ = jdbn.fit(KEY, u * [1, 0], y * 0 + 3, CONFIG)
    np.testing.assert_array_equal(series.simulate(model, U, Y[:5] * 0 + 3), Y * 0 + 3)


def test_steps_equal_a_run_and_linearise_is_their_jacobian(fitted):
    model, scale = fitted[0], Y.std(0)
    state = series.start(model, U[:10], Y[:10])
    run = jax.lax.scan(lambda s, u: series.step(model, s, u), state, U[10:])[1]
    np.testing.assert_allclose(
        run / scale, series.simulate(model, U, Y[:10])[10:] / scale, atol=1e-4
    )
    rows = U[10:], Y[10:]
    corrected = jax.lax.scan(lambda s, row: series.step(model, s, *row), state, rows)[1]
    np.testing.assert_allclose(
        (corrected - series.one_step(model, U, Y)[10:])[-20:] / scale, 0, atol=5e-3
    )
    slopes = jax.jacobian(lambda s, u: series.step(model, s, u), (0, 1))(state, jnp.array(U[10]))
    for ours, truth in zip(series.linearise(model, state, U[10]), sum(slopes, ()), strict=True):
        np.testing.assert_allclose(ours, truth, rtol=1e-4, atol=1e-5)


def test_no_later_y_changes_an_earlier_prediction(fitted):
    changed = np.where(np.arange(100)[:, None] >= 60, -Y, Y)
    for steps in (1, 5):
        before, after = (series.predict.ahead(fitted[0], U, y, steps) for y in (Y, changed))
        np.testing.assert_array_equal(before[: 60 + steps], after[: 60 + steps])
        assert (before[60 + steps] != after[60 + steps]).all()
        assert np.isnan(before).any(1).sum() == 3 + steps
        future = series.forecast(fitted[0], Y[:50], steps, U[: 50 + steps])
        np.testing.assert_allclose((future[-1] - before[49 + steps]) / Y.std(0), 0, atol=0.01)


def test_a_run_is_differentiable_and_the_same_under_jit(fitted):
    def run(u, y):
        return series.simulate(fitted[0], u, y)

    np.testing.assert_allclose(jax.jit(run)(U, Y[:10]), run(U, Y[:10]), atol=1e-3)
    slopes = jax.jit(jax.grad(lambda u, y: run(u, y)[20, 0], (0, 1)))(U, Y[:10])
    nudge = 0.01 * (np.arange(100) == 15)[:, None]
    change = (run(U + nudge, Y[:10]) - run(U - nudge, Y[:10]))[20, 0] / 0.02
    assert slopes[0][15].sum() == pytest.approx(float(change), rel=0.02)
    assert np.isfinite(slopes[1]).all()
    assert not slopes[0][21:].any()


def test_it_saves_and_gives_intervals(fitted, tmp_path):
    jdbn.save(tmp_path / "model", fitted[0])
    model = jdbn.load(tmp_path / "model")
    np.testing.assert_array_equal(*(series.simulate(m, U, Y[:10]) for m in (model, fitted[0])))
    u, y = plant(7, 500, bent, noise=0.02)
    low, high = series.forecast_interval(KEY, model, y[:200], 300, u)
    assert 0.8 < np.mean((low < y[200:]) & (y[200:] < high)) < 0.99


def test_mistakes_are_named(fitted):
    model = fitted[0]
    with pytest.raises(ValueError, match="at least 4 starting values"):
        series.simulate(model, U, Y[:3])
    with pytest.raises(ValueError, match="gap that row 43"):
        series.simulate(model, np.where(np.arange(100)[:, None] == 40, [0, np.nan], U), Y[:10])
    with pytest.raises(ValueError, match="too many states for 100 rows"):
        jdbn.fit(KEY, U, Y, StateSpace(12))
    with pytest.raises(ValueError, match="delay has 3 entries"):
        jdbn.fit(KEY, U, Y, StateSpace(delay=(1, 2, 3)))
    with pytest.raises(ValueError, match="one_step, simulate or forecast"):
        jdbn.predict(model, U)
    unstable = replace(model.dynamics, rates=-model.dynamics.rates)
    with pytest.raises(series.DivergenceError, match="diverged after"):
        series.simulate(replace(model, dynamics=unstable), U, Y[:10])


def test_a_padded_member_is_the_model_that_it_would_be_alone(fitted):
    u, y = plant(0, bend=bent, noise=0.02)
    configs = jdbn.stack([CONFIG, replace(CONFIG, states=3, hidden=(8,), penalty=2.0)])
    models, infos = jax.vmap(lambda config: jdbn.fit(KEY, u, y, config))(configs)
    assert infos.ok.all()
    first = jdbn.trim(jax.tree.map(lambda leaf: leaf[0], models))
    assert jax.tree.map(np.shape, first) == jax.tree.map(np.shape, fitted[0])
    # Rounding differs, and many steps magnify it.
    early = (info.free_run.train_error[..., :8] for info in (infos, fitted[1]))
    np.testing.assert_allclose(next(early)[0], next(early), rtol=1e-2)
    assert error(first, U, Y) < 0.03


def test_with_no_inputs_it_forecasts_as_the_true_arma_model_does():
    noise, y = np.random.default_rng(0).normal(size=2000), np.zeros(2000)
    for t in range(2, 2000):
        y[t] = 1.2 * y[t - 1] - 0.5 * y[t - 2] + noise[t] + 0.7 * noise[t - 1]
    config, held = StateSpace(2, (), steps=20), np.arange(1000) // 200 == 2
    model, info = jdbn.fit(KEY, None, y[:1000], config, validation=held)
    errors = (y - series.one_step(model, None, y))[1000:]
    assert errors.std() < 1.02 * noise[1000:].std()
    assert info.score == pytest.approx(noise[400:600].std(), rel=0.05)
    # Rows that the caller named may choose among the rounds, and reach no weight otherwise.
    _, other = jdbn.fit(KEY, None, np.where(held, -3 * y[:1000], y[:1000]), config, validation=held)
    np.testing.assert_array_equal(other.free_run.train_error[0], info.free_run.train_error[0])
