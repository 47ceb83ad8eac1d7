"""`python -m jdbn`: model two nonlinear systems, and print the test errors and times."""

import time
from pathlib import Path

import jax
import numpy as np

import jdbn
from jdbn.core.types import PyTree, Values

LEARNERS = {
    "DBN, PLSR (default)": jdbn.DBN(),
    "DBN, FrozenPLSR": jdbn.DBN(finetune=jdbn.FrozenPLSR()),
}


def timed_fit(x: Values, y: Values, config: jdbn.DBN) -> tuple[PyTree, float]:
    """A fitted model, and the seconds that it took."""
    start = time.perf_counter()
    model, _ = jax.block_until_ready(jdbn.fit(jax.random.key(0), x, y, config))
    return model, time.perf_counter() - start


def report(title: str, split: jdbn.datasets.Split) -> None:
    """Print the test error and the times of each learner on one data set, beside a linear model."""
    x, y, x_test, y_test = split

    def error(predicted: Values) -> str:
        return f"{np.sqrt(np.mean((np.asarray(predicted) - y_test) ** 2)):10.2e}"

    print(f"\n{title}: {len(x)} training rows, {len(x_test)} test rows")
    print(f"  {'':20}{'test RMSE':>10}{'compile':>10}{'fit':>10}")
    linear = jdbn.pls.fit(x, y, x.shape[1])
    print(f"  {'linear model':20}{error(jdbn.pls.predict(linear, x_test))}")
    for name, config in LEARNERS.items():
        (_, first), (model, warm) = timed_fit(x, y, config), timed_fit(x, y, config)
        times = f"{max(first - warm, 0):8.1f} s{1e3 * warm:7.1f} ms"
        print(f"  {name:20}{error(jdbn.predict(model, x_test))}{times}", flush=True)


def main() -> None:
    """Run the demonstration."""
    cache = jax.config.values["jax_compilation_cache_dir"] or str(Path.home() / ".cache" / "jax")
    jax.config.update("jax_compilation_cache_dir", cache)
    device = jax.devices()[0]
    print(f"jdbn on {device.device_kind} ({device}), jax {jax.__version__}")
    print(f"Compiled programs are kept in {cache}, so a second run waits less.")
    report("Nonlinear plant", jdbn.datasets.plant())
    report("Lorenz series", jdbn.datasets.lorenz())


if __name__ == "__main__":
    main()
