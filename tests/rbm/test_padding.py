import chex
import jax
import numpy as np
import pytest

import jdbn
from jdbn import CD, rbm

KEY = jax.random.key(0)
PARAMS = rbm.init(KEY, 6, 6, scale=1.0)
STEP = CD(dropout=0.1, centred=True)
STATE = rbm.cd_init(PARAMS, np.zeros(6), STEP)
CALLS = {
    "energy": lambda v: rbm.energy(PARAMS, v, v),
    "energy of one h": lambda v: rbm.energy(PARAMS, v, np.ones(6)),
    "free_energy": lambda v: rbm.free_energy(PARAMS, v),
    "hidden_mean": lambda v: rbm.hidden_mean(PARAMS, v),
    "visible_mean": lambda v: rbm.visible_mean(PARAMS, v),
    "sample_hidden": lambda v: rbm.sample_hidden(KEY, PARAMS, v),
    "sample_visible": lambda v: rbm.sample_visible(KEY, PARAMS, v),
    "gibbs_step": lambda v: rbm.gibbs_step(KEY, PARAMS, v),
    "gibbs": lambda v: rbm.gibbs(KEY, PARAMS, v, 3),
    "reconstruct": lambda v: rbm.reconstruct(PARAMS, v),
    "sample": lambda v: rbm.sample(KEY, PARAMS, len(v), steps=3),
    "log_likelihood": lambda v: rbm.log_likelihood(PARAMS, v),
    "pseudo_likelihood": lambda v: rbm.pseudo_likelihood(PARAMS, v),
    "ais": lambda v: rbm.ais(KEY, PARAMS, v, chains=4, steps=3),
    "cd_gradient": lambda v: rbm.cd_gradient(KEY, PARAMS, v),
    "cd_init": lambda v: rbm.cd_init(PARAMS, v, CD(persistent=True)),
    "cd_step": lambda v: rbm.cd_step(KEY, STATE, v, STEP),
    "train": lambda v: rbm.train(KEY, PARAMS, v, CD(epochs=2)),
    "train with weights": lambda v: rbm.train(
        KEY, PARAMS, v, CD(epochs=2), weights=np.arange(len(v))
    ),
    "train_stack": lambda v: jdbn.train_stack(KEY, v, jdbn.DBN((3,), CD(epochs=2))),
}


@pytest.fixture
def compilations():
    """A list that grows by one entry with each compilation."""
    events = []

    def record(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


def test_the_counter_sees_a_compilation(compilations):
    jax.jit(lambda x: x + 1)(1.0)
    assert len(compilations) == 1


@pytest.mark.parametrize("name", CALLS)
def test_a_new_number_of_rows_compiles_nothing(patterns, compilations, name):
    tables = patterns[:71], patterns[:128], patterns[:90] > 0, jax.device_put(patterns[:103])
    CALLS[name](patterns[:70])
    compilations.clear()
    for v in tables:
        CALLS[name](v)
    assert not compilations


@pytest.mark.parametrize("name", CALLS)
def test_padded_rows_give_the_results_of_traced_ones(patterns, name):
    found, expected = CALLS[name](patterns[:70]), jax.jit(CALLS[name])(patterns[:70])
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(found))
    chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
    chex.assert_trees_all_close(found, expected, atol=1e-5)
