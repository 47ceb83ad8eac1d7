"""The manual's samples run, its NumPy reader is right, and every public name is documented."""

import inspect
import re
import runpy
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.datasets import load_wine

import jdbn

ROOT = Path(__file__).parent.parent
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SITE = runpy.run_path(str(ROOT / "docs/conf.py"))
KEY = jax.random.key(0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_samples_run(page, tmp_path, monkeypatch):
    samples = SAMPLE.findall(page.read_text(encoding="utf-8"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile("\n".join(samples), str(page), "exec"), {"__name__": "manual"})


def test_the_guides_stay_short():
    guides = [(ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in SITE["GUIDES"]]
    assert len(" ".join(guides).split()) <= 12_000


def public():
    for module in SITE["modules"]():
        for name, value in SITE["members"](module).items():
            yield module, name, value


def test_every_public_name_has_a_docstring():
    # A dataclass with none gets its signature as one.
    bare = [n for _, n, v in public() if not v.__doc__ or v.__doc__.startswith(f"{n}(")]
    assert bare == []


def test_every_public_name_is_in_the_reference():
    pages = {module: "\n".join(SITE["reference_page"](module)) for module in SITE["modules"]()}
    for module, name, value in public():
        if inspect.ismodule(value):
            assert value in pages
        else:
            assert re.search(rf"(class|function):: {name}$", pages[module], re.MULTILINE)


@pytest.fixture
def numpy_predict(tmp_path):
    """Save a model, and predict from the file by the reader in the guide."""
    samples = SAMPLE.findall((ROOT / "docs/first-fit.md").read_text(encoding="utf-8"))
    (source,) = (sample for sample in samples if "def forward" in sample)
    assert not re.search("jax|jdbn", source)
    exec(source, reader := {})

    def predict(model, x):
        jdbn.save(tmp_path / "model.npz", model)
        return reader["forward"](reader["read"](tmp_path / "model.npz"), x)

    return predict


def near_and_far(x):
    """Rows of x, and the same with each column moved to either side of the box's margins."""
    ranges = np.diag(np.maximum(np.ptp(x, axis=0), 1))
    moves = np.multiply.outer([0, 0.5, -0.5, 3, -3, 25, -25, 35, -35, 1e6, -1e6], ranges)
    return (x[:8, None] + moves.reshape(-1, x.shape[1])).reshape(-1, x.shape[1])


# These fits have the shapes of the manual's own samples, so they compile nothing more.
@pytest.mark.parametrize("dirty", [False, True], ids=["clean", "an outlier and a constant"])
@pytest.mark.slow
def test_the_numpy_reader_predicts_as_jdbn_does(numpy_predict, dirty):
    x, y, _, _ = jdbn.datasets.plant()
    rows = near_and_far(x)
    if dirty:
        y = np.sin(x[:, 0]) + x[:, 2]
        x[:, 1], x[5, 2] = 7, 1e4
    model, info = jdbn.fit(KEY, x, y)
    assert not info.linear
    assert (model.inputs.scale[1] == 0) == (model.box.margin[2] < 5) == dirty
    expected = jdbn.predict(model, rows)
    np.testing.assert_allclose(numpy_predict(model, rows)[:, 0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_the_numpy_reader_gives_the_probabilities_of_classes(numpy_predict):
    x, _ = load_wine(return_X_y=True)
    distance = abs(x[:, 0] - np.median(x[:, 0]))  # no linear model separates its thirds
    labels = np.searchsorted(np.quantile(distance, [1 / 3, 2 / 3]), distance)
    model, info = jdbn.fit(KEY, x, labels, jdbn.DBN(classes=3))
    assert not info.linear
    rows = near_and_far(x)
    expected = jdbn.predict_proba(model, rows)
    np.testing.assert_allclose(numpy_predict(model, rows), expected, atol=1e-4)


@pytest.mark.slow
def test_the_numpy_reader_refuses_other_units(numpy_predict):
    x, y, _, _ = jdbn.datasets.plant()
    model, _ = jdbn.fit(KEY, x, y)
    network = replace(model.network, units=(jdbn.rbm.Rectified(),) * 2)
    with pytest.raises(ValueError, match="not a default DBN"):
        numpy_predict(replace(model, network=network), x)
