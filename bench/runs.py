"""One run of a study as a JSON file: its rows, its command, the hardware and the versions."""

import importlib.metadata
import json
import os
import platform
import re
import sys
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Self

import jax

from bench.harness import Row

# The packages whose versions can change a figure, by the names that they are imported under.
_PACKAGES = {
    "jdbn": "jdbn",
    "jax": "jax",
    "sklearn": "scikit-learn",
    "torch": "torch",
    "ikpls": "ikpls",
    "optuna": "optuna",
    "pytabkit": "pytabkit",
    "PyEMD": "EMD-signal",
    "fast_mine": "fast-mine",
}


@dataclass(frozen=True)
class Run:
    """A study's table, and how it was measured.

    Attributes:
        study: The study's name.
        arguments: The command line's words for the flags that differ from their defaults.
        date: The day of the run, as YYYY-MM-DD.
        rows: The table.
        devices: The kind of each JAX device.
        cores: The number of CPU cores.
        platform: The operating system and the processor's architecture.
        python: Python's version.
        versions: The versions of jdbn, jax and the peers, where they are known.
        carried: For rows that were copied from an earlier manual, the commit that published them.
        note: A caveat about these rows alone, which the results page prints under them.
    """

    study: str
    arguments: list[str]
    date: str
    rows: list[Row]
    devices: list[str]
    cores: int | None = None
    platform: str | None = None
    python: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    carried: str | None = None
    note: str | None = None

    @classmethod
    def here(cls, study: str, arguments: list[str], rows: list[Row]) -> Self:
        """These rows, as measured today by this process. A path among the flags is not kept."""
        return cls(
            study,
            ["PATH" if os.sep in word else word for word in arguments],
            str(date.today()),
            rows,
            devices=[device.device_kind for device in jax.devices()],
            cores=os.cpu_count(),
            platform=f"{platform.system()} {platform.machine()}",
            python=platform.python_version(),
            versions={
                found.name: found.version
                for module, name in _PACKAGES.items()
                if module in sys.modules
                for found in importlib.metadata.distributions(name=name)
            },
        )

    @property
    def command(self) -> str:
        """What to type to repeat the run."""
        return " ".join(["python -m bench", self.study, *self.arguments])

    @property
    def on_cpu(self) -> bool:
        """Whether JAX had no accelerator."""
        return self.devices[0] == "cpu"

    @property
    def device(self) -> str:
        """The hardware, in words."""
        if self.on_cpu:
            return "1 CPU core" if self.cores == 1 else f"{self.cores} CPU cores"
        count = len(self.devices)
        return self.devices[0] if count == 1 else f"{count} x {self.devices[0]}"

    def save(self, folder: Path) -> None:
        """Write a file named by the study, its flags and any accelerator."""
        words = [self.study, *self.arguments, "" if self.on_cpu else self.device]
        name = "-".join(re.findall(r"[\w.]+", " ".join(words)))
        known = {key: value for key, value in asdict(self).items() if value is not None}
        text = json.dumps(known, indent=1, default=float, ensure_ascii=False)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def load(folder: Path) -> list[Run]:
    """Every run in a folder, in the order of the files' names."""
    runs = []
    for path in sorted(folder.glob("*.json"), key=lambda path: path.stem):
        try:
            runs.append(Run(**json.loads(path.read_text(encoding="utf-8"))))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path.name} is not a study's JSON: {error}") from error
    return runs
