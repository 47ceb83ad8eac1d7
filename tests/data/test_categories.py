"""Categorical columns are encoded by their levels, whatever the library and whatever the codes."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jdbn
from jdbn.data.reader import TableReader
from jdbn.sklearn import DBNClassifier, DBNRegressor


@jdbn.pytree
class Plane(jdbn.Model):
    w: np.ndarray

    def predict(self, x):
        return x @ self.w

    def predict_proba(self, x):
        return jax.nn.softmax(x @ self.w)


@jdbn.pytree
class LeastSquares(jdbn.Learner):
    classes: int | None = jdbn.static(None)
    execution = jdbn.Execution.HOST

    def fit(self, key, data):
        rows = np.asarray(data.refit_weights) > 0
        w = np.linalg.lstsq(np.asarray(data.x)[rows], np.asarray(data.y)[rows])[0]
        return Plane(w), jdbn.Info(np.True_, np.float32(0))

    def resume(self, key, data, init):
        return self.fit(key, data)


def backwards(towns):
    return [*sorted(set(towns) - {None}, reverse=True), "unused"]


LIBRARIES = {
    "pandas": lambda age, towns: pd.DataFrame(
        {"age": age, "town": pd.Categorical(towns, backwards(towns))}
    ),
    "polars": lambda age, towns: pl.DataFrame(
        {"age": age, "town": pl.Series(towns, dtype=pl.Categorical)}
    ),
    "enum": lambda age, towns: pl.DataFrame(
        {"age": age, "town": pl.Series(towns, dtype=pl.Enum(backwards(towns)))}
    ),
    "arrow": lambda age, towns: pa.table(
        {"age": age, "town": pa.array(towns, pa.string()).dictionary_encode()}
    ),
}
KEY, CONFIG, EFFECT = jax.random.key(0), LeastSquares(), {"Oslo": 1, "Bergen": 5, "Bodø": 12}
AGE, TOWNS = np.random.default_rng(0).normal(size=30), [*EFFECT] * 10
Y = 2 * AGE + [EFFECT[town] for town in TOWNS]
FRAME = LIBRARIES["pandas"](AGE, TOWNS)
WORDS = st.lists(st.sampled_from(["a", "b", "None", "", None]), min_size=1, max_size=8)


def schema_of(x, **arguments):
    return TableReader().read(x, None, **arguments).schema


@pytest.fixture(scope="module")
def model():
    return jdbn.fit(KEY, FRAME, Y, CONFIG)[0]


@pytest.mark.parametrize("first", LIBRARIES)
@given(st.sampled_from(list(LIBRARIES)), WORDS, WORDS)
def test_levels_are_matched_across_libraries(first, second, seen, asked):
    schema = schema_of(LIBRARIES[first](np.zeros(len(seen)), seen))
    levels = schema.levels[1]
    assert sorted(levels, key=repr) == sorted(set(seen), key=repr)
    assert schema.sources == (0, *[1] * len(levels))
    expected = [
        [row, *(town == level if town in seen else 1 / len(levels) for level in levels)]
        for row, town in enumerate(asked)
    ]
    table = schema.check(LIBRARIES[second](np.arange(len(asked)), asked))
    np.testing.assert_allclose(table, expected, rtol=1e-6)


def test_a_saved_model_keeps_its_levels(model, tmp_path):
    jdbn.save(tmp_path / "model.npz", model)
    loaded = jdbn.load(tmp_path / "model.npz")
    assert loaded.schema == model.schema
    np.testing.assert_allclose(jdbn.predict(loaded, FRAME[["town", "age"]]), Y, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1, "Oslo"], 3),
        ((1, "Paris"), 2 + 6),  # the mean of the towns
        ([1, None], 2 + 6),
        ([1, np.nan], 2 + 6),
        ([1, pd.NA], 2 + 6),
        (pd.Series({"town": "Bergen", "age": 1.0}), 7),
        (FRAME.iloc[1], Y[1]),
        (FRAME.iloc[[1]], Y[1:2]),
        (FRAME[:0], Y[:0]),
        (FRAME.to_records(index=False)[1], Y[1]),
        (FRAME.to_records(index=False), Y),
        (FRAME.to_numpy(), Y),
        ([[1, "Oslo"], [0, "Bodø"]], [3, 12]),
        (pl.DataFrame({"town": TOWNS, "age": AGE}), Y),
        (np.array([1, 0, 0, 1.0]), 3),
    ],
)
def test_every_form_of_a_row(model, x, expected):
    predicted = jdbn.predict(model, x)
    assert predicted.shape == np.shape(expected)
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_a_transformation_takes_the_encoded_table(model):
    predicted = jax.vmap(jdbn.predict, (None, 0))(model, model.schema.check(FRAME))
    np.testing.assert_allclose(predicted, Y, atol=1e-4)


def test_levels_that_are_numbers_and_a_lone_column():
    schema = schema_of(pd.Series([30, 10, 20], dtype="category"))
    expected = [[0, 1, 0], [1 / 3] * 3, [1, 0, 0]]
    for x in pd.Series([20, None, 10]), pl.Series([20, 5, 10]), [20, 40, 10]:
        np.testing.assert_allclose(schema.check(x), expected)


def test_levels_come_from_rows_that_may_be_trained_on():
    oslo = np.array(TOWNS) == "Oslo"
    for arguments in {"weights": ~oslo}, {"validation": oslo}:
        assert schema_of(FRAME, **arguments).levels == (None, ("Bergen", "Bodø"))
    data = TableReader().read(FRAME[1:3], Y[1:3], validation=(FRAME[:1], Y[:1]), unlabelled=FRAME)
    assert data.x[:, 1:].tolist() == [[1, 0], [0, 1], [0.5, 0.5]]
    assert data.unlabelled.shape == (30, 3)


def test_training_further_keeps_the_levels(model):
    other = LIBRARIES["polars"](AGE, ["Aker" if town == "Oslo" else town for town in TOWNS])
    assert jdbn.fit(KEY, other, Y, CONFIG, init=model)[0].schema == model.schema


def test_the_inputs_of_a_series():
    records = [FRAME[:2], FRAME[2:][["town", "age"]]], [Y[:2], Y[2:]]
    fitted, _ = jdbn.fit(KEY, *records, jdbn.NARX(CONFIG, y_lags=0))
    assert fitted.model.schema.columns[1:] == ("town=Bergen[t]", "town=Bodø[t]", "town=Oslo[t]")
    for predict in jdbn.predict, jdbn.series.simulate:
        np.testing.assert_allclose(predict(fitted, FRAME), Y, atol=1e-4)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_scikit_learn_face(library):
    frame = LIBRARIES[library](AGE, TOWNS)
    estimator = DBNRegressor(config=CONFIG).fit(frame, Y)
    assert (estimator.n_features_in_, *estimator.feature_names_in_) == (2, "age", "town")
    np.testing.assert_allclose(estimator.predict(frame), Y, atol=1e-4)
    assert DBNClassifier(config=CONFIG).fit(frame, TOWNS).predict(frame).tolist() == TOWNS


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: schema_of(FRAME.astype({"town": str})), r"'town' is not numeric.*\"category\""),
        (lambda m: schema_of(FRAME.assign(note="a")), "'note' is not numeric"),
        (lambda m: DBNRegressor().fit(FRAME.astype({"town": str}), Y), '"category"'),
        (lambda m: schema_of(pd.Series(range(257), dtype="category")), "257 levels.*limit is 256"),
        (lambda m: jdbn.predict(m, FRAME.assign(town=FRAME.town.cat.codes)), "not their codes"),
        (lambda m: jdbn.predict(m, FRAME.assign(age=np.nan)), "NaN in row 0, column 'age'"),
        (lambda m: jdbn.predict(m, np.ones((5, 3))), "3 columns, but the model takes 2"),
        (lambda m: jax.jit(jdbn.predict)(m, np.ones((5, 2))), r"model.schema.check\(frame\)"),
    ],
)
def test_errors_name_the_remedy(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
