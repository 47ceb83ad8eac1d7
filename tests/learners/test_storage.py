import json
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import jdbn
from jdbn.data.schema import Schema

pytestmark = pytest.mark.core

X = np.random.default_rng(0).uniform(-2, 2, (300, 4))


@pytest.fixture(scope="module")
def model():
    return jdbn.fit(jax.random.key(0), X, np.sin(X[:, 0]))[0]


def test_a_new_process_predicts_the_same(model, tmp_path):
    jdbn.save(tmp_path / "model", model)
    np.save(tmp_path / "x.npy", X)
    code = "import jdbn, numpy as n; n.save('y', jdbn.predict(jdbn.load('model'), n.load('x.npy')))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), jdbn.predict(model, X))


def test_transposed_and_float64_arrays_and_odd_names_survive(tmp_path):
    schema = Schema(2, ('=1+1, "a"\n', "温度"))
    saved = jdbn.rbm.RBM(X.T, X[0], np.float32(X[:, 0])), {"schema": schema}
    jdbn.save(tmp_path / "m.npz", saved)
    loaded = jdbn.load(tmp_path / "m.npz")
    assert jax.tree.structure(loaded) == jax.tree.structure(saved)
    jax.tree.map(np.testing.assert_array_equal, loaded, saved)


def test_models_saved_in_format_1_still_open():
    x, models, expected = jdbn.load(Path(__file__).parents[1] / "saved" / "format-1.npz")
    assert len(models) == 7
    for name, model in models.items():
        predict = jdbn.pls.predict if name == "pls" else jdbn.predict
        predict = jdbn.rbm.free_energy if name == "rbm" else predict
        np.testing.assert_allclose(predict(model, x), expected[name], atol=1e-4, err_msg=name)


def test_series_models_saved_in_format_1_still_open():
    u, y, models, expected = jdbn.load(Path(__file__).parents[1] / "saved" / "format-1-series.npz")
    assert len(models) == 3
    for name, model in models.items():
        predicted = jdbn.series.one_step(model, u, y)
        np.testing.assert_allclose(predicted, expected[name], atol=1e-3, err_msg=name)


def test_models_saved_in_format_2_still_open():
    u, y, models, expected = jdbn.load(Path(__file__).parents[1] / "saved" / "format-2.npz")
    np.testing.assert_allclose(jdbn.predict(models["table"], 1e3 * u), expected["table"], atol=1e-3)
    assert models["table"].schema.targets == ("a", "b")
    for name in ("trend", "fallback"):
        run = jdbn.series.simulate(models[name], u, y[-2:])
        np.testing.assert_allclose(run, expected[name], rtol=1e-3, err_msg=name)
    assert models["trend"].outputs.step == 86_400


def test_an_ensemble_saved_in_format_2_still_opens():
    path = Path(__file__).parents[1] / "saved" / "format-2-members.npz"
    x, model, info, expected = jdbn.load(path)
    np.testing.assert_allclose(jdbn.predict(model, x), expected["mean"], atol=1e-4)
    np.testing.assert_allclose(jdbn.predict_std(model, x), expected["std"], atol=1e-4)
    assert info.members.ok.tolist() == [True] * len(model.members) == [True] * 3
    with np.load(path) as arrays:
        weights = arrays["model.1.members.groups.0.network.params.0.w"]
    np.testing.assert_array_equal(model.members[2].network.params[0].w, weights[2])


def test_arrays_are_saved_under_the_path_of_their_field(model, tmp_path):
    jdbn.save(tmp_path / "m.npz", model)
    with np.load(tmp_path / "m.npz") as arrays:
        np.testing.assert_array_equal(arrays["model.inputs.scale"], model.inputs.scale)
        np.testing.assert_array_equal(arrays["model.network.params.1.w"], model.network.params[1].w)


def test_a_field_that_a_file_lacks_takes_its_default(tmp_path):
    old = {"class": "FrozenPLSR", "fields": {"components": 3, "lower_components": 4}}
    header = json.dumps({"format": 1, "model": old}).encode()
    np.savez(tmp_path / "m.npz", header=np.frombuffer(header, "u1"))
    assert jdbn.load(tmp_path / "m.npz") == jdbn.FrozenPLSR(3, 4, refits=0)


def test_a_damaged_file_gets_a_clear_error(model, tmp_path):
    path = tmp_path / "m.npz"
    jdbn.save(path, model)
    whole = path.read_bytes()
    weights = whole.index(np.asarray(model.network.params[1].w).tobytes())
    flipped = whole[:weights] + b"\x01\x02\x03" + whole[weights + 3 :]
    for content in (b"", b"text", whole[: len(whole) // 2], whole[:-5], flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            jdbn.load(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": 99, "model": None}, "upgrade jdbn"),
        ({"format": 1, "model": {"class": "mine.Units"}}, "mine.Units: import"),
    ],
)
def test_a_file_from_elsewhere_names_the_remedy(header, message, tmp_path):
    np.savez(tmp_path / "m.npz", header=np.frombuffer(json.dumps(header).encode(), "u1"))
    with pytest.raises(ValueError, match=message):
        jdbn.load(tmp_path / "m.npz")


def test_a_failed_save_leaves_the_old_file_whole(model, tmp_path, monkeypatch):
    path = tmp_path / "m.npz"
    jdbn.save(path, model)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="cannot save"):
        jdbn.save(path, (model, print))

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        jdbn.save(path, model.network)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_replaced_file_keeps_its_mode(model, tmp_path):
    path = tmp_path / "m.npz"
    path.touch(mode=0o600)
    jdbn.save(path, model)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("count", [10**9, 10**15, 10**30])
def test_an_array_that_claims_to_be_huge_is_damage(count, tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive, archive.open("0.npy", "w") as file:
        claim = {"descr": "<f4", "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, claim)
    with pytest.raises(ValueError, match="damaged"):
        jdbn.load(tmp_path / "m.npz")


def test_a_blend_saved_in_format_2_still_opens():
    x, model, expected = jdbn.load(Path(__file__).parents[1] / "saved" / "format-2-blend.npz")
    updated = jdbn.update(model, x[:1], [1.0])
    found = *jdbn.predict_interval(model, x), jdbn.novelty(model, x), jdbn.predict(updated, x)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_state_space_model_and_chosen_lags_saved_in_format_2_still_open():
    path = Path(__file__).parents[1] / "saved" / "format-2-state-space.npz"
    u, y, models, expected = jdbn.load(path)
    assert len(models) == 2
    for name, model in models.items():
        run = jdbn.series.simulate(model, u, y[:10])
        np.testing.assert_allclose(run, expected[name], atol=1e-2, err_msg=name)
