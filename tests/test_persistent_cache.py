"""A second process finds every learner's programs in JAX's persistent cache."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import collections, jax, numpy as np, jdbn
from jdbn import DBN, search, selection

events = collections.Counter()
jax.monitoring.register_event_listener(lambda name, **_: events.update([name.split("/")[-1]]))
x = np.random.default_rng(0).normal(size=(60, 2))
key, y, rbf = jax.random.key(0), np.sin(x[:, 0]), jdbn.RBF(4)
tuners = jdbn.FrozenPLSR(), jdbn.Backprop(epochs=1), jdbn.LM(steps=1), jdbn.PLSR(sweeps=1)
for config in (
    DBN(hidden=(2,), finetune=tuners, gate=False),
    jdbn.NARX(rbf, 1),
    jdbn.Ensemble(rbf, 2),
    selection.ICSMVC(rbf),
    search.Annealing(rbf, width=(2, 4), depth=1, budget=2),
):
    jdbn.fit(key, x, y, config)
print(events["compile_requests_use_cache"], events["cache_hits"])
"""


@pytest.mark.slow
def test_every_program_of_every_learner_hits(tmp_path):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def requests_and_hits():
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | settings)
        return map(int, output.split())

    requests, hits = requests_and_hits()
    assert hits < requests
    assert list(requests_and_hits()) == [requests, requests]
