from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jdbn
from jdbn import CD, DBN, rbm, train_stack

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
Y = np.arange(600) % 3
CENTRES = np.array([100, -5, 0, 7]) + np.array([10, 0.01, 1, 1]) * np.eye(3)[:, [0, 1, 2, 0]]
SCALE = CENTRES.std(0)
V = CENTRES[Y] + 0.2 * SCALE * RNG.normal(size=(600, 4))
SOME = np.where(np.arange(600) < 60, Y, -1)
CONFIG = DBN((24, 24), classes=3)


def nearest(v):
    return np.linalg.norm((np.asarray(v)[:, None] - CENTRES) / SCALE, axis=2).argmin(1)


def test_the_defaults_learn_real_valued_clusters_from_a_tenth_of_their_labels():
    stack, _ = train_stack(KEY, V, CONFIG, labels=SOME)
    stack, _ = rbm.up_down(KEY, stack, V, labels=np.where(SOME < 0, np.nan, SOME))
    assert np.mean(np.asarray(rbm.classify(stack, V)) == Y) > 0.98
    assert np.mean(nearest(rbm.sample(KEY, stack, 600, labels=Y, steps=100, mean=True)) == Y) > 0.8
    filled = np.asarray(rbm.impute(KEY, stack, np.where(np.arange(4) == 0, np.nan, V), steps=200))
    assert np.std(filled[:, 0] - V[:, 0]) < 0.6 * SCALE[0]
    assert_allclose(filled[:, 1:], V[:, 1:], rtol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [{"units": rbm.Rectified()}, {"units": rbm.Continuous()}, {"augment": jdbn.LWDA()}],
    ids=["rectified", "continuous", "augmented"],
)
def test_every_stage_traces_under_vmap(changes):
    def every_stage(key):
        stack, _ = train_stack(key, V, replace(CONFIG, **changes), labels=SOME)
        stack, _ = rbm.up_down(key, stack, V, CD(persistent=True, centred=True, dropout=0.1))
        return rbm.classify(stack, V), rbm.impute(key, stack, V), rbm.reconstruct(stack, V)

    results = jax.eval_shape(jax.vmap(every_stage), jax.random.split(KEY))
    assert [result.shape for result in results] == [(2, 600), (2, 600, 4), (2, 600, 4)]


def test_rectified_units_train_stably_from_the_default_weights():
    stack, _ = train_stack(KEY, V, DBN(100, CD(), units=rbm.Rectified()))
    assert (nearest(rbm.reconstruct(stack, V)) == Y).all()


def test_a_traced_label_that_is_no_class_is_flagged():
    config = DBN(2, CD(epochs=1), classes=3)
    infos = jax.vmap(lambda y: train_stack(KEY, V, config, labels=y)[1])(np.stack([Y, Y + 1]))
    assert infos[-1].ok.tolist() == [True, False]


def test_an_untied_stack_saved_in_format_2_still_opens():
    v, stack, expected = jdbn.load(Path(__file__).parents[1] / "saved" / "format-2-stack.npz")
    assert_allclose(rbm.classify_proba(stack, v), expected["posterior"], atol=1e-4)
    assert_allclose(rbm.reconstruct(stack, v), expected["reconstruction"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("config", "labels", "message"),
    [
        (DBN(), Y, "classes="),
        (CONFIG, Y + 1, "label 3 in row 2"),
        (CONFIG, Y[1:], "each of the 600 rows"),
        (CONFIG, Y * 0 - 1, "no training row has a label"),
        (CONFIG, Y.astype(str), "real numbers"),
    ],
)
def test_bad_labels_name_their_cause(config, labels, message):
    with pytest.raises(ValueError, match=message):
        train_stack(KEY, V, config, labels=labels)
