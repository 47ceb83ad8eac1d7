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
    return _standard_split("concrete.txt", split)


def energy(split: int = 0) -> Split:
    """The heating load of simulated buildings, from 8 inputs (Tsanas and Xifara 2012; UCI).

    Args:
        split: Which of the 20 standard random splits to return, from 0 to 19.

    Returns:
        A `Split` of 691 training rows and 77 test rows.

    >>> energy(split=3).x_train.shape  # doctest: +SKIP
    (691, 8)
    """
    return _standard_split("energy.txt", split)


def yacht(split: int = 0) -> Split:
    """A hull's residuary resistance, from 6 inputs (Gerritsma, Onnink and Versluis; UCI).

    Args:
        split: Which of the 20 standard random splits to return, from 0 to 19.

    Returns:
        A `Split` of 277 training rows and 31 test rows.

    >>> yacht(split=3).x_train.shape  # doctest: +SKIP
    (277, 6)
    """
    return _standard_split("yacht.txt", split)


def wine(split: int = 0) -> Split:
    """The quality grade of red wines, from 11 measurements (Cortez et al. 2009; UCI).

    Args:
        split: Which of the 20 standard random splits to return, from 0 to 19.

    Returns:
        A `Split` of 1439 training rows and 160 test rows.

    >>> wine(split=3).x_train.shape  # doctest: +SKIP
    (1439, 11)
    """
    return _standard_split("wine_red.txt", split)


def kin8nm(split: int = 0) -> Split:
    """A simulated robot arm's distance from a target, from 8 joint angles (Ghahramani; DELVE).

    Args:
        split: Which of the 20 standard random splits to return, from 0 to 19.

    Returns:
        A `Split` of 7373 training rows and 819 test rows.

    >>> kin8nm(split=3).x_train.shape  # doctest: +SKIP
    (7373, 8)
    """
    return _standard_split("kin8nm.txt", split)


def power(split: int = 0) -> Split:
    """A power plant's output in MW, from 4 ambient conditions (Tüfekci and Kaya 2014; UCI).

    Args:
        split: Which of the 20 standard random splits to return, from 0 to 19.

    Returns:
        A `Split` of 8611 training rows and 957 test rows.

    >>> power(split=3).x_train.shape  # doctest: +SKIP
    (8611, 4)
    """
    return _standard_split("power_plant.txt", split)


def water_treatment() -> Split:
    """The COD of an urban wastewater plant's effluent, by day (Poch, Béjar and Cortés; UCI).

    The inputs have gaps, so fit them with `jdbn.Impute`.

    Returns:
        A `Split` in order of date, whose 22 columns are measured at the inlets of the plant and
        of its two settlers, with NaN for a missing value. The last quarter of the calendar is for
        testing. Days with no target are left out.

    >>> water_treatment().x_train.shape[1]  # doctest: +SKIP
    22
    """
    frame = read_csv("water-treatment.data", header=None, index_col=0, na_values="?")
    frame.index = optional_import("pandas").to_datetime(frame.index, format="D-%d/%m/%y")
    frame = frame.sort_index()
    days = frame.index.to_numpy()
    late = days - days[0] >= (days[-1] - days[0]) * 3 / 4
    # The columns after the inputs describe the effluent, and would leak the target: pH, BOD, COD.
    x, y = frame.to_numpy(float)[:, :22], frame.to_numpy(float)[:, 24]
    return split_rows(x, y, ~late & ~np.isnan(y), late & ~np.isnan(y))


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


def _standard_split(file: str, split: int) -> Split:
    """One of the 20 customary splits of a table whose target is last: 90 % of its rows train."""
    checks.count("split", split, least=0)
    if split >= 20:
        raise ValueError(f"split={split}: the standard splits are numbered 0 to 19")
    table = np.loadtxt(fetch(file))
    generator = np.random.RandomState(1)  # the standard splits are its first 20 permutations
    order = [generator.permutation(len(table)) for _ in range(split + 1)][-1]
    train, test = np.split(order, [round(0.9 * len(table))])
    return split_rows(table[:, :-1], table[:, -1], train, test)


def _digits(part: str) -> tuple[np.ndarray, np.ndarray]:
    # The offsets skip the headers of the IDX format.
    pixels = np.frombuffer(fetch(f"{part}-images-idx3-ubyte.gz").read(), np.uint8, offset=16)
    labels = np.frombuffer(fetch(f"{part}-labels-idx1-ubyte.gz").read(), np.uint8, offset=8)
    return pixels.reshape(-1, 784) / np.float32(255), labels.astype(int)
