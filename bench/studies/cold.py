"""What users wait for when nothing is compiled yet, and the size of the default fit's program."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.model_selection import GridSearchCV

import jdbn
from bench import hlo, peers
from bench.harness import Row, clock, figure, seconds, study
from jdbn.core import compiling
from jdbn.learners import running
from jdbn.sklearn import DBNRegressor

KEY = jax.random.key(0)
GRID = [(8,), (16,), (32,), (8, 8), (16, 16), (32, 16)]
Times = tuple[float, float]
"""jdbn's seconds, and those that they are compared with."""


@study
def cold(quick: bool, repeats: int = 3) -> Iterator[Row]:
    """Whole jobs on the plant, each in a new process, beside scikit-learn's MLP on the same arrays.

    Compilation is counted, and imports are not. Only the second row has JAX's persistent cache,
    which an earlier process has filled. Each figure is the median of the repeats.
    """
    with tempfile.TemporaryDirectory() as folder:
        jobs: dict[str, tuple[Callable[[], Times], str | None]] = {
            "The first `fit`": (_first_fit, None),
            "The same in a second process, with the cache": (_first_fit, folder),
            "20 fits and predictions on 600 to 1,000 rows": (_growing_table, None),
            "`GridSearchCV` over 6 `hidden`, 5 folds": (_grid, None),
            "200 forecasts from a growing history, beside the first": (_forecasts, None),
        }
        for name, (job, cache) in list(jobs.items())[: 1 if quick else None]:
            if cache:
                _in_new_process(job, cache)
            runs = np.array([_in_new_process(job, cache) for _ in range(1 if quick else repeats)])
            own, peer = map(seconds, np.median(runs, 0))
            ratio = figure(np.median(runs[:, 0] / runs[:, 1]))
            yield {"Job": name, "jdbn": own, "Peer": peer, "Times as long": ratio}


@study
def kernels(quick: bool) -> Iterator[Row]:
    """The distinct kernels that a CPU compiles for the default fit on the plant, stage by stage.

    Each row's program has the stages above it too. Unlike a time, the count does not vary by run.
    """
    stages = {
        "Scaling and the linear start": jdbn.DBN(pretrain=None, finetune=None, gate=False),
        "With pre-training": jdbn.DBN(finetune=None, gate=False),
        "With `PLSR`": jdbn.DBN(gate=False),
        "With folds and the gate: `DBN()`": jdbn.DBN(),
    }
    data = jdbn.DBN().reader.read(*jdbn.datasets.plant()[:2], validation=1 / 6).padded()
    for name, config in list(stages.items())[: 1 if quick else None]:
        lowered = jax.jit(partial(running.run, resplit=True)).lower(KEY, config, data)
        yield {
            "Stage": name,
            "Kernels in `fit`": hlo.kernels(lowered.compile(compiling.quick_options())),
            "In `jit(fit)`": hlo.kernels(lowered.compile()),
        }


def _in_new_process(job: Callable[[], Times], cache: str | None) -> Times:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_cache, (job, cache))


def _with_cache(job: Callable[[], Times], cache: str | None) -> Times:
    jax.config.update("jax_compilation_cache_dir", cache)
    return job()


def _first_fit() -> Times:
    x, y, _, _ = jdbn.datasets.plant()
    own = clock(lambda: jdbn.fit(KEY, x, y))[1]
    return own, float(np.median([clock(partial(peers.mlp(s).fit, x, y))[1] for s in range(5)]))


def _growing_table() -> Times:
    x, y, x_test, _ = jdbn.datasets.plant()
    lengths = np.linspace(600, 1000, 20, dtype=int)

    def own() -> list[Any]:
        return [jdbn.predict(jdbn.fit(KEY, x[:n], y[:n])[0], x_test) for n in lengths]

    def peer() -> list[Any]:
        return [peers.mlp(0).fit(x[:n], y[:n]).predict(x_test) for n in lengths]

    return clock(own)[1], clock(peer)[1]


def _grid() -> Times:
    x, y, _, _ = jdbn.datasets.plant()
    own = GridSearchCV(DBNRegressor(), {"hidden": GRID})
    peer = GridSearchCV(peers.mlp(0), {"hidden_layer_sizes": GRID})
    return clock(lambda: own.fit(x, y))[1], clock(lambda: peer.fit(x, y))[1]


def _forecasts() -> Times:
    y = np.asarray(jdbn.datasets.plant()[1])
    model, _ = jdbn.fit(KEY, None, y[:800], jdbn.NARX(jdbn.DBN(), 4))
    times = [clock(partial(jdbn.series.forecast, model, y[:n], 10))[1] for n in range(800, 1000)]
    return sum(times), times[0]
