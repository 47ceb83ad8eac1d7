"""A sweep's labels, tables, times and paired tests."""

import itertools
import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jdbn
from jdbn import CD, DBN
from jdbn.many.sweeps.grouping import is_padded
from jdbn.many.sweeps.labels import labels
from jdbn.many.sweeps.paired import paired_test
from jdbn.parallel import runner

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(60, 2)), rng.normal(size=60)
KEY = jax.random.key(0)


@jdbn.pytree
class Level(jdbn.Model):
    value: jax.Array
    rows: jax.Array

    def predict(self, x):
        return jnp.full(len(x), self.value)


@jdbn.pytree
class Mean(jdbn.Learner):
    """The mean of the training rows, which it counts, plus a bias and some noise."""

    bias: float = 0.0
    pads_rows = True

    def fit(self, key, data):
        mean = data.weights @ data.y[:, 0] / data.weights.sum()
        model = Level(mean + self.bias + 0.1 * jax.random.normal(key), (data.weights > 0).sum())
        return model, jdbn.Info(jnp.isfinite(model.value), data.score(model))


@jdbn.pytree
class HostMean(Mean):
    execution = jdbn.Execution.HOST


CONFIGS = {"plain": Mean(), "biased": Mean(1.0), "lost": Mean(np.nan)}


def mae(model, x, y):
    return np.abs(np.asarray(model.value) - y).mean()


def cells(table):
    return [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("|")]


@pytest.fixture(scope="module")
def result():
    return jdbn.sweep(KEY, X, Y, CONFIGS, seeds=3, folds=4)


@pytest.fixture
def clock(monkeypatch):
    """The runner's clock, on which every call takes six seconds."""
    ticks = itertools.count(step=6)
    fake = SimpleNamespace(perf_counter=lambda: next(ticks), monotonic=lambda: 0)
    monkeypatch.setattr(runner, "time", fake)


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([DBN(hidden=(8,))], ["DBN(hidden=(8,))"]),
        ([DBN(), jdbn.RBF(4)], ["DBN()", repr(jdbn.RBF(4))]),
        (
            [DBN(skip=False), DBN(skip=False, hidden=(8,))],
            ["DBN(hidden=(16, 16), skip=False)", "DBN(hidden=(8,), skip=False)"],
        ),
        (
            [DBN(pretrain=CD(epochs=2)), DBN(pretrain=CD(epochs=10)), DBN(pretrain=None)],
            ["DBN(pretrain=CD(epochs=2))", "DBN(pretrain=CD(epochs=10))", "DBN(pretrain=None)"],
        ),
        (
            [jdbn.Ensemble(DBN()), DBN(gate=False)],
            ["Ensemble(config=DBN(gate=True))", "DBN(gate=False)"],
        ),
        ([Mean(np.float32(1 / 3)), Mean()], ["Mean(bias=0.3333)", "Mean(bias=0.0)"]),
        (
            [Mean(np.float32(1)), Mean(np.float32(1.00001))],
            ["Mean(bias=1.0)", "Mean(bias=1.00001)"],
        ),
        ([Mean(np.ones(2)), Mean(np.zeros(2))], ["Mean(bias=[1, 1])", "Mean(bias=[0, 0])"]),
    ],
)
def test_labels_show_what_differs(configs, expected):
    assert labels(configs) == expected


def test_labels_tell_long_arrays_and_schedules_apart():
    rates = [optax.linear_schedule(start, 0, 10) for start in (0.1, 0.2)]
    configs = [Mean(np.ones(99)), Mean(np.zeros(99))]
    assert len(set(labels([*configs, *(DBN(pretrain=CD(learning_rate=r)) for r in rates)]))) == 4


@given(st.lists(st.tuples(*[st.sampled_from([2, 10, 30])] * 3, st.booleans()), unique=True))
def test_different_configs_get_different_labels(settings):
    def config(width, epochs, sweeps, wrapped):
        inner = DBN((width,), CD(epochs=epochs), (jdbn.PLSR(sweeps=sweeps), jdbn.LM()))
        return jdbn.NARX(inner) if wrapped else inner

    names = labels([config(*each) for each in settings])
    assert len(set(names)) == len(settings)
    for position, name in enumerate(["epochs", "sweeps"], 1):
        if len({each[position] for each in settings}) > 1:
            assert all(f"{name}={s[position]}" in n for s, n in zip(settings, names, strict=True))


@given(st.integers(0, 2**32 - 1), st.integers(2, 30), st.floats(0, 2))
def test_paired_tests_match_scipy(seed, count, shift):
    scores = np.random.default_rng(seed).normal(size=(3, count)) + np.array([[0], [shift], [0]])
    plain = stats.ttest_rel(scores[1:], scores[:1], axis=1)
    over_seeds = paired_test(scores[:, :, None], 0)
    assert_allclose(over_seeds.p[1:], plain.pvalue, rtol=5e-3)
    low, high = np.sort(plain.pvalue)
    assert_allclose(
        np.sort(over_seeds.p_holm[1:]), np.minimum([2 * low, max(2 * low, high)], 1), 5e-3
    )
    corrected = 2 * stats.t.sf(abs(plain.statistic) / np.sqrt(1 + count / (count - 1)), count - 1)
    assert_allclose(paired_test(scores[:, None], 0).p[1:], corrected, rtol=5e-3)
    repeated = np.repeat(scores[:, None], 7, 1)  # seeds that change nothing are no evidence
    assert_allclose(paired_test(repeated, 0).p[1:], corrected, rtol=5e-3)


@pytest.mark.parametrize("shared_by", [(3, 1), (1, 5), (3, 5)])
def test_equal_configs_are_seldom_called_different(shared_by):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, *shared_by)) + 0.1 * rng.normal(size=(4000, 3, 5))
    scores[0] = 0
    assert np.mean(paired_test(scores, 0).p < 0.05) < 0.06


def test_the_table_counts_the_fits_that_kept_the_linear_model(result):
    assert "linear" not in result.table()
    noise = jdbn.sweep(KEY, X, Y, [jdbn.Linear(), DBN((2,), None, jdbn.LM(3))], seeds=2)
    assert noise.table().endswith("kept the linear model, by row: 0, 2 of 2.")


def test_a_difference_that_never_varies_is_not_tested():
    test = paired_test(np.broadcast_to(np.array([0.1, 0.1, 0.3])[:, None, None], (3, 7, 1)), 0)
    assert_array_equal(test.p, [1, 1, np.nan])


def test_a_table_of_several_metrics_with_tests(result):
    table = result.table({"RMSE": None, "MAE": mae}, summary="mean", baseline="plain")
    head, _, plain, biased, lost = cells(table)
    assert head[:5] == ["Config", "RMSE", "RMSE difference", "RMSE p", "MAE"]
    errors = np.array(
        [
            [mae(result.model(1, seed, k), X[held], Y[held]) for seed in range(3)]
            for k, held in enumerate(result.held_out)
        ]
    )
    assert biased[4] == f"{errors.mean():.3g} ± {errors.std(ddof=1):.2g}"
    test = result.compare("plain")
    assert_allclose(test.difference[1], np.mean(result.scores[1] - result.scores[0]))
    assert_array_equal(result.compare(0, result.scores).p, test.p)
    assert biased[2:4] == [f"{test.difference[1]:+.3g}", f"{test.p_holm[1]:.2g}"]
    assert plain[2:4] == ["baseline", ""]
    assert lost == ["lost", *["inf", "n/a", "n/a"] * 2, "3 of 3"]
    assert "Nadeau" in table
    assert "3 seeds and 4 folds" in table


def test_scores_on_test_rows_are_tested_over_seeds_alone(result):
    scores = result.evaluate(X[:9], Y[:9], mae)
    folds = [mae(result.model(1, 2, k), X[:9], Y[:9]) for k in range(4)]
    assert_allclose(scores[1, 2], np.mean(folds))
    assert_allclose(result.compare(0, scores).p[1], stats.ttest_rel(*scores[:2]).pvalue, rtol=1e-3)
    table = result.table({"MAE": scores}, baseline=0, digits=5)
    assert cells(table)[2][1].startswith(f"{np.median(scores[0]):.5g} (")
    assert "seeds alone" in table


def test_a_metrics_name_stays_text_in_headings_and_notes(result):
    metrics = {"a|<b>\n\\c 5%": None}
    table = result.table(metrics, summary="mean", baseline=0)
    assert table.count(r"a\|\<b\> \\c 5%") == 5
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()[:5]}) == 1
    latex = result.table(metrics, summary="mean", baseline=0, latex=True)
    assert latex.count(r"a\textbar{}\textless{}b\textgreater{} \textbackslash{}c 5\%") == 5
    assert latex.isascii()
    assert latex.splitlines()[2] == r"\begin{tabular}{lrrrr}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"summary": "sd"}, "summary='sd'"),
        ({"scores": {}}, "at least one metric"),
        ({"scores": "mae"}, "or a function"),
        ({"scores": np.ones(3)}, r"give \(3, 3\)"),
        ({"scores": lambda model, x, y: y}, "one number"),
        ({"baseline": "other"}, "no config is named"),
        ({"baseline": 3}, "position below 3"),
        ({"baseline": True}, "give a name"),
        ({"digits": 0}, "digits=0"),
    ],
)
def test_bad_table_arguments_name_the_cause(result, options, message):
    with pytest.raises(ValueError, match=message):
        result.table(**options)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"folds": 4}, 38),
        ({"folds": 4, "validation": False}, 45),
        ({"folds": 4, "validation": False, "stopping": 0.2}, 36),
        ({"folds": 4, "stopping": False}, 45),
        ({"validation": np.arange(60) < 10, "stopping": False}, 50),
    ],
)
def test_the_rows_that_a_member_trains_on(options, rows):
    assert jdbn.sweep(KEY, X, Y, Mean(), **options).model(0).rows == rows


def test_with_no_validation_members_are_plain_fits_and_are_not_ranked():
    result = jdbn.sweep(KEY, X, Y, [Mean(), Mean(1.0)], seeds=2, validation=False)
    model, info = jdbn.fit(result.keys[1], X, Y, Mean(1.0), validation=False)
    assert_allclose(result.model(1, 1).value, model.value, rtol=1e-6)
    assert_allclose(result.scores[1, 1], info.score, rtol=1e-6)
    assert result.names == ["Mean(bias=0.0)", "Mean(bias=1.0)"]
    assert not result.held_out.any()
    assert "training rows" in str(result)
    assert "training rows give MAE" in result.table({"MAE": mae})
    assert "held out" not in result.table(result.evaluate(X[:9], Y[:9], mae), baseline=0)
    for call in result.best, lambda: result.compare(0), lambda: result.table(mae, baseline=0):
        with pytest.raises(ValueError, match="needs held-out rows"):
            call()


def test_one_fit_has_no_sd_and_no_test():
    result = jdbn.sweep(KEY, X, Y, CONFIGS)
    assert cells(result.table(summary="mean"))[2][1] == f"{result.scores[0, 0]:.3g}"
    with pytest.raises(ValueError, match="two seeds or folds"):
        result.compare(0)


def test_times_survive_a_checkpoint(cpu, clock, tmp_path):
    def run(**options):
        configs = [Mean(), Mean(1.0), HostMean()]
        return jdbn.sweep(KEY, X, Y, configs, 2, workers=1, chunk=3, checkpoint=tmp_path, **options)

    for result in run(), run():
        assert_array_equal(result.seconds, np.full((3, 2, 1), 6))
        assert [row[-2] for row in cells(result.table(time=True))[2:]] == ["6", "6", "6 ‡"]
    with pytest.raises(ValueError, match="other data, configs"):
        run(stopping=False)


@pytest.mark.parametrize(("separate", "cell"), [(False, "1.5 †"), (True, "3")])
def test_a_batch_shares_its_time(clock, monkeypatch, separate, cell):
    monkeypatch.setattr(runner, "_vectorised", lambda device=None: True)
    result = jdbn.sweep(KEY, X, Y, [Mean(), Mean(1.0)], 2, chunk=4, separate=separate)
    table = result.table(time=True)
    assert [row[-2] for row in cells(table)[2:]] == [cell, cell]
    assert ("separate=True" in table) != separate


def test_a_padded_config_is_flagged():
    assert is_padded([DBN(hidden=(8,)), DBN(hidden=(16, 8))]).all()
    assert not is_padded([DBN(pretrain=CD(learning_rate=rate)) for rate in (0.1, 0.2)]).any()
