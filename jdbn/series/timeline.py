"""Checks on a pandas time index. Lags are counted in rows, so rows must be evenly spaced."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, cast

import numpy as np

from jdbn.data import frames

if TYPE_CHECKING:
    import pandas

# The values of `Index.inferred_type` that can stand for time.
_NUMBERS = "integer", "floating"
_DATES = "period", "date", "datetime", "datetime64"
# Steps may differ by this fraction, since months differ in length and stored times are rounded.
_JITTER = 0.25
_DAY = 86_400  # seconds


def step(name: str, value: object) -> float | None:
    """The seconds between the rows of `value`, or None if its index does not say.

    Raises:
        ValueError: The index holds numbers or times that do not rise evenly.
    """
    return _step(name, frames.row_labels(value))


def require_step(name: str, value: object, expected: float | None) -> None:
    """Raise unless the index is evenly spaced, at the `expected` seconds if both are known."""
    found = step(name, value)
    if found and expected and abs(found / expected - 1) > _JITTER:
        raise ValueError(
            f"{name} has a row every {timedelta(seconds=found)}, but the model has one every "
            f"{timedelta(seconds=expected)}: resample it"
        )


def require_sequel(u: object, y: object) -> None:
    """Raise unless the index of u continues that of y, if both have an index of the same kind."""
    future, past = frames.row_labels(u), frames.row_labels(y)
    if future is None or past is None or future.inferred_type != past.inferred_type:
        return
    if (zone := getattr(past, "tz", None)) and getattr(future, "tz", None):
        future = cast("pandas.DatetimeIndex", future).tz_convert(zone)
    try:
        _step("y and then u", past.append(future))
    except ValueError as error:
        raise ValueError(
            f"{error}. These inputs are the future's, so give u.to_numpy() if they follow y"
        ) from None


def _step(name: str, index: "pandas.Index | None") -> float | None:
    if index is None or len(index) < 2:
        return None
    index = _one_level(name, index)
    kind = index.inferred_type
    if kind == "string" and re.match(r"\s*\d+[-/.:]\w+", str(index[0])):
        raise ValueError(f"the index of {name} holds times as text: convert it, as by to_datetime")
    if kind not in (*_NUMBERS, *_DATES, "timedelta64"):
        return None
    steps = [np.diff(axis) for axis in _time_axes(index)]
    # An index with a pandas frequency, such as business hours, is even by definition.
    calendar = kind != "period" and getattr(index, "freq", None) is not None
    even = [s for s in steps if calendar or np.allclose(s, np.median(s), _JITTER, 0)]
    if not (even and index.is_monotonic_increasing and index.is_unique):
        raise ValueError(
            f"the index of {name} skips, repeats or reverses steps of time: sort it, and put NaN "
            f"in the absent rows, {_remedy(kind, steps)}"
        )
    # Two rows do not show the step, as a weekend may lie between them. The step is a static field,
    # so it is rounded to three figures: otherwise jitter in the times would cause recompilation.
    return None if kind in _NUMBERS or len(index) < 3 else float(f"{np.median(even[0]):.3g}")


def _one_level(name: str, index: "pandas.Index") -> "pandas.Index":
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


def _time_axes(index: "pandas.Index") -> list[np.ndarray]:
    """The index as numbers, in each of the ways in which it might be evenly spaced.

    Dates give seconds of elapsed time, seconds of local time (which differs by daylight saving)
    and, if all are weekdays, local time with the weekends removed.
    """
    import pandas  # optional, but installed if there is an index

    if index.inferred_type in _NUMBERS:
        return [np.asarray(index, float)]
    if index.inferred_type == "timedelta64":
        return [_seconds(np.asarray(index))]
    periods = index.inferred_type == "period"
    stamps = cast(pandas.PeriodIndex, index).to_timestamp() if periods else index
    dates = pandas.DatetimeIndex(stamps)
    wall = dates.tz_localize(None).to_numpy()
    elapsed = wall if dates.tz is None else dates.tz_convert(None).to_numpy()
    axes, days = [_seconds(elapsed), _seconds(wall)], wall.astype("datetime64[D]")
    if np.is_busday(days).all():
        weekends = (days - days[0]).astype(int) - np.busday_count(days[0], days)
        axes.append(axes[1] - _DAY * weekends)
    return axes


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times - times[0]) / np.timedelta64(1, "s")


def _remedy(kind: str, steps: list[np.ndarray]) -> str:
    """The end of the error message for an uneven index: the pandas call that would mend it."""
    if kind in _NUMBERS:
        return "as by .reindex(...); if the index is not time, use .reset_index(drop=True)"
    daily, weekdays = np.median(np.abs(steps[-1])) == _DAY, len(steps) == 3
    frequency = "..." if not daily else "'B'" if weekdays else "'D'"
    return f"as by .asfreq({frequency})"
