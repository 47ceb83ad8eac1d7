from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

from jdbn import series
from jdbn.many.ensemble import EnsembleModel
from jdbn.parallel import Members
from jdbn.series.bounds import Bounds


@jax.jit
def scanned(model, state, u, y):
    return jax.lax.scan(lambda state, row: series.step(model, state, *row), state, (u, y))[1]


def test_repeated_steps_are_the_free_run_or_one_step(plant, committee):
    u, y, model = plant
    u, y = u[:60], y[:60]
    # This one runs free on a linear model that is not its learner.
    fallen = replace(
        model, fallback=np.float32(1), linear=jax.tree.map(lambda w: 0.9 * w, model.linear)
    )
    for one in model, fallen, committee:
        state = series.start(one, u[:10], y[:10])
        free = scanned(one, state, u[10:], np.full(50, np.nan))
        np.testing.assert_allclose(free, series.simulate(one, u, y[:10])[10:], atol=1e-4)
        corrected = scanned(one, state, u[10:], y[10:])
        np.testing.assert_allclose(corrected, series.one_step(one, u, y)[10:], atol=1e-4)


def test_the_linearisation_has_the_true_poles_and_impulse_response(plant):
    u, y, model = plant
    state = series.start(model, u[:10], y[:10])
    a, b, c, d = map(np.asarray, series.linearise(model, state, u[10]))
    assert a.shape == (9, 9)  # two values of y, one of the first input and six of the second
    np.testing.assert_allclose(np.sort(np.abs(np.linalg.eigvals(a)))[-2:], [0.5, 0.8], atol=0.01)
    response = np.vstack([d, *(c @ np.linalg.matrix_power(a, k) @ b for k in range(6))])
    np.testing.assert_allclose(response[:, 0], 0.8 ** np.arange(7), atol=0.02)
    np.testing.assert_allclose(response[:, 1], [0, 0, 0, 0, 0, 2, 2.6], atol=0.02)
    jacobians = jax.jit(jax.jacrev(lambda s, now: series.step(model, s, now), (0, 1)))(state, u[10])
    for ours, theirs in zip((a, b, c[0], d[0]), jax.tree.leaves(jacobians), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_failed_member_leaves_the_linearisation_finite(plant, committee):
    u, y, _ = plant
    a, *others = series.linearise(committee, series.start(committee, u[:10], y[:10]), u[10])
    assert a.shape == (27, 27)
    assert all(np.isfinite(matrix).all() for matrix in (a, *others))


def test_a_row_may_take_any_form_and_a_loop_compiles_nothing(plant, no_compilation):
    u, y, model = plant
    model = replace(model, schema=replace(model.schema, columns=("a", "b")))
    state = series.start(model, u[:10], y[:10])
    _, expected = series.step(model, state, [1, 2], y=3)
    assert expected.shape == ()
    with no_compilation():
        state = series.start(model, pd.DataFrame(u[4:10], columns=["a", "b"]), list(y[4:10]))
        for row in np.array([1.0, 2]), (1, 2.0), pd.Series({"b": 2, "a": 1}):
            assert float(series.step(model, state, row, y=y[10])[1]) == float(expected)


def test_bounds_are_fed_back(plant):
    u, y, model = plant
    model = replace(model, limits=Bounds((0.0,), (np.inf,)))
    state, y_now = series.step(model, series.start(model, u[:10], y[:10]), [-30, 0])
    assert y_now == state[0] == 0


def test_mistakes_are_named(plant):
    u, y, model = plant
    state, gap = np.zeros(9), u[:10].copy()
    gap[9, 1] = np.nan  # which is first read four steps later
    mistakes = {
        "at least 6 starting values": lambda: series.start(model, u[:5], y[:5]),
        "row 14 lacks": lambda: series.start(model, gap, y[:10]),
        "same rows": lambda: series.start(model, u[:11], y[:10]),
        "y_past is None": lambda: series.start(model, u, None),
        "u_past is None": lambda: series.start(model, None, y),
        r"this model's is \(9,\)": lambda: series.step(model, state[1:], u[0]),
        "state is a pair": lambda: series.step(model, (state, 0.0), u[0]),
        "u_now is None": lambda: series.step(model, state, None),
        "u_now has 3 rows": lambda: series.linearise(model, state, u[:3]),
        "y has 2 rows": lambda: series.step(model, state, u[0], y[:2]),
        "state_after and stepped": lambda: series.start(SimpleNamespace(continued=None), u, y),
    }
    for message, call in mistakes.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_an_ensemble_may_leave_out_its_extreme_members(plant):
    u, y, model = plant
    targets = model.model.targets
    members = [
        replace(model, model=replace(model.model, targets=replace(targets, centre=centre)))
        for centre in (targets.centre - 1, targets.centre + 9, targets.centre, targets.centre)
    ]
    stacked = Members.of(jax.tree.map(lambda *leaves: np.stack(leaves), *members))
    robust = EnsembleModel(stacked, np.ones(4, "f"), model.schema, False, interquartile=True)
    expected = series.simulate(model, u[:30], y[:10])
    np.testing.assert_allclose(series.simulate(robust, u[:30], y[:10]), expected, atol=1e-4)
    _, first = series.step(robust, series.start(robust, u[:10], y[:10]), u[10])
    np.testing.assert_allclose(first, expected[10], atol=1e-4)
