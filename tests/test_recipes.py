import jax
import numpy as np
import pytest
from sklearn.datasets import make_friedman1

import jdbn
from jdbn import recipes

KEY = jax.random.key(0)
TABLES = [name for name in recipes.__all__ if name != "meemd_dbn_sa"]


def rmse(predicted, actual):
    return np.sqrt(np.mean((predicted - actual) ** 2))


def least_squares(x, y, x_test):
    return np.c_[x_test, np.ones(len(x_test))] @ np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]


def reloaded(model, folder):
    jdbn.save(folder / "model", model)
    return jdbn.load(folder / "model")


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.slow
def test_fits_saves_and_beats_a_linear_model_by_a_third_on_friedman(name, tmp_path):
    x, y = make_friedman1(800, noise=1, random_state=0)
    x_test, y_test = make_friedman1(1000, noise=1, random_state=1)
    config = getattr(recipes, name)()
    if isinstance(config, jdbn.search.Search):
        config = getattr(recipes, name)(budget=4, finalists=1)
    model, _ = jdbn.fit(KEY, x, y, config)
    predicted = jdbn.predict(model, x_test)
    np.testing.assert_array_equal(jdbn.predict(reloaded(model, tmp_path), x_test), predicted)
    assert rmse(predicted, y_test) < 2 / 3 * rmse(least_squares(x, y, x_test), y_test)


@pytest.mark.slow
def test_the_forecaster_fits_saves_and_beats_a_linear_model_on_the_logistic_map(tmp_path):
    y = np.full(600, 0.3)
    for t in range(599):
        y[t + 1] = 3.9 * y[t] * (1 - y[t])
    parts = jdbn.emd.MEEMD(window=32, modes=2, trials=4, order=4)
    config = recipes.meemd_dbn_sa(budget=2, finalists=1, depth=(1, 2), decompose=parts)
    model, info = jdbn.fit(KEY, None, y[:450], config)
    assert [len(part.candidates) for part in info.inner] == [2, 2, 2]
    predicted = jdbn.series.one_step(model, None, y)
    np.testing.assert_array_equal(
        jdbn.series.one_step(reloaded(model, tmp_path), None, y), predicted
    )
    lags = np.lib.stride_tricks.sliding_window_view(y[:-1], 4)
    linear = least_squares(lags[:446], y[4:450], lags[446:])
    assert rmse(predicted[450:], y[450:]) < 0.9 * rmse(linear, y[450:])


@pytest.mark.parametrize("name", recipes.__all__)
def test_networks_are_plain(name):
    config = getattr(recipes, name)()
    while hasattr(config, "config"):
        config = config.config
    assert isinstance(config, jdbn.RBF) or not (config.skip or config.gate or config.robust)


def test_classes_get_their_own_sizes_unless_one_is_given():
    assert recipes.plsr_dbn(classes=3).hidden == (400,)
    assert recipes.greedy_dbn(classes=3).hidden == recipes.bp_dbn(classes=3).hidden == (32, 32)
    assert recipes.plsr_dbn(classes=3, hidden=(5,)).hidden == (5,)


def test_a_keyword_reaches_the_innermost_config_that_has_it():
    narx = recipes.meemd_dbn_sa(y_lags=24, budget=5, finetune=jdbn.PLSR())
    assert (narx.y_lags, narx.config.budget, narx.config.config.finetune) == (24, 5, jdbn.PLSR())
    assert narx.free_run == jdbn.NARX().free_run
    assert all(getattr(recipes, name)(classes=3).classes == 3 for name in TABLES)
    assert recipes.ics_mvc_dbn(config=jdbn.RBF(), classes=2).config == jdbn.RBF(classes=2)
    with pytest.raises(ValueError, match=r"no setting 'hiden': it takes .*hidden"):
        recipes.lwda_dbn(hiden=(8,))
    with pytest.raises(ValueError, match="not a classifier"):
        recipes.meemd_dbn_sa(classes=2)
