"""Type aliases that are used throughout the package."""

from typing import Any

import numpy as np
from jax import Array
from narwhals.stable.v2.typing import IntoDataFrame, IntoSeries
from numpy.typing import ArrayLike

type Table = ArrayLike | IntoDataFrame | IntoSeries
"""Data as users give it: an array, nested lists, a data frame or one of its columns."""

type Values = Array | np.ndarray
"""A JAX array or a NumPy array."""

type Scalar = float | Array
"""A number in a config: a Python float, or an array under `jit` and `vmap`."""

type PyTree = Any
"""An arbitrary JAX pytree: arrays in any nesting of registered containers."""
