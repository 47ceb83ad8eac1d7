"""The return type of the data sets that come with a train/test split."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """The training and test rows of a data set. It unpacks as `x, y, x_test, y_test`.

    `cstr` has two columns of y, and `ced` stacks two records in each array.

    Attributes:
        x_train: Training inputs, (rows, columns).
        y_train: Training targets or labels, (rows,).
        x_test: Test inputs, (test rows, columns).
        y_test: Test targets or labels, (test rows,).

    >>> from jdbn import datasets
    >>> x, y, x_test, y_test = datasets.plant(train=50, test=10)
    >>> x.shape, y_test.shape
    ((50, 3), (10,))
    """

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


def split_rows(
    x: np.ndarray, y: np.ndarray, train: slice | np.ndarray, test: slice | np.ndarray
) -> Split:
    """Take the rows `train` and the rows `test` of one table."""
    return Split(x[train], y[train], x[test], y[test])
