"""Coverage: the intervals that the estimator reports hold theta as often as they claim."""

import numpy as np
from scipy.special import ndtr

from mlesim.arrays import Bools
from mlesim.checks.bands import (
    Band,
    difference_band,
    narrowest,
    paired_share_band,
    share_band,
    winsorised,
)
from mlesim.checks.ladder import Ladder
from mlesim.checks.limits import LimitCheck, left_out
from mlesim.checks.question import Question
from mlesim.checks.rung import Rung
from mlesim.checks.theory import LEVEL, WALD_Z
from mlesim.checks.verdicts import Verdict


def misses(rung: Rung, name: str) -> tuple[Bools, Bools, Bools]:
    """Which intervals lie below the truth, which above it, and which are missing."""
    lower, upper = rung.column("lower", name), rung.column("upper", name)
    true = np.asarray(rung.theory.truth[name])
    if rung.theory.model.domain(name).circular:
        # Unroll the circle from the lower end, and take the turn of the truth nearest the middle.
        with np.errstate(invalid="ignore"):
            upper = np.where(upper < lower, upper + 2 * np.pi, upper)
            middle = np.nan_to_num((lower + upper) / 2, posinf=0, neginf=0)
        true = middle - rung.theory.errors(name, middle)
    return upper < true, lower > true, np.isnan(lower) | np.isnan(upper)


def coverage_band(rung: Rung, name: str, z: float) -> Band:
    """A missing interval is a miss. The control is an interval for L that is relatively as wide."""
    covered = ~np.any(misses(rung, name), axis=0)
    plain, control = share_band(covered, z), rung.shape_control(name)
    reach = relative_width(rung, name) * WALD_Z
    if control is None or not 0 < reach < np.inf:
        return plain
    half_width = reach * rung.bound(name)
    paired = paired_share_band(covered, np.abs(control.values) <= half_width, z)
    if control.reference is None:
        return narrowest(plain, paired.plus(2 * float(ndtr(reach)) - 1))
    missed = share_band(np.abs(control.reference) > half_width, z)
    return narrowest(plain, difference_band(paired, missed).plus(1))


def relative_width(rung: Rung, name: str) -> float:
    """The typical interval's width, over that of an honest one for errors of this spread."""
    with np.errstate(invalid="ignore"):
        widths = (rung.column("upper", name) - rung.column("lower", name)) / rung.theory.unit(name)
    sd, control = float(winsorised(rung.errors(name)).std()), rung.control(name)
    if control is not None and control.std() > 0:
        sd *= rung.bound(name) / float(control.std())
    if sd == 0 or np.isnan(widths).all():
        return np.nan
    return float(np.nanmedian(widths)) / (2 * WALD_Z * sd)


class Covers(Question):
    measure_name, label = "coverage", "coverage of {}"
    target, saturates = LEVEL, True

    def measure(self, rung: Rung, z: float) -> Band | None:
        return coverage_band(rung, self.name, z)

    def describe(self, n: int) -> str:
        return (
            f"the coverage of the intervals for {self.name} is {self.measured(n)}, against "
            f"{LEVEL} with a tolerance of {self.tolerance:g}"
        )

    def cause(self, n: int) -> str:
        rung = self.ladder[n]
        missing, width = misses(rung, self.name)[2].mean(), relative_width(rung, self.name)
        if rung.theory.on_edge:
            return (
                f"{rung.theory.on_edge[0]} lies on the edge of its domain, where the usual "
                "intervals do not have their stated level. That is the mathematics, not a bug."
            )
        if missing > self.tolerance / 2:
            return f"{missing:.1%} of the fits report no interval, which counts as a miss."
        if width < 0:
            return "The intervals are inside out: look for a negative standard error."
        measured, offset = self.measured(n), rung.offset(self.name)
        too_few = measured is not None and measured.value < LEVEL
        if abs(width - 1) > 0.04 and too_few == (width < 1) and offset < 1:
            return (
                f"The standard errors are too {'small' if width < 1 else 'large'}: the intervals "
                f"are {width:.2f} times as wide as the spread of the estimates calls for. Check "
                "the information matrix, and that the intervals are meant to be 95% ones."
            )
        return (
            "The intervals' usual width does not explain it, so look for a bias (the estimates are "
            f"{offset:.2g} standard deviations off centre) or unstable widths."
        )


class Coverage(LimitCheck):
    name = "coverage"
    claim = "In large samples, the reported 95% intervals hold theta 95% of the time."
    tolerance = 0.015

    def questions(self, ladder: Ladder, tolerance: float) -> list[Question]:
        return [Covers(ladder, name, tolerance) for name in ladder.names if _reports(ladder, name)]

    def remark(self, questions: list[Question], n: int) -> str:
        others = left_out(questions)
        return f"There are no intervals for {others}. " if others else ""

    def excuse(self, ladder: Ladder) -> tuple[Verdict, str]:
        if not ladder.estimator.opaque:
            return (
                Verdict.not_applicable,
                "The model is not regular, so there are no standard errors.",
            )
        return Verdict.not_applicable, (
            "The estimator reports neither standard errors nor intervals. To have them checked, "
            "return mlesim.Estimate(params, se=...)."
        )


def _reports(ladder: Ladder, name: str) -> bool:
    """The question stays open for an estimator that has yet to give any answer."""
    if not ladder.estimator.opaque:
        theory = ladder.theory
        return theory.has_bound(name) or bool(theory.regular.all()) or not theory.trust_score
    ends = [rung.column("lower", name) for rung in ladder.rungs]
    return not any(map(len, ends)) or any(not np.isnan(lower).all() for lower in ends)
