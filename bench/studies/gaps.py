"""A plant's records as they are, with gaps in the inputs."""

from collections.abc import Iterator

import jax
import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import jdbn
from bench import peers
from bench.harness import Row, rmse, spread, study


@study
def water_treatment(quick: bool, seeds: int = 5) -> Iterator[Row]:
    """Test RMSE of effluent COD from 22 columns with gaps; the last quarter of the calendar tests.

    Every method has its default settings. The baseline is ridge on inputs filled with their
    training means. The ratio to it is that of the mean RMSE over seeds.
    """
    x, y, x_test, y_test = jdbn.datasets.water_treatment()
    seeded = range(1 if quick else seeds)

    def ours(seed: int, config: jdbn.Impute) -> np.ndarray:
        model, _ = jdbn.fit(jax.random.key(seed), x, y, config)
        return np.asarray(jdbn.predict(model, x_test))

    ridge = make_pipeline(SimpleImputer(), peers.ridge()).fit(x, y).predict(x_test)

    def report(name: str, runs: list[np.ndarray]) -> Row:
        errors = [rmse(run, y_test) for run in runs]
        return {
            "Method": name,
            "RMSE": spread(errors),
            "Ratio to ridge": f"{np.mean(errors) / rmse(ridge, y_test):.3f}",
            "Days predicted": f"{np.isfinite(runs).all(0).sum()} of {len(y_test)}",
        }

    yield report("`Impute()`", [ours(seed, jdbn.Impute()) for seed in seeded])
    yield report("imputed ridge", [ridge])
    if not quick:
        yield report("boosting", [peers.boosting(s).fit(x, y).predict(x_test) for s in seeded])
        yield report("the training mean", [DummyRegressor().fit(x, y).predict(x_test)])
