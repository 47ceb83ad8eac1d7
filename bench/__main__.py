"""Run one study, print its table and write it as JSON with the versions and hardware."""

import argparse
import importlib
import importlib.metadata
import inspect
import json
import os
import pkgutil
import platform
import re
import sys
from datetime import date
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bench import studies
from bench.harness import RESULTS, STUDIES, Row, Study, clock, seconds

# These studies report no compile time, so they may use JAX's persistent cache.
_CACHED = (
    "compression",
    "credit",
    "few_labels",
    "mnist",
    "regression",
    "selection",
    "tricks",
    "stress",
    "systems",
)


def parser() -> argparse.ArgumentParser:
    """One sub-command a study, with a flag for each of its keyword arguments."""
    for module in pkgutil.iter_modules(studies.__path__):
        try:
            importlib.import_module(f"{studies.__name__}.{module.name}")
        except ModuleNotFoundError as error:
            print(f"note: the {module.name} studies need {error.name}: skipped", file=sys.stderr)
    top = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    top.add_argument("--list", action="store_true", help="print the studies' names")
    top.add_argument("--check", nargs="*", help="run these studies, or all, with --quick")
    commands = top.add_subparsers(dest="name")
    for name, function in STUDIES.items():
        protocol = inspect.getdoc(function) or ""
        summary = protocol.partition("\n")[0].replace("%", "%%")
        command = commands.add_parser(name, help=summary, description=protocol)
        command.add_argument("--quick", action="store_true", help="a small run, to check it works")
        command.add_argument("--out", type=Path, default=RESULTS)
        for flag in list(inspect.signature(function).parameters.values())[1:]:
            many = isinstance(flag.default, tuple)
            command.add_argument(
                f"--{flag.name}",
                default=flag.default,
                type=type(flag.default[0] if many else flag.default),
                nargs="+" if many else None,
                help="default: %(default)s",
            )
    return top


def environment() -> dict[str, Any]:
    """The hardware, and the version of every package that the study imported."""
    owners = importlib.metadata.packages_distributions()
    packages = sorted({owner for name in list(sys.modules) for owner in owners.get(name, ())})
    return {
        "platform": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "devices": [device.device_kind for device in jax.devices()],
        "python": platform.python_version(),
        "versions": {package: importlib.metadata.version(package) for package in packages},
    }


def markdown(rows: list[Row]) -> str:
    """The rows as the table that the docs hold."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def changed(function: Study, flags: dict[str, Any]) -> list[str]:
    """The command line's words for the flags that differ from their defaults."""
    words, parameters = ["--quick"] * flags["quick"], inspect.signature(function).parameters
    for name, parameter in list(parameters.items())[1:]:
        values = np.atleast_1d(flags[name]).tolist()
        if values != np.atleast_1d(parameter.default).tolist():
            words += [f"--{name}", *map(str, values)]
    return words


def main() -> None:
    """Run the study named on the command line."""
    commands = parser()
    flags = vars(commands.parse_args())
    name, out = flags.pop("name"), flags.pop("out", None)
    if (checked := flags.pop("check")) is not None:
        for name in checked or STUDIES:
            rows, time = clock(lambda: list(STUDIES[name](quick=True)))  # noqa: B023
            print(f"\n{name}, in {seconds(time)}\n{markdown(rows)}", flush=True)
        return
    if flags.pop("list") or name is None:
        print("\n".join(STUDIES))
        return
    cached = STUDIES[name].__module__.rpartition(".")[2] in _CACHED
    jax.config.update("jax_compilation_cache_dir", str(RESULTS / "compiled") if cached else None)
    given = changed(STUDIES[name], flags)
    path = out / f"{'-'.join(re.findall(r'[\w.]+', ' '.join([name, *given])))}.json"
    report = {"study": name, "arguments": given, "date": str(date.today()), "rows": []}
    out.mkdir(parents=True, exist_ok=True)
    for row in STUDIES[name](**flags):  # a study may take an hour, so each row is kept at once
        report["rows"].append(row)
        path.write_text(json.dumps(report | environment(), indent=1, default=float) + "\n")
    print(markdown(report["rows"]))


if __name__ == "__main__":
    main()
