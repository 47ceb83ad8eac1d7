"""Real tabular data sets, each with its customary train/test split."""

import numpy as np

from jdbn.core import checks
from jdbn.datasets.files import fetch, optional_import, read_csv
from jdbn.datasets.split import Split, split_rows


def concrete(split: int = 0) -> Split:
    """The compressive strength of concrete in MPa, from 8 inputs (UCI, CC BY 4.0).

    Args:
        split: Which of the 20 standard random splits to return, from 0 to 19.

    Returns:
        A `Split` of 927 training rows and 103 test rows.

    References:
        Yeh, "Modeling of strength of high-performance concrete using artificial neural networks"
        (1998).

    >>> concrete(split=3).x_train.shape  # doctest: +SKIP
    (927, 8)
    """
    checks.count("split", split, least=0)
    if split >= 20:
        raise ValueError(f"split={split}: the standard splits are numbered 0 to 19")
    table = np.loadtxt(fetch("concrete.txt"))
    generator = np.random.RandomState(1)  # the standard splits are its first 20 permutations
    order = [generator.permutation(len(table)) for _ in range(split + 1)][-1]
    return split_rows(table[:, :-1], table[:, -1], order[:927], order[927:])


def credit() -> Split:
    """German credit: classify loan applicants as good or bad risks (Hofmann; UCI, CC BY 4.0).

    Returns:
        A `Split` whose 61 columns are 7 numbers and then 13 one-hot categorical variables. The
        label is 0 for a good risk and 1 for a bad one. The first 350 good and 150 bad rows are for
        training, and the other 500 for testing.

    >>> credit().x_train.shape  # doctest: +SKIP
    (500, 61)
    """
    frame = read_csv("german.data", sep=" ", header=None)
    bad = frame.pop(20).to_numpy() == 2
    x = optional_import("pandas").get_dummies(frame).to_numpy(float)
    train = np.where(bad, np.cumsum(bad) <= 150, np.cumsum(~bad) <= 350)
    return split_rows(x, bad.astype(int), train, ~train)


def mnist() -> Split:
    """The MNIST handwritten digits (LeCun, Cortes and Burges).

    Returns:
        A `Split` of 60,000 training rows and 10,000 test rows. Each row has 784 float32 pixels in
        [0, 1], and its label is the digit.

    References:
        LeCun, Bottou, Bengio and Haffner, "Gradient-based learning applied to document
        recognition" (1998).

    >>> mnist().x_test.shape  # doctest: +SKIP
    (10000, 784)
    """
    return Split(*_digits("train"), *_digits("t10k"))


def _digits(part: str) -> tuple[np.ndarray, np.ndarray]:
    # The offsets skip the headers of the IDX format.
    pixels = np.frombuffer(fetch(f"{part}-images-idx3-ubyte.gz").read(), np.uint8, offset=16)
    labels = np.frombuffer(fetch(f"{part}-labels-idx1-ubyte.gz").read(), np.uint8, offset=8)
    return pixels.reshape(-1, 784) / np.float32(255), labels.astype(int)
