import re
from functools import partial

import jax
import numpy as np
import pytest
from tqdm import tqdm

import jdbn
from jdbn.core import progress

KEY = jax.random.key(0)
X = np.linspace(-2, 2, 20)
TUNERS = jdbn.Backprop(epochs=3), jdbn.LM(steps=4)
CONFIG = jdbn.DBN((2,), jdbn.CD(epochs=2), TUNERS, skip=False, robust=False)


def test_the_bar_counts_every_stage_and_changes_no_result(monkeypatch, capsys):
    monkeypatch.setattr(progress, "tqdm", partial(tqdm, mininterval=0, miniters=1))
    watched = jdbn.fit(KEY, X, np.sin(X), CONFIG, progress=True)
    shown = re.findall(r"\r([^\r:]+):[^\r]* ([1-9]/\d) ", capsys.readouterr().err)
    totals = {"CD, 1 to 2 units": 2, "Backprop": 3, "damped steps": 4}
    expected = [
        (stage, f"{n + 1}/{total}") for stage, total in totals.items() for n in range(total)
    ]
    assert list(dict.fromkeys(shown)) == expected

    plain = jdbn.fit(KEY, X, np.sin(X), CONFIG)
    assert capsys.readouterr().err == ""
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), watched, plain)


def test_a_loop_holds_a_callback_only_while_the_bar_is_on():
    loop = jax.jit(lambda n: progress.tick("loop", n, 3))
    with progress.shown():
        assert "callback" in str(loop.trace(1).jaxpr)
    assert not loop.trace(1).jaxpr.eqns


def test_progress_is_refused_under_a_transformation():
    with pytest.raises(ValueError, match="progress=True"):
        jax.jit(lambda key: jdbn.fit(key, X, X, progress=True))(KEY)
