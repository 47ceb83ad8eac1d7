"""Saving and loading: one `.npz` of arrays and a JSON header, with no pickle."""

import dataclasses
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from jdbn.core.tree import CLASSES, assemble, saved_name

FORMAT = 2
_RENAMED = {"Model": "NetworkModel"}  # classes that older files know by another name


@runtime_checkable
class Migrates(Protocol):
    """A class whose fields older files hold in another form."""

    def migrated(self) -> Self:
        """What was just read, in today's form."""
        ...


def save(path: str | os.PathLike[str], model: object) -> None:
    """Write any model of this library, or a batch of them, to exactly `path`.

    The file appears whole or not at all: a failed save leaves an older file as it was. A file
    that is replaced keeps its permissions.

    Args:
        path: The file to write. No suffix is added.
        model: Any nest of arrays, plain values and `jdbn.pytree` classes.

    >>> import tempfile, jdbn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/config.npz", jdbn.DBN(hidden=(8,)))
    ...     load(f"{folder}/config.npz")
    DBN(hidden=(8,))
    """
    arrays: dict[str, np.ndarray] = {}
    header = json.dumps({"format": FORMAT, "model": _encode(model, arrays, "model")})
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {target.parent} does not exist")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():  # before any data is written, since the old file may be private
                shutil.copymode(target, draft)
            np.savez(
                file, allow_pickle=False, header=np.frombuffer(header.encode(), "u1"), **arrays
            )
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this version or an earlier one.

    Args:
        path: The file. Plug-in classes that it holds must have been imported.

    Returns:
        What was saved.

    Raises:
        ValueError: The file is damaged, or comes from a later version.

    >>> model = load("model.npz")  # doctest: +SKIP
    """
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            header = json.loads(arrays["header"].tobytes())
            version, model = int(header["format"]), header["model"]
        except MemoryError as error:
            raise ValueError(f"{path} is damaged, or too large for this machine: {error}") from None
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a jdbn model: {error}") from None
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, newer than {FORMAT}: upgrade jdbn")
    try:
        return _decode(model, arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: it lacks or garbles {error}") from None


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(KeyError, TypeError, ValueError, OverflowError),
)


def _encode(value: Any, arrays: dict[str, np.ndarray], name: str) -> object:
    """`value` as JSON. Its arrays go to `arrays`, under names such as "model.inputs.scale"."""
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        arrays[name] = np.asarray(value)
        if arrays[name].dtype.kind not in "biuf":
            raise ValueError(f"cannot save an array of {value.dtype}: cast it to float32")
        return {"array": name}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in (tuple, list):
        return {type(value).__name__: _encode_items(value, arrays, name)}
    if isinstance(value, dict):
        return {"dict": _encode_items(value.items(), arrays, name)}
    if saved_name(type(value)) not in CLASSES:
        raise ValueError(f"cannot save {value!r}: only arrays, plain values and @pytree classes")
    fields = {
        f.name: _encode(getattr(value, f.name), arrays, f"{name}.{f.name}")
        for f in dataclasses.fields(value)
    }
    return {"class": saved_name(type(value)), "fields": fields}


def _encode_items(
    items: Iterable[object], arrays: dict[str, np.ndarray], name: str
) -> list[object]:
    return [_encode(item, arrays, f"{name}.{index}") for index, item in enumerate(items)]


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(node, dict):
        return node
    if "array" in node:
        array = arrays[node["array"]]
        # Without x64, JAX would drop a float64 model's digits for good.
        return jnp.asarray(array) if array.dtype.itemsize < 8 else array
    for kind in (tuple, list, dict):
        if kind.__name__ in node:
            return kind([_decode(item, arrays) for item in node[kind.__name__]])
    name: str = node["class"]
    cls = CLASSES.get(_RENAMED.get(name, name))
    if cls is None:
        raise ValueError(f"the file holds a {name}: import the code that defines it first")
    fields = dataclasses.fields(cls)
    # A field that a class has gained since the file was written takes its default.
    values = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    values |= {key: _decode(value, arrays) for key, value in node["fields"].items()}
    value = assemble(cls, [(field.name, values[field.name]) for field in fields])
    return value.migrated() if issubclass(cls, Migrates) else value
