import os
import subprocess
import sys

import pytest

SCRIPT = """
import jax, numpy as np, jdbn
from jdbn.core import caches

def maps():
    return caches._MAPS.read_bytes().count(b"\\n")

def fit(columns):
    x = np.linspace(0, 1, 20 * columns).reshape(20, -1)
    return float(jdbn.fit(jax.random.key(0), x, x[:, 0] ** 2, jdbn.RBF(4, width=1.0))[1].score)

traces = []
own = jax.jit(lambda x: traces.append(x) or x + 1)
own(1)
fit(20)
before = maps()
first = fit(21)
each = maps() - before
caches._FULL = (maps() - each / 2) / int(caches._LIMIT.read_text())
fit(22)
assert fit(21) == first
assert maps() < before + 1.5 * each, (before, each, maps())
own(2)
assert len(traces) == 1
"""


@pytest.mark.core
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory maps")
def test_compiled_fits_do_not_pile_up_and_the_users_programs_stay():
    on_cpu = os.environ | {"JAX_PLATFORMS": "cpu"}  # its programs are the ones that fill the maps
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=on_cpu)
