"""A new length compiles nothing within its size class, and padding changes no result."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jdbn
from jdbn import NARX, emd, series

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
U = np.random.default_rng(0).normal(size=(2000, 2))
Y = np.sin(np.arange(2000) / 4) + np.tanh(U[:, 0])
NETWORK = jdbn.DBN(hidden=(3,), pretrain=None, finetune=jdbn.LM(steps=3))
CONFIGS = {
    "plain": lambda learner: NARX(learner, 2, 3, delay=2),
    "ensemble": lambda learner: jdbn.Ensemble(NARX(learner, 2), 2),
    "decomposed": lambda learner: NARX(learner, 2, decompose=emd.EMD(window=24, modes=2, sifts=2)),
}


@jdbn.pytree
class Padding(jdbn.Learner):
    """Any learner, with its own say on whether rows are padded."""

    learner: object
    pads_rows: bool = jdbn.static(True)

    def fit(self, key, data):
        return self.learner.fit(key, data)


@pytest.fixture(scope="module", params=CONFIGS)
def model(request, ridge):
    return jdbn.fit(KEY, U[:100], Y[:100], CONFIGS[request.param](ridge))[0]


def test_compilations_are_seen(no_compilation):
    with pytest.raises(AssertionError), no_compilation():
        jax.jit(lambda x: x + 1)(1)


@pytest.mark.parametrize("kind", [np.asarray, jax.device_put])
def test_new_lengths_compile_nothing(model, no_compilation, kind):
    def calls(history, steps, rows):
        series.forecast(model, kind(Y[:history]), steps, kind(U[: history + steps]))
        series.simulate(model, kind(U[: history + steps]), kind(Y[:history]))
        series.one_step(model, kind(U[:rows]), kind(Y[:rows]))

    calls(30, 2, 70)
    with no_compilation():
        for lengths in (24, 3, 65), (31, 64, 101), (1900, 17, 128):
            calls(*lengths)


def test_results_are_those_of_the_exact_shapes(model):
    def calls(model, u, y):
        runs = series.forecast(model, y, 5, u), series.simulate(model, u, y[:24])
        return *runs, series.one_step(model, u[:-5], y)

    arguments = model, U[:45], np.where(np.arange(40) == 0, 3, Y[:40])
    for padded, exact in zip(calls(*arguments), jax.jit(calls)(*arguments), strict=True):
        assert isinstance(padded, jax.Array)
        assert_allclose(padded, exact, atol=1e-4, strict=True)


def test_a_run_diverges_only_far_beyond_all_of_its_history(ridge):
    y = 1.02 ** np.arange(300)
    model, _ = jdbn.fit(KEY, None, y, NARX(ridge, y_lags=1))
    assert np.isfinite(series.forecast(model, y, 340)).all()  # it diverges within the padding
    assert np.isfinite(series.forecast(model, np.r_[-1e4, np.nan, y], 400)).all()


def test_a_walk_forward_loop_and_backtests_compile_once(ridge, no_compilation):
    config = NARX(Padding(ridge), 2)

    def calls(rows, steps):
        model, _ = jdbn.fit(KEY, U[:rows], Y[:rows], config)
        series.forecast(model, Y[:rows], steps, U[: rows + steps])
        series.backtest(KEY, U[:rows], Y[:rows], config, steps=steps)

    calls(70, 2)
    with no_compilation():
        for rows, steps in (71, 3), (99, 5), (128, 2):
            calls(rows, steps)


@pytest.mark.parametrize("name", ["plain", "decomposed", "horizon"])
def test_padding_changes_no_fit(ridge, name, x64):
    u, y = [U[:40], U[50:85]], [Y[:40], Y[50:85]]
    tuned = NARX(Padding(NETWORK), 2, horizon=100, free_run=jdbn.LM(3))  # longer than the record
    config = tuned if name == "horizon" else CONFIGS[name](Padding(ridge))
    exact = replace(config, config=replace(config.config, pads_rows=False))
    fits = [jax.tree.leaves(jdbn.fit(KEY, u, y, one)) for one in (config, exact)]
    for padded, expected in zip(*fits, strict=True):
        rows = np.s_[..., :75] if np.shape(expected)[-1:] == (75,) else ()
        assert_allclose(np.asarray(padded)[rows], expected, rtol=1e-6, atol=1e-9)


def test_a_sweep_scores_on_the_latest_real_rows(ridge):
    configs = [[NARX(Padding(ridge, pads), lags) for lags in (1, 2)] for pads in (True, False)]
    padded, exact = (jdbn.sweep(KEY, None, Y[:70], some) for some in configs)
    assert padded.held_out.tolist() == exact.held_out.tolist()
    assert_allclose(padded.scores, exact.scores, rtol=1e-4)
