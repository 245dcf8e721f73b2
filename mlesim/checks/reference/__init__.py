"""What an estimator's errors are compared with: their targets, and what theory predicts of them."""

from mlesim.checks.reference.base import (
    FIRST_N,
    LEVEL,
    NO_LIKELIHOOD,
    SMALL_N,
    WALD_Z,
    WRONG_MODEL,
    Reference,
)
from mlesim.checks.reference.likelihood import LikelihoodReference
from mlesim.checks.reference.true_model import TrueModelReference
from mlesim.checks.reference.wrong_model import WrongModelReference

__all__ = [
    "FIRST_N",
    "LEVEL",
    "NO_LIKELIHOOD",
    "SMALL_N",
    "WALD_Z",
    "WRONG_MODEL",
    "LikelihoodReference",
    "Reference",
    "TrueModelReference",
    "WrongModelReference",
]
