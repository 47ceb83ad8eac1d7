"""A folder of finished chunks, from which a killed sweep resumes."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jdbn.learners import storage


class Checkpoint:
    """The chunks of one sweep. With no folder, it keeps nothing.

    Args:
        folder: Where the chunks lie.
        identity: The configs, data, keys and programs that set the results. It is read only if
            there is a folder.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, identity: Iterable[object]) -> None:
        self.folder = None if folder is None else Path(folder)
        if self.folder is None:
            return
        if self.folder.is_file():
            raise ValueError(f"checkpoint={str(folder)!r} is a file: give a folder's path")
        digest = hashlib.sha256()
        for part in _parts(list(identity)):
            digest.update(part)
        self.prefix = f"sweep-{digest.hexdigest()[:32]}"
        if any(not path.name.startswith(self.prefix) for path in self.folder.glob("sweep-*.npz")):
            raise ValueError(
                f"the checkpoint {folder} is of a sweep with other data, configs, seeds or key, "
                "or the code that fits them has changed: give another path, or delete it"
            )
        self.folder.mkdir(parents=True, exist_ok=True)

    def read(self) -> list[Any]:
        """Every finished chunk, as `write` took it."""
        paths = [] if self.folder is None else self.folder.glob(f"{self.prefix}-*.npz")
        return [jax.device_get(storage.load(path)) for path in paths]

    def write(self, name: int, chunk: object) -> None:
        """Keep a finished chunk. Of several processes, only the first writes."""
        if self.folder is not None and jax.process_index() == 0:
            storage.save(self.folder / f"{self.prefix}-{name}.npz", chunk)


def _parts(value: object) -> Iterator[bytes]:
    """Bytes that tell `value` from any other, and are the same in every process."""
    yield type(value).__name__.encode()
    if isinstance(value, jax.Array | np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), np.asarray(value).tobytes())
    elif dataclasses.is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _parts(item)
    else:
        yield re.sub(r" at 0x\w+", "", repr(value)).encode()
