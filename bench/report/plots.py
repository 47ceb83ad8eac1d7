"""The results page's plots: error against time, and models a second against members."""

import io
import math
import re
from collections import defaultdict
from itertools import cycle
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from PIL import Image

from bench.harness import Row
from bench.runs import Run

Curves = dict[str, list[tuple[float, float]]]
"""The points (x, y) of each method."""

_PEER = re.compile(r"MLP|scikit-learn|PyTorch|sysid")
_COLOURS = {False: "#0072b2", True: "#d55e00"}  # by whether a method is a peer
_LEAST_SPAN = 6  # the top of a y axis over its bottom
_SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
_SYSTEMS = {  # the title of each identification study, and the column of its error
    "wiener_hammerstein": ("Wiener-Hammerstein, mV", "test"),
    "silverbox": ("Silverbox, multisine, mV", "multisine"),
    "tanks": ("Tanks, V", "test"),
    "emps": ("EMPS, mm", "test"),
    "ced": ("Drives, record 1, V", "record 1"),
    "cstr": ("Reactor, mmol/l", "test"),
}


def draw(runs: list[Run], folder: Path) -> None:
    """Write the plots that the page shows."""
    _save(training(runs), folder / "results-training.png")
    _save(identification(runs), folder / "results-identification.png")
    _save(members(runs), folder / "results-members.png")


def training(runs: list[Run]) -> Figure:
    """Error against warm time on a CPU: the default fit, and each trainer."""
    trainers, titled = _cpu_rows(runs, "trainers"), {}
    titled["The default fit on the plant"] = _curves(_cpu_rows(runs, "fit"), "Call", "Warm", "RMSE")
    for data in ("plant", "concrete"):
        rows = [row for row in trainers if row["Task"].startswith(data)]
        titled[f"Trainers on {data}"] = _curves(rows, "Trainer", "Time", "RMSE")
    figure = _panels(titled, "warm seconds for one model", "RMSE", height=4.6)
    for axes in figure.axes:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), frameon=False, fontsize=9)
    return figure


def identification(runs: list[Run]) -> Figure:
    """The error of a free run against the time of a first fit, for each system."""
    titled = {
        title: _curves(_cpu_rows(runs, study), "Model", "First fit", error)
        for study, (title, error) in _SYSTEMS.items()
    }
    return _with_legend(_panels(titled, "seconds for a first fit", "test RMSE", height=5.6))


def members(runs: list[Run]) -> Figure:
    """Models a second against the number of members, with a panel for each work and device."""
    rows = defaultdict(list)
    for run in runs:
        for row in run.rows if run.study == "accelerator" else ():
            work, _, library = row["Work"].partition(", ")
            rows[f"{work}, {run.device}"].append(row | {"Work": library})
    titled = {
        name: _curves(own, "Work", "Members", "Models a second") for name, own in rows.items()
    }
    height = 0.4 + 2.8 * math.ceil(len(titled) / 2)
    return _with_legend(_panels(titled, "members", "models a second", height, columns=2))


def number(cell: object) -> float:
    """A cell's first figure, in seconds if it is a duration, or NaN if it has none."""
    found = re.match(r"(\d[\d.]*(?:e[-+]\d+)?)(?: (s|ms|µs)$)?", str(cell))
    return float(found[1]) * _SECONDS[found[2] or "s"] if found else math.nan


def _cpu_rows(runs: list[Run], study: str) -> list[Row]:
    return [row for run in runs if run.study == study and run.on_cpu for row in run.rows]


def _curves(rows: list[Row], label: str, x: str, y: str) -> Curves:
    """Each label's points, from left to right. A row that lacks either figure is left out."""
    curves = defaultdict(list)
    for row in rows:
        point = number(row.get(x)), number(row.get(y))
        if all(map(math.isfinite, point)):
            curves[row[label].replace("`", "")].append(point)
    return {name: sorted(points) for name, points in curves.items()}


def _panels(titled: dict[str, Curves], x: str, y: str, height: float, columns: int = 3) -> Figure:
    """A log-log panel for each title. jdbn is blue, and its peers are orange."""
    names = dict.fromkeys(name for curves in titled.values() for name in curves)
    markers = dict(zip(names, cycle("osD^vPX*")))
    figure = Figure(figsize=(3.2 * columns, height), layout="constrained")
    for place, (title, curves) in enumerate(titled.items(), 1):
        axes = figure.add_subplot(math.ceil(len(titled) / columns), columns, place)
        for name, points in curves.items():
            colour = _COLOURS[bool(_PEER.search(name))]
            style = {"color": colour, "marker": markers[name], "fillstyle": "none"}
            axes.loglog(*zip(*points, strict=True), label=name, linewidth=1, **style)
        axes.set_title(title, fontsize=10)
        axes.set(xlabel=x, ylabel=y)
        _scale(axes)
    return figure


def _scale(axes: Axes) -> None:
    """Label logarithmic axes with ordinary numbers, over a range that does not magnify noise."""
    axes.margins(0.15)
    low, high = axes.get_ylim()
    widening = max(1, _LEAST_SPAN * low / high) ** 0.5
    axes.set_ylim(low / widening, high * widening)
    axes.grid(alpha=0.3)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())


def _with_legend(figure: Figure) -> Figure:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=8, frameon=False)
    return figure


def _save(figure: Figure, path: Path) -> None:
    """Write a PNG with a small palette, to keep the file small."""
    figure.savefig(full := io.BytesIO(), format="png", dpi=100)
    Image.open(full).convert("RGB").quantize(32, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )
