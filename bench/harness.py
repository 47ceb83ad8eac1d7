"""What every study shares: the registry, timing, and summaries over seeds."""

import importlib.util
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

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


def installed(peer: str) -> bool:
    """Whether a peer can be imported. One that cannot is skipped with a note."""
    found = importlib.util.find_spec(peer) is not None
    if not found:
        print(f"note: {peer} is not installed, so it is skipped")
    return found


class Timing(NamedTuple):
    """Seconds for the first call, with its compilation, and the median of the warm calls."""

    first: float
    warm: float


def clock(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call, and the seconds until it was ready."""
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return result, time.perf_counter() - start


def timed(work: Callable[[], Any], quick: bool = False) -> Timing:
    """Time a first call, then at least five warm calls and a second's worth (one if quick)."""
    time.sleep(0 if quick else 0.3)  # the last contender's worker threads spin for a while
    first, warm = clock(work)[1], [clock(work)[1]]
    due = time.perf_counter() + 1
    while not quick and (len(warm) < 5 or time.perf_counter() < due):
        warm.append(clock(work)[1])
    return Timing(first, statistics.median(warm))


def peak_memory() -> int:
    """The most bytes held so far: on the accelerator, or else by this process."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    resident *= 1 if sys.platform == "darwin" else 1024
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident)


def seconds(value: float) -> str:
    """A duration to three figures, in a fitting unit."""
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{figure(value * scale)} {unit}"


def figure(value: float) -> str:
    """A number to three figures."""
    return f"{value:.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:.3g}"


def spread(values: Iterable[float]) -> str:
    """The median and the range of a figure over seeds."""
    low, middle, high = np.quantile(list(values), [0, 0.5, 1])
    return figure(middle) + ("" if low == high else f" ({figure(low)} to {figure(high)})")


def rmse(predicted: Any, actual: Any) -> float:
    """Root mean squared error."""
    return float(np.sqrt(np.mean((np.asarray(predicted, float) - np.asarray(actual)) ** 2)))
