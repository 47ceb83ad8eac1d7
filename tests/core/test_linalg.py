import re

import jax
import numpy as np
import pytest

from jdbn.core import linalg


@pytest.mark.parametrize("size", [5, 251])
def test_the_product_and_the_solve_by_parts_match_numpy(x64, size):
    rng = np.random.default_rng(size)
    slopes, weights = rng.normal(size=(size, 300)), rng.uniform(size=300)
    matrix, sides = slopes * weights @ slopes.T, rng.normal(size=(size, 2))
    product = jax.jit(linalg.symmetric_product)(slopes * weights, slopes)
    np.testing.assert_allclose(product, matrix, atol=1e-10)

    solve = jax.jit(linalg.solve)
    solution, root = solve(matrix, sides)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, sides), atol=1e-10)
    np.testing.assert_allclose(root, np.linalg.inv(np.linalg.cholesky(matrix)), atol=1e-10)
    assert np.isnan(solve(-matrix, sides)[0]).all()


@pytest.mark.core
@pytest.mark.parametrize("left", [(500,), (500, 1), (500, 7)])
@pytest.mark.parametrize("right", [(500,), (500, 1), (500, 7)])
def test_products_keep_every_bit_of_float32_on_each_platform(left, right):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(1, 2, shape).astype(np.float32) for shape in (left, right))

    @jax.jit
    def products(a, b):
        return linalg.dot(a.T, b), linalg.inner(a, b)

    with jax.default_matmul_precision("bfloat16"):
        found = products(a, b)
        lowered = jax.export.export(products, platforms=["cuda", "tpu"])(a, b).mlir_module()
    for product in found:
        np.testing.assert_allclose(product, a.T.astype(float) @ b, rtol=3e-6)
    assert {"HIGHEST" in line for line in re.findall("stablehlo.dot_general.*", lowered)} == {True}
