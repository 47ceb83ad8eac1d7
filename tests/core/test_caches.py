import subprocess
import sys

import pytest

SCRIPT = """
import jax, numpy as np, jdbn
from jdbn.core import caches

def maps():
    return caches._MAPS.read_bytes().count(b"\\n")

def fit(rows):
    x = np.linspace(0, 1, rows)
    return float(jdbn.fit(jax.random.key(0), x, x**2, jdbn.RBF(4, width=1.0))[1].score)

fit(20)
before = maps()
first = fit(21)
each = maps() - before
caches._FULL = (maps() - each / 2) / int(caches._LIMIT.read_text())
fit(22)
assert fit(21) == first
assert maps() < before + 1.5 * each, (before, each, maps())
"""


@pytest.mark.core
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory maps")
def test_compiled_fits_do_not_pile_up_to_the_limit_of_memory_maps():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
