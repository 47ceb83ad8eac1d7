"""Runs as Markdown tables, each with a line that says how it was measured."""

from collections import defaultdict
from collections.abc import Iterable

from bench.harness import Row
from bench.runs import Run


def columns(rows: Iterable[Row]) -> list[str]:
    """Every column of these rows, in the order of the fullest row."""
    fullest_first = sorted(rows, key=len, reverse=True)
    return list(dict.fromkeys(column for row in fullest_first for column in row))


def markdown(rows: list[Row]) -> str:
    """The rows as one table. A cell that a row lacks is empty."""
    names = columns(rows)
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def tables(runs: list[Run]) -> str:
    """One table for each group of runs that agree, with its commands and hardware below it."""
    return "\n\n".join(
        f"{markdown(_merged(group))}\n\n{_sources(group)}" for group in _groups(runs)
    )


def _groups(runs: list[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: not run.on_cpu):
        if group := next((group for group in groups if _fits(run, group)), None):
            group.append(run)
        else:
            groups.append([run])
    return groups


def _fits(run: Run, group: list[Run]) -> bool:
    """Whether the device and the columns agree. Either side may lack some of the columns."""
    own, theirs = set(columns(run.rows)), {name for one in group for name in columns(one.rows)}
    return run.device == group[0].device and (own <= theirs or theirs <= own)


def _merged(runs: list[Run]) -> list[Row]:
    """All the rows, with those that share a first cell together."""
    by_label = defaultdict(list)
    for run in runs:
        for row in run.rows:
            by_label[next(iter(row.values()))].append(row)
    return [row for rows in by_label.values() for row in rows]


def _sources(runs: list[Run]) -> str:
    commands = defaultdict(list)
    for run in runs:
        commands[_conditions(run)].append(f"`{run.command}`")
    return " ".join(f"{', '.join(shared)}: {conditions}" for conditions, shared in commands.items())


def _conditions(run: Run) -> str:
    versions = [f"{name} {run.versions[name]}" for name in ("jdbn", "jax") if name in run.versions]
    when = f"measured at commit {run.carried}, {run.date}" if run.carried else run.date
    return f"{', '.join([run.device, *versions, when])}. {run.note or ''}".strip()
