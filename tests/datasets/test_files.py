import gzip
import hashlib
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from jdbn.datasets.files import fetch
from jdbn.datasets.sources import SOURCES

CONTENT = b"1 2 3\n"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JDBN_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder behind a loopback server, which `SOURCES` gives as the home of two files."""
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "tiny.txt").write_bytes(CONTENT)
    (folder / "tiny.gz").write_bytes(gzip.compress(CONTENT))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        for name in "tiny.txt", "tiny.gz":
            address = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(SOURCES, name, (address, hashlib.sha256(CONTENT).hexdigest()))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", ["tiny.txt", "tiny.gz"])
def test_a_file_is_downloaded_once(served, cache, name):
    assert fetch(name).read() == CONTENT
    (served / name).unlink()
    assert fetch(name).read() == CONTENT
    assert [path.name for path in cache.iterdir()] == [name]


def test_the_default_folder_is_the_users_cache(served, tmp_path, monkeypatch):
    monkeypatch.delenv("JDBN_DATA", raising=False)
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / project)
    fetch("tiny.txt")
    assert (tmp_path / "jdbn" / "tiny.txt").read_bytes() == CONTENT


def test_a_wrong_download_is_refused_and_not_kept(served, cache):
    (served / "tiny.txt").write_bytes(b"something else")
    with pytest.raises(ValueError, match="SHA256"):
        fetch("tiny.txt")
    assert not list(cache.iterdir())


def test_a_read_only_folder_serves_its_files(served, cache):
    cache.mkdir()
    (served / "tiny.txt").rename(cache / "tiny.txt")
    cache.chmod(0o555)
    assert fetch("tiny.txt").read() == CONTENT


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tiny.txt", b"1 2 4\n"),
        ("tiny.gz", gzip.compress(b"1 2 4\n", mtime=0)),
        ("tiny.gz", gzip.compress(CONTENT, mtime=0)[:-9]),
        ("tiny.gz", CONTENT),
    ],
    ids=["changed", "changed inside", "truncated", "not packed"],
)
def test_a_damaged_file_is_named_and_left_alone(served, cache, name, content):
    cache.mkdir()
    (cache / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} fails its SHA-256 check: delete it"):
        fetch(name)
    assert (cache / name).read_bytes() == content


def test_only_the_loaders_need_the_extra(cache):
    program = """
import sys
sys.modules.update(pooch=None, pandas=None, rdata=None)
from jdbn import datasets
print(len(datasets.plant().y_test))
datasets.concrete()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "200\n"
    assert "pip install 'jdbn[data]'" in result.stderr
