"""Checked access to the files of the real data sets."""

import gzip
import hashlib
import importlib
import io
import os
import zlib
from pathlib import Path
from typing import Any

from jdbn.datasets.sources import SOURCES


def extra(module: str) -> Any:
    """Import a module that only the loaders need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"this data set needs {module}: pip install 'jdbn[data]'") from error


def fetch(name: str) -> io.BytesIO:
    """The checked bytes of a file, downloaded once into JDBN_DATA or else the user's cache.

    A file that is already there is checked on every call and never written to.
    """
    pooch = extra("pooch")
    address, digest = SOURCES[name]
    path = Path(os.environ.get("JDBN_DATA") or pooch.os_cache("jdbn")).expanduser() / name
    packed = path.suffix == ".gz"  # mirrors pack the same bytes differently
    if not path.exists():
        pooch.retrieve(address, None if packed else digest, name, path.parent)
    damaged = ValueError(f"{path} fails its SHA-256 check: delete it to download it again")
    try:
        content = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged from error
    if hashlib.sha256(content).hexdigest() != digest:
        raise damaged
    return io.BytesIO(content)


def read_csv(name: str, **options: Any) -> Any:
    """A text file as a data frame."""
    return extra("pandas").read_csv(fetch(name), **options)


def read_mat(name: str) -> dict[str, Any]:
    """A MATLAB file's arrays, without their axes of length one."""
    return extra("scipy.io").loadmat(fetch(name), squeeze_me=True)


def read_rda(name: str) -> Any:
    """The data frame that an R file is named after."""
    return extra("rdata").read_rda(fetch(name))[Path(name).stem]
