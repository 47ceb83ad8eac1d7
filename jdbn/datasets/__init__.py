"""Benchmark data: simulated systems, and real sets that need the extra `jdbn[data]`."""

from jdbn.datasets.records import ced, cstr, emps, silverbox, tanks, wiener_hammerstein
from jdbn.datasets.series import (
    Gaps,
    Series,
    ammonia,
    cats,
    co2,
    debutanizer,
    phosphorus,
    pm25_beijing,
    pm25_hangzhou,
    wind,
)
from jdbn.datasets.split import Split
from jdbn.datasets.systems import lorenz, mackey_glass, plant
from jdbn.datasets.tables import (
    concrete,
    credit,
    energy,
    kin8nm,
    mnist,
    power,
    water_treatment,
    wine,
    yacht,
)

__all__ = [
    "Gaps",
    "Series",
    "Split",
    "ammonia",
    "cats",
    "ced",
    "co2",
    "concrete",
    "credit",
    "cstr",
    "debutanizer",
    "emps",
    "energy",
    "kin8nm",
    "lorenz",
    "mackey_glass",
    "mnist",
    "phosphorus",
    "plant",
    "pm25_beijing",
    "pm25_hangzhou",
    "power",
    "silverbox",
    "tanks",
    "water_treatment",
    "wiener_hammerstein",
    "wind",
    "wine",
    "yacht",
]
