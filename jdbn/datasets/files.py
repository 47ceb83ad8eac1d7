"""Download, checksum and parsing of the files of the real data sets."""

import gzip
import hashlib
import importlib
import io
import os
import zlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from jdbn.datasets.sources import SOURCES

if TYPE_CHECKING:
    import pandas


def optional_import(module: str) -> ModuleType:
    """Import a module of the extra `jdbn[data]`, or raise an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"this data set needs {module}: pip install 'jdbn[data]'") from error


def fetch(name: str) -> io.BytesIO:
    """The bytes of a file in `SOURCES`, after verifying their SHA-256.

    The file is downloaded once, into the folder `JDBN_DATA` or else the user's cache. A file that
    is already there is verified on every call and never overwritten.
    """
    pooch = optional_import("pooch")
    address, digest = SOURCES[name]
    path = Path(os.environ.get("JDBN_DATA") or pooch.os_cache("jdbn")).expanduser() / name
    # Mirrors compress the same data differently, so a checksum is of the decompressed bytes.
    gzipped = path.suffix == ".gz"
    if not path.exists():
        pooch.retrieve(address, None if gzipped else digest, name, path.parent)
    damaged = ValueError(f"{path} fails its SHA-256 check: delete it to download it again")
    try:
        content = gzip.decompress(path.read_bytes()) if gzipped else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged from error
    if hashlib.sha256(content).hexdigest() != digest:
        raise damaged
    return io.BytesIO(content)


def read_csv(name: str, **options: object) -> "pandas.DataFrame":
    """A text file as a data frame. The `options` go to `pandas.read_csv`."""
    return optional_import("pandas").read_csv(fetch(name), **options)


def read_mat(name: str) -> dict[str, np.ndarray]:
    """A MATLAB file's arrays, without their axes of length one."""
    return optional_import("scipy.io").loadmat(fetch(name), squeeze_me=True)


def read_rda(name: str) -> "pandas.DataFrame":
    """The data frame in an R data file that has the same name as the file."""
    return optional_import("rdata").read_rda(fetch(name))[Path(name).stem]
