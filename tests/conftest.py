import os
from contextlib import contextmanager
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from jdbn.core import caches

# Compilation is most of the suite's time, and unoptimised it takes a quarter as long.
# With XLA_FLAGS="", the tests compile as users do.
QUICK = "--xla_backend_optimization_level=0"
os.environ.setdefault("XLA_FLAGS", QUICK)

settings.register_profile("jdbn", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("jdbn")


@pytest.fixture(autouse=True)
def room_for_programs():
    """The tests' own programs would use up the memory maps, and jdbn drops only its fits."""
    if caches.nearly_full():
        jax.clear_caches()


@pytest.fixture
def no_compilation(caplog):
    @contextmanager
    def context():
        with jax.log_compiles():
            yield
        assert not [text for text in caplog.messages if text.startswith("Compiling")]

    return context


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def cpu():
    """For a test of the CPU's form of a program, which differs from an accelerator's."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture(scope="session")
def data_file():
    """Find a file under JDBN_DATA. Without it a test skips, except in CI, where it fails."""

    def find(name):
        path = Path(os.environ.get("JDBN_DATA", "")) / name
        if not path.is_file():
            stop = pytest.fail if os.environ.get("JDBN_REQUIRE_DATA") else pytest.skip
            stop(f"{name} is absent: set JDBN_DATA to a folder that holds it")
        return path

    return find


if __name__ == "__main__":
    print(QUICK)
