"""The scikit-learn models that the studies stand beside."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("ignore", ConvergenceWarning)


def mlp(seed: int, **settings: Any) -> MLPRegressor:
    """Two tanh layers of 16, trained by 1,000 iterations of L-BFGS."""
    defaults = {"hidden_layer_sizes": (16, 16), "solver": "lbfgs", "max_iter": 1000}
    return MLPRegressor(activation="tanh", tol=0, random_state=seed, **defaults | settings)


def ridge(seed: int = 0) -> Any:
    """Ridge on standardised inputs, with its penalty chosen by leave-one-out."""
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 5, 45)))


def boosting(seed: int = 0) -> Any:
    """Histogram gradient boosting, with its defaults."""
    return HistGradientBoostingRegressor(random_state=seed)
