from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbn
from jdbn import CD, DBN
from jdbn.many.sweeps import checkpoint
from jdbn.many.sweeps.grouping import groups

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (120, 2))
Y = X[:, 0] * X[:, 1] + 0.05 * rng.normal(size=120)
KEY = jax.random.key(0)


@jdbn.pytree
class Level:
    value: jax.Array

    def predict(self, x):
        return jnp.full(len(x), self.value)


@jdbn.pytree
class Seen:
    ok: jax.Array
    score: jax.Array
    rows: jax.Array


@jdbn.pytree
class Mean:
    """A learner from outside the package. It tells which rows it was shown."""

    noise: float = 0.0

    def fit(self, key, data):
        model = Level(
            data.refit_weights @ data.y[:, 0] / data.refit_weights.sum()
            + self.noise * jax.random.normal(key)
        )
        return model, Seen(jnp.isfinite(model.value), data.score(model), data.refit_weights > 0)


@jdbn.pytree
class HostMean(Mean):
    host = True

    def fit(self, key, data):
        assert int(data.refit_weights.sum()) > 0  # fails on a tracer
        return super().fit(key, data)


def rmse(model, x, y):
    return np.sqrt(np.mean((jdbn.predict(model, x) - y) ** 2))


@pytest.fixture(scope="module")
def result():
    small = DBN(hidden=(1,), skip=False)
    wild = replace(small, hidden=(8,), pretrain=CD(epochs=2, learning_rate=1e6))
    configs = {"small": small, "a|b_<c>": replace(small, hidden=(8,)), "wild": wild, "mean": Mean()}
    return jdbn.sweep(KEY, X, Y, configs, seeds=3)


@pytest.mark.core
def test_every_member_is_scored_on_the_same_unseen_rows(result):
    (held,) = result.held_out
    assert held.sum() == 20
    np.testing.assert_array_equal(result.info("mean", 1).rows, ~held)
    for i in (0, 1, 3):
        errors = [rmse(result.model(i, j), X[held], Y[held]) for j in range(3)]
        np.testing.assert_allclose(result.scores[i], errors, rtol=1e-3)
    np.testing.assert_allclose(result.evaluate(X[held], Y[held]), result.scores, rtol=1e-3)


def test_a_failed_member_is_flagged_and_never_wins(result):
    assert result.ok.tolist() == [[True] * 3, [True] * 3, [False] * 3, [True] * 3]
    assert result.best_index() == (1, result.scores[1].argmin()), result
    assert jdbn.features(result.best(), X).shape == (120, 8)
    assert jdbn.features(result.model("small"), X).shape == (120, 1)
    with pytest.raises(jdbn.FitError):
        jdbn.sweep(KEY, X, Y, Mean(np.nan)).best()


def test_the_table_keeps_names_as_text(result):
    assert rf"| a\|b\_\<c\> | {np.median(result.scores[1]):.3g} |" in result.table()
    assert "| wild | inf | inf to inf | inf to inf | 3 of 3 |" in str(result)
    assert r"a\textbar{}b\_\textless{}c\textgreater{} & " in result.table(latex=True)


def test_a_member_is_an_ordinary_fit_with_its_seeds_key():
    result = jdbn.sweep(KEY, X, Y, [Mean(1.0), Mean(2.0), HostMean(1.0)], seeds=4)
    for i, config in enumerate(result.configs):
        model, _ = jdbn.fit(result.keys[2], X, Y, config, weights=~result.held_out[0])
        assert result.model(i, 2).value == pytest.approx(float(model.value), rel=1e-5)
    assert len(set(result.scores[0])) == 4


def test_folds_cover_each_used_row_once():
    weights = np.arange(120) >= 20
    result = jdbn.sweep(
        KEY, np.where(weights[:, None], X, np.nan), Y, Mean(), folds=4, weights=weights
    )
    np.testing.assert_array_equal(result.held_out.sum(0), weights)
    errors = [np.sqrt(np.mean((Y[h] - Y[weights & ~h].mean()) ** 2)) for h in result.held_out]
    np.testing.assert_allclose(result.fold_scores[0, 0], errors, rtol=1e-5)


def test_a_score_of_ones_own_on_rows_of_ones_own():
    def worst(model, x, y):
        return np.abs(jdbn.predict(model, x) - y).max()

    result = jdbn.sweep(KEY, X[:90], Y[:90], Mean(), validation=(X[90:], Y[90:]), score=worst)
    assert result.scores[0, 0] == pytest.approx(np.abs(Y[:90].mean() - Y[90:]).max())
    assert result.evaluate(X[:5], Y[:5])[0, 0] == pytest.approx(np.abs(Y[:90].mean() - Y[:5]).max())


def test_a_tiny_net_is_not_padded_to_a_huge_one():
    sizes = [(8,), (512, 512), (16, 8), (12, 12, 12), (400, 512)]
    configs = [DBN(hidden=hidden) for hidden in sizes] + [DBN(pretrain=None)]
    assert sorted(map(sorted, groups(configs))) == [[0, 2, 3], [1, 4], [5]]


def test_a_killed_sweep_resumes_and_refuses_another(tmp_path, monkeypatch):
    def run(y=Y, noise=2.0):
        return jdbn.sweep(
            KEY, X, y, [Mean(1.0), Mean(noise)], 5, chunk=2, checkpoint=tmp_path / "c"
        )

    written, write = [], checkpoint.Checkpoint.write

    def dying(self, name, chunk):
        write(self, name, chunk)
        written.extend(chunk[0])
        if len(written) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "write", dying)
    with pytest.raises(KeyboardInterrupt):
        run()
    resumed = run()
    assert written == list(range(10))
    np.testing.assert_array_equal(run().scores, resumed.scores)
    np.testing.assert_array_equal(resumed.scores, jdbn.sweep(KEY, X, Y, resumed.configs, 5).scores)
    for change in ({"y": Y + 1}, {"noise": 3.0}):
        with pytest.raises(ValueError, match="other data, configs"):
            run(**change)


def test_the_bar_shows_only_when_asked_or_on_a_terminal(capsys):
    jdbn.sweep(KEY, X, Y, Mean(), seeds=3)
    assert capsys.readouterr().err == ""
    jdbn.sweep(KEY, X, Y, Mean(), seeds=3, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"configs": []}, "empty"),
        ({"configs": ["dbn"]}, "fit"),
        ({"seeds": 0}, "seeds=0"),
        ({"stopping": True}, "stopping=True"),
        ({"stopping": (X, Y)}, "give a fraction"),
        ({"validation": 0.001}, "no rows to score on"),
        ({"folds": 500}, "folds=500"),
    ],
)
def test_bad_arguments_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        jdbn.sweep(KEY, X, Y, **{"configs": [Mean()]} | options)


@pytest.mark.parametrize("kind", [Mean, HostMean])
def test_an_ensemble_gives_the_mean_and_spread_of_its_members(kind):
    mask = np.arange(120) >= 100
    model, info = jdbn.fit(KEY, X, Y, jdbn.Ensemble(kind(0.5), members=200), validation=mask)
    values = np.ravel(jax.tree.leaves(model.members))
    assert values.std() == pytest.approx(0.5, rel=0.2)
    np.testing.assert_allclose(jdbn.predict(model, X), values.mean(), rtol=1e-4)
    np.testing.assert_allclose(jdbn.predict_std(model, X), values.std(), rtol=1e-4)
    assert info.score == pytest.approx(rmse(model, X[mask], Y[mask]), rel=1e-4)


def test_an_ensemble_is_the_same_under_jit_and_spares_named_rows():
    config, mask = jdbn.Ensemble(Mean(0.5), members=3), np.arange(120) >= 100
    eager, info = jdbn.fit(KEY, X, Y, config, validation=mask)
    compiled, _ = jax.jit(jdbn.fit)(KEY, X, Y, config, validation=mask)
    np.testing.assert_allclose(compiled.members.value, eager.members.value, rtol=1e-5)
    assert (info.members.rows == ~mask).all()


def test_a_host_learner_cannot_be_transformed():
    with pytest.raises(ValueError, match="runs on the host"):
        jax.jit(jdbn.fit)(KEY, X, Y, HostMean())


OFFSET = 0.0


@jdbn.pytree
class Shifted:
    def fit(self, key, data):
        model = Level(jnp.asarray(OFFSET))
        return model, Seen(jnp.array(True), data.score(model), data.refit_weights > 0)


@jdbn.pytree
class HostShifted(Shifted):
    host = True


@pytest.mark.parametrize("config", [Shifted(), HostShifted()])
def test_a_checkpoint_is_refused_once_the_code_has_changed(config, tmp_path, monkeypatch):
    def in_a_new_process():
        jax.clear_caches()
        return jdbn.sweep(KEY, X, Y, config, checkpoint=tmp_path).scores

    assert in_a_new_process() == in_a_new_process()
    monkeypatch.setitem(globals(), "OFFSET", 1.0)
    with pytest.raises(ValueError, match="code that fits them has changed"):
        in_a_new_process()
