import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jdbn

KEY = jax.random.key(0)
X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
ADDITIVE = jdbn.DBN(hidden=(2,), pretrain=None, finetune=None, gate=False, encode=jdbn.Bins(16))


@given(st.integers(0, 1000))
def test_bins_lie_between_the_quantiles_of_the_used_rows_and_add_up_to_the_input(seed):
    rng = np.random.default_rng(seed)
    x, weights = np.float32(rng.exponential(size=(60, 2)).round(1)), rng.permutation(60) < 41
    bins = jax.jit(jdbn.Bins(4).fit)(x, np.float32(weights))
    assert_allclose(bins.edges.T, np.quantile(x[weights], np.linspace(0, 1, 5), axis=0), rtol=1e-6)
    rebuilt = (bins(x).reshape(60, 2, 4) * np.diff(bins.edges)).sum(2) / 2
    assert_allclose(rebuilt[weights], x[weights] - x[weights].mean(0), atol=1e-5)


def test_a_binned_model_learns_a_kink_and_no_named_row_moves_an_edge(tmp_path):
    y, held = np.abs(X[:, 0]) + X[:, 1], np.arange(500) >= 400
    model, info = jdbn.fit(KEY, X, y, ADDITIVE, validation=held)
    assert info.score < 0.02
    moved, _ = jdbn.fit(KEY, X + 9 * held[:, None], y, ADDITIVE, validation=held)
    np.testing.assert_array_equal(moved.encoder.edges, model.encoder.edges)
    jdbn.save(tmp_path / "m.npz", model)
    assert_allclose(jdbn.predict(jdbn.load(tmp_path / "m.npz"), X), jdbn.predict(model, X))
    assert jdbn.novelty(model, [9, 0]) > 3  # although the bins end at the edge of training
    with pytest.raises(ValueError, match="encode"):
        jdbn.fit(KEY, X, y, jdbn.DBN(hidden=(2,)), init=model)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="count=0"):
        jdbn.Bins(0)
    with pytest.raises(ValueError, match="call it"):
        jdbn.DBN(encode=jdbn.Bins)
    with pytest.raises(ValueError, match="Gaussian"):
        jdbn.DBN(encode=jdbn.Bins(), visible=jdbn.rbm.Bernoulli())
