"""A paired t-test of each config against a baseline, over seeds and folds."""

from dataclasses import dataclass

import jax
import numpy as np
from jax.scipy.special import betainc

# A standard error below this fraction of the difference is only the rounding of a float64 mean.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class PairedTest:
    """Each config against the baseline. Every array is (configs,).

    All are NaN for a config if one of its members failed, or one of the baseline's.

    Attributes:
        difference: The mean score minus the baseline's.
        standard_error: The standard error of that difference.
        df: Its degrees of freedom.
        p: The two-sided p-value. It is NaN if the difference is the same in every seed and fold,
            which leaves nothing to test it against, unless that difference is zero.
        p_holm: `p` after Holm's adjustment for testing all the configs at once.

    >>> test = paired_test(np.array([[3.0, 4, 5], [1, 3, 2]])[..., None], baseline=0)
    >>> test.difference.tolist(), round(float(test.p[1]), 3)
    ([0.0, -2.0], 0.074)
    """

    difference: np.ndarray
    standard_error: np.ndarray
    df: np.ndarray
    p: np.ndarray
    p_holm: np.ndarray


def paired_test(scores: np.ndarray, baseline: int) -> PairedTest:
    """Test scores (configs, seeds, folds) against those of the config at `baseline`.

    For S seeds and K folds, the variance of the mean difference is taken to be
    `s²_seeds / S + (1 / K + 1 / (K - 1)) s²_folds`. Each s² is the sample variance of the
    differences after averaging over the other axis, and an axis of length one adds no term. The
    `1 / (K - 1)` is Nadeau and Bengio's correction for folds that share training rows. All seeds
    share the same folds, so they do not count as repeats of the cross-validation.

    Reference: Nadeau and Bengio (2003), "Inference for the Generalization Error".
    """
    configs, seeds, folds = scores.shape
    if configs < 2 or seeds == folds == 1:
        raise ValueError("a paired test needs two configs, and either two seeds or folds=")
    scores = np.where(np.isfinite(scores), scores, np.nan)
    differences = scores - scores[baseline]
    terms = []  # each is a variance and its degrees of freedom
    if seeds > 1:
        terms.append((differences.mean(2).var(1, ddof=1) / seeds, seeds - 1))
    if folds > 1:
        factor = 1 / folds + 1 / (folds - 1)
        terms.append((factor * differences.mean(1).var(1, ddof=1), folds - 1))
    mean, variance = differences.mean((1, 2)), np.array([part for part, _ in terms]).sum(0)
    error = np.sqrt(variance)
    testable = np.where(error > _ROUNDING * np.abs(mean), variance, np.nan)
    df = 1 / np.array([(part / testable) ** 2 / own for part, own in terms]).sum(0)  # Satterthwaite
    p = np.where(mean == 0, 1.0, np.asarray(_two_sided(mean**2 / testable, df), float))
    adjusted, others = p.copy(), np.arange(configs) != np.arange(configs)[baseline]
    adjusted[others] = _holm(p[others])
    return PairedTest(mean, error, df, p, adjusted)


@jax.jit
def _two_sided(t_squared: np.ndarray, df: np.ndarray) -> jax.Array:
    """`P(T² > t_squared)` for Student's T."""
    return betainc(df / 2, 0.5, df / (df + t_squared))


def _holm(p: np.ndarray) -> np.ndarray:
    """Multiply the i-th smallest of m p-values by `m - i`, and keep their order. NaN sorts last."""
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
