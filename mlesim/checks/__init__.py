"""Verdicts on the properties of an estimator."""

from mlesim.checks.evidence import Curve, Errors, Refits, Twins, Witness
from mlesim.checks.finite_result import BiasAtN, FiniteSampleCheck, IntervalAtN
from mlesim.checks.verdicts import Finding, Verdict, Verification

__all__ = [
    "BiasAtN",
    "Curve",
    "Errors",
    "Finding",
    "FiniteSampleCheck",
    "IntervalAtN",
    "Refits",
    "Twins",
    "Verdict",
    "Verification",
    "Witness",
]
