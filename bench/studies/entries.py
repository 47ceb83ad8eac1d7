"""Times of the public functions: eager, under `jit` and under `vmap`, at three sizes."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jdbn
from bench.harness import Row, seconds, study, timed
from jdbn import DBN, NARX, emd, pls, rbm, selection, series
from jdbn.learners.learner import Learner
from jdbn.sklearn import DBNClassifier, DBNRegressor

_KEY = jax.random.key(0)
_MEMBERS = 4  # tables in a batch under `vmap`: few, so that the largest size stays quick
_GENERATIVE = DBN((32, 32), jdbn.CD(epochs=2), classes=2, visible=rbm.Bernoulli())
_GAP = np.r_[np.nan, np.ones(7)]  # times a row, it hides the first column
Entry = Callable[[np.ndarray, np.ndarray], object]


def _fitting(config: Learner) -> Entry:
    return lambda x, y: jdbn.fit(_KEY, x, y, config)


def _transformable(models: dict[str, Any]) -> dict[str, Entry]:
    network, narx, small_rbm, linear = (models[name] for name in ("dbn", "narx", "rbm", "pls"))
    stack, brief = models["stack"], jdbn.CD(epochs=2)
    return {
        "`fit`, `DBN()`": _fitting(DBN()),
        "`fit`, `RBF()`": _fitting(jdbn.RBF()),
        "`fit`, `NARX(RBF())`": _fitting(NARX(jdbn.RBF())),
        "`fit`, `ICSMVC(RBF())`": _fitting(selection.ICSMVC(jdbn.RBF())),
        "`fit`, `Linear()`": _fitting(jdbn.Linear()),
        "`fit`, `Bins(8)`": _fitting(DBN(encode=jdbn.Bins(8))),
        "`fit`, `Impute(Linear())`": _fitting(jdbn.Impute(jdbn.Linear())),
        "`fit`, `StateSpace()`": _fitting(jdbn.StateSpace()),
        "`predict`": lambda x, _: jdbn.predict(network, x),
        "`predict_interval`": lambda x, _: jdbn.predict_interval(network, x, 0.8),
        "`novelty`": lambda x, _: jdbn.novelty(network, x),
        "`update`": partial(jdbn.update, network),
        "`importance`": partial(jdbn.importance, _KEY, network),
        "`features`": lambda x, _: jdbn.features(network, x),
        "`series.one_step`": partial(series.one_step, narx),
        "`series.simulate`": lambda x, y: series.simulate(narx, x, y[:4]),
        "`series.forecast_interval`": lambda x, y: series.forecast_interval(
            _KEY, narx, y[:-10], 10, x, level=0.8
        ),
        "`series.start`": partial(series.start, narx),
        "`rbm.classify`": lambda x, _: rbm.classify(stack, x),
        "`rbm.up_down`": lambda x, y: rbm.up_down(_KEY, stack, x, brief, labels=y > 0.5),
        "`rbm.impute`": lambda x, _: rbm.impute(_KEY, stack, x * _GAP),
        "`rbm.train`": lambda x, _: rbm.train(_KEY, small_rbm, x),
        "`rbm.free_energy`": lambda x, _: rbm.free_energy(small_rbm, x),
        "`pls.fit`": lambda x, y: pls.fit(x, y, 4),
        "`pls.nipals`": lambda x, y: pls.nipals(x, y, 4),
        "`pls.predict`": lambda x, _: pls.predict(linear, x),
        "`pls.t2`": lambda x, _: pls.t2(linear, x),
        "`pls.spe`": lambda x, _: pls.spe(linear, x),
        "`emd.emd`": lambda _, y: emd.emd(y),
        "`emd.meemd`": lambda _, y: emd.meemd(_KEY, y),
        "`selection.mic`": lambda x, y: selection.mic(x[:, 0], y),
    }


def _eager_only(models: dict[str, Any], folder: Path) -> dict[str, Entry]:
    def stored(*_: object) -> object:
        jdbn.save(folder / "model.npz", models["dbn"])
        return jdbn.load(folder / "model.npz")

    return {
        "`fit`, `LM(20)`": _fitting(DBN(finetune=jdbn.LM(20))),
        "`fit`, `Backprop`": _fitting(DBN(finetune=jdbn.Backprop())),
        "`fit`, `FrozenPLSR`": _fitting(DBN(finetune=jdbn.FrozenPLSR())),
        "`fit`, `Blend()`": _fitting(jdbn.Blend()),
        "`fit`, `Identify()`": _fitting(series.Identify()),
        "`series.diagnose`": partial(series.diagnose, models["narx"]),
        "`DBNRegressor.fit`, `Blend()`": lambda x, y: (
            DBNRegressor(config=jdbn.Blend()).fit(x, y).model_
        ),
        "`DBNRegressor.fit`": lambda x, y: DBNRegressor().fit(x, y).model_,
        "`DBNRegressor.predict`": lambda x, _: models["sklearn"].predict(x),
        "`DBNClassifier.fit`": lambda x, y: DBNClassifier().fit(x, y > np.median(y)).model_,
        "`sweep`, 4 seeds": lambda x, y: jdbn.sweep(_KEY, x, y, DBN(), seeds=4).scores,
        "`fit`, `Annealing(budget=6)`": _fitting(jdbn.search.Annealing(budget=6)),
        "`series.backtest`, `RBF()`": lambda x, y: series.backtest(_KEY, x, y, NARX(jdbn.RBF())),
        "`save` and `load`": stored,
    }


def _table(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(rows)
    x = rng.uniform(size=(rows, 8))
    return x, np.sin(6 * x[:, 0]) * x[:, 1] + x[:, 2] + rng.normal(0, 0.05, rows)


def _cell(work: Callable[[], object], members: int = 1) -> str:
    """One cell of the table: the warm time for each member, and the first call's time."""
    # The median of three is still warm if one call compiles again because the caches were full.
    first, warm = timed(work, calls=3, duration=0.2, pause=0)
    return f"{seconds(warm / members)} / {seconds(first)}"


@study
def entries(
    quick: bool, rows: tuple[int, ...] = (100, 1000, 10_000), only: tuple[str, ...] = ("",)
) -> Iterator[Row]:
    """The warm time and the first call's, on NumPy tables of 8 columns and so many rows.

    Under `vmap` the warm time is for each of 4 tables. `--only` picks entries by parts of names.
    """
    x, y = _table(50)
    small = jdbn.RBF() if quick else DBN()
    models = {
        "dbn": jdbn.fit(_KEY, x, y, small)[0],
        "narx": None if quick else jdbn.fit(_KEY, x, y, NARX())[0],
        "sklearn": None if quick else DBNRegressor().fit(x, y),
        "rbm": rbm.init(_KEY, 8, 32),
        "stack": jdbn.train_stack(_KEY, x, _GENERATIVE, labels=y > 0.5)[0],
        "pls": pls.fit(x, y, 4),
    }
    only, tables = ("`predict`",) if quick else only, {f"{n:,} rows": _table(n) for n in rows}
    with tempfile.TemporaryDirectory() as folder:
        calls = []
        for name, entry in _transformable(models).items():
            calls += [(name, "eager", entry), (name, "`jit`", jax.jit(entry))]
            calls += [(name, "`vmap`", jax.jit(jax.vmap(entry)))]
        calls += [(name, "eager", f) for name, f in _eager_only(models, Path(folder)).items()]
        for name, mode, call in calls:
            if not any(part in name for part in only):
                continue
            row, members = {"Entry": name, "Call": mode}, _MEMBERS if mode == "`vmap`" else 1
            for size, table in tables.items():
                batch = [np.stack([np.roll(a, i, 0) for i in range(members)]) for a in table]
                row[size] = _cell(partial(call, *(batch if members > 1 else table)), members)
            yield row
