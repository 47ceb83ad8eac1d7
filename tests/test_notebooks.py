"""Every notebook runs, and is stored with clean outputs and small pictures."""

import os
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One kernel for all, so that they share imports and compilations."""
    manager = AsyncKernelManager()
    folder = tmp_path_factory.mktemp("notebooks")
    if (cache := os.environ.get("JAX_COMPILATION_CACHE_DIR")) and Path(cache).is_dir():
        (folder / ".jax_cache").symlink_to(cache)  # so that they share the other tests' programs
    run_sync(manager.start_kernel)(cwd=folder)
    yield manager
    run_sync(manager.shutdown_kernel)()


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def pictures(notebook):
    return sum("image/png" in output.get("data", ()) for output in outputs(notebook))


@each_notebook
@pytest.mark.slow
def test_it_runs_and_draws_as_many_pictures_as_it_stores(path, kernel):
    notebook = nbformat.read(path, 4)
    stored = pictures(notebook)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f\n%matplotlib inline"))
    client = NotebookClient(notebook, km=kernel)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()
    assert pictures(notebook) == stored > 0


@each_notebook
def test_it_was_stored_after_one_clean_run(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [o for o in outputs(notebook) if "traceback" in o or o.get("name") == "stderr"]
    assert path.stat().st_size < 300_000
