"""How far `FrozenPLSR` goes: `plsr_dbn` with one change at a time, beside the default."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import jdbn
from bench.harness import Row, figure, spread, study
from bench.studies.search import tested
from bench.studies.tuning import generated
from jdbn.recipes import plsr_dbn

TABLES = "Friedman", "Two directions", "Noisy kink", "Plant", "Lorenz"


def variants() -> dict[str, jdbn.DBN]:
    """Each config by its label."""
    tuner = plsr_dbn().tuners[0]
    return {
        "`plsr_dbn()`": plsr_dbn(),
        "initial gain 0.5": plsr_dbn(initial=jdbn.FanIn(0.5)),
        "initial gain 4": plsr_dbn(initial=jdbn.FanIn(4.0)),
        "no CD": plsr_dbn(pretrain=jdbn.CD(epochs=2, learning_rate=0.0)),
        "`hidden=(200,)`": plsr_dbn(hidden=(200,)),
        "`hidden=(64, 64, 200)`": plsr_dbn(hidden=(64, 64, 200)),
        "`rounds=0`": plsr_dbn(finetune=replace(tuner, rounds=0)),
        "`DBN()`": jdbn.DBN(),
    }


@study
def frozen(quick: bool) -> Iterator[Row]:
    """Held-out RMSE of `plsr_dbn()` with one change, on the generated tables that it was tuned on.

    Each has 1,000 rows, and is fitted with 5 seeds. Times are processor seconds for a fit and a
    prediction. A new gain or rate compiles nothing.
    """
    tested(0, jdbn.Linear(), generated()[0])  # so that no first call pays for starting JAX
    for name, config in list(variants().items())[: 1 if quick else None]:
        row, times = {"Config": name}, []
        for label, split in zip(TABLES, generated(), strict=True):
            errors = []
            for seed in range(1 if quick else 5):
                start = time.process_time()
                errors.append(tested(seed, config, split)[0])
                times.append(time.process_time() - start)
            row[label] = spread(errors)
        yield row | {"First call": figure(times[0]), "Warm": figure(float(np.median(times)))}
