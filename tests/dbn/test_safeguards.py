"""The default on data where a safeguard could do harm, or is needed.

Tables are padded to one shape with rows of no weight, so that they share a compilation.
"""

import jax
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, RidgeCV

import jdbn
from jdbn import DBN

pytestmark = pytest.mark.slow

ROWS = 600
KEY = jax.random.key(0)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a, float) - b) ** 2))


def draw(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    return rng, rng.uniform(-2, 2, (rows, 4))


def curve(x):
    return np.cos(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2


def fit(x, y, *config, seed=0, weights=1.0, **options):
    rows = np.arange(ROWS) % len(x)
    weights = np.broadcast_to(weights, len(x))[rows] * (np.arange(ROWS) < len(x))
    return jdbn.fit(jax.random.key(seed), x[rows], y[rows], *config, weights=weights, **options)


def error(model, x, y):
    return rmse(jdbn.predict(model, x), y)


_, X_TEST = draw(99)


@pytest.fixture(scope="module")
def trained():
    rng, x = draw(0)
    return fit(x, curve(x) + 0.2 * rng.normal(size=ROWS))[0]


def pulses(seed):
    rng, x = draw(seed)
    x[:, 3] = np.where(rng.random(ROWS) < 0.04, rng.uniform(100, 300, ROWS), 0.01 * x[:, 3])
    return x, x[:, 0] + np.sqrt(np.abs(x[:, 3])) + 0.1 * rng.normal(size=ROWS)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_regime_is_learnt_and_scored(seed):
    model, info = fit(*pulses(seed), seed=seed)
    found = error(model, *pulses(50))
    assert found < 0.2  # ignoring the pulses gives 2.8
    assert found / 3 < info.score < 3 * found


def test_a_lone_event_is_not_an_outlier():
    for seed in range(5):
        rng, x = draw(seed, 40)
        x[:, 3] *= 0.01
        x[7, 3] = 50
        model, _ = fit(x, x[:, 0] + x[:, 3] + 0.1 * rng.normal(size=40), seed=seed)
        assert jdbn.predict(model, x[7]) == pytest.approx(x[7, 0] + 50, rel=0.05)


def test_a_rare_class_far_on_both_sides_is_found():
    rng, x = draw(0)
    rare = np.arange(ROWS) % 30 == 0
    x[:, 2] += rare * rng.choice([-300, 300], ROWS)
    np.testing.assert_array_equal(jdbn.predict(fit(x, rare, DBN(classes=2))[0], x), rare)


def test_an_outlier_counts_in_the_score_but_not_in_the_fit():
    _, x = draw(0)
    y, named = curve(x), np.arange(ROWS) >= 500
    y[[3, 550]] = 1e3
    model, info = fit(x, y, validation=named)
    assert error(model, X_TEST, curve(X_TEST)) < 0.02
    assert info.score == pytest.approx(error(model, x[named], y[named]), rel=1e-4)


@pytest.mark.parametrize("size", [20, 1e6, 1e30])
def test_a_garbled_row_of_any_size_is_harmless(size):
    _, x = draw(0)
    y = curve(x)
    x[5], y[5] = -size, -size
    assert error(fit(x, y)[0], X_TEST, curve(X_TEST)) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_target_keeps_its_mean(seed):
    rng, x = draw(seed)
    for y in rng.lognormal(0.4 * x[:, 0], 1.2), rng.poisson(20, ROWS) * (rng.random(ROWS) < 0.03):
        assert jdbn.predict(fit(x, y, seed=seed)[0], x).mean() == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.05])
def test_a_sensor_that_drops_to_zero_harms_no_more_than_least_squares(chance):
    def readings(seed):
        rng, x = draw(seed)
        y = x[:, 0] + x[:, 3] + 0.2 * rng.normal(size=ROWS)
        x[:, 3] = (x[:, 3] + 500) * (np.arange(ROWS) % round(1 / chance) != 300 % round(1 / chance))
        return x, y

    (x, y), (x_test, y_test) = readings(0), readings(1)
    assert error(fit(x, y)[0], x_test, y_test) < rmse(
        LinearRegression().fit(x, y).predict(x_test), y_test
    )


def test_a_column_of_rounding_is_harmless_but_a_tiny_scale_is_read():
    rng, x = draw(0)
    tiny = np.array([1, 1e-20, 1, 1e-17])
    model, _ = fit(x * tiny, curve(x) + 0.05 * rng.normal(size=ROWS))
    assert error(model, X_TEST * [1, 1e-20, 1, 1], curve(X_TEST)) < 0.1


@pytest.mark.parametrize("far", [-1e30, 1e3])
def test_an_input_out_of_reach_is_read_as_the_edge(trained, far):
    edge = trained.box.high if far > 0 else trained.box.low
    found, expected = (jdbn.predict(trained, np.full(4, v)) for v in (far, edge))
    assert found == expected


def test_a_line_is_followed_well_outside_its_rows():
    _, x = draw(0)
    assert error(fit(x, x[:, 0])[0], 10 * X_TEST, 10 * X_TEST[:, 0]) < 0.1


@pytest.mark.parametrize(
    ("rows", "function"),
    [
        (50, lambda x: x[:, 0] ** 2),
        (60, lambda x: x[:, 0] * x[:, 1]),
        (250, lambda x: np.sin(6 * x[:, 0])),
    ],
)
def test_a_clean_curve_of_few_rows_is_learnt_in_every_seed(rows, function):
    two = np.array([1, 1, 0, 0])
    for seed in range(6):
        model, _ = fit(x := draw(seed, rows)[1] * two, function(x), seed=seed)
        assert error(model, X_TEST * two, function(X_TEST)) < 0.4 * function(X_TEST).std()


@pytest.mark.parametrize("rows", [15, 40, 150])
def test_a_noisy_line_of_few_rows_is_no_worse_than_ridge(rows):
    y_test = X_TEST[:, 0] + np.random.default_rng(0).normal(size=ROWS)
    for seed in range(8):
        rng, x = draw(seed, rows)
        y, ridge = x[:, 0] + rng.normal(size=rows), RidgeCV(np.logspace(-6, 5, 45))
        found = error(fit(x, y, seed=seed)[0], X_TEST, y_test)
        assert found < 1.1 * rmse(ridge.fit(x, y).predict(X_TEST), y_test)


def test_each_output_keeps_what_it_needs():
    rng, x = draw(0)
    noise = rng.normal(size=(ROWS, 2))
    y, truth = (0.05 * np.sin(3 * table[:, 3]) + table[:, 0] for table in (x, X_TEST))
    fits = [fit(x, np.c_[y, noise], seed=seed) for seed in range(5)]
    assert np.median([rmse(jdbn.predict(m, X_TEST)[:, 0], truth) for m, _ in fits]) < 0.005
    assert not any(info.linear for _, info in fits)
    # The gate lets a gain by chance pass now and then.
    assert sum(model.network.params[-1].w[:16, 1:].any(0).sum() for model, _ in fits) <= 1


@pytest.mark.parametrize("heavy", [1, 10])
def test_heavy_rows_do_not_flatten_the_fit(heavy):
    for seed in range(4):
        rng, x = draw(seed)
        weights = np.where(np.arange(ROWS) < heavy, 1e3, 1)
        model, _ = fit(x, curve(x) + 0.1 * rng.normal(size=ROWS), weights=weights, seed=seed)
        assert error(model, X_TEST, curve(X_TEST)) < 0.3


def test_repeated_rows_give_the_model_of_the_rows_once():
    rng, x = draw(0, 100)
    y = x[:, 0] + rng.normal(size=100)
    (once, info), (often, other) = fit(x, y), fit(np.tile(x, (6, 1)), np.tile(y, 6))
    np.testing.assert_allclose(jdbn.predict(often, X_TEST), jdbn.predict(once, X_TEST), atol=1e-5)
    assert other.score == pytest.approx(float(info.score), rel=1e-5)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_scale_of_y_only_scales_the_fit(scale):
    _, x = draw(0)
    model, info = fit(x, scale * curve(x))
    assert error(model, X_TEST, scale * curve(X_TEST)) < 0.02 * scale
    assert 0 < info.score < 0.03 * scale


@pytest.mark.parametrize("rows", [2, 12, 60])
def test_training_further_on_few_rows_keeps_what_was_learnt(trained, rows):
    before = error(trained, X_TEST, curve(X_TEST))
    for seed in range(6):
        rng, x = draw(10 + seed, rows)
        model, _ = fit(x, curve(x) + 0.2 * rng.normal(size=rows), init=trained, seed=seed)
        assert error(model, X_TEST, curve(X_TEST)) < 1.25 * before


def test_training_further_follows_a_system_that_has_changed(trained):
    rng, x = draw(1, 100)
    model, _ = fit(x, curve(x) + 1 + 0.2 * rng.normal(size=100), init=trained)
    assert error(model, X_TEST, curve(X_TEST) + 1) < 0.25


def test_init_needs_its_own_architecture_or_no_config():
    _, x = draw(0)
    own = {"hidden": (3,), "skip": False, "units": jdbn.rbm.Continuous()}
    start, _ = fit(x, curve(x), DBN(**own, pretrain=None, finetune=None))
    for name in own:
        with pytest.raises(ValueError, match=f"the config has {name}="):
            fit(x, curve(x), DBN(**own | {name: getattr(DBN(), name)}), init=start)
    shapes = jax.eval_shape(lambda: fit(x, curve(x), init=start)[0])
    assert shapes.network.params[-1].w.shape == (3, 1)


@pytest.mark.parametrize("config", [DBN(), jdbn.RBF(), jdbn.NARX(), jdbn.Ensemble()], ids=repr)
def test_a_derivative_through_fit_is_refused_clearly(config):
    _, x = draw(0, 50)
    with pytest.raises(ValueError, match="fit has no derivative"):
        jax.grad(lambda y: jdbn.fit(KEY, x, y, config)[1].score)(curve(x))


@pytest.mark.parametrize(
    ("config", "outputs", "message"),
    [
        (DBN(classes=100_000), 1, "classes=100,000"),
        (DBN(hidden=(100_000, 100_000)), 1, "A network of"),
        (DBN(), 20_000, "use Backprop"),
    ],
)
def test_work_past_the_limits_is_refused(config, outputs, message):
    with pytest.raises(ValueError, match=message):
        jdbn.fit(KEY, X_TEST[:50], np.zeros((50, outputs)), config)
