"""Verdicts on the properties of an estimator."""

from mlesim.checks.catalogue import CHECKS
from mlesim.checks.evidence import Curve, Errors, MatchedCurves, Refits, Witness
from mlesim.checks.finite_sample.result import BiasAtN, FiniteSampleCheck, IntervalAtN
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
    "MatchedCurves",
    "Refits",
    "Verdict",
    "Verification",
    "Witness",
    "verify",
]
