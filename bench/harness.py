"""What every study shares: the registry, timing, and summaries over seeds."""

import importlib.util
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from bench import studies

Row = dict[str, Any]
Study = Callable[..., Iterable[Row]]

RESULTS = Path(__file__).parent / "results"
STUDIES: dict[str, Study] = {}


def study(function: Study) -> Study:
    """Register `function(quick, **flags)`, which yields the rows of one table, under its name.

    Its keyword arguments become command-line flags, and its docstring states the protocol.
    """
    STUDIES[function.__name__] = function
    return function


def all_studies() -> dict[str, Study]:
    """Import the studies, and return them by name. Those that lack a package are skipped."""
    for module in pkgutil.iter_modules(studies.__path__):
        try:
            importlib.import_module(f"{studies.__name__}.{module.name}")
        except ModuleNotFoundError as error:
            print(f"note: the {module.name} studies need {error.name}: skipped", file=sys.stderr)
    return STUDIES


def installed(peer: str) -> bool:
    """Whether a library to compare with can be imported. If not, print that it is skipped."""
    found = importlib.util.find_spec(peer) is not None
    if not found:
        print(f"note: {peer} is not installed, so it is skipped")
    return found


class Timing(NamedTuple):
    """Seconds for the first call, with its compilation, and the median of the warm calls."""

    first: float
    warm: float


def clock[T](work: Callable[[], T]) -> tuple[T, float]:
    """The result of one call, and the seconds until it was ready."""
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return result, time.perf_counter() - start


def timed(
    work: Callable[[], object],
    quick: bool = False,
    *,
    calls: int = 5,
    duration: float = 1.0,
    pause: float = 0.3,
) -> Timing:
    """Time the first call of `work`, and then repeated warm calls.

    Args:
        work: The function to time.
        quick: Make one warm call, with no pause.
        calls: The fewest warm calls.
        duration: The fewest seconds to spend on warm calls after the first of them.
        pause: Seconds to wait beforehand, since the worker threads of a library that was just
            timed keep spinning for a while.

    Returns:
        The first call's seconds, and the median of the warm calls.
    """
    time.sleep(0 if quick else pause)
    first, warm = clock(work)[1], [clock(work)[1]]
    due = time.perf_counter() + duration
    while not quick and (len(warm) < calls or time.perf_counter() < due):
        warm.append(clock(work)[1])
    return Timing(first, statistics.median(warm))


def peak_memory() -> int:
    """The most bytes held so far: on the accelerator, or else by this process."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    resident *= 1 if sys.platform == "darwin" else 1024
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident)


def seconds(value: float) -> str:
    """A duration to three significant figures, in s, ms or µs."""
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{figure(value * scale)} {unit}"


def figure(value: float) -> str:
    """A number to three significant figures."""
    return f"{value:.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:.3g}"


def spread(values: Iterable[float]) -> str:
    """The median and the range of a measurement over seeds."""
    low, middle, high = np.quantile(list(values), [0, 0.5, 1])
    return figure(middle) + ("" if low == high else f" ({figure(low)} to {figure(high)})")


def rmse(predicted: ArrayLike, actual: ArrayLike) -> float:
    """Root mean squared error."""
    return float(np.sqrt(np.mean((np.asarray(predicted, float) - np.asarray(actual)) ** 2)))


def percent_wrong(predicted: ArrayLike, actual: ArrayLike) -> float:
    """The error rate of labels, in percent."""
    return 100 * float(np.mean(np.asarray(predicted) != np.asarray(actual)))
