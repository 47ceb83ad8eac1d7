"""The generalised RBF network against scikit-learn's k-means and ridge."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import jax
import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn.cluster import KMeans
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import jdbn
from bench.harness import Row, figure, rmse, seconds, spread, study, timed
from jdbn.datasets import Split

SEEDS = 5


def ours(seed: int, split: Split, config: jdbn.RBF) -> Any:
    """Test predictions."""
    model, _ = jdbn.fit(jax.random.key(seed), split.x_train, split.y_train, config)
    return jdbn.predict(model, split.x_test)


def theirs(seed: int, split: Split, config: jdbn.RBF) -> Any:
    """The same in float32 scikit-learn: the width by the last sixth, the ridge by `RidgeCV`."""
    scaler, y, cut = StandardScaler(), split.y_train, len(split.y_train) * 5 // 6
    x = scaler.fit_transform(split.x_train)
    centres = KMeans(config.centres, n_init=1, random_state=seed).fit(x[:cut]).cluster_centers_

    def features(x: np.ndarray, width: float) -> np.ndarray:
        return rbf_kernel(x, centres, gamma=0.5 / (width**2 * x.shape[1]))

    def trial(width: float) -> tuple[float, float, float]:
        phi = features(x, width)
        model = RidgeCV(config.ridge).fit(phi[:cut], y[:cut])
        return rmse(model.predict(phi[cut:]), y[cut:]), width, model.alpha_

    search = np.ndim(config.width) > 0
    width, ridge = min(map(trial, config.width))[1:] if search else (config.width, config.ridge)
    model = Ridge(ridge).fit(features(x, width), y)
    return model.predict(features(scaler.transform(split.x_test), width))


def measure(method: Any, split: Split, config: jdbn.RBF, quick: bool) -> tuple[Any, str]:
    """The timing and the test error. Each timed call takes the next seed."""
    errors, seeds = [], count()

    def run() -> None:
        errors.append(rmse(method(next(seeds), split, config), split.y_test))

    # On two cores, the threads of NumPy's and SciPy's BLAS only get in each other's way.
    with (
        threadpool_limits(1, "blas"),
        warnings.catch_warnings(action="ignore", category=LinAlgWarning),
    ):
        timing = timed(run, quick)
    return timing, spread(errors[:SEEDS])


@study
def rbf(quick: bool) -> Iterator[Row]:
    """Time an RBF fit and a prediction, beside scikit-learn's `KMeans`, `rbf_kernel` and `Ridge`.

    "Searched" tries 7 widths and 10 ridges. Test RMSE is over 5 seeds. The large table is
    Friedman's first function, with noise 1.
    """
    x, y = make_friedman1(12_000, noise=1, random_state=0)
    tables = {
        "plant, 1000 x 3": (jdbn.datasets.plant(), 30),
        "Friedman, 10,000 x 10": (Split(x[:10_000], y[:10_000], x[10_000:], y[10_000:]), 100),
    }
    settings = {"searched": jdbn.RBF, "given": partial(jdbn.RBF, width=1.0, ridge=0.01)}
    for name, (split, centres) in list(tables.items())[: 1 if quick else None]:
        split = Split(*(part.astype(np.float32) for part in split))
        for label, make in list(settings.items())[: 1 if quick else None]:
            own, own_error = measure(ours, split, make(centres), quick)
            peer, peer_error = measure(theirs, split, make(centres), quick)
            yield {
                "Data, centres": f"{name}, {centres}",
                "Width and ridge": label,
                "First call": seconds(own.first),
                "`RBF`": seconds(own.warm),
                "scikit-learn": seconds(peer.warm),
                "Ratio": f"{figure(peer.warm / own.warm)}x",
                "RMSE": own_error,
                "Its RMSE": peer_error,
            }
