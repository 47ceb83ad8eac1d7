"""Free-run simulation of measured systems, by each of our models and by the peers.

Every study takes `--models`, to run only some rows, and `--peers`, two interpreters that have
SysIdentPy and jax-sysid: `bench/sysid_peers.py` says how to make them. The results page lists the
settings that were chosen after a test error was known.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jdbn
from bench import sysid_peers
from bench.harness import STUDIES, Row, clock, rmse, seconds, spread
from jdbn import DBN, LM, NARX, Ensemble, StateSpace, datasets, series
from jdbn.datasets import Split

_PEERS = "sysidentpy", "jax-sysid"
_MODELS = "tuned", "StateSpace", "Identify", "NARX", "NARX-one-step", "ARX", *_PEERS

type Record = tuple[np.ndarray, np.ndarray]


class System(NamedTuple):
    """A benchmark: its records, its protocol, and the settings that suit it."""

    train: list[Record]
    tests: dict[str, Record]
    tuned: Any
    narx: NARX
    start: int = 50  # measured outputs that start a run, and are not scored
    unit: float = 1e3  # of the error, for each unit of the first output
    states: int = StateSpace().states  # the one setting of the "StateSpace" row
    validates: bool = True  # whether `tuned` and `narx` hold rows out


def records(split: Split, name: str = "test") -> tuple[list[Record], dict[str, Record]]:
    """The training record and the test record of a split."""
    return [(split.x_train, split.y_train)], {name: (split.x_test, split.y_test)}


def identification(seeds: int) -> Callable[[Callable[[], System]], None]:
    """Register the study of a system, with this many seeds by default."""

    def register(system: Callable[[], System]) -> None:
        def run(
            quick: bool,
            seeds: int = seeds,
            models: tuple[str, ...] = _MODELS,
            peers: tuple[str, ...] = ("", ""),
        ) -> Iterator[Row]:
            own, pythons = system(), dict(zip(_PEERS, peers, strict=True))
            if quick:  # one small shape for every study
                tiny = NARX(jdbn.RBF(8), 2, 2, horizon=20, free_run=LM(steps=2))
                own = own._replace(train=[(u[:400], y[:400]) for u, y in own.train[:1]], narx=tiny)
                seeds, models = 1, ("NARX",)
            for name in models:
                if pythons.get(name) == "":
                    print(f"note: --peers names no interpreter for {name}, so it is skipped")
                    continue
                attempt = partial(ours, own, name)
                if name in pythons:
                    attempt = partial(theirs, own, name, pythons[name], system.__name__)
                yield scored(own, name, attempt, 1 if name in ("ARX", "sysidentpy") else seeds)

        run.__doc__, run.__module__ = system.__doc__, __name__
        STUDIES[system.__name__] = run

    return register


def ours(system: System, name: str, seed: int) -> tuple[list[np.ndarray], float]:
    """A free run over each test record, infinite if it diverged, and the seconds of the fit."""
    configs = {
        "tuned": system.tuned,
        "StateSpace": StateSpace(system.states),
        "Identify": series.Identify(),
        "NARX": system.narx,
        "NARX-one-step": replace(system.narx, horizon=None),
        "ARX": replace(system.narx, config=jdbn.Linear(), horizon=None),
    }
    options = {"validation": False} if name in ("tuned", "NARX") and not system.validates else {}
    u, y = map(list, zip(*system.train, strict=True))
    (model, _), time = clock(lambda: jdbn.fit(jax.random.key(seed), u, y, configs[name], **options))

    def run(u: np.ndarray, y: np.ndarray) -> np.ndarray:
        try:
            return np.asarray(series.simulate(model, u, y[: system.start]))
        except series.DivergenceError:
            return np.full_like(y, np.inf)

    return [run(*test) for test in system.tests.values()], time


def theirs(
    system: System, name: str, python: str, dataset: str, seed: int
) -> tuple[list[np.ndarray], float]:
    """As `ours`, for a peer."""
    data = system.train, list(system.tests.values()), system.start
    return sysid_peers.peer_runs(name, python, *data, seed, **sysid_peers.KNOWN[dataset])


def scored(
    system: System, name: str, attempt: Callable[[int], tuple[list[np.ndarray], float]], seeds: int
) -> Row:
    """The first output's RMSE on each test record. A process's first fit includes compilation."""
    runs, times = zip(*map(attempt, range(seeds)), strict=True)
    row: Row = {"Model": name, "Seeds": seeds}
    for index, (label, (_, y)) in enumerate(system.tests.items()):
        errors = ((own[index] - y).reshape(len(y), -1)[system.start :, 0] for own in runs)
        row[label] = spread(system.unit * rmse(error, 0) for error in errors)
    later = {"Later fits": seconds(float(np.median(times[1:])))} if seeds > 1 else {}
    return row | {"First fit": seconds(times[0])} | later


@identification(seeds=5)
def silverbox() -> System:
    """Free-run RMSE in mV on the Silverbox's three test records."""
    splits = {t: datasets.silverbox(t) for t in ("multisine", "arrow", "arrow_within_range")}
    tests = {name: (split.x_test, split.y_test) for name, split in splits.items()}
    network = DBN(hidden=(16,), robust=False, finetune=LM(steps=60))
    narx = NARX(network, y_lags=8, u_lags=9, horizon=100, free_run=LM(steps=20))
    return System(records(splits["multisine"])[0], tests, narx, narx)


@identification(seeds=5)
def tanks() -> System:
    """Free-run RMSE in V on the cascaded tanks."""
    start = DBN(hidden=(8,), pretrain=None, finetune=None, gate=False, robust=False)
    tuner = LM(steps=60, penalty=400.0, evidence=False)
    narx = NARX(Ensemble(start), y_lags=4, u_lags=4, horizon=1024, free_run=tuner)
    tuned = Ensemble(StateSpace(4, penalty=4.0, bounds=(None, 10)), 16)  # the sensor ends at 10 V
    return System(*records(datasets.tanks()), tuned, narx, unit=1, validates=False)


@identification(seeds=3)
def wiener_hammerstein() -> System:
    """Free-run RMSE in mV on the Wiener-Hammerstein circuit."""
    network = DBN(hidden=(12, 12), robust=False, finetune=LM(steps=40))
    narx = NARX(network, y_lags=12, u_lags=12, horizon=200, free_run=LM(steps=50))
    tuned = StateSpace(6, (20,), penalty=0.01)
    return System(*records(datasets.wiener_hammerstein()), tuned, narx, states=6)


@identification(seeds=5)
def emps() -> System:
    """Free-run RMSE in mm of the positioning system, from force to position."""
    # It was measured in a closed loop, so u explores little, and single fits drift apart.
    tuned = Ensemble(StateSpace(2))
    return System(*records(datasets.emps()), tuned, NARX(u_lags=4), start=20)


@identification(seeds=5)
def ced() -> System:
    """Free-run RMSE in V on each record of the coupled electric drives, fitted together."""
    u, y, u_test, y_test = datasets.ced()
    tests = {f"record {i + 1}": test for i, test in enumerate(zip(u_test, y_test, strict=True))}
    train, narx = list(zip(u, y, strict=True)), NARX(y_lags=8, u_lags=8)
    return System(train, tests, series.Identify(), narx, start=10, unit=1)


@identification(seeds=10)
def cstr() -> System:
    """Free-run RMSE in mmol/l of the reactor's concentration, with both outputs modelled."""
    return System(*records(datasets.cstr()), series.Identify(), NARX(), start=20)
