"""Names for the kinds of value that many functions take."""

from typing import Any, TypeAlias

import numpy as np
from jax import Array
from narwhals.stable.v2.typing import IntoDataFrame, IntoSeries
from numpy.typing import ArrayLike

Table: TypeAlias = ArrayLike | IntoDataFrame | IntoSeries
"""Numbers as users hold them: an array, nested lists, a data frame or one of its columns."""

Values: TypeAlias = Array | np.ndarray
"""A JAX array, or a NumPy array where concrete values need no device."""

Scalar: TypeAlias = float | Array
"""A number in a config: a Python float, or an array under `jit` and `vmap`."""

PyTree: TypeAlias = Any
"""Arrays in any nest of containers that JAX knows."""
