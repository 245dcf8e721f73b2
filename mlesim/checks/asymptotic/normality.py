"""Asymptotic normality: the error over its own standard deviation tends to N(0, 1)."""

import math
from functools import cached_property

import numpy as np
from scipy.special import chdtr, ndtr, ndtri

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import Band
from mlesim.checks.sequential.discrepancy import Z_HOLDS, Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import LimitCheck
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.checks.sequential.rule import FEWEST_REPLICATES
from mlesim.checks.verdicts import Finding, Verdict

_THRESHOLDS = ndtri(np.arange(1, 16) / 16)[:, None]
#: So many normal errors all have one sign with a probability of 2e-12.
_ONE_SIDED = 40
#: Errors this many standard deviations off centre are twice the tolerance from normal.
_TELLING_OFFSET = 0.15
#: Distribution functions are compared after a blur of this many standard deviations. With sharp
#: steps, a whole atom of a discrete estimate can fall on one side for the error and on the other
#: for L, however close the two are.
_BLUR = 0.2
_NORMAL_SHARES = ndtr(_THRESHOLDS / math.hypot(1, _BLUR))


def largest_gap(scores: Floats, control: Floats | None, z: float) -> Band:
    """Between the distribution function of `scores` and the normal one.

    A control that is standard normal, on the same samples, cancels most of the noise.
    """
    gaps, count = _below(scores) - _NORMAL_SHARES, len(scores)
    if control is not None:
        paired = _below(scores) - _below(control)
        gaps = min(gaps, paired, key=lambda each: each.var(axis=1).sum())
    size, se = np.abs(gaps.mean(axis=1)), np.sqrt(gaps.var(axis=1) / count)
    # Any threshold can lift the lower end, so they share its error rate. The last term is
    # Bernstein's, for the skewness of a bounded variable.
    strict = -float(ndtri(ndtr(-z) / len(_THRESHOLDS))) if z > Z_HOLDS else z
    lower = float((size - strict * se).max() - strict**2 * se.max() / (3 * math.sqrt(count)))
    return Band(float(size.max()), max(lower, 0.0), float((size + z * se).max()))


def _below(scores: Floats) -> Floats:
    shares: Floats = ndtr((_THRESHOLDS - scores) / _BLUR)
    return shares


def _standardised(errors: Floats, typical: Bools) -> Floats:
    sd = errors[typical].std()
    return errors / sd if sd > 0 else np.sign(errors) * 1e3


def _radial_scores(errors: list[Floats], typical: Bools) -> Floats:
    """Mahalanobis distances from theta, on a scale where those of normal errors are N(0, 1)."""
    scaled = np.array([_standardised(row, typical) for row in errors])
    precision = np.linalg.pinv(np.cov(scaled[:, typical]), hermitian=True)
    distances = np.maximum(((precision @ scaled) * scaled).sum(axis=0), 0)
    scores: Floats = ndtri(chdtr(len(errors), distances))
    return scores


def _piling_up(name: str) -> str:
    return (
        f"{name} lies on the edge of its domain, where estimates pile up. That is the "
        "mathematics, not a bug, but Wald intervals and chi-squared tests fail."
    )


class NormalDistance(Discrepancy):
    measure_name, label = "distance", "distance of {} from normal"
    is_bounded = True

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        typical, control = at_n.typical(self.name), at_n.normal_control(self.name)
        scaled = None if control is None else _standardised(control, typical)
        return largest_gap(_standardised(at_n.errors(self.name), typical), scaled, z)

    def describe(self, n: int) -> str:
        return (
            f"the distribution function of {self.name or 'the Mahalanobis distance'} is off the "
            f"normal law's by {self.measured(n)}, against a tolerance of {self.tolerance:g}"
        )

    def diagnosis(self, n: int) -> str:
        reference, at_n = self.ladder.reference, self.ladder[n]
        if reference.on_edge:
            return _piling_up(reference.on_edge[0])
        if at_n.sd(self.name) == 0:
            return "Nearly all the estimates are one and the same value."
        if reference.is_irregular(self.name):
            return (
                f"The model is not regular in {self.name}, as when the support moves with it or at "
                "a unit root, so even the MLE need not be normal. Do not use Wald intervals for it."
            )
        if at_n.offset(self.name) > _TELLING_OFFSET:
            return (
                f"The estimates are off centre by {at_n.offset(self.name):.2g} standard deviations."
            )
        return ""


class JointNormalDistance(NormalDistance):
    measure_name, label = "joint_distance", "joint distance from normal"

    @cached_property
    def names(self) -> list[str]:
        model = self.ladder.reference.model
        return [name for name in _continuous(self.ladder) if name in model.params]

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        if len({at_n.kept(name).tobytes() for name in self.names}) > 1:
            return None
        typical = np.all([at_n.typical(name) for name in self.names], axis=0)
        controls = [c for name in self.names if (c := at_n.normal_control(name)) is not None]
        control = _radial_scores(controls, typical) if len(controls) == len(self.names) else None
        errors = [at_n.errors(name) for name in self.names]
        return largest_gap(_radial_scores(errors, typical), control, z)

    def diagnosis(self, n: int) -> str:
        return f"The errors of {', '.join(self.names)} are not jointly normal about theta."


def _continuous(ladder: Ladder) -> list[str]:
    """The names without a bound count too, unless they take only separate values."""
    model = ladder.reference.model
    if all(domain.discrete for domain in model.params.values()):
        return []
    return [name for name in ladder.names if not model.domain(name).discrete]


class Normality(LimitCheck):
    name = "normality"
    claim = "The estimates become normally distributed around theta."
    tolerance = 0.03

    def discrepancies(self, ladder: Ladder, tolerance: float) -> list[Discrepancy]:
        joint = JointNormalDistance(ladder, "", tolerance)
        single: list[Discrepancy] = [
            NormalDistance(ladder, name, tolerance) for name in _continuous(ladder)
        ]
        return [*single, joint] if len(joint.names) > 1 else single

    def on_singular_edge(self, ladder: Ladder, n: int) -> Finding | None:
        """As for a standard deviation of 0. Errors that all have one sign are never normal."""
        for name in (name for name in ladder.reference.on_edge if name in ladder.names):
            ladder.extend(n, FEWEST_REPLICATES)
            errors = ladder[n].errors(name) if ladder.count(n) else np.empty(0)
            if len(errors) >= _ONE_SIDED and not errors.min() < 0 < errors.max():
                reason = (
                    f"In {len(errors):,} samples of size {n:,}, no estimate of {name} lies beyond "
                    f"the true value, and {np.mean(errors == 0):.0%} are exactly on it. "
                    + _piling_up(name)
                )
                return self.finding(Verdict.violated, reason, parameter=name)
        return None

    def excuse(self, ladder: Ladder) -> Finding:
        return self.inapplicable("an estimate from a finite set cannot become normal")
