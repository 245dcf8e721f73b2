"""Verdicts on the properties of an estimator."""

from mlesim.checks.catalogue import CHECKS
from mlesim.checks.evidence import Curve, Errors, Refits, Twins, Witness
from mlesim.checks.finite_result import BiasAtN, FiniteSampleCheck, IntervalAtN
from mlesim.checks.verdicts import Finding, Verdict, Verification
from mlesim.checks.verification import verify

__all__ = [
    "CHECKS",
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
    "verify",
]
