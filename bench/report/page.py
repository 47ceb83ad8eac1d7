"""Fill the results page's template with the studies' tables and docstrings.

`{{table NAME ...}}` stands for the tables of those studies, and `{{method NAME}}` for the
docstring of one.
"""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path

from bench.harness import Study
from bench.report.tables import tables
from bench.runs import Run

TEMPLATE = Path(__file__).with_name("results.md.in")
MEASURED = Path(__file__).parents[1] / "measured"
PAGE = Path(__file__).parents[2] / "docs" / "results.md"

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}")


def render(template: str, runs: list[Run], studies: Mapping[str, Study]) -> str:
    """The page's text.

    Raises:
        ValueError: A study has a table in the template and no run, or a run and no table, or a
            placeholder is unknown.
    """
    placed = set()

    def fill(placeholder: re.Match[str]) -> str:
        match placeholder[1].split():
            case ["table", *names] if names:
                placed.update(names)
                return tables([run for name in names for run in runs if run.study == name])
            case ["method", name] if name in studies:
                return (inspect.getdoc(studies[name]) or "").replace("\n\n", "\n")
        raise ValueError(f"{placeholder[0]}: write 'table' or 'method', and a study's name")

    page, measured = _PLACEHOLDER.sub(fill, template), {run.study for run in runs}
    if missing := ", ".join(sorted(placed - measured)):
        raise ValueError(f"no JSON for {missing}: run it with --out bench/measured")
    if unplaced := ", ".join(sorted(measured - placed)):
        raise ValueError(f"no placeholder for {unplaced}: add its table to {TEMPLATE.name}")
    return page
