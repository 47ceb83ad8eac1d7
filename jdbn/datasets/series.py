"""Real time series, with a row for every date and without the columns that leak the target."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jdbn.datasets.files import fetch, optional_import, read_csv, read_rda

if TYPE_CHECKING:
    import pandas

# English names for the file's variables, in order: "_in" is the influent, and "_eff" the effluent.
_WASTEWATER = (
    *("flow_in", "NH3N_in", "COD_in", "TN_in", "TP_in"),
    *("NH3N_eff", "COD_eff", "TN_eff", "TP_eff"),
    *("MLSS", "DO_aerobic_end", "ORP_ditch", "organic_load", "NH3N_load", "energy_kWh_m3"),
)


class Series(NamedTuple):
    """A time series with evenly spaced rows, and NaN for a missing date or value.

    Nothing is lagged: row t holds what was measured at `time[t]`.

    Attributes:
        u: The inputs, (rows, inputs), or None if there are none.
        y: The target, (rows,).
        time: Each row's date, or its number if the data has no dates, (rows,).
        columns: The names of the inputs.

    >>> u, y, time, columns = Series(None, np.ones(3), np.arange(3), ())
    >>> y.shape
    (3,)
    """

    u: np.ndarray | None
    y: np.ndarray
    time: np.ndarray
    columns: tuple[str, ...]


class Gaps(NamedTuple):
    """A series with gaps to fill in, and the true values of those gaps.

    Attributes:
        y: The series, with NaN in its gaps, (rows,).
        hidden: The true values of `y[np.isnan(y)]`, in order.

    >>> y, hidden = Gaps(np.array([1.0, np.nan, 3.0]), np.array([2.0]))
    >>> y[np.isnan(y)] = hidden
    >>> y
    array([1., 2., 3.])
    """

    y: np.ndarray
    hidden: np.ndarray


def phosphorus() -> Series:
    """Daily total phosphorus in the effluent of a wastewater plant.

    The source names neither the plant nor the year, so `time` uses 2001 as a placeholder.

    It comes from a Chinese plant through a student project (Apache-2.0), and its origin is
    unverified.

    Returns:
        A `Series` of 365 days, with 11 inputs measured in the influent and the process.

    >>> phosphorus().u.shape  # doctest: +SKIP
    (365, 11)
    """
    return _wastewater("TP_eff")


def ammonia() -> Series:
    """Daily ammonia nitrogen in the effluent of the same plant as `phosphorus`.

    It has the same source and licence (Apache-2.0).

    Returns:
        A `Series` of 365 days, with the same 11 inputs.

    >>> ammonia().u.shape  # doctest: +SKIP
    (365, 11)
    """
    return _wastewater("NH3N_eff")


def co2() -> Series:
    """Monthly mean CO2 at Mauna Loa, in ppm (NOAA GML and Scripps).

    Returns:
        A `Series` of 816 months, with no inputs.

    >>> co2().y.shape  # doctest: +SKIP
    (816,)
    """
    frame = read_csv("co2_mm_mlo.csv")
    dates = frame[["year", "month"]].assign(day=1)
    return _on_calendar(frame[["average"]], "average", dates, "MS")


def wind() -> Series:
    """Daily mean wind speed in Dublin, in knots.

    The file comes from the R package gstat.

    Returns:
        A `Series` of 6574 days, whose inputs are the speeds at 11 other Irish stations.

    References:
        Haslett and Raftery, "Space-time modelling with long-memory dependence: assessing Ireland's
        wind power resource" (1989).

    >>> wind().u.shape  # doctest: +SKIP
    (6574, 11)
    """
    frame = read_rda("wind.rda")
    dates = frame[["month", "day"]].assign(year=1900 + frame["year"])
    return _on_calendar(frame.drop(columns=dates.columns), "DUB", dates, "D")


def pm25_beijing() -> Series:
    """Hourly PM2.5 concentration in Beijing.

    The file comes from the UCI repository.

    Returns:
        A `Series` of 43,824 hours, with 6 weather inputs and 4 one-hot wind directions.

    References:
        Liang et al., "Assessing Beijing's PM2.5 pollution: severity, weather impact, APEC and
        winter heating" (2015).

    >>> pm25_beijing().u.shape  # doctest: +SKIP
    (43824, 10)
    """
    frame = read_csv("pm25_beijing.csv", index_col="No")
    dates = frame[["year", "month", "day", "hour"]]
    values = optional_import("pandas").get_dummies(frame.drop(columns=dates.columns))
    return _on_calendar(values, "pm2.5", dates, "h")


def pm25_hangzhou() -> Series:
    """Daily PM2.5 concentration in Hangzhou.

    The author of the repository that hosts it scraped the data, and states no licence.

    Returns:
        A `Series` of 1878 days, whose inputs are five other pollutants.

    >>> pm25_hangzhou().columns  # doctest: +SKIP
    ('PM10', 'SO2', 'NO2', 'CO', 'O3')
    """
    frame = read_csv("pm25_hangzhou.csv", encoding="gbk").drop_duplicates()
    values = frame.loc[:, ["PM2.5", "PM10", "So2", "No2", "Co", "O3"]].rename(columns=str.upper)
    return _on_calendar(values, "PM2.5", frame["日期"], "D")


def debutanizer() -> Series:
    """The butane content at the bottom of a distillation column.

    Returns:
        A `Series` of 2394 samples with 7 inputs. The source scales its values to [0, 1] and gives
        no dates, so `time` counts samples.

    References:
        Fortuna et al., "Soft Sensors for Monitoring and Control of Industrial Processes" (2007).

    >>> debutanizer().u.shape  # doctest: +SKIP
    (2394, 7)
    """
    table = np.loadtxt(fetch("debutanizer.txt"))
    columns = tuple(f"u{number}" for number in range(1, 8))
    return Series(table[:, :-1], table[:, -1], np.arange(len(table)), columns)


def cats() -> Gaps:
    """The CATS competition's artificial series, with five gaps to fill in.

    The files come from the R package TSPred.

    Returns:
        `Gaps` with 5000 values, of which the last 20 of each 1000 are hidden. The very last hidden
        value is 0.0, which may be a placeholder.

    References:
        Lendasse et al., "Time series prediction competition: the CATS benchmark" (2004).

    >>> cats().hidden.shape  # doctest: +SKIP
    (100,)
    """
    known, hidden = (np.array(read_rda(name), float).T for name in ("CATS.rda", "CATS.cont.rda"))
    return Gaps(np.hstack([known, np.full_like(hidden, np.nan)]).ravel(), hidden.ravel())


def _wastewater(target: str) -> Series:
    frame = read_csv("wastewater.csv", index_col=0).dropna().T.set_axis(_WASTEWATER, axis=1)
    dates = optional_import("pandas").to_datetime("2001年" + frame.index, format="%Y年%m月%d日")
    inputs = [name for name in _WASTEWATER if not name.endswith("_eff")]
    return _on_calendar(frame[[*inputs, target]], target, dates, "D")


def _on_calendar(
    frame: "pandas.DataFrame | pandas.Series", target: str, dates: object, period: str
) -> Series:
    """`frame` as a `Series` with a row every `period`, and NaN at the dates that it lacks."""
    frame = (
        frame.astype(float).set_index(optional_import("pandas").to_datetime(dates)).asfreq(period)
    )
    y = np.array(frame.pop(target))
    columns = tuple(map(str, frame.columns))
    return Series(np.array(frame) if columns else None, y, np.array(frame.index), columns)
