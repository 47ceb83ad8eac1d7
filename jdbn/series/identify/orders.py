"""Delays and orders from linear ARX fits, by the Bayesian information criterion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LONGEST = 64  # the longest delay that is sought, and the most lags of a series with no inputs
_ROWS_A_LAG = 4  # a short record is searched no further back than its length over this
_MOST_ROWS = 20_000  # the latest ones: more change neither estimate
_PROBE = 4  # lags of y and of each input while delays are sought
_CLEARLY = 1.05  # a delay must lower the error variance by this factor: noise seldom does
_ROUNDING = 1e-10  # of a standardised variance: a ridge, and the least error that counts


class Orders(NamedTuple):
    """Each input's delay, and how many lags a linear model needs."""

    delay: tuple[int, ...]
    lags: int


class _Fits:
    """Least-squares fits of y on any of its lags and those of u, all on the same rows."""

    def __init__(self, u: np.ndarray, y: np.ndarray, age: np.ndarray, reach: int) -> None:
        both = np.hstack([y, u]).astype(float)
        both = (both - np.nanmean(both, 0)) / (np.nanstd(both, 0) + np.finfo(float).tiny)
        windows = sliding_window_view(both, reach + 1, axis=0)[..., ::-1]
        rows = np.flatnonzero((age[reach:] >= reach) & np.isfinite(both[reach:]).all(1))
        table = windows[rows[-_MOST_ROWS:]].reshape(-1, both.shape[1] * (reach + 1))
        # A missing lag is taken as the mean, since few rows may have all of so many.
        table = np.nan_to_num(table)
        self.rows, self.outputs, self.width = max(len(table), 1), y.shape[1], reach + 1
        table -= table.sum(0) / self.rows
        self.gram = table.T @ table / self.rows

    def criterion(self, y_lags: int, u_ages: Sequence[range]) -> float:
        """The BIC of each row and output."""
        ages = [range(1, y_lags + 1)] * self.outputs + list(u_ages)
        read = [column * self.width + age for column, own in enumerate(ages) for age in own]
        targets = np.arange(self.outputs) * self.width
        cross = self.gram[np.ix_(read, targets)]
        w = np.linalg.solve(self.gram[np.ix_(read, read)] + _ROUNDING * np.eye(len(read)), cross)
        errors = np.maximum(self.gram[targets, targets] - (w * cross).sum(0), _ROUNDING)
        return float(np.log(errors).mean() + len(read) * np.log(self.rows) / self.rows)


def estimated(u: np.ndarray, y: np.ndarray, age: np.ndarray, most_lags: int) -> Orders:
    """The orders of records with NaN in their gaps. `age` counts each row's place in its record."""
    reach = int(np.clip((age.max() + 1) // _ROWS_A_LAG, 1, _LONGEST + most_lags))
    fits, probe = _Fits(u, y, age, reach), min(_PROBE, reach)
    delay = [0] * u.shape[1]

    def criterion(first: Sequence[int], lags: int) -> float:
        return fits.criterion(lags, [range(d, min(d + lags, reach + 1)) for d in first])

    for index in 2 * list(range(len(delay))):  # twice, since each depends on the others'
        others = (delay[:index], delay[index + 1 :])
        costs = [
            criterion([*others[0], d, *others[1]], probe)
            for d in range(min(reach - probe, _LONGEST) + 1)
        ]
        found = int(np.argmin(costs))
        delay[index] = found if costs[0] - costs[found] > np.log(_CLEARLY) else 0
    lags = range(1, min(reach, most_lags if delay else _LONGEST) + 1)
    order = min(lags, key=lambda count: criterion(delay, count))
    return Orders(tuple(_first_effect(fits, delay, i, order) for i in range(len(delay))), order)


def _first_effect(fits: _Fits, delay: list[int], index: int, order: int) -> int:
    """An input's first lag that matters, which may lie before or within its best window of lags.

    The response of a plant of high order starts so gently that it can pass for a delay.
    """
    ages = [range(d, min(d + max(order, _PROBE), fits.width)) for d in delay]

    def criterion(first: int) -> float:
        own = range(first, ages[index].stop)
        return fits.criterion(order, [*ages[:index], own, *ages[index + 1 :]])

    return min(range(min(delay[index] + _PROBE, fits.width)), key=criterion)
