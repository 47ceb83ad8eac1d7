"""What is marked as one kernel compiles and is right, and all else is left to XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

from jdbn.core import machine, one_kernel
from jdbn.core.linalg import dot
from jdbn.core.one_kernel import in_one_kernel

pytestmark = pytest.mark.core


def iterate(matrix, vector, unused):
    def step(_, vector):
        vector = jnp.tanh(dot(matrix.T, dot(matrix, vector)) / matrix.size)
        return vector / jnp.abs(vector).max()

    return lax.fori_loop(0, 3, step, vector)


def fused(*arguments):
    return in_one_kernel(iterate, *arguments)


def arguments(rows, *shape):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, shape[0])), rng.normal(size=shape), np.ones(3)


def is_marked(function, *arguments):
    return "xla_cpu_small_call" in jax.jit(function).lower(*arguments).as_text()


@pytest.mark.parametrize(
    ("shape", "small"),
    [
        ((3, 2), True),
        ((32, 4095), True),
        ((4095, 32), True),
        ((2, 4096), False),
        ((400, 400), False),
        ((10, 10, 10), False),
    ],
)
def test_only_small_products_with_vectors_are_marked(shape, small):
    given = arguments(*shape)
    assert is_marked(fused, *given) == (small and one_kernel.available())
    assert_allclose(jax.jit(fused)(*given), jax.jit(iterate)(*given), atol=1e-5)


@pytest.mark.parametrize("function", [jnp.sort, lambda x: lax.cond(x[0] > 0, abs, jnp.tanh, x)])
def test_other_operations_are_not_marked(function):
    assert not is_marked(lambda x: in_one_kernel(function, x), np.ones(3))


def test_several_devices_get_no_mark(monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda backend: 2)
    assert not is_marked(lambda *given: fused(*given), *arguments(3, 2))


def test_an_accelerator_gets_no_mark():
    with machine.as_accelerator():
        assert not is_marked(fused, *arguments(3, 2))


@pytest.mark.parametrize(
    "transform",
    [
        jax.jacrev,
        jax.jacfwd,
        lambda f: lambda m, *rest: jax.vmap(lambda m: f(m, *rest))(jnp.stack([m, 2 * m])),
        lambda f: jax.grad(lambda m, *rest: jax.vmap(lambda m: f(m, *rest))(m[None]).sum()),
    ],
)
def test_transformations_see_the_plain_function(transform):
    given = arguments(5, 4)
    assert not is_marked(transform(fused), *given)
    assert_allclose(*(jax.jit(transform(f))(*given) for f in (fused, iterate)), atol=1e-5)
