"""Run a study, print its table and keep it as JSON; or write the results page from such files."""

import argparse
import inspect
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bench import runs
from bench.harness import RESULTS, STUDIES, Study, all_studies, clock, seconds
from bench.report import page
from bench.report.tables import markdown

# These studies report no compile time, so they may use JAX's persistent cache.
_CACHED = (
    "compression",
    "credit",
    "few_labels",
    "friedman",
    "mnist",
    "regression",
    "selection",
    "tricks",
    "stress",
    "systems",
)


def parser() -> argparse.ArgumentParser:
    """One sub-command a study, with a flag for each of its keyword arguments."""
    top = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    top.add_argument("--list", action="store_true", help="print the studies' names")
    top.add_argument("--check", nargs="*", help="run these studies, or all, with --quick")
    top.add_argument("--report", action="store_true", help="write docs/results.md and its plots")
    commands = top.add_subparsers(dest="name")
    for name, function in all_studies().items():
        protocol = inspect.getdoc(function) or ""
        summary = protocol.partition("\n")[0].replace("%", "%%")
        command = commands.add_parser(name, help=summary, description=protocol)
        command.add_argument("--quick", action="store_true", help="a small run, to check it works")
        command.add_argument("--out", type=Path, default=RESULTS, help="the JSON's folder")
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


def changed(function: Study, flags: dict[str, Any]) -> list[str]:
    """The command line's words for the flags that differ from their defaults."""
    words, parameters = ["--quick"] * flags["quick"], inspect.signature(function).parameters
    for name, parameter in list(parameters.items())[1:]:
        values = np.atleast_1d(flags[name]).tolist()
        if values != np.atleast_1d(parameter.default).tolist():
            words += [f"--{name}", *map(str, values)]
    return words


def report() -> None:
    """Write the results page and its plots from the published runs."""
    from bench.report import plots  # only this needs matplotlib

    measured = runs.load(page.MEASURED)
    text = page.render(page.TEMPLATE.read_text(encoding="utf-8"), measured, STUDIES)
    page.PAGE.write_text(text, encoding="utf-8")
    plots.draw(measured, page.PAGE.parent)


def main() -> None:
    """Run the study named on the command line."""
    commands = parser()
    flags = vars(commands.parse_args())
    name, out = flags.pop("name"), flags.pop("out", None)
    if flags.pop("report"):
        report()
        return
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
    given, rows = changed(STUDIES[name], flags), []
    for row in STUDIES[name](**flags):  # a study may take an hour, so each row is kept at once
        rows.append(row)
        runs.Run.here(name, given, rows).save(out)
    print(markdown(rows))


if __name__ == "__main__":
    main()
