"""Checks on a pandas index. Lags count rows, so the rows must be the steps of time."""

import re
from typing import Any

import numpy as np

from jdbn.checks import index_kind


def require_same_start(u: Any, y: Any) -> None:
    """If both have a pandas index, u's must begin with y's."""
    if index_kind(u) and index_kind(y) and not u.index[: len(y)].equals(y.index[: len(u)]):
        raise ValueError(
            f"u and y have different indexes, from {u.index[0]} and {y.index[0]}: they must begin "
            "together and keep in step"
        )


def require_sequel(u: Any, y: Any) -> None:
    """If both have an index of dates, u's must go on from y's."""
    if index_kind(u) and index_kind(y) and u.index.dtype.kind == y.index.dtype.kind == "M":
        require_even_steps("y and then u", y.index.append(u.index).to_series())


def require_even_steps(name: str, value: Any) -> None:
    """An index of dates or numbers must rise evenly."""
    if not index_kind(value) or len(value) < 3:
        return
    index, kind = value.index, value.index.inferred_type
    remedy = "sort it, and put NaN in the absent rows, as by .asfreq('D') or .reindex(...)"
    if kind in ("integer", "floating"):
        steps = np.diff(np.asarray(index, float))
        even = np.allclose(steps, np.median(steps), rtol=0.25, atol=0)  # times may be rounded
        remedy += "; if the index is not time, use .reset_index(drop=True)"
    elif kind in ("period", "date", "datetime", "datetime64", "timedelta64"):
        even = any(np.ptp(np.diff(ticks)) == 0 < ticks[1] - ticks[0] for ticks in _clocks(index))
        even |= kind != "period" and getattr(index, "freq", None) is not None  # as business days
    elif kind == "string" and re.match(r"\s*\d+[-/.:]\w+", index[0]):
        raise ValueError(f"the index of {name} holds times as text: convert it, as by to_datetime")
    else:
        return
    if not (even and index.is_monotonic_increasing and index.is_unique):
        raise ValueError(f"the index of {name} skips, repeats or reverses steps of time: {remedy}")


def _clocks(index: Any) -> list[np.ndarray]:
    """An index of times as whole numbers: on its own clock, on the local one, and in months."""
    import pandas

    if index.inferred_type in ("period", "timedelta64"):
        return [index.asi8]
    dates: Any = pandas.DatetimeIndex(index)
    return [dates.asi8, dates.tz_localize(None).asi8, np.array(dates.year * 12 + dates.month)]
