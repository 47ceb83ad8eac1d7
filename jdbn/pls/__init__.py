"""Partial least squares regression, for one target or many."""

from jdbn.pls.diagnostics import spe, t2, vip
from jdbn.pls.kernel import fit
from jdbn.pls.model import PLS, coefficients, predict, scores, truncate
from jdbn.pls.textbook import nipals
from jdbn.pls.validation import CrossValidation, cross_validate, errors

__all__ = [
    "PLS",
    "CrossValidation",
    "coefficients",
    "cross_validate",
    "errors",
    "fit",
    "nipals",
    "predict",
    "scores",
    "spe",
    "t2",
    "truncate",
    "vip",
]
