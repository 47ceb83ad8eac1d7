"""Data frames of every library give what arrays give, and their labels are never ignored."""

import datetime

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jdbn
from jdbn import pls, selection
from jdbn.data import convert
from jdbn.data.schema import Schema

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(40, 3))
Y = X @ [[1.0, 0], [2, -1], [0, 3]]
FRAME, TARGETS = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=list("pq"))
RBF = jdbn.RBF(4)
LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "records": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


@pytest.fixture(params=LIBRARIES)
def make(request):
    return LIBRARIES[request.param]


def test_columns_are_read_and_matched_by_name(make):
    model = pls.fit(make(dict(zip("abc", X.T, strict=True))), Y, 3)
    assert model.schema.columns == ("a", "b", "c")
    shuffled = make({"c": X[:, 2], "a": X[:, 0], "b": X[:, 1]})
    np.testing.assert_allclose(pls.predict(model, shuffled), Y, atol=1e-5)
    with pytest.raises(ValueError, match="has columns"):
        pls.predict(model, make(dict(zip("abd", X.T, strict=True))))


def test_flags_and_whole_numbers_are_numbers(make):
    table = convert.table("x", make({"on": [True, False], "count": [3, 4]}))
    assert table.tolist() == [[1, 3], [0, 4]]


@pytest.mark.parametrize(
    "column",
    [
        ["Oslo", "Bergen"],
        [datetime.date(2020, 1, day) for day in (1, 2)],
        [datetime.datetime(2020, 1, day) for day in (1, 2)],
        [datetime.timedelta(day) for day in (1, 2)],
    ],
)
def test_text_and_times_are_refused_by_name(make, column):
    with pytest.raises(ValueError, match="column 'odd' is not numeric"):
        convert.table("x", make({"a": [1.0, 2.0], "odd": column}))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (pl.DataFrame({"k": ["x", "y"]}).cast(pl.Categorical), "'k' is not numeric"),
        (pd.DataFrame({"k": pd.Categorical(["x", "y"])}), "'k' is not numeric"),
        (pl.DataFrame({"a": [1, 2], "b": [True, None]}), "NaN in row 1, column 'b'"),
        (pd.Series([True, None], dtype="boolean"), "NaN in row 1"),
        (pd.array([True, None], dtype="boolean"), "NaN in row 1"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_other_frames_that_cannot_be_used_name_the_cause(value, message):
    with pytest.raises(ValueError, match=message):
        convert.table("x", value)


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], [1, 0], [10, 20], [("u", 1), ("u", 2)]])
def test_a_row_is_matched_by_its_labels(names):
    frame = pd.DataFrame([[1.0, 2.0]], columns=names)
    schema = Schema.of(frame, None)
    assert schema.check(frame.iloc[0].iloc[::-1]).tolist() == [[1, 2]]
    assert schema.check(frame.iloc[:, ::-1]).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="has columns"):
        schema.check(pd.Series([1.0, 2.0], [names[0], "other"]))


def test_a_row_with_no_labels_of_its_own_is_taken_in_order():
    assert Schema(2, ("a", "b")).check(pd.Series([1.0, 2.0])).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "call",
    [
        lambda other: jdbn.fit(KEY, FRAME, other, RBF),
        lambda other: jdbn.fit(KEY, FRAME, Y, RBF, weights=other.abs()),
        lambda other: jdbn.fit(KEY, X, TARGETS, RBF, validation=other > 0),
        lambda other: jdbn.fit(KEY, X, Y[:, 0], RBF, validation=(FRAME, other)),
        lambda other: jdbn.sweep(KEY, FRAME, other, RBF),
        lambda other: jdbn.fit(KEY, None, TARGETS, jdbn.NARX(RBF), weights=other.abs()),
        lambda other: pls.fit(FRAME, other, 2),
        lambda other: pls.nipals(FRAME, other, 2),
        lambda other: pls.cross_validate(FRAME, other, 2),
        lambda other: pls.errors(pls.fit(X, Y[:, 0], 2), FRAME, other),
        lambda other: selection.mic(FRAME, other),
    ],
)
def test_rows_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match=r"different indexes.*to_numpy"):
        call(TARGETS["p"].sort_values())


def test_targets_are_matched_by_name():
    def scores(y):
        result = jdbn.sweep(KEY, FRAME, TARGETS, RBF)
        info = jdbn.fit(KEY, FRAME, TARGETS, RBF, validation=(FRAME, y))[1]
        line = pls.fit(FRAME, TARGETS, 2)
        return [info.score, result.evaluate(FRAME, y).item(), pls.errors(line, FRAME, y)[-1]]

    np.testing.assert_array_equal(scores(TARGETS[["q", "p"]]), scores(TARGETS))
