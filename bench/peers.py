"""The scikit-learn models that the studies stand beside."""

import warnings
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("ignore", ConvergenceWarning)


def mlp(seed: int, **settings: Any) -> MLPRegressor:
    """Two tanh layers of 16, trained by 1,000 iterations of L-BFGS."""
    defaults = {"hidden_layer_sizes": (16, 16), "solver": "lbfgs", "max_iter": 1000}
    return MLPRegressor(activation="tanh", tol=0, random_state=seed, **defaults | settings)


def scaled_mlp(seed: int) -> Any:
    """The MLP, on standardised inputs and targets."""
    network = TransformedTargetRegressor(mlp(seed), transformer=StandardScaler())
    return make_pipeline(StandardScaler(), network)


def ridge(seed: int = 0) -> Any:
    """Ridge on standardised inputs, with its penalty chosen by leave-one-out."""
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 5, 45)))


def boosting(seed: int = 0) -> Any:
    """Histogram gradient boosting, with its defaults."""
    return HistGradientBoostingRegressor(random_state=seed)


def standard(seed: int, classes: bool = False) -> dict[str, Any]:
    """Ridge, the MLP and boosting, each scaling its own data. For classes, ridge is logistic."""
    if not classes:
        return {"ridge": ridge(), "MLP": scaled_mlp(seed), "boosting": boosting(seed)}
    network = MLPClassifier((16, 16), "tanh", solver="lbfgs", max_iter=1000, random_state=seed)
    return {
        "ridge": make_pipeline(StandardScaler(), LogisticRegression()),
        "MLP": make_pipeline(StandardScaler(), network),
        "boosting": HistGradientBoostingClassifier(random_state=seed),
    }
