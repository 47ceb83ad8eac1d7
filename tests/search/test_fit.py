"""The searches as learners. Most use a fine-tuner that compiles fast and tells what it saw."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdbn
from jdbn.search import PSO, Annealing, Greedy, RandomSearch
from jdbn.search.scoring import winner_of

KEY = jax.random.key(0)
X = np.random.default_rng(0).uniform(-2, 2, (120, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
NAMED = np.arange(120) % 4 == 0
TRACES = []


@jdbn.pytree
class Seen:
    ok: Any
    score: Any
    trained: Any
    stopped: Any


@jdbn.pytree
class Head:
    """Ridge for the output layer. It fails if the first layer has over `limit` units."""

    limit: float = 99.0

    def tune(self, key, network, data):
        TRACES.append(None)
        a = jnp.column_stack([network.layer_inputs(data.x)[-1], jnp.ones(len(data.x))])
        gram = (a.T * data.weights) @ a + 0.01 * jnp.eye(a.shape[1])
        w = jnp.linalg.solve(gram, (a.T * data.weights) @ data.y)
        network = network.with_head(jdbn.Layer(w[:-1], w[-1]))
        ok = network.masks[0].sum() <= self.limit
        return network, Seen(ok, data.error(network(data.x)), data.weights > 0, data.validation > 0)


NET = jdbn.DBN((4,), None, Head(), skip=False, gate=False, robust=False)
LIMITS = {"width": (1, 12), "depth": (1, 2), "budget": 12}
SEARCH = Annealing(NET, **LIMITS)


def rmse(model, rows):
    return np.sqrt(np.mean((jdbn.predict(model, X[rows]) - Y[rows]) ** 2))


@pytest.mark.core
def test_returns_an_ordinary_model_of_a_finalist(tmp_path):
    model, info = jdbn.fit(KEY, X, Y, SEARCH)
    assert info.hidden in sorted(info.candidates, key=info.candidates.get)[:4]
    assert len(info.candidates) == 12
    assert model.network.masks is None
    assert tuple(len(layer.b) for layer in model.network.params[:-1]) == info.hidden
    seen = info.final.finetune[0]
    assert (seen.trained ^ seen.stopped).all()  # the ranking rows have rejoined
    assert float(info.score) == pytest.approx(rmse(model, np.asarray(seen.stopped)), rel=1e-3)
    jdbn.save(tmp_path / "fit", (model, info))
    loaded, record = jdbn.load(tmp_path / "fit")
    np.testing.assert_array_equal(jdbn.predict(loaded, X), jdbn.predict(model, X))
    assert record.candidates == info.candidates


def test_on_noise_the_start_is_mostly_kept_and_is_then_the_learner_s_own_model():
    noise, kept = np.random.default_rng(1).normal(size=(8, 120)), 0
    start = replace(NET, hidden=(1,))
    for seed, y in enumerate(noise):
        key = jax.random.key(seed)
        model, info = jdbn.fit(
            key, X, y, Greedy(start, **LIMITS) if seed % 2 else replace(SEARCH, config=start)
        )
        assert (1,) in info.candidates
        if info.hidden == (1,):
            alone = jdbn.fit(key, X, y, jdbn.many.stacking.joined(start, NET))[0]
            np.testing.assert_allclose(jdbn.predict(model, X), jdbn.predict(alone, X), atol=1e-2)
            kept += 1
    assert kept >= 6


@pytest.mark.parametrize(
    ("errors", "winner"),
    [
        ([[1, 2, 3, 4], [0.9, 1.8, 2.8, 3.7], [0.5, 1, 1.5, 2]], 2),
        ([[1, 2, 3, 4], [1.5, 1, 3.5, 2]], 0),
        ([[1, 2, 3, 4], [0.5, 1, 1.5, np.inf]], 0),
        ([[1, np.inf, 3, 4], [5, 5, 5, 5]], 1),
        ([[0, 0, 0, 0], [0, 0, 0, 0]], 0),
    ],
)
def test_only_a_steady_lead_beats_the_start(errors, winner):
    assert winner_of(np.array(errors, float)) == winner


def test_no_generation_refit_search_or_rate_compiles_again(caplog):
    jdbn.fit(KEY, X, Y, replace(SEARCH, budget=1))
    before, limits = len(TRACES), LIMITS | {"budget": 60}
    with jax.log_compiles():
        for search in (
            PSO(NET, **limits, seeds=2),
            Greedy(replace(NET, finetune=Head(50.0)), **limits),
        ):
            jdbn.fit(jax.random.key(1), X, Y, search)
    assert len(TRACES) == before
    assert not [r for r in caplog.records if "Finished XLA compilation" in r.getMessage()]


def test_chunked_vmap_compiles_once_and_scores_as_threads_do(monkeypatch):
    search = RandomSearch(NET, **LIMITS | {"budget": 13}, batch=5)
    _, threaded = jdbn.fit(KEY, X, Y, search)
    monkeypatch.setattr(jdbn.parallel.runner, "_vectorised", lambda device=None: True)
    before = len(TRACES)
    _, mapped = jdbn.fit(KEY, X, Y, search)
    assert len(TRACES) - before <= 1
    assert mapped.candidates == pytest.approx(threaded.candidates, rel=1e-2)


def test_named_rows_rank_but_neither_train_nor_stop():
    model, info = jdbn.fit(KEY, X, Y, SEARCH, validation=NAMED)
    seen = info.final.finetune[0]
    np.testing.assert_array_equal(seen.trained | seen.stopped, ~NAMED)
    assert seen.stopped.sum() == 15
    assert info.candidates[info.hidden] == info.scores.min()
    assert info.scores.min() == pytest.approx(rmse(model, NAMED), rel=1e-3)


def test_scores_are_means_over_seeds():
    one, three = (
        jdbn.fit(KEY, X, Y, replace(SEARCH, budget=1, seeds=seeds), validation=NAMED)[1]
        for seeds in (1, 3)
    )
    assert three.score <= one.score
    assert three.scores[0] > max(three.score, (one.score + 2 * three.score) / 3)


def test_with_no_validation_it_still_ranks_on_unseen_rows_and_then_trains_on_all():
    model, info = jdbn.fit(KEY, X, Y, SEARCH, validation=False)
    assert info.final.finetune[0].trained.all()
    assert info.scores.min() != pytest.approx(rmse(model, slice(None)), rel=1e-3)


def test_rows_of_weight_zero_may_hold_anything():
    clean, dirty = (
        jdbn.fit(KEY, np.where(NAMED[:, None], fill, X), Y, SEARCH, weights=~NAMED)[1]
        for fill in (0, np.nan)
    )
    assert clean.candidates == dirty.candidates


def test_a_failed_network_never_wins():
    search = RandomSearch(replace(NET, finetune=Head(5.0)), **LIMITS)
    _, info = jdbn.fit(KEY, X, Y, search)
    np.testing.assert_array_equal(np.isinf(info.scores), info.structures[:, 0] > 5)
    assert np.isinf(info.scores).any()
    assert info.hidden[0] <= 5


def test_works_in_sweep_and_ensemble_where_failure_is_data():
    hopeless = replace(SEARCH, config=replace(NET, finetune=Head(0.0)))
    with pytest.raises(jdbn.FitError):
        jdbn.fit(KEY, X, Y, hopeless)
    result = jdbn.sweep(KEY, X, Y, [SEARCH, hopeless], seeds=2, validation=NAMED)
    assert result.ok.tolist() == [[True, True], [False, False]]
    assert result.scores[0, 1] == pytest.approx(rmse(result.model(0, 1), NAMED), rel=1e-3)
    assert len(result.info(0, 1).candidates) == 12
    assert np.isnan(jdbn.predict(result.model(1), X)).all()

    model, info = jdbn.fit(KEY, X, Y, jdbn.Ensemble(SEARCH, members=2))
    each = [jdbn.predict(member, X) for member in model.members]
    np.testing.assert_allclose(jdbn.predict(model, X), np.mean(each, 0), atol=1e-4)
    assert info.members[0].candidates != info.members[1].candidates


def test_classifies():
    labels = (np.hypot(*X.T) > 1.5).astype(int)
    search = Greedy(replace(NET, classes=2), **LIMITS)
    model, info = jdbn.fit(KEY, X, labels, search, validation=NAMED)
    assert float(info.score) == pytest.approx(np.mean((jdbn.predict(model, X) != labels)[NAMED]))
    assert np.mean(jdbn.predict(model, X) != labels) < 0.6 * min(np.bincount(labels)) / len(X)


def test_inside_narx_rows_are_held_out_in_blocks_of_time():
    y = [0.3]
    for _ in range(299):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    model, info = jdbn.fit(KEY, None, y, jdbn.NARX(SEARCH, y_lags=1))
    assert np.nanstd(jdbn.series.one_step(model, None, y) - np.array(y)) < 0.2 * np.std(y)
    stopped = np.asarray(info.inner.final.finetune[0].stopped)
    assert 0 < np.count_nonzero(np.diff(stopped)) <= 12 < stopped.sum()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: jax.jit(jdbn.fit)(KEY, X, Y, SEARCH), "runs on the host"),
        (lambda: jdbn.fit(KEY, X, None, SEARCH), "needs targets"),
        (lambda: jdbn.fit(KEY, X[:4], Y[:4], SEARCH), "too few"),
        (lambda: jdbn.fit(KEY, X, Y, replace(SEARCH, width=(1, 10**6))), "lower width"),
        (lambda: jdbn.fit(KEY, X, Y, replace(SEARCH, depth=(1, 1000))), "limit is 32"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_lm_on_a_large_network_is_refused_before_any_fit():
    x, labels = np.random.default_rng(0).normal(size=(30, 784)), np.arange(30) % 10
    config = jdbn.DBN(finetune=jdbn.LM(), classes=10, skip=False)
    with pytest.raises(ValueError, match=r"LM on 397,510 weights.*use PLSR"):
        jdbn.fit(KEY, x, labels, Greedy(config, width=(100, 500), depth=1))
