import jax
import numpy as np
import pytest

from jdbn import linalg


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
