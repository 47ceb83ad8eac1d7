"""Plug-ins written from docs/extending.md with public names alone, against NumPy."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jdbn
from jdbn import series

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (120, 2))
Y = np.exp(X[:, 0] ** 3 - X[:, 1] + 0.05 * rng.normal(size=120))
HELD = np.arange(120) >= 90


def rmse(predicted, y):
    return np.sqrt(np.mean((np.asarray(predicted) - y) ** 2))


def member(batch, index):
    return jax.tree.map(lambda leaf: leaf[index], batch)


def reloaded(model, folder):
    jdbn.save(folder / "model.npz", model)
    return jdbn.load(folder / "model.npz")


def powers(x, degree):
    return jnp.hstack([jnp.ones_like(x[:, :1]), *(x**power for power in range(1, degree + 1))])


@jdbn.pytree
class Curve(jdbn.Model):
    w: jax.Array
    degree: int = jdbn.static()

    def predict(self, x):
        return powers(x, self.degree) @ self.w


@jdbn.pytree
class Polynomial(jdbn.Learner):
    """Ridge on the powers of each input. Its one width is the degree."""

    degree: int = jdbn.static(3)
    penalty: float = 0.01

    max_depth = 1

    @property
    def hidden(self):
        return (self.degree,)

    def with_hidden(self, hidden):
        return replace(self, degree=hidden[0])

    def fit(self, key, data):
        design = powers(data.x, self.degree)
        weighted = design.T * data.weights
        gram = weighted @ design + self.penalty * jnp.eye(design.shape[1])
        model = Curve(jnp.linalg.solve(gram, weighted @ data.y), self.degree)
        return model, jdbn.Info(data.ok, data.score(model))


@jdbn.pytree
class OfProducts(jdbn.WrapperModel):
    model: jdbn.Model

    def transform(self, x):
        return jnp.hstack([x, x.prod(1, keepdims=True)])


@jdbn.pytree
class Products(jdbn.Wrapper):
    """Adds the product of the inputs as a column."""

    config: jdbn.Learner

    def fit(self, key, data):
        model, info = jdbn.run(key, self.config, data.map_inputs(OfProducts(None).transform))
        return OfProducts(model), info


@jdbn.pytree
class Exponential(jdbn.Model):
    model: jdbn.Model

    def predict(self, x):
        return jnp.exp(self.model.predict_table(x))


@jdbn.pytree
class OfLogs(jdbn.Wrapper):
    """Fits the logarithm of y. That is infinite in the rows with no weight, which hold zeros."""

    config: jdbn.Learner

    def fit(self, key, data):
        inner, info = jdbn.run(key, self.config, replace(data, y=jnp.log(data.y)))
        model = Exponential(inner)
        return model, jdbn.Info(info.ok, data.score(model))


def ridge(x, y, rows, degree=3, penalty=0.01):
    """NumPy's predictions for every row, from a `Polynomial` of the chosen rows."""
    design = np.hstack([np.ones((len(x), 1)), *(x**power for power in range(1, degree + 1))])
    gram = design[rows].T @ design[rows] + penalty * np.eye(design.shape[1])
    return design @ np.linalg.solve(gram, design[rows].T @ y[rows])


WITH_PRODUCT = np.column_stack([X, X.prod(1)])
CASES = {
    "learner": (Polynomial(), lambda rows, **given: ridge(X, Y, rows, **given)),
    "input wrapper": (
        Products(Polynomial()),
        lambda rows, **given: ridge(WITH_PRODUCT, Y, rows, **given),
    ),
    "target wrapper": (
        OfLogs(Polynomial()),
        lambda rows, **given: np.exp(ridge(X, np.log(Y), rows, **given)),
    ),
}
PENALTIES = 0.01, 10.0


def penalised(config):
    return [jdbn.with_settings(config, {"penalty": penalty}) for penalty in PENALTIES]


@pytest.mark.parametrize("case", CASES)
def test_under_vmap_and_saved(case, tmp_path):
    config, truth = CASES[case]
    fit = jax.vmap(lambda one: jdbn.fit(KEY, X, Y, one, validation=HELD))
    models, infos = fit(jdbn.stack(penalised(config)))
    predicted = jax.vmap(jdbn.predict, (0, None))(reloaded(models, tmp_path), X)
    expected = [truth(~HELD, penalty=penalty) for penalty in PENALTIES]
    assert infos.ok.all()
    np.testing.assert_allclose(predicted, expected, atol=1e-4)
    np.testing.assert_allclose(infos.score, [rmse(e[HELD], Y[HELD]) for e in expected], rtol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_in_a_sweep_and_saved(case, tmp_path):
    config, truth = CASES[case]
    result = jdbn.sweep(KEY, X, Y, penalised(config), validation=HELD)
    for index, penalty in enumerate(PENALTIES):
        predicted = jdbn.predict(reloaded(result.model(index), tmp_path), X)
        assert result.scores[index, 0] == pytest.approx(rmse(predicted[HELD], Y[HELD]), rel=1e-4)
        # A member keeps a random sixth of its rows for stopping, which the truth trains on.
        assert rmse(predicted, truth(~HELD, penalty=penalty)) < 0.1 * Y.std()
    assert result.best_index() == (0, 0)


@pytest.mark.parametrize("case", CASES)
def test_the_library_applies_the_schema(case):
    config, truth = CASES[case]
    frame, expected = pd.DataFrame(X, columns=["a", "b"]), truth(~HELD)
    model, _ = jdbn.fit(KEY, frame, Y[:, None], config, validation=HELD)
    reordered = jdbn.predict(model, frame[["b", "a"]])
    np.testing.assert_allclose(reordered, expected[:, None], atol=1e-4)
    np.testing.assert_allclose(jdbn.predict(model, X[7]), expected[7:8], atol=1e-4)
    with pytest.raises(ValueError, match="3 columns, but the model takes 2"):
        jdbn.predict(model, WITH_PRODUCT)


def test_a_search_chooses_an_outside_learners_width_through_a_wrapper(tmp_path):
    config, truth = CASES["target wrapper"]
    search = jdbn.search.RandomSearch(config, width=(1, 3), budget=3)
    model, info = jdbn.fit(KEY, X, Y, search, validation=HELD)
    errors = {(d,): rmse(truth(~HELD, degree=d)[HELD], Y[HELD]) for d in (1, 2, 3)}
    assert info.candidates == pytest.approx(errors, rel=0.15)
    assert info.hidden == (3,)
    predicted = jdbn.predict(reloaded(model, tmp_path), X[HELD])
    assert rmse(predicted, Y[HELD]) == pytest.approx(info.candidates[3,], rel=1e-4)


def test_a_search_chooses_the_centres_of_an_rbf():
    search = jdbn.search.RandomSearch(jdbn.RBF(2), width=(2, 12), budget=5)
    model, info = jdbn.fit(KEY, X, Y, search, validation=HELD)
    assert len(info.candidates) == 5
    assert info.hidden == min(info.candidates, key=info.candidates.get)
    assert jdbn.features(model, X).shape == (120, *info.hidden)
    assert info.score == pytest.approx(rmse(jdbn.predict(model, X[HELD]), Y[HELD]), rel=1e-3)
    assert info.score < 0.7 * info.candidates[2,]


@jdbn.pytree
class Lopsided(jdbn.Loss):
    over: float

    def deviances(self, outputs, y):
        return jnp.where(outputs > y, self.over, 1) * (outputs - y) ** 2


def expectile_line(x, y, over):
    """The line with the least `Lopsided` loss, by Newton's method."""
    design, weights = np.column_stack([np.ones(len(x)), x]), np.ones(len(x))
    for _ in range(20):
        line = design @ np.linalg.solve(design.T * weights @ design, design.T * weights @ y)
        weights = np.where(line > y, over, 1)
    return line


NOISY = X @ [2.0, -1.0] + 0.5 * rng.normal(size=120)
PRICES = 0.1, 10.0
LOPSIDED = [
    jdbn.DBN(hidden=(2,), pretrain=None, finetune=jdbn.LM(steps=3), loss=Lopsided(over))
    for over in PRICES
]


def test_a_loss_under_vmap_and_saved(tmp_path):
    configs = reloaded(jdbn.stack(LOPSIDED), tmp_path)
    models, _ = jax.vmap(lambda config: jdbn.fit(KEY, X, NOISY, config))(configs)
    for index, over in enumerate(PRICES):
        predicted = jdbn.predict(member(reloaded(models, tmp_path), index), X)
        assert rmse(predicted, expectile_line(X, NOISY, over)) < 0.03


def test_a_loss_in_a_sweep():
    result = jdbn.sweep(KEY, X, NOISY, LOPSIDED, validation=HELD)
    for index, over in enumerate(PRICES):
        predicted = np.asarray(jdbn.predict(result.model(index), X))
        assert rmse(predicted[~HELD], expectile_line(X[~HELD], NOISY[~HELD], over)) < 0.03
        assert result.scores[index, 0] == pytest.approx(rmse(predicted[HELD], NOISY[HELD]), 1e-4)


def delayed(values, steps):
    return jnp.where(jnp.arange(len(values))[:, None] < steps, jnp.nan, jnp.roll(values, steps, 0))


@jdbn.pytree
class FirstOrderModel(jdbn.Model):
    """`y[t] = [y[t - 1], u[t]] @ w`."""

    w: jax.Array
    schema: object
    outputs: object

    needs_past = True
    input_ages = range(1)

    @property
    def dtype(self):
        return self.w.dtype

    def step(self, last, u):
        return jnp.concatenate([last, u], -1) @ self.w

    def require_start(self, u, y):
        if not len(y):
            raise ValueError("a free run needs one value of y")

    def ahead(self, u, y, steps=1, hold=False):
        def advance(done, last):
            return self.step(last, delayed(u, steps if hold else steps - 1 - done))

        return jax.lax.fori_loop(0, steps, advance, delayed(y, steps))

    def in_windows(self, u, y, free, horizon):
        def advance(last, row):
            u, before, restarts = row
            return (self.step(jnp.where(restarts, before, last), u),) * 2

        restarts = (jnp.arange(len(y)) % horizon == 0) | ~jnp.roll(free, 1)
        return jax.lax.scan(advance, y[0], (u, delayed(y, 1), restarts))[1]

    def shortened(self, u, y):
        return u[len(y) - 1 :], y[-1:]

    def continued(self, u, y, steps):
        return jax.lax.scan(lambda last, u: (self.step(last, u),) * 2, y[-1], u[len(y) :])[1]


@jdbn.pytree
class FirstOrder(series.SeriesLearner):
    penalty: float = 0.01
    horizon: int | None = jdbn.static(None)

    def predictable(self, record):
        known = jnp.isfinite(jnp.hstack([delayed(record.y, 1), record.x])).all(1)
        return known & (record.age > 0)

    def linear(self):
        return self

    def fit(self, key, record):
        usable = self.predictable(record) & jnp.isfinite(record.y).all(1)
        x, y = jnp.nan_to_num(jnp.hstack([delayed(record.y, 1), record.x])), record.y
        weighted = x.T * record.weights * usable
        gram = weighted @ x + self.penalty * jnp.eye(x.shape[1])
        w = jnp.linalg.solve(gram, weighted @ jnp.nan_to_num(y))
        model = FirstOrderModel(w, record.schema, record.outputs)
        score = record.score(model, record.eval_weights * usable)
        return model, jdbn.Info(jnp.isfinite(score), score)


def response(a, b, u, start=0.0):
    """`start`, and then `y[t] = a · y[t - 1] + b · u[t]`."""
    y = [start]
    for value in u[1:]:
        y.append(a * y[-1] + b * value)
    return np.array(y)


def first_order(y, rows, penalty=0.01):
    """NumPy's `a` and `b` from the chosen rows, and its prediction of each row."""
    design = np.column_stack([np.append(np.nan, y[:-1]), U])
    rows = rows & np.isfinite(design[:, 0] + y)
    w = np.linalg.solve(design[rows].T @ design[rows] + penalty * np.eye(2), y[rows] @ design[rows])
    return w, design @ w


U = rng.normal(size=120)
SERIES = response(0.8, 0.5, U) + 0.05 * rng.normal(size=120)
GAPPED = np.where(np.isin(np.arange(120), [20, 21, 50]), np.nan, SERIES)


def test_a_series_learner_under_vmap_and_saved(tmp_path):
    fit = jax.vmap(lambda config: jdbn.fit(KEY, U, GAPPED, config, validation=HELD))
    models, infos = fit(jdbn.stack(penalised(FirstOrder())))
    assert infos.ok.all()
    for index, penalty in enumerate(PENALTIES):
        model = member(reloaded(models, tmp_path), index)
        w, expected = first_order(GAPPED, ~HELD, penalty)
        np.testing.assert_allclose(series.one_step(model, U, GAPPED), expected, atol=1e-4)
        assert infos.score[index] == pytest.approx(rmse(expected[HELD], SERIES[HELD]), rel=1e-3)
        run = response(*w, U, SERIES[0])
        np.testing.assert_allclose(series.simulate(model, U, SERIES[:1]), run, atol=1e-4)
        future = response(*w, U[-6:], SERIES[-6])[1:]
        np.testing.assert_allclose(series.forecast(model, SERIES[:-5], 5, U), future, atol=1e-4)


def test_a_sweep_scores_a_series_learner_on_free_runs_of_the_future(tmp_path):
    result = jdbn.sweep(KEY, U, GAPPED, penalised(FirstOrder(horizon=10)), validation=HELD)
    for index in range(2):
        w = np.asarray(reloaded(result.model(index), tmp_path).w)[:, 0]
        runs = [response(*w, U[t - 1 : t + 10], SERIES[t - 1])[1:] for t in (90, 100, 110)]
        assert result.scores[index, 0] == pytest.approx(rmse(np.hstack(runs), SERIES[HELD]), 1e-3)
    np.testing.assert_allclose(result.best().w[:, 0], [0.8, 0.5], atol=0.03)


def test_a_series_learner_beside_narx_in_folds():
    configs = [FirstOrder(), jdbn.NARX(Polynomial(1), y_lags=1, u_lags=1, delay=0)]
    result = jdbn.sweep(KEY, U, SERIES, configs, folds=3)
    best = rmse(first_order(SERIES, np.ones(120, bool))[1][1:], SERIES[1:])
    np.testing.assert_allclose(result.scores, best, rtol=0.1)


def test_backtest_and_ensemble_take_a_series_learner():
    found = series.backtest(KEY, U, SERIES, jdbn.Ensemble(FirstOrder(), members=2))
    w = np.mean([one.w[:, 0] for one in found.model.members], 0)
    expected = w[0] * SERIES[89:-1] + w[1] * U[89:-1]  # u is held at its last known value
    np.testing.assert_allclose(found.predictions[HELD], expected, atol=1e-4)
    np.testing.assert_allclose(w, first_order(SERIES, ~HELD)[0], atol=0.02)
