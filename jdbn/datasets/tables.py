"""Real tables, each with its customary split."""

import numpy as np

from jdbn.core import checks
from jdbn.datasets.files import extra, fetch, read_csv
from jdbn.datasets.split import Split, split_rows


def concrete(split: int = 0) -> Split:
    """Compressive strength of concrete in MPa, from 8 inputs (Yeh 1998; UCI, CC BY 4.0).

    `split`, from 0 to 19, picks one of the standard splits into 927 and 103 rows.
    """
    checks.count("split", split, least=0)
    if split >= 20:
        raise ValueError(f"split={split}: the standard splits are numbered 0 to 19")
    table = np.loadtxt(fetch("concrete.txt"))
    generator = np.random.RandomState(1)  # the standard splits are this generator's draws
    order = [generator.permutation(len(table)) for _ in range(split + 1)][-1]
    return split_rows(table[:, :-1], table[:, -1], order[:927], order[927:])


def credit() -> Split:
    """German credit: 0 for a good risk and 1 for a bad one (Hofmann; UCI, CC BY 4.0).

    The 61 columns are 7 numbers, then 13 categories one-hot. The first 350 good and 150 bad rows
    train, and the other 500 test.
    """
    frame = read_csv("german.data", sep=" ", header=None)
    bad = frame.pop(20).to_numpy() == 2
    x = extra("pandas").get_dummies(frame).to_numpy(float)
    train = np.where(bad, np.cumsum(bad) <= 150, np.cumsum(~bad) <= 350)
    return split_rows(x, bad.astype(int), train, ~train)


def mnist() -> Split:
    """Handwritten digits: 784 float32 pixels in [0, 1], and labels (LeCun, Cortes, Burges).

    There are 60,000 training and 10,000 test rows.
    """
    return Split(*_digits("train"), *_digits("t10k"))


def _digits(part: str) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.frombuffer(fetch(f"{part}-images-idx3-ubyte.gz").read(), np.uint8, offset=16)
    labels = np.frombuffer(fetch(f"{part}-labels-idx1-ubyte.gz").read(), np.uint8, offset=8)
    return pixels.reshape(-1, 784) / np.float32(255), labels.astype(int)
