"""Members spread over threads, chunks, devices and processes all match one device."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jdbn import parallel
from jdbn.core import linalg, machine

SWEEP = """
import sys, jax, numpy as np
jax.config.update("jax_enable_x64", True)
out, *cluster = sys.argv[1:]
if cluster:
    address, process = cluster
    jax.distributed.initialize(
        address, 2, int(process), coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
import jdbn
x = np.random.default_rng(0).uniform(-2, 2, (60, 2))
config = jdbn.DBN(hidden=(4,), finetune=jdbn.PLSR(sweeps=4), skip=False, robust=False)
mesh = jax.sharding.Mesh(np.array(jax.devices()), ("all",))
result = jdbn.sweep(jax.random.key(0), x, x.prod(1), config, seeds=7, mesh=mesh, chunk=4)
np.savez(out, mesh.size, result.scores, jdbn.predict(result.model(0, 6), x))
"""


def launch(folder, name, *cluster, devices=1):
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    command = [sys.executable, "-c", SWEEP, name, *cluster]
    return subprocess.Popen(command, cwd=folder, env=os.environ | settings)


def finish(*processes):
    try:
        assert [process.wait(200) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


@pytest.mark.slow
def test_four_devices_and_two_processes_match_one_device(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    finish(launch(tmp_path, "first", address, "0"), launch(tmp_path, "second", address, "1"))
    finish(launch(tmp_path, "one"), launch(tmp_path, "four", devices=4))
    _, *expected = np.load(tmp_path / "one.npz").values()
    for name, devices in [("four", 4), ("first", 2), ("second", 2)]:
        size, *found = np.load(tmp_path / f"{name}.npz").values()
        assert size == devices
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-8), found, expected)


def draw(key, scale):
    return {"value": scale * jax.random.normal(key)}


@given(st.integers(1, 9), st.sampled_from([None, 1, 4]), st.booleans())
def test_chunks_hold_every_member_in_order(count, chunk, vectorise):
    keys = jax.random.split(jax.random.key(0), 9)
    runner = parallel.Runner(draw, keys[:count], (2.0,), chunk=chunk, vectorise=vectorise)
    chunks = [part["value"] for part in runner.chunks()]
    assert max(map(len, chunks)) <= (chunk or count)
    np.testing.assert_allclose(
        np.concatenate(chunks), jax.vmap(draw, (0, None))(keys, 2.0)["value"][:count], rtol=1e-6
    )


@pytest.mark.parametrize("batch", [1, 4])
def test_map_is_vmap(batch):
    keys = jax.random.split(jax.random.key(0), 9)
    mapped, expected = (
        parallel.map(draw, keys, 2.0, batch=batch),
        jax.vmap(draw, (0, None))(keys, 2.0),
    )
    np.testing.assert_allclose(mapped["value"], expected["value"], rtol=1e-6)


def test_vectorised_chunks_fit_the_memory(monkeypatch):
    monkeypatch.setattr(machine, "_CPU_MEMORY", 30_000)
    runner = parallel.Runner(lambda row: 2 * row, np.ones((10, 1000), "f4"), (), vectorise=True)
    assert [len(chunk) for chunk in runner.chunks()] == [3, 3, 3, 1]


@pytest.mark.timeout(60)
def test_threads_do_not_hang_in_a_vmapped_factorisation():
    noise = np.random.default_rng(0).normal(size=(8, 6, 300, 300)).astype("f4")
    matrices = noise @ noise.swapaxes(2, 3) / 300 + np.eye(300, dtype="f4")
    roots = parallel.map(jax.vmap(linalg.inverse_root), matrices)
    np.testing.assert_allclose(roots.swapaxes(2, 3) @ roots, np.linalg.inv(matrices), atol=1e-4)
