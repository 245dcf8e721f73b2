"""Asymptotic normality: the error over its own standard deviation tends to N(0, 1)."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import chdtr, ndtr, ndtri

from mlesim.arrays import Floats
from mlesim.checks.bands import Band, winsorised
from mlesim.checks.ladder import Ladder
from mlesim.checks.limits import LimitCheck
from mlesim.checks.question import STRIDE, Z_HOLDS, Question
from mlesim.checks.rung import Rung, ShapeControl
from mlesim.checks.verdicts import Verdict

_THRESHOLDS = ndtri(np.arange(1, 16) / 16)[:, None]
#: Distribution functions are compared after a blur of this many standard deviations. With sharp
#: steps, a whole atom of a discrete estimate can fall on one side for the error and on the other
#: for L, however close the two are.
_BLUR = 0.2
_NORMAL_SHARES = ndtr(_THRESHOLDS / math.hypot(1, _BLUR))


def largest_gap(scores: Floats, control: ShapeControl | None, z: float) -> Band:
    """Between the distribution function of `scores` and the normal one.

    On the same samples the control cancels most of the noise.
    """
    gaps, shift, unsure = _below(scores) - _NORMAL_SHARES, 0.0, 0.0
    if control is not None:
        paired = _below(scores) - _below(control.values)
        if paired.var(axis=1).sum() < gaps.var(axis=1).sum():
            gaps = paired
            if control.reference is not None:
                known = _below(control.reference) - _NORMAL_SHARES
                shift, unsure = known.mean(axis=1), known.var(axis=1) / known.shape[1]
    count = len(scores)
    size, se = np.abs(gaps.mean(axis=1) + shift), np.sqrt(gaps.var(axis=1) / count + unsure)
    # Any threshold can lift the lower end, so they share its error rate. The last term is
    # Bernstein's, for the skewness of a bounded variable.
    strict = -float(ndtri(ndtr(-z) / len(_THRESHOLDS))) if z > Z_HOLDS else z
    lower = float((size - strict * se).max() - strict**2 * se.max() / (3 * math.sqrt(count)))
    return Band(float(size.max()), max(lower, 0.0), float((size + z * se).max()))


def _below(scores: Floats) -> Floats:
    shares: Floats = ndtr((_THRESHOLDS - scores) / _BLUR)
    return shares


def _scored(
    score: Callable[[Floats], Floats], controls: list[ShapeControl | None]
) -> ShapeControl | None:
    """`score` of the controls of several names together, if all have one."""
    present = [control for control in controls if control is not None]
    if len(present) < len(controls):
        return None
    values, reference = zip(*present, strict=True)
    known = None if reference[0] is None else score(np.array(reference))
    return ShapeControl(score(np.array(values)), known)


def _standardised(errors: Floats) -> Floats:
    sd = winsorised(errors).std()
    return errors / sd if sd > 0 else np.sign(errors) * 1e3


def _radial_scores(errors: Floats) -> Floats:
    """Mahalanobis distances from theta, on a scale where those of normal errors are N(0, 1)."""
    scaled = np.array([_standardised(row) for row in errors])
    precision = np.linalg.pinv(np.cov([winsorised(row) for row in scaled]), hermitian=True)
    distances = np.maximum(((precision @ scaled) * scaled).sum(axis=0), 0)
    scores: Floats = ndtri(chdtr(len(errors), distances))
    return scores


class Shape(Question):
    measure_name, label = "distance", "distance of {} from normal"
    saturates = True

    def measure(self, rung: Rung, z: float) -> Band | None:
        control = _scored(lambda rows: _standardised(rows[0]), [rung.shape_control(self.name)])
        return largest_gap(_standardised(rung.errors(self.name)), control, z)

    def is_closing_in(self, n: int) -> bool:
        """Also while the remainder halves. Along a narrow, curved ridge it starts out huge."""
        now, before = (self._remainder(self.ladder[size]) for size in (n, n // STRIDE))
        return now < before / 2 or super().is_closing_in(n)

    def _remainder(self, rung: Rung) -> float:
        """The typical Mahalanobis distance of the errors from the influence; NaN without one."""
        influences = [rung.influence(name) if rung.measures(name) else None for name in self.names]
        known = [influence for influence in influences if influence is not None]
        if len(known) < len(influences) or len(set(map(len, known))) > 1:
            return math.nan
        sd = np.std(known, axis=1, keepdims=True)
        remainder = (np.array([rung.errors(name) for name in self.names]) - known) / sd
        if not np.isfinite(remainder).all():
            return math.nan
        precision = np.linalg.pinv(np.atleast_2d(np.corrcoef(known)), hermitian=True)
        return float(np.median(((precision @ remainder) * remainder).sum(axis=0)) ** 0.5)

    def describe(self, n: int) -> str:
        return (
            f"the distribution function of {self.name or 'the Mahalanobis distance'} is off the "
            f"normal law's by {self.measured(n)}, against a tolerance of {self.tolerance:g}"
        )

    def cause(self, n: int) -> str:
        theory, rung = self.ladder.theory, self.ladder[n]
        if theory.on_edge:
            return (
                f"{theory.on_edge[0]} lies on the edge of its domain, where estimates pile up. "
                "That is the mathematics, not a bug, but Wald intervals and chi-squared tests fail."
            )
        if winsorised(rung.errors(self.name)).std() == 0:
            return "Nearly all the estimates are one and the same value."
        if not theory.has_bound(self.name) and theory.trust_score:
            return (
                f"The model is not regular in {self.name}, as when the support moves with it, so "
                "even the MLE need not be normal. Do not use Wald intervals for it."
            )
        if rung.offset(self.name) > 0.15:
            return (
                f"The estimates are off centre by {rung.offset(self.name):.2g} standard "
                "deviations. Look for a bias, or an optimiser that stops short on one side."
            )
        return "Look for wild, rounded or clipped estimates."


class JointShape(Shape):
    measure_name, label = "joint_distance", "joint distance from normal"

    @cached_property
    def names(self) -> list[str]:
        model = self.ladder.model
        return [name for name in _continuous(self.ladder) if name in model.params]

    def measure(self, rung: Rung, z: float) -> Band | None:
        errors = [rung.errors(name) for name in self.names]
        if len({len(row) for row in errors}) > 1:
            return None
        control = _scored(_radial_scores, [rung.shape_control(name) for name in self.names])
        return largest_gap(_radial_scores(np.array(errors)), control, z)

    def cause(self, n: int) -> str:
        return f"The errors of {', '.join(self.names)} are not jointly normal about theta."


def _continuous(ladder: Ladder) -> list[str]:
    """The names without a bound count too, unless they take only separate values."""
    model = ladder.model
    if all(domain.discrete for domain in model.params.values()):
        return []
    return [name for name in ladder.names if not model.domain(name).discrete]


class Normality(LimitCheck):
    name = "normality"
    claim = "The estimates become normally distributed around theta."
    tolerance = 0.03

    def questions(self, ladder: Ladder, tolerance: float) -> list[Question]:
        joint = JointShape(ladder, "", tolerance)
        single: list[Question] = [Shape(ladder, name, tolerance) for name in _continuous(ladder)]
        return [*single, joint] if len(joint.names) > 1 else single

    def excuse(self, ladder: Ladder) -> tuple[Verdict, str]:
        return Verdict.not_applicable, "An estimate from a finite set cannot become normal."
