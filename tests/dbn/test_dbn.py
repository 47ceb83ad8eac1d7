"""The default DBN on awkward data. Most cases share one shape, and so one compilation."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jdbn

KEY = jax.random.key(0)


def truth(x):
    return np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2


def table(seed=0, noise=0.05, rows=300):
    """Three inputs that matter, and a fourth of zeros for a test to fill."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 4)) * [1, 1, 1, 0]
    return x, truth(x) + noise * rng.normal(size=rows)


X, Y = table()
X_TEST, Y_TEST = table(1)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def error(x, y, x_test=X_TEST, y_test=Y_TEST, seeds=5):
    models = [jdbn.fit(jax.random.key(seed), x, y)[0] for seed in range(seeds)]
    return np.median([rmse(jdbn.predict(model, x_test), y_test) for model in models])


def with_last(x, column):
    return np.column_stack([x[:, :-1], np.broadcast_to(column, len(x))])


@pytest.fixture(scope="module")
def clean():
    return error(X, Y)


@pytest.fixture(scope="module")
def model():
    return jdbn.fit(KEY, X, Y)[0]


def test_the_default_reaches_the_noise(clean):
    assert clean < 0.07


def test_the_plant_is_modelled_closely():
    assert error(*jdbn.datasets.plant()) < 1e-3


def test_predictions_are_in_the_units_of_y():
    x = np.linspace(-3, 3, 200)
    model, info = jdbn.fit(KEY, x, 500 + 40 * np.sin(x))
    new = np.linspace(-3, 3, 77)
    assert r2_score(500 + 40 * np.sin(new), jdbn.predict(model, new)) > 0.999
    assert info.validation_error.min() == pytest.approx(float(info.score), rel=1e-2)


@pytest.mark.slow
def test_a_clean_sine_of_40_points_is_not_left_linear():
    x, new = np.linspace(-3, 3, 40), np.linspace(-3, 3, 200)
    for seed in range(20):
        model, _ = jdbn.fit(jax.random.key(seed), x, np.sin(x))
        assert r2_score(np.sin(new), jdbn.predict(model, new)) > 0.99


@given(st.lists(st.sampled_from([1e-3, 1, 1e3]), min_size=4, max_size=4), st.integers(-150, 150))
@pytest.mark.slow
def test_column_scales_and_offsets_do_not_matter(clean, scales, offset):
    assert error((X + offset) * scales, Y, (X_TEST + offset) * scales, seeds=3) < 1.2 * clean


def test_an_offset_that_float32_cannot_hold_names_its_column():
    with pytest.raises(ValueError, match=r"column 3.*subtract"):
        jdbn.fit(KEY, with_last(X, 1.7e9 + np.arange(300)), Y)


def test_a_repeated_column_does_no_harm(clean):
    assert error(with_last(X, X[:, 0]), Y, with_last(X_TEST, X_TEST[:, 0])) < 1.1 * clean


@pytest.mark.parametrize("level", [0.0, 0.1, 1e9])
def test_a_column_constant_in_training_is_ignored_when_it_moves(level):
    model, _ = jdbn.fit(KEY, with_last(X, level), Y)
    still, moved = (jdbn.predict(model, with_last(X_TEST, v)) for v in (level, level + 1e4))
    np.testing.assert_array_equal(still, moved)


def test_a_level_seen_once_stays_tame(model):
    for seed in range(5):
        rare, _ = jdbn.fit(jax.random.key(seed), with_last(X, np.arange(300) == 7), Y)
        assert rmse(jdbn.predict(rare, with_last(X_TEST, 1)), Y_TEST) < 0.5 * Y.std()


def test_a_constant_target_is_predicted_exactly():
    model, info = jdbn.fit(KEY, X, np.full(300, 4.25))
    np.testing.assert_array_equal(jdbn.predict(model, X_TEST), 4.25)
    assert info.score == 0


@pytest.mark.parametrize("row", [3, 4, 5])
def test_one_wild_value_does_not_spoil_the_fit(clean, row):
    x, y = X.copy(), Y.copy()
    x[row, 1], y[row] = 1e4, 100
    assert error(x, Y) < 1.2 * clean
    assert error(X, y) < 1.2 * clean


def test_one_wild_value_does_not_spoil_a_linear_fit():
    line, noise = np.array([1.0, -2, 0.5, 0]), Y - truth(X)
    x, y = X.copy(), X @ line + noise
    x[3, 1], y[9] = 1e4, 100
    assert error(x, y, X_TEST, X_TEST @ line) < 0.02


def test_pure_noise_gives_the_linear_model():
    rng = np.random.default_rng(2)
    for seed in range(10):
        x, y, y_test = rng.normal(size=(300, 4)), rng.normal(size=300), rng.normal(size=300)
        model, info = jdbn.fit(jax.random.key(seed), x, y)
        assert rmse(jdbn.predict(model, x[::-1]), y_test) < 1.05 * rmse(y.mean(), y_test)
        assert info.linear


def ridge_error(x, y, x_test, y_test):
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 5, 45)))
    return rmse(ridge.fit(x, y).predict(x_test), y_test)


@pytest.mark.slow
def test_a_small_noisy_table_matches_ridge():
    x, y = load_diabetes(return_X_y=True)
    split = x[:300], y[:300], x[300:], y[300:]
    assert error(*split) < 1.05 * ridge_error(*split)


@pytest.mark.slow
def test_wide_spectra_match_ridge(data_file):
    rows = pd.read_csv(data_file("reference/gasoline.csv")).to_numpy()
    split = rows[:50, 1:], rows[:50, 0], rows[50:, 1:], rows[50:, 0]
    assert error(*split) < 1.05 * ridge_error(*split)


@pytest.mark.parametrize("rows", [1, 3, 7])
def test_every_row_of_a_tiny_table_counts(rows):
    weights = np.arange(300) < rows
    base = jdbn.predict(jdbn.fit(KEY, X, Y, weights=weights)[0], X_TEST)
    for row in range(rows):
        y = Y + 0.5 * (np.arange(300) == row)
        assert rmse(jdbn.predict(jdbn.fit(KEY, X, y, weights=weights)[0], X_TEST), base) > 1e-4


def test_rows_with_no_weight_may_hold_anything():
    weights = np.arange(300) % 3 > 0
    x, y = np.where(weights[:, None], X, np.nan), np.where(weights, Y, np.inf)
    first, second = (jdbn.fit(KEY, *data, weights=weights)[0] for data in [(X, Y), (x, y)])
    np.testing.assert_array_equal(jdbn.predict(first, X_TEST), jdbn.predict(second, X_TEST))


def test_weights_pull_the_fit_to_the_weighted_mean():
    x, high = np.tile(X[:150], (2, 1)), np.arange(300) < 150
    model, _ = jdbn.fit(KEY, x, high * 1.0, weights=np.where(high, 3e6, 1e6))
    assert jdbn.predict(model, X_TEST).mean() == pytest.approx(0.75, abs=0.03)


def test_named_validation_rows_are_scored_and_never_trained_on():
    mask = np.arange(300) >= 240
    model, info = jdbn.fit(KEY, X, Y, validation=mask)
    assert info.score == pytest.approx(rmse(jdbn.predict(model, X[mask]), Y[mask]), rel=1e-3)
    pair, _ = jdbn.fit(KEY, X[:240], Y[:240], validation=(X[mask], Y[mask]))
    np.testing.assert_array_equal(jdbn.predict(pair, X_TEST), jdbn.predict(model, X_TEST))
    _, other = jdbn.fit(KEY, X + mask[:, None], Y - mask, validation=mask)
    np.testing.assert_array_equal(other.train_error[:10], info.train_error[:10])


def test_without_validation_the_score_is_the_training_error():
    model, info = jdbn.fit(KEY, X, Y, validation=False)
    assert info.score == pytest.approx(rmse(jdbn.predict(model, X), Y), rel=1e-3)


def test_containers_and_dtypes_give_the_same_model():
    x, y = np.round(X * 8), np.round(Y * 8)
    expected = jdbn.predict(jdbn.fit(KEY, x, y)[0], x)
    for form in [(x.tolist(), y.tolist()), (x.astype(int), pd.Series(y, dtype="Int64"))]:
        np.testing.assert_array_equal(jdbn.predict(jdbn.fit(KEY, *form)[0], form[0]), expected)
    flags, _ = jdbn.fit(jax.random.PRNGKey(0).copy(), X > 0, (X[:, 0] > 0) ^ (X[:, 1] > 0))
    assert rmse(jdbn.predict(flags, X > 0), (X[:, 0] > 0) ^ (X[:, 1] > 0)) < 0.01


def test_a_data_frame_is_matched_by_column_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model, _ = jdbn.fit(KEY, frame, pd.DataFrame({"y": Y}))
    expected = jdbn.predict(model, X)
    assert expected.shape == (300, 1)
    np.testing.assert_array_equal(jdbn.predict(model, frame[list("dcab")]), expected)
    with pytest.raises(ValueError, match="'e'"):
        jdbn.predict(model, frame.rename(columns={"a": "e"}))


def test_several_outputs_keep_their_own_units():
    def targets(x):
        return np.column_stack([1e3 * truth(x), 1e-3 * np.cos(x[:, 0]), np.full(len(x), 7.0)])

    predicted = jdbn.predict(jdbn.fit(KEY, X, targets(X))[0], X_TEST)
    assert min(r2_score(targets(X_TEST)[:, :2], predicted[:, :2], multioutput="raw_values")) > 0.999
    np.testing.assert_array_equal(predicted[:, 2], 7)


def test_pretraining_uses_unlabelled_rows_and_can_be_called_apart():
    only = jdbn.DBN(finetune=None)
    extra = table(3, rows=1000)[0]
    start, info = jdbn.fit(KEY, X[:50], None, only, unlabelled=extra)
    assert [len(layer.error) for layer in info.pretrain] == [only.pretrain.epochs] * 2
    extra[-1, :3] *= 0.99
    moved, _ = jdbn.fit(KEY, X[:50], None, only, unlabelled=extra)
    assert not np.array_equal(jdbn.features(start, X), jdbn.features(moved, X))
    assert jdbn.features(start, X).std(0).min() > 0.02

    model, info = jdbn.fit(KEY, X, Y, init=start)
    assert info.pretrain == ()
    np.testing.assert_array_equal(model.inputs.centre, start.inputs.centre)
    assert rmse(jdbn.predict(model, X_TEST), Y_TEST) < 0.08


def test_init_goes_on_from_where_a_model_stood():
    y, mask = truth(X), np.arange(300) >= 240
    model, first = jdbn.fit(KEY, X, y, validation=mask)
    _, second = jdbn.fit(KEY, X, y, validation=mask, init=model)
    assert second.train_error[0] < 0.1 * first.train_error[0]
    assert second.score <= first.score * 1.001
    with pytest.raises(ValueError, match="hidden"):
        jdbn.fit(KEY, X, y, jdbn.DBN(hidden=(3,)), init=model)


def test_predict_is_differentiable_in_inputs_and_params(model):
    point = np.array([0.3, 0.5, -1.0, 0.0])
    slope = jax.grad(jdbn.predict, 1)(model, point)
    np.testing.assert_allclose(slope, [np.cos(0.3), -0.5, 0.25, 0], atol=0.08)
    gradient = jax.grad(lambda m: jdbn.predict(m, X).mean())(model)
    assert gradient.network.params[-1].b[0] == pytest.approx(
        float(model.targets.scale[0]), rel=1e-4
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_features_are_the_sigmoid_layers(model):
    first, second = model.network.params[:2]
    lower = jdbn.features(model, X, layer=0)
    z = np.asarray(model.inputs.apply(X))
    np.testing.assert_allclose(lower, jax.nn.sigmoid(first(3 * np.arcsinh(z / 3))), atol=1e-5)
    np.testing.assert_allclose(jdbn.features(model, X), jax.nn.sigmoid(second(lower)), atol=1e-5)


@pytest.mark.slow
def test_digits_with_nothing_but_the_classes_set():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    train, test = order[:1300], order[1300:]
    model, _ = jdbn.fit(KEY, x[train], y[train], jdbn.DBN(classes=10))
    logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[train], y[train])
    assert np.mean(jdbn.predict(model, x[test]) == y[test]) > 0.955
    ours, theirs = np.asarray(jdbn.predict_proba(model, x[test])), logistic.predict_proba(x[test])
    assert log_loss(y[test], ours) < 1.2 * log_loss(y[test], theirs)


def broken(row, column, value):
    x = X.copy()
    x[row, column] = value
    return x


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((broken(5, 2, np.nan), Y), {}, "NaN in row 5, column 2"),
        ((broken(5, 2, 1e60), Y), {}, "too much for float32"),
        ((X, Y[:-1]), {}, "lengths must match"),
        ((X[:0], Y[:0]), {}, "no rows"),
        ((X[..., None], Y), {}, "shape"),
        ((pd.DataFrame({"a": Y, "town": "Oslo"}), Y), {}, "'town' is not numeric"),
        ((X, None), {}, "finetune=None"),
        ((X, np.arange(300) % 4, jdbn.DBN(classes=3)), {}, "label 3 in row 3"),
        ((X, Y, jdbn.DBN), {}, r"DBN\(\)"),
        ((X, Y), {"weights": -np.ones(300)}, "negative"),
        ((X, Y), {"validation": 1.5}, "validation=1.5"),
        ((X, Y), {"validation": np.ones(300, bool)}, "every row"),
        ((X, Y), {"validation": (X[:, :2], Y)}, "2 columns"),
        ((X, Y), {"unlabelled": X[:, :2]}, "unlabelled has 2 columns"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        jdbn.fit(KEY, *arguments, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jdbn.DBN(hidden=(0, 8)), "at least 1"),
        (lambda: jdbn.DBN(hidden=()), "one or more"),
        (lambda: jdbn.DBN(finetune="plsr"), "tune"),
        (lambda: jdbn.DBN(classes=1), "classes=1"),
        (lambda: jdbn.PLSR(penalty=-1.0), "penalty"),
        (lambda: jdbn.fit(0, X, Y), "key"),
    ],
)
def test_bad_configs_name_the_field(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_predict_checks_its_input(model):
    with pytest.raises(ValueError, match="3 columns, but the model takes 4"):
        jdbn.predict(model, X[:, :3])
    with pytest.raises(ValueError, match="NaN in row 1"):
        jdbn.predict(model, broken(1, 0, np.nan))
    with pytest.raises(ValueError, match="classes="):
        jdbn.predict_proba(model, X)


def test_a_failed_fit_raises():
    with pytest.raises(jdbn.FitError, match="learning rates"):
        jdbn.fit(KEY, X, Y, jdbn.DBN(pretrain=jdbn.CD(epochs=2, learning_rate=1e6)))


@pytest.mark.slow
def test_a_deep_network_does_not_stall_at_the_linear_model():
    x, y = make_friedman1(400, 6, noise=0.3, random_state=0)
    keys = jax.random.split(jax.random.key(0), 8)
    scores = [jdbn.fit(key, x, y, jdbn.DBN(hidden=(8,) * 5))[1].score for key in keys]
    line = np.c_[x, np.ones(400)]
    assert np.max(scores) < 0.5 * np.std(y - line @ np.linalg.lstsq(line, y)[0])
    assert np.median(scores) < 0.5
