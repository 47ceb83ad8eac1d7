import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs

import jdbn
from jdbn import rbm
from jdbn.core import machine
from jdbn.data.reader import TableReader
from jdbn.rbm.precision import full_precision

# An accelerator's form writes products this small as sums, which have no precision to inspect.
pytestmark = pytest.mark.usefixtures("cpu")

KEY = jax.random.key(0)
X = np.random.default_rng(0).random((20, 3), np.float32)
LAYERS = jdbn.Layer(np.ones((3, 4)), np.ones(4)), jdbn.Layer(np.ones((4, 1)), np.ones(1))
NETWORK = jdbn.Network(LAYERS, (rbm.Bernoulli(),), None, False, False)


def cd(x):
    return rbm.train(KEY, rbm.init(KEY, 3, 4), x, weights=x[:, 0])


def backprop(x):
    return jax.jit(jdbn.Backprop().tune)(KEY, NETWORK, TableReader().read(x, x[:, 0]))


def products(program):
    yield from (equation for equation in program.eqns if equation.primitive.name == "dot_general")
    for inner in subjaxprs(program):
        yield from products(inner)


def precisions(function, setting):
    """The precision of each matrix product, when the user has chosen `setting`."""
    with jax.default_matmul_precision(setting):
        program = jax.make_jaxpr(lambda x: function(x))(X).jaxpr
    found = (product.params["precision"] for product in products(program))
    return {pair[0].name if pair else None for pair in found}


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(None, None), ("tensorfloat32", "HIGH"), ("highest", "HIGHEST")],
)
def test_gradient_steps_take_the_user_s_precision_even_where_solvers_do_not(setting, expected):
    nested = full_precision()(full_precision()(cd))
    assert precisions(cd, setting) == precisions(nested, setting) == {expected}
    # The validation error is measured at full precision.
    assert precisions(full_precision()(backprop), setting) == {expected, "HIGHEST"}
    assert precisions(full_precision()(lambda x: x.T @ x), setting) == {"HIGHEST"}


def test_large_products_take_the_user_s_precision_on_an_accelerator():
    def wide(x):
        return rbm.train(KEY, rbm.init(KEY, 300, 300), jax.numpy.tile(x, 100))

    with machine.as_accelerator():
        assert precisions(full_precision()(wide), "tensorfloat32") == {"HIGH"}


@pytest.mark.parametrize("function", [cd, backprop])
def test_every_loop_has_a_fixed_length_on_an_accelerator(function):
    assert "while[" in str(jax.make_jaxpr(function)(X))
    with machine.as_accelerator():
        assert "while[" not in str(jax.make_jaxpr(function)(X))


@pytest.mark.parametrize(
    ("config", "lowered"),
    [
        (jdbn.DBN(), True),
        (jdbn.DBN(pretrain=None, finetune=jdbn.Backprop()), True),
        (jdbn.DBN(pretrain=None), False),
    ],
)
def test_a_fit_lowers_the_precision_only_of_cd_and_backprop(config, lowered):
    found = precisions(lambda x: jdbn.fit(KEY, x, x[:, 0], config), "tensorfloat32")
    assert "HIGHEST" in found
    assert ("HIGH" in found) == lowered
