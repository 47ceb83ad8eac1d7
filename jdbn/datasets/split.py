"""The shape that every train-and-test data set shares."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """Training and test rows: x of shape (rows, columns), y of shape (rows,)."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


def split_rows(
    x: np.ndarray, y: np.ndarray, train: slice | np.ndarray, test: slice | np.ndarray
) -> Split:
    """Take the rows `train` and the rows `test` of one table."""
    return Split(x[train], y[train], x[test], y[test])
