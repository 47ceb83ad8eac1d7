from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jdbn
from jdbn import rbm

KEY, ROWS = jax.random.key(0), 40_960
# One step on all the rows, whose chain is long enough to reach the top RBM's own distribution.
ONE_STEP = rbm.CD(k=40, epochs=1, batch_size=ROWS, learning_rate=1.0)
RNG = np.random.default_rng(0)
CODES, LABELS = RNG.choice(8, ROWS, p=RNG.dirichlet(np.ones(8))), RNG.integers(-1, 3, ROWS)


@pytest.mark.parametrize("labels", [LABELS, None], ids=["some labels", "no labels"])
def test_a_step_follows_the_enumerated_wake_and_sleep_gradients(belief, labels):
    stack, shares = belief.stack, np.zeros((8, 4))
    np.add.at(shares, (CODES, -1 if labels is None else labels), 1 / ROWS)
    fixed_p, fixed_q = map(np.exp, belief.enumerate(stack))

    def objective(stack):
        log_p, log_q = belief.enumerate(stack)
        unlabelled = jax.nn.logsumexp(log_p, -1, keepdims=True)
        wake = jnp.einsum("vy,vab,vaby->", shares, fixed_q, jnp.append(log_p, unlabelled, -1))
        return wake + (fixed_p.sum(-1) * log_q).sum()

    tuned, _ = rbm.up_down(KEY, stack, belief.v[CODES], ONE_STEP, labels=labels)
    trees = tuned, stack, jax.jit(jax.grad(objective))(stack)
    for new, old, slope in zip(*map(jax.tree.leaves, trees), strict=True):
        assert_allclose(np.subtract(new, old), slope, atol=0.01)


def test_rows_of_weight_zero_are_never_read(belief):
    used, v = np.arange(ROWS) < ROWS - 1000, belief.v[CODES]
    alone, _ = rbm.up_down(KEY, belief.stack, v[used], ONE_STEP, labels=LABELS[used])
    v, labels = np.where(used[:, None], v, np.nan), np.where(used, LABELS, 99)
    padded, _ = rbm.up_down(KEY, belief.stack, v, ONE_STEP, labels=labels, weights=used)
    jax.tree.map(np.testing.assert_array_equal, padded, alone)


def test_divergence_raises(belief):
    with pytest.raises(jdbn.FitError, match="learning_rate"):
        rbm.up_down(KEY, belief.stack, belief.v[CODES], replace(ONE_STEP, learning_rate=1e6))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config": jdbn.DBN()}, "jdbn.CD"),
        ({"v": np.ones((2, 4))}, "3 units"),
        ({"v": np.full((2, 3), 2)}, "rescale"),
        ({"labels": [0, 1, 2]}, "each of the 2 rows"),
        ({"labels": [0, -2]}, "label -2 in row 1"),
    ],
)
def test_bad_input_names_its_cause(belief, changes, message):
    with pytest.raises(ValueError, match=message):
        rbm.up_down(KEY, belief.stack, **({"v": np.ones((2, 3))} | changes))
