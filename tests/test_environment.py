"""jdbn under the settings, devices and limits of the program that calls it."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import jdbn
from jdbn import emd, parallel, pls, rbm, selection, series
from jdbn.core import machine

KEY = jax.random.key(0)
X = np.random.default_rng(0).uniform(size=(64, 2))
Y = X.prod(1)
SMALL = jdbn.DBN(hidden=(40,), finetune=jdbn.PLSR(sweeps=2))

DEVICES = """
import jax, numpy as np, jdbn
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from jdbn.core import machine

x = np.float32(np.random.default_rng(0).uniform(-2, 2, (64, 2)))
y, key, config = x.prod(1), jax.random.key(0), jdbn.RBF(4, width=1.0, ridge=0.1)

def results(key, x, y):
    return [
        jdbn.sweep(key, x, y, config, seeds=3).scores,
        jdbn.predict(jdbn.fit(key, x, y, jdbn.Ensemble(config, 3))[0], x),
        jdbn.predict(jdbn.fit(key, x, y, config)[0], x),
        jdbn.pls.predict(jdbn.pls.fit(x, y, 2), x),
    ]

def check(*arguments):
    for found, wanted in zip(results(*arguments), expected):
        np.testing.assert_allclose(found, wanted, atol=1e-3)

expected = results(key, x, y)
check(jax.device_put(key, jax.devices()[1]), x, y)
for kind in AxisType.Auto, AxisType.Explicit:
    mesh = jax.make_mesh((2,), ("rows",), (kind,))
    rows = jax.device_put((x, y), NamedSharding(mesh, P("rows")))
    check(key, *rows)
    with jax.set_mesh(mesh):
        check(jax.random.key(0), x, y)
        check(jax.random.key(0), *rows)
        model, _ = jax.jit(jdbn.fit)(jax.random.key(0), *rows, config)
        np.testing.assert_allclose(jdbn.predict(model, x), expected[2], atol=1e-3)
with jax.default_device(jax.devices()[1]):
    assert machine.devices() == jax.devices()[1:]
    check(key, x, y)
"""


@pytest.mark.slow
def test_meshes_committed_keys_and_a_default_device_change_no_result():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", DEVICES], env=os.environ | settings, check=True)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "150000 100000", "memory.max": "2000000000"},
        {
            "cpu/cpu.cfs_quota_us": "200000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "2000000000",
        },
    ],
)
def test_a_containers_limits_are_followed(files, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert machine.cores() == 64
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.cores(), machine.memory(jax.devices("cpu")[0])) == (2, 2_000_000_000)
    threads = (parallel.Runner(abs, X, (), vectorise=False, workers=n).workers for n in (None, 5))
    assert tuple(threads) == (2, 5)


def _rbms():
    bits = X > 0.5
    params, _ = rbm.train(KEY, rbm.init(KEY, 2, 3), bits, jdbn.CD(epochs=1))
    stack, _ = jdbn.train_stack(KEY, X, jdbn.DBN(hidden=(3,)))
    drawn = rbm.gibbs(KEY, params, bits, 2), rbm.sample(KEY, stack, 2, steps=2)
    return rbm.hidden_mean(params, bits), rbm.log_likelihood(params, bits), drawn


def _series():
    model, _ = jdbn.fit(KEY, X, Y, jdbn.NARX(jdbn.RBF(4)))
    return jax.grad(lambda u: series.simulate(model, u, Y[:4]).sum())(X)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jax.vmap(jax.jit(jdbn.fit), (None, None, 0, None))(KEY, X, Y[None], SMALL)[1].score,
        lambda: jdbn.predict(jdbn.sweep(KEY, X, Y, jdbn.RBF(4)).best(), X),
        lambda: pls.predict(pls.fit(X, Y, 2), X),
        lambda: emd.eemd(KEY, Y, 2, 2, 2).modes,
        lambda: selection.mic(X, Y),
        _rbms,
        _series,
    ],
)
@pytest.mark.slow
def test_strict_promotion_is_the_callers_own_affair(call):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(call()))
        with pytest.raises(ValueError, match="rank_promotion"):
            jax.numpy.add(X, X[0])


@pytest.mark.parametrize("config", [SMALL, jdbn.RBF(4)])
def test_float64_lowers_for_a_tpu_with_no_wide_bit_cast(config, x64):
    module = jax.export.export(jax.jit(jdbn.fit), platforms=["tpu"])
    lines = module(jax.random.PRNGKey(0), X, Y, config).mlir_module().splitlines()
    assert [line for line in lines if "bitcast_convert" in line and "64>" in line] == []
