"""Whatever follows a time changes neither a model trained up to it, nor a forecast made at it."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jdbn
from jdbn import NARX, emd, series

KEY = jax.random.key(0)
ROWS = np.arange(120)
U = np.random.default_rng(0).normal(size=(120, 2))
Y = np.sin(ROWS / 4) + np.tanh(U[:, 0])
SMALL = {"window": 24, "modes": 2, "sifts": 2}
DBN = jdbn.DBN(hidden=(3,), finetune=jdbn.LM(steps=3))

FORECASTERS = {
    "free-run ensemble": lambda _: NARX(jdbn.Ensemble(DBN, 2), 2, horizon=9, free_run=jdbn.LM(3)),
    "selection": lambda ridge: NARX(jdbn.selection.ICSMVC(ridge), 2),
    "emd": lambda ridge: NARX(ridge, 2, decompose=emd.EMD(**SMALL)),
    "eemd": lambda ridge: NARX(ridge, 2, decompose=emd.EEMD(**SMALL, trials=2)),
    "meemd": lambda ridge: NARX(ridge, 2, decompose=emd.MEEMD(**SMALL, trials=2, order=3)),
}


@pytest.mark.parametrize("name", FORECASTERS)
@settings(max_examples=5)
@given(now=st.integers(80, 115), seed=st.integers(0, 99), size=st.sampled_from([1, 1e4]))
@pytest.mark.slow
def test_the_future_changes_nothing(ridge, name, now, seed, size):
    def predictions(u, y):
        model, _ = jdbn.fit(KEY, u, y, FORECASTERS[name](ridge), weights=ROWS < now)
        return np.asarray(series.one_step(model, u, y))

    change = size * np.random.default_rng(seed).normal(size=(120, 3))
    before = predictions(U, Y)
    after = predictions(U + change[:, 1:] * (ROWS > now)[:, None], Y + change[:, 0] * (ROWS >= now))
    assert np.isfinite(before[30:]).all()
    np.testing.assert_array_equal(after[: now + 1], before[: now + 1])
    assert (after[now + 1 :] != before[now + 1 :]).any()


def test_a_saved_decomposed_model_forecasts_as_it_predicts_one_step(ridge, tmp_path):
    model, _ = jdbn.fit(KEY, U, Y, FORECASTERS["meemd"](ridge))
    jdbn.save(tmp_path / "model.npz", model)
    ahead = series.forecast(jdbn.load(tmp_path / "model.npz"), Y[:100], 2, U[100:102])
    assert ahead[0] == pytest.approx(float(series.one_step(model, U, Y)[100]), abs=1e-4)
