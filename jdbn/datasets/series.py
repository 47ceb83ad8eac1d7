"""Real time series, each on its full calendar and without the columns that leak its target."""

from typing import Any, NamedTuple

import numpy as np

from jdbn.datasets.files import extra, fetch, read_csv, read_rda

_WASTEWATER = (
    *("flow_in", "NH3N_in", "COD_in", "TN_in", "TP_in"),
    *("NH3N_eff", "COD_eff", "TN_eff", "TP_eff"),
    *("MLSS", "DO_aerobic_end", "ORP_ditch", "organic_load", "NH3N_load", "energy_kWh_m3"),
)


class Series(NamedTuple):
    """Evenly spaced rows, with NaN for an absent date or value.

    `u` holds the inputs named by `columns`, of shape (rows, inputs), or is None. The target `y`
    and `time` have shape (rows,). Nothing is lagged: row t holds what was measured at `time[t]`.
    """

    u: np.ndarray | None
    y: np.ndarray
    time: np.ndarray
    columns: tuple[str, ...]


class Gaps(NamedTuple):
    """A series `y` with NaN in its gaps, and the `hidden` values of `y[np.isnan(y)]`."""

    y: np.ndarray
    hidden: np.ndarray


def phosphorus() -> Series:
    """Daily total phosphorus leaving a wastewater plant, with 11 influent and process inputs.

    The plant is unnamed and so is the year, for which `time` says 2001.
    """
    return _wastewater("TP_eff")


def ammonia() -> Series:
    """Daily ammonia nitrogen leaving the plant of `phosphorus`, with the same inputs."""
    return _wastewater("NH3N_eff")


def co2() -> Series:
    """Monthly CO2 at Mauna Loa in ppm, with no inputs (NOAA GML and Scripps)."""
    frame = read_csv("co2_mm_mlo.csv")
    dates = frame[["year", "month"]].assign(day=1)
    return _on_calendar(frame[["average"]], "average", dates, "MS")


def wind() -> Series:
    """Daily wind in Dublin in knots, with 11 other Irish stations (Haslett and Raftery 1989)."""
    frame = read_rda("wind.rda")
    dates = frame[["month", "day"]].assign(year=1900 + frame["year"])
    return _on_calendar(frame.drop(columns=dates.columns), "DUB", dates, "D")


def pm25_beijing() -> Series:
    """Hourly PM2.5 in Beijing, with the weather and one-hot wind direction (Liang et al. 2015)."""
    frame = read_csv("pm25_beijing.csv", index_col="No")
    dates = frame[["year", "month", "day", "hour"]]
    values = extra("pandas").get_dummies(frame.drop(columns=dates.columns))
    return _on_calendar(values, "pm2.5", dates, "h")


def pm25_hangzhou() -> Series:
    """Daily PM2.5 in Hangzhou, with five other pollutants."""
    frame = read_csv("pm25_hangzhou.csv", encoding="gbk").drop_duplicates()
    values = frame[["PM2.5", "PM10", "So2", "No2", "Co", "O3"]].rename(columns=str.upper)
    return _on_calendar(values, "PM2.5", frame["日期"], "D")


def debutanizer() -> Series:
    """Butane at the foot of a distillation column, with 7 inputs (Fortuna et al. 2007).

    The values come scaled to [0, 1] and undated, so `time` counts samples.
    """
    table = np.loadtxt(fetch("debutanizer.txt"))
    columns = tuple(f"u{number}" for number in range(1, 8))
    return Series(table[:, :-1], table[:, -1], np.arange(len(table)), columns)


def cats() -> Gaps:
    """The CATS competition: 5000 values, the last 20 of each 1000 hidden (Lendasse et al. 2004).

    The very last hidden value is 0.0, which may be a placeholder.
    """
    known, hidden = (np.array(read_rda(name), float).T for name in ("CATS.rda", "CATS.cont.rda"))
    return Gaps(np.hstack([known, np.full_like(hidden, np.nan)]).ravel(), hidden.ravel())


def _wastewater(target: str) -> Series:
    frame = read_csv("wastewater.csv", index_col=0).dropna().T.set_axis(_WASTEWATER, axis=1)
    dates = extra("pandas").to_datetime("2001年" + frame.index, format="%Y年%m月%d日")
    inputs = [name for name in _WASTEWATER if not name.endswith("_eff")]
    return _on_calendar(frame[[*inputs, target]], target, dates, "D")


def _on_calendar(frame: Any, target: str, dates: Any, period: str) -> Series:
    frame = frame.astype(float).set_index(extra("pandas").to_datetime(dates)).asfreq(period)
    y = np.array(frame.pop(target))
    columns = tuple(map(str, frame.columns))
    return Series(np.array(frame) if columns else None, y, np.array(frame.index), columns)
