"""Checks on a pandas index of time. Lags count rows, so the rows must be the steps of time."""

import re
from datetime import timedelta
from typing import Any

import numpy as np

from jdbn.data import frames

_NUMBERS = "integer", "floating"
_DATES = "period", "date", "datetime", "datetime64"
_JITTER = 0.25  # of a step: months differ in length, and stored times are rounded
_DAY = 86_400  # seconds


def step(name: str, value: Any) -> float | None:
    """The seconds between the rows of `value`, or None if its index does not say.

    Raises:
        ValueError: The index holds numbers or times that do not rise evenly.
    """
    return _step(name, frames.row_labels(value))


def require_step(name: str, value: Any, expected: float | None) -> None:
    """Require an even index, with the step that a model was fitted on if both are known."""
    found = step(name, value)
    if found and expected and abs(found / expected - 1) > _JITTER:
        raise ValueError(
            f"{name} has a row every {timedelta(seconds=found)}, but the model has one every "
            f"{timedelta(seconds=expected)}: resample it"
        )


def require_sequel(u: Any, y: Any) -> None:
    """If both have an index of one kind, u's must go on from y's."""
    future, past = frames.row_labels(u), frames.row_labels(y)
    if future is None or past is None or future.inferred_type != past.inferred_type:
        return
    if getattr(past, "tz", None) and getattr(future, "tz", None):
        future = future.tz_convert(past.tz)
    try:
        _step("y and then u", past.append(future))
    except ValueError as error:
        raise ValueError(
            f"{error}. These inputs are the future's, so give u.to_numpy() if they follow y"
        ) from None


def _step(name: str, index: Any) -> float | None:
    if index is None or len(index) < 2:
        return None
    index = _one_level(name, index)
    kind = index.inferred_type
    if kind == "string" and re.match(r"\s*\d+[-/.:]\w+", index[0]):
        raise ValueError(f"the index of {name} holds times as text: convert it, as by to_datetime")
    if kind not in (*_NUMBERS, *_DATES, "timedelta64"):
        return None
    steps = [np.diff(clock) for clock in _clocks(index)]
    # A calendar that pandas knows, such as business hours, is even whatever the clocks say.
    calendar = kind != "period" and getattr(index, "freq", None) is not None
    even = [s for s in steps if calendar or np.allclose(s, np.median(s), _JITTER, 0)]
    if not (even and index.is_monotonic_increasing and index.is_unique):
        raise ValueError(
            f"the index of {name} skips, repeats or reverses steps of time: sort it, and put NaN "
            f"in the absent rows, {_remedy(kind, steps)}"
        )
    # Two rows may lie either side of a weekend. Three figures keep rounding from recompiling.
    return None if kind in _NUMBERS or len(index) < 3 else float(f"{np.median(even[0]):.3g}")


def _one_level(name: str, index: Any) -> Any:
    """The one level of a `MultiIndex` that varies."""
    if index.nlevels == 1:
        return index
    levels = [index.get_level_values(number) for number in range(index.nlevels)]
    varying = [level for level in levels if level.nunique() > 1] or levels[:1]
    if len(varying) > 1:
        raise ValueError(
            f"the index of {name} varies in {len(varying)} levels, so its rows may mix several "
            "series: give each as a record in a list, or index the rows by time alone"
        )
    return varying[0]


def _clocks(index: Any) -> list[np.ndarray]:
    """The index as numbers. Dates are in seconds: elapsed, on the wall, and without weekends."""
    import pandas  # only a pandas index leads here

    if index.inferred_type in _NUMBERS:
        return [np.asarray(index, float)]
    if index.inferred_type == "timedelta64":
        return [_seconds(np.asarray(index))]
    periods = index.inferred_type == "period"
    dates: Any = pandas.DatetimeIndex(index.to_timestamp() if periods else index)
    wall = dates.tz_localize(None).to_numpy()
    clocks, days = [_seconds(dates.values), _seconds(wall)], wall.astype("datetime64[D]")
    if np.is_busday(days).all():
        weekends = (days - days[0]).astype(int) - np.busday_count(days[0], days)
        clocks.append(clocks[1] - _DAY * weekends)
    return clocks


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times - times[0]) / np.timedelta64(1, "s")


def _remedy(kind: str, steps: list[np.ndarray]) -> str:
    if kind in _NUMBERS:
        return "as by .reindex(...); if the index is not time, use .reset_index(drop=True)"
    daily, weekdays = np.median(np.abs(steps[-1])) == _DAY, len(steps) == 3
    frequency = "..." if not daily else "'B'" if weekdays else "'D'"
    return f"as by .asfreq({frequency})"
