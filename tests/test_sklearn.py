"""The scikit-learn face. Its checks use dozens of shapes, so they run on a learner in NumPy.

`JDBN_FULL_CHECKS=1` runs them on the default estimators instead, which takes minutes.
"""

import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import jdbn
from jdbn.sklearn import DBNClassifier, DBNRegressor

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Validation rows are drawn at random, so a repeated row differs from a weighted one."
    )
}
SHAPES = []


@jdbn.pytree
class Line:
    w: np.ndarray
    b: np.ndarray
    schema: object

    def predict(self, x):
        return self.schema.shaped(x @ self.w + self.b)

    def predict_proba(self, x):
        return jax.nn.softmax(x @ self.w + self.b)


@jdbn.pytree
class Verdict:
    ok: bool = True
    score: float = 0.0


@jdbn.pytree
class Ridge(jdbn.Learner):
    hidden: tuple = jdbn.static(())
    classes: int | None = jdbn.static(None)
    execution = jdbn.Execution.HOST
    pads_rows = True

    def fit(self, key, data):
        SHAPES.append((data.x.shape, self.hidden))
        x, y, weights = (np.asarray(a, float) for a in (data.x, data.y, data.weights))
        x = np.column_stack([x, np.ones(len(x))])
        w = np.linalg.solve((x.T * weights) @ x + 1e-6 * np.eye(x.shape[1]), (x.T * weights) @ y)
        return Line(np.float32(w[:-1]), np.float32(w[-1]), data.schema), Verdict()


X = np.random.default_rng(0).uniform(-2, 2, (203, 2))
Y = X[:, 0] * X[:, 1]


@pytest.mark.timeout(1800)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [DBNRegressor, DBNClassifier])
@pytest.mark.slow
def test_scikit_learns_checks(kind):
    estimator = kind() if os.environ.get("JDBN_FULL_CHECKS") else kind(config=Ridge())
    results = check_estimator(estimator, expected_failed_checks=EXCEPTIONS, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50
    check_dataframe_column_names_consistency(kind.__name__, estimator)


def test_a_grid_search_over_a_pipeline_uses_one_shape():
    SHAPES.clear()
    pipeline = make_pipeline(StandardScaler(), DBNRegressor(config=Ridge()))
    search = GridSearchCV(pipeline, {"dbnregressor__hidden": [(2,), (3,)]}).fit(X, X[:, 0] + 5)
    assert set(SHAPES) == {((256, 2), (2,)), ((256, 2), (3,))}
    np.testing.assert_allclose(search.predict(X), X[:, 0] + 5, atol=1e-4)


def test_weights_are_those_of_weighted_least_squares():
    weights = np.random.default_rng(1).integers(0, 4, len(X))
    model = DBNRegressor(config=Ridge(), validation=0).fit(X, Y, sample_weight=weights)
    design = np.column_stack([X, np.ones(len(X))])
    truth = np.linalg.lstsq(design.repeat(weights, 0), Y.repeat(weights))[0]
    np.testing.assert_allclose(model.predict(X), design @ truth, atol=1e-5)


def test_the_default_classifier_takes_a_frame_and_text_labels_and_pickles():
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), np.where(Y > 0, "same", "opposite")
    model = pickle.loads(pickle.dumps(DBNClassifier().fit(frame[:150], labels[:150])))
    assert model.classes_.tolist() == ["opposite", "same"]
    assert np.mean(model.predict(frame[150:]) == labels[150:]) > 0.9
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


def test_widths_and_classes_reach_a_wrapped_learner():
    SHAPES.clear()
    model = DBNClassifier((5,), config=jdbn.Ensemble(Ridge(), 2)).fit(X, X[:, 0] > 0)
    assert SHAPES == [((256, 2), (5,))] * 2
    assert model.score(X, X[:, 0] > 0) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": (0,)}, "hidden="),
        ({"hidden": (3,), "config": jdbn.RBF()}, "RBF has no setting 'hidden'"),
        ({"config": jdbn.DBN(classes=2)}, "use DBNClassifier"),
        ({"config": jdbn.NARX()}, "reads a series"),
        ({"validation": Y > 0}, "must be a fraction"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        DBNRegressor(**options).fit(X, Y)


def test_the_extras_are_imported_on_first_use():
    program = """
import sys, jdbn
assert not {"sklearn", "matplotlib"} & set(sys.modules)
assert jdbn.sklearn.DBNRegressor and not hasattr(jdbn, "nothing")
sys.modules["matplotlib"] = None
jdbn.plot
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stderr.strip().endswith("pip install 'jdbn[plot]'")


def test_settings_within_the_config_can_be_read_and_set():
    estimator = DBNRegressor().set_params(config__hidden=(3,), config__finetune__penalty=0.1)
    assert estimator.config == jdbn.DBN(hidden=(3,), finetune=jdbn.PLSR(penalty=0.1))
    assert estimator.get_params()["config__finetune__penalty"] == 0.1
    estimator.set_params(config__hidden=(5,), config=jdbn.Ensemble())
    assert estimator.config == jdbn.Ensemble(jdbn.DBN(hidden=(5,)))
    with pytest.raises(ValueError, match="no setting 'depth'"):
        estimator.set_params(config__depth=3)


def test_one_sample_weight_serves_every_row():
    x = np.random.default_rng(0).normal(size=(30, 2))
    estimator = DBNRegressor(config=jdbn.RBF(4))
    fits = (estimator.fit(x, x[:, 0], sample_weight=weight).predict(x) for weight in (None, 2))
    np.testing.assert_array_equal(*fits)
