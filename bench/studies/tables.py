"""`Blend` on standard tables, the coverage of intervals, and online updates."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import jdbn
from bench.harness import Row, clock, figure, installed, rmse, seconds, spread, study, timed
from jdbn import datasets
from jdbn.datasets import Split

SPLITS = {"concrete": 20, "energy": 20, "yacht": 20, "wine": 20, "kin8nm": 5, "power": 5}
_LEVEL = 0.9
_QUICK = jdbn.Blend([jdbn.Linear()], folds=2)

Result = tuple[Any, tuple[Any, Any] | None]
"""Test predictions, and their intervals if the method has any."""


def _ours(config: Any, seed: int, split: Split) -> Result:
    model, _ = jdbn.fit(jax.random.key(seed), split.x_train, split.y_train, config)
    return jdbn.predict(model, split.x_test), jdbn.predict_interval(model, split.x_test, _LEVEL)


def _theirs(make: Callable[..., Any], seed: int, split: Split) -> Result:
    return make(random_state=seed).fit(split.x_train, split.y_train).predict(split.x_test), None


_boosting = partial(
    HistGradientBoostingRegressor, max_iter=600, learning_rate=0.08, min_samples_leaf=5
)


def _conformal_boosting(seed: int, split: Split) -> Result:
    """Split conformal intervals, from a sixth of the training rows."""
    x, x_held, y, y_held = train_test_split(*split[:2], test_size=1 / 6, random_state=seed)
    model = _boosting(random_state=seed).fit(x, y)
    errors = np.sort(np.abs(model.predict(x_held) - y_held))
    half = errors[int(np.ceil(_LEVEL * (len(errors) + 1))) - 1]
    centre = model.predict(split.x_test)
    return centre, (centre - half, centre + half)


def _real_mlp(random_state: int) -> Any:
    from pytabkit import RealMLP_TD_Regressor

    return RealMLP_TD_Regressor(random_state=random_state, device="cpu", verbosity=0)


METHODS: dict[str, Callable[[int, Split], Result]] = {
    "blend": partial(_ours, jdbn.Blend()),
    "dbn": partial(_ours, jdbn.DBN()),
    "boosting": partial(_theirs, _boosting),
    "conformal_boosting": _conformal_boosting,
    "extra_trees": partial(_theirs, ExtraTreesRegressor),
    "realmlp": partial(_theirs, _real_mlp),
}


@study
def uci(
    quick: bool,
    tables: tuple[str, ...] = tuple(SPLITS),
    methods: tuple[str, ...] = tuple(METHODS),
    splits: int = 20,
    seeds: int = 5,
) -> Iterator[Row]:
    """Test RMSE on the standard 90/10 splits, with the coverage and width of 90 % intervals.

    Each figure is a mean over 20 splits, or over the first 5 for kin8nm and power, and then the
    median and range over the seeds. The time is the median for one fit and its predictions.
    `Blend()` and `DBN()` have no setting changed. Boosting has 600 rounds at 0.08, with leaves of
    5, and its conformal form holds out a sixth of the rows.
    """
    chosen = {name: METHODS[name] for name in methods if name != "realmlp" or installed("pytabkit")}
    if quick:
        tables, chosen, splits, seeds = ("yacht",), {"blend": partial(_ours, _QUICK)}, 1, 1
    for table in tables:
        data = [getattr(datasets, table)(index) for index in range(min(splits, SPLITS[table]))]
        for name, method in chosen.items():
            found = defaultdict(list)
            for index, split in enumerate(data * seeds):
                (predicted, interval), time = clock(partial(method, index, split))
                found["RMSE"].append(rmse(predicted, split.y_test))
                found["Time"].append(time)
                if interval is not None:
                    low, high = map(np.asarray, interval)
                    inside = (low <= split.y_test) & (split.y_test <= high)
                    found["Coverage, %"].append(100 * inside.mean())
                    found["Width"].append(np.mean(high - low))
            time = seconds(float(np.median(found.pop("Time"))))
            means = {key: spread(np.reshape(v, (seeds, -1)).mean(1)) for key, v in found.items()}
            yield {"Data": table, "Method": name, "Time": time, **means}


@study
def blend_digits(quick: bool, seeds: int = 5) -> Iterator[Row]:
    """Per cent wrong on scikit-learn's digits: the mean of 5 stratified 75/25 splits."""
    x, y = load_digits(return_X_y=True)
    splits = [train_test_split(x, y, stratify=y, random_state=s) for s in range(1 if quick else 5)]
    config = jdbn.Blend(_QUICK.configs, 2, classes=10) if quick else jdbn.Blend(classes=10)

    def blend(seed: int, x: Any, x_test: Any, y: Any) -> Any:
        return jdbn.predict(jdbn.fit(jax.random.key(seed), x, y, config)[0], x_test)

    def svc(seed: int, x: Any, x_test: Any, y: Any) -> Any:
        return SVC(C=10).fit(x, y).predict(x_test)

    for name, method in {"`Blend(classes=10)`": blend, "SVC, C = 10": svc}.items():
        count = 1 if quick else seeds
        runs = [clock(partial(method, i, *split[:3])) for i, split in enumerate(splits * count)]
        wrong = [
            np.mean(labels != s[3]) for (labels, _), s in zip(runs, splits * count, strict=True)
        ]
        errors = 100 * np.reshape(wrong, (count, -1)).mean(1)
        yield {"Method": name, "Wrong, %": spread(errors), "Time": seconds(runs[-1][1])}


@study
def online(quick: bool, memories: tuple[int, ...] = (10, 20, 50, 100, 200)) -> Iterator[Row]:
    """The debutanizer as a soft sensor with no lags, a label every tenth row and half as test.

    Each test row is predicted from the labels before it. Each method's memory is the one that does
    best when the first half is itself halved in the same way. Test RMSE over 5 seeds.
    """
    series = datasets.debutanizer()
    u, y = np.float32(series.u), np.float32(series.y).ravel()
    labels, half = np.where(np.arange(len(y)) % 10 == 0, y, np.nan), len(y) // 2

    def fitted(config: Any, seed: int, start: int) -> Any:
        known = ~np.isnan(labels[:start])
        return jdbn.fit(jax.random.key(seed), u[:start][known], y[:start][known], config)[0]

    def network(config: Any, seed: int, memory: float | None, start: int, end: int) -> float:
        model = fitted(config, seed, start)
        if memory is None:
            return rmse(jdbn.predict(model, u[start:end]), y[start:end])
        return rmse(_followed(model, u[start:end], labels[start:end], memory), y[start:end])

    def ridge(seed: int, memory: float | None, start: int, end: int) -> float:
        def at(now: int) -> float:
            known = np.flatnonzero(~np.isnan(labels[: start if memory is None else now]))
            ages = np.arange(len(known))[::-1]
            weights = None if memory is None else (1 - 1 / memory) ** ages
            return Ridge(0.01).fit(u[known], y[known], weights).predict(u[now, None])[0]

        return rmse([at(now) for now in range(start, end)], y[start:end])

    methods = {"`Linear()`": partial(network, jdbn.Linear())}
    if not quick:
        methods |= {"`DBN()`": partial(network, jdbn.DBN()), "ridge, refitted": ridge}
    for name, method in methods.items():
        seeds = range(1 if quick or method is ridge else 5)
        memory = min(
            memories, key=lambda m: np.mean([method(s, m, half // 2, half) for s in seeds])
        )
        frozen, updated = (
            np.array([method(s, m, half, len(y)) for s in seeds]) for m in (None, memory)
        )
        row = {
            "Model": name,
            "Memory": memory,
            "Frozen": spread(frozen),
            "Updated": spread(updated),
        }
        row["Gain, %"] = figure(100 * np.median(1 - updated / frozen))
        if isinstance(method, partial):
            model = fitted(*method.args, 0, half)
            row["One update"] = seconds(
                timed(partial(jdbn.update, model, u[0], y[0], 50), quick).warm
            )
        yield row


@jax.jit
def _followed(model: Any, u: Any, labels: Any, memory: float) -> Any:
    def step(model: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
        return jdbn.update(model, *row, memory), jdbn.predict(model, row[0])

    return jax.lax.scan(step, model, (u, labels))[1]
