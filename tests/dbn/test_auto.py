import copy
from dataclasses import replace

import jax
import numpy as np
import pytest

import jdbn
from jdbn import CD, DBN, AutoCD, rbm

KEY = jax.random.key(0)


def epochs(config, columns, unlabelled):
    x, extra = np.ones((10, columns)), np.ones((unlabelled, columns))
    _, info = jax.eval_shape(lambda x: jdbn.fit(KEY, x, None, config, unlabelled=extra), x)
    return len(info.pretrain[0].error)


@pytest.mark.parametrize(
    ("pretrain", "columns", "unlabelled", "expected"),
    [
        (AutoCD(), 40, 0, 2),
        (AutoCD(), 8, 1000, 2),
        (AutoCD(), 40, 1000, 100),
        (AutoCD(), 40, 50_000, 7),
        (CD(epochs=2), 40, 1000, 2),
        (replace(AutoCD(), epochs=3), 40, 1000, 3),
    ],
)
def test_only_the_default_follows_the_unlabelled_rows(pretrain, columns, unlabelled, expected):
    assert epochs(DBN(4, pretrain, finetune=None), columns, unlabelled) == expected


def test_the_default_survives_copies_but_not_changes(tmp_path):
    jdbn.save(tmp_path / "config.npz", DBN())
    assert jdbn.load(tmp_path / "config.npz") == copy.deepcopy(DBN()) == DBN()
    assert replace(AutoCD(), momentum=0.5) == AutoCD(momentum=0.5) == CD(epochs=2, momentum=0.5)


def test_unlabelled_rows_reveal_clusters_that_a_few_labels_cannot():
    rng = np.random.default_rng(0)
    y = np.arange(1020) % 10
    x = (rng.random((10, 64)) < 0.3)[y] ^ (rng.random((1020, 64)) < 0.22)
    wrong = []
    for pretrain in (AutoCD(), CD(epochs=2)):
        config = DBN(32, pretrain, finetune=None, visible=rbm.Bernoulli())
        h = np.asarray(jdbn.features(jdbn.fit(KEY, x[:10], None, config, unlabelled=x[10:])[0], x))
        nearest = np.linalg.norm(h[:, None] - h[:10], axis=2).argmin(1)
        wrong.append(np.mean(nearest != y))
    assert wrong[0] < wrong[1] / 2
