"""Credit scoring on the German credit data."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jdbn
from bench.harness import Row, study
from jdbn.datasets import Split

FOLDS, REPEATS = 5, 3
DECAYS, DROPOUTS = (1e-3, 3e-3, 1e-2, 3e-2), (0.0, 0.3, 0.5)
NUMBERS, LEVELS = 7, (4, 5, 10, 5, 5, 4, 3, 4, 3, 3, 4, 2, 2)


def bp_network(decay: float, dropout: float) -> jdbn.DBN:
    """One hidden layer from a random start, trained by backpropagation."""
    tuner = jdbn.Backprop(
        learning_rate=0.01, epochs=100, anneal=0.99, weight_decay=decay, input_dropout=dropout
    )
    plain = {"skip": False, "gate": False, "robust": False}
    return jdbn.DBN((16,), None, tuner, classes=2, initial=jdbn.FanIn(1.0), **plain)


def ordinal(x: np.ndarray) -> np.ndarray:
    """The table with each category as one column that numbers its levels."""
    numbers, *categories = np.split(x, np.cumsum((NUMBERS, *LEVELS[:-1])), 1)
    return np.column_stack([numbers, *(levels.argmax(1) for levels in categories)])


def risks(seed: int, config: Any, split: Split, x: Any, **options: Any) -> np.ndarray:
    """The chance that each row of `x` is a bad risk."""
    model, _ = jdbn.fit(jax.random.key(seed), split.x_train, split.y_train, config, **options)
    return np.asarray(jdbn.predict_proba(model, x))[:, 1]


def cross_validated(config: Any, split: Split) -> float:
    """The mean log loss over repeated folds of the training rows."""
    x, y = split.x_train, split.y_train

    def loss(repeat: int, fold: int) -> float:
        held = np.random.default_rng(repeat).permutation(len(y)) % FOLDS == fold
        chances = risks(fold, config, split, x[held], weights=~held, validation=False)
        return log_loss(y[held], chances)

    return float(np.mean([loss(*pair) for pair in product(range(REPEATS), range(FOLDS))]))


def report(name: str, runs: list[np.ndarray], y: np.ndarray) -> Row:
    """The mean accuracy and AUC over the runs."""
    accuracy = [100 * np.mean((chances > 0.5) == y) for chances in runs]
    return {
        "Method": name,
        "Accuracy, %": f"{np.mean(accuracy):.2f}",
        "Range": f"{min(accuracy):.1f} to {max(accuracy):.1f}" if len(runs) > 1 else "",
        "AUC": f"{np.mean([roc_auc_score(y, chances) for chances in runs]):.3f}",
    }


def compare(split: Split, quick: bool) -> Iterator[Row]:
    """The rows for one encoding."""
    x, y, x_test, y_test = split

    def seeded(name: str, config: Any, **options: Any) -> Row:
        seeds = range(2 if quick else 20)
        return report(name, [risks(s, config, split, x_test, **options) for s in seeds], y_test)

    grid = list(product(DECAYS, DROPOUTS))[: 1 if quick else None]
    loss, *best = min((cross_validated(bp_network(*pair), split), *pair) for pair in grid)
    name = "`Backprop`, decay {:g}, input dropout {:g}".format(*best)
    yield seeded(name, bp_network(*best), validation=False) | {
        "Cross-validated loss": f"{loss:.4f}"
    }
    if not quick:
        yield seeded("`DBN(classes=2)`", jdbn.DBN(classes=2))
        yield seeded("`RBF(None, classes=2)`", jdbn.RBF(None, classes=2))
    search = GridSearchCV(
        LogisticRegression(), {"alpha": np.logspace(3, -1, 9)}, scoring="neg_log_loss"
    )
    logistic = make_pipeline(StandardScaler(), search).fit(x, y)
    yield report("logistic regression", [logistic.predict_proba(x_test)[:, 1]], y_test)
    yield report("least squares", [LinearRegression().fit(x, y).predict(x_test)], y_test)


@study
def credit(quick: bool) -> Iterator[Row]:
    """Mean test accuracy and AUC on German credit over 20 seeds; 500 rows train, and 500 test.

    `Backprop` trains one layer of 16 from a random start. Its settings and its encoding are chosen
    by log loss over three repeats of five folds of the training rows. An ordinal code numbers a
    category's levels in one column.
    """
    split = jdbn.datasets.credit()
    coded = split._replace(x_train=ordinal(split.x_train), x_test=ordinal(split.x_test))
    for name, table in [("ordinal", coded), ("one-hot", split)][: 1 if quick else None]:
        yield from ({"Encoding": name} | row for row in compare(table, quick))
