"""Coverage: the intervals and standard errors that the estimator reports are what they claim."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import Band, mean_band, narrowest, share_band
from mlesim.checks.reference import FIRST_N, LEVEL, WALD_Z
from mlesim.checks.sequential.discrepancy import Z_HOLDS, Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import LimitCheck, left_out
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.checks.verdicts import Finding
from mlesim.errors import InputError
from mlesim.simulation.estimators import MaximumLikelihood

#: Intervals that are this much too wide or too narrow move the coverage by over half its tolerance.
_TELLING_WIDTH = 0.04
#: The ends of intervals are blurred by this many standard deviations when they are compared with
#: those around L. That removes most of the noise, and changes the effect of a shift by only 5%.
_BLUR = 0.5
#: In a large sample a standard error varies little, so the median of a few is enough.
_SANDWICH_FITS = 16


def _ends(at_n: ReplicatesAtN, name: str) -> tuple[Floats, Floats]:
    """Of each interval, as distances from the truth in units. They are NaN if it is missing."""
    lower, upper = at_n.column("lower", name), at_n.column("upper", name)
    true = np.asarray(at_n.reference.truth[name])
    if at_n.reference.model.domain(name).circular:
        # Unroll the circle from the lower end, and take the turn of the truth nearest the middle.
        upper = np.where(upper < lower, upper + 2 * np.pi, upper)
        middle = np.nan_to_num((lower + upper) / 2, posinf=0, neginf=0)
        true = middle - at_n.reference.errors(name, middle)
    unit, shift = at_n.reference.unit(name), at_n.shift(name)
    return (lower - true) / unit - shift, (upper - true) / unit - shift


def _half_width(at_n: ReplicatesAtN, name: str) -> float:
    """The median one, in units."""
    lower, upper = _ends(at_n, name)
    return _median(upper - lower) / 2


def _median(values: Floats) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmedian(values))


def _normal_coverage(half_width: float, sd: Band) -> Band:
    """That of an interval of this fixed width, if the errors were normal about theta."""
    value, upper, lower = (2 * ndtr(half_width / np.array(sd)) - 1).tolist()
    return Band(value, lower, upper)


def _blurred_cover(lower: Floats, upper: Floats) -> Floats:
    """About 1 where an interval holds 0, and otherwise about 0. The ends are in sds."""
    return np.maximum(np.nan_to_num(ndtr(upper / _BLUR) - ndtr(lower / _BLUR)), 0)


class IntervalCoverage(Discrepancy):
    measure_name, label = "coverage", "coverage of {}"
    target, is_bounded, is_coverage = LEVEL, True, True

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        """The control is an interval around L that is as many standard deviations wide."""
        counted, control = self._counted(at_n, z), at_n.normal_control(self.name)
        half_width, sd = _half_width(at_n, self.name), at_n.sd_band(self.name, z)
        usable = 0 < half_width < np.inf and sd.value > 0 and not at_n.reference.is_noisy(at_n.n)
        if control is None or not usable:
            return counted
        lower, upper = _ends(at_n, self.name)
        centre, reach = control / at_n.bound(self.name), half_width / sd.value
        differences = _blurred_cover(lower / sd.value, upper / sd.value) - _blurred_cover(
            centre - reach, centre + reach
        )
        normal, extra = _normal_coverage(half_width, sd), mean_band(differences, z)
        # Few replicates may hold no miss at all, so the noise of the sd sets the least width.
        value = normal.value + extra.value
        ends = (value - max(normal.below, extra.below), value + max(normal.above, extra.above))
        return narrowest(counted, Band(*np.clip([value, *ends], 0, 1).tolist()))

    def _counted(self, at_n: ReplicatesAtN, z: float) -> Band:
        """A missing interval is a miss."""
        lower, upper = _ends(at_n, self.name)
        return share_band((lower <= 0) & (upper >= 0), z)

    def shown(self, n: int) -> Band | None:
        """In small samples the steps of a lattice are real, and the blur must not hide them."""
        return self.measured(n) if n >= FIRST_N else self.band(self._counted, n, Z_HOLDS)

    def describe(self, n: int) -> str:
        return (
            f"the coverage of the intervals for {self.name} is {self.measured(n)}, against "
            f"{LEVEL} with a tolerance of {self.tolerance:g}"
        )

    def diagnosis(self, n: int) -> str:
        at_n, measured = self.ladder[n], self.measured(n)
        missing = np.isnan(_ends(at_n, self.name)).any(axis=0).mean()
        width = np.divide(_half_width(at_n, self.name), WALD_Z * at_n.sd_band(self.name, 0).value)
        offset, too_few = at_n.offset(self.name), measured is not None and measured.value < LEVEL
        if at_n.reference.on_edge:
            return (
                f"{at_n.reference.on_edge[0]} lies on the edge of its domain, where the usual "
                "intervals do not have their stated level. That is the mathematics, not a bug."
            )
        if missing > self.tolerance / 2:
            return f"{missing:.1%} of the fits report no interval, which counts as a miss."
        if width < 0:
            return "The intervals are inside out, as they are after a negative standard error."
        if abs(width - 1) > _TELLING_WIDTH and too_few == (width < 1) and offset < 1:
            return (
                f"The standard errors are too {'small' if width < 1 else 'large'}: the intervals "
                f"are {width:.2f} times as wide as the spread of the estimates calls for."
                + _on_the_sandwich(self.ladder, at_n, self.name)
            )
        return (
            "The intervals' usual width does not explain it. The estimates are "
            f"{offset:.2g} standard deviations off centre."
        )


def _on_the_sandwich(ladder: Ladder, at_n: ReplicatesAtN, name: str) -> str:
    """Whether sandwich standard errors would suit a wrong model's MLE, found by trying them."""
    estimator = ladder.estimator
    if not isinstance(estimator, MaximumLikelihood) or estimator.model is None:
        return ""
    advice = " The fitted model's own standard errors hold only if that model is the true one."
    if estimator.se == "sandwich":
        return " Sandwich standard errors need independent observations, and a correct mean."
    robust = replace(estimator, se="sandwich", interval="wald").at(ladder.reference.source.model)
    try:
        found = robust.apply(ladder.reference.cell(at_n.n).samples(0, _SANDWICH_FITS), LEVEL)
    except InputError:  # The model has no independent terms.
        return advice
    se = _median(found.rows_for("se", [name])[0]) / ladder.reference.unit(name)
    sd = at_n.sd_band(name, Z_HOLDS)
    if sd.lower * (1 - _TELLING_WIDTH) < se < sd.upper * (1 + _TELLING_WIDTH):
        mend = 'mlesim.mle(model=..., se="sandwich")'
        return f"{advice} Sandwich standard errors would mend the intervals: use {mend}."
    return f"{advice} Even sandwich ones would be {se / sd.value:.2f} times the right size here."


class StandardErrorSize(Discrepancy):
    """For standard errors that come with other intervals than their own Wald ones.

    It is the coverage that they would give to normal errors, so that it shares that tolerance.
    """

    measure_name, label = "se_coverage", "coverage implied by the standard error of {}"
    target = LEVEL

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        se, sd = self._se(at_n), at_n.sd_band(self.name, z)
        return _normal_coverage(WALD_Z * se, sd) if se >= 0 and sd.value > 0 else None

    def _se(self, at_n: ReplicatesAtN) -> float:
        return _median(at_n.column("se", self.name)) / at_n.reference.unit(self.name)

    def describe(self, n: int) -> str:
        return (
            f"the standard errors of {self.name} would give normal errors a coverage of "
            f"{self.measured(n)}, against {LEVEL} with a tolerance of {self.tolerance:g}"
        )

    def diagnosis(self, n: int) -> str:
        ratio = self._se(self.ladder[n]) / self.ladder[n].sd_band(self.name, 0).value
        return f"They are {ratio:.2f} times the standard deviation of the estimates."


class Coverage(LimitCheck):
    name = "coverage"
    claim = "In large samples, the reported 95% intervals hold theta 95% of the time."
    tolerance = 0.015

    def discrepancies(self, ladder: Ladder, tolerance: float) -> list[Discrepancy]:
        names = [name for name in ladder.names if _reports_intervals(ladder, name)]
        apart = [q for q in names if any(_is_not_wald(at_n, q).any() for at_n in ladder.simulated)]
        return [
            *(IntervalCoverage(ladder, name, tolerance) for name in names),
            *(StandardErrorSize(ladder, name, tolerance) for name in apart),
        ]

    def remark(self, discrepancies: list[Discrepancy]) -> str:
        others = left_out(discrepancies)
        if not others:
            return ""
        if discrepancies[0].ladder.estimator.is_user_function:
            return f"There are no intervals for {others}."
        return f"The model is not regular in {others}, so no intervals are judged there."

    def excuse(self, ladder: Ladder) -> Finding:
        if not ladder.estimator.is_user_function:
            return self.inapplicable(
                "the model is not regular, so the usual intervals do not apply"
            )
        return self.inapplicable(
            "the estimator reports no standard errors or intervals",
            "The estimator reports neither standard errors nor intervals. To have them checked, "
            "return mlesim.Estimate(params, se=...).",
        )


def _reports_intervals(ladder: Ladder, name: str) -> bool:
    """That is assumed of an estimator that has yet to give any answer."""
    if not ladder.estimator.is_user_function:
        return not ladder.reference.is_irregular(name)
    ends = [at_n.column("lower", name) for at_n in ladder.simulated]
    return not any(map(len, ends)) or any(not np.isnan(lower).all() for lower in ends)


def _is_not_wald(at_n: ReplicatesAtN, name: str) -> Bools:
    """Which fits have a standard error that their interval's width does not repeat."""
    wald = 2 * WALD_Z * at_n.column("se", name)
    width = at_n.column("upper", name) - at_n.column("lower", name)
    differs: Bools = ~np.isnan(wald) & ~np.isclose(width, wald, rtol=1e-3, atol=0)
    return differs
