"""Consistency: P(|estimate - theta| > epsilon) goes to 0 for every epsilon.

That can fail in three ways: some fits fail or land far off, the centre is wrong, or the spread
stays.
"""

import math
from dataclasses import replace

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import Band, count_band, quantile_band, share_band
from mlesim.checks.budget import Budget
from mlesim.checks.evidence import Curve
from mlesim.checks.reference import SMALL_N
from mlesim.checks.sequential.discrepancy import Z_HOLDS, Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import LimitCheck
from mlesim.checks.sequential.replicates_at_n import MOST_FAILURES, ReplicatesAtN
from mlesim.checks.sequential.rule import next_count
from mlesim.checks.sequential.trend import STRIDE, persistent_part

#: The distances, in units, whose exceedance is drawn.
_EPSILONS = (0.3, 0.1, 0.03)
#: The replicates at one n that must be free of failures. The first number rules out a share of
#: 1.8%, and the second one of 0.5%, the usual tolerance.
_FEWEST_CLEAN, _MOST_CLEAN = 384, 1344
#: About the calls that a verification makes at all the other sizes.
_OTHER_FITS = 900


class FailureRate(Discrepancy):
    measure_name, label = "failures", "share of failed fits and outliers"
    objects_by_estimate = True
    narrowing = 1.0  # As long as there are none.

    @property
    def names(self) -> list[str]:
        return []

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        return share_band(self._failed(at_n, at_n), z)

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        """Both on the scale of the smaller n, since consistency is about a fixed distance."""
        before = self.size(n // STRIDE, z)
        return before and share_band(
            self._failed(self.ladder[n], self.ladder[n // STRIDE]), z
        ), before

    def _failed(self, at_n: ReplicatesAtN, scale_from: ReplicatesAtN) -> Bools:
        failed = ~at_n.estimates.success
        for name in self.ladder.names:
            failed |= ~at_n.kept(name) | at_n.outliers(name, scale_from)
        return failed

    def describe(self, n: int) -> str:
        return f"the {self.label} is {self.measured(n)}, against a tolerance of {self.tolerance:g}"

    def diagnosis(self, n: int) -> str:
        at_n = self.ladder[n]
        if at_n.failure_share > self.tolerance / 2:
            return f"{at_n.failure_report()}. See check.study.estimates for each one."
        name = max(self.ladder.names, key=lambda q: (at_n.outliers(q) | ~at_n.kept(q)).sum())
        if at_n.outliers(name).sum() <= np.sum(~at_n.kept(name)):
            return f"Those fits give no finite estimate of {name}."
        values = at_n.column("estimate", name)[~at_n.typical(name)]
        low, high = np.min(values), np.max(values)
        where = f"are all {low:.6g}" if low == high else f"run from {low:.3g} to {high:.3g}"
        return f"The outlying estimates of {name} {where}, and no error was raised."


class MedianError(Discrepancy):
    measure_name, label = "median", "median error of {}"

    @property
    def scale(self) -> float:
        return self.ladder.reference.unit(self.name)

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        return quantile_band(at_n.least_noisy_errors(self.name), 0.5, z)

    def describe(self, n: int) -> str:
        band = self.measured(n)
        return (
            f"the median error of {self.name} is {band and band.times(self.scale)}, against a "
            f"tolerance of {self.tolerance * self.scale:.3g}"
        )

    def diagnosis(self, n: int) -> str:
        return centred_on(self, n)


def centred_on(d: Discrepancy, n: int) -> str:
    """A sentence on a mean or a median error."""
    true, band = d.ladder.reference.truth[d.name], d.measured(n)
    assert band is not None
    centre = true + band.value * d.scale
    ratio = f", {centre / true:.4g} times" if true else ", not on"
    why = d.ladder.reference.why_off_target(d.name)
    return f"The estimates centre on {centre:.6g}{ratio} the true {true:.6g}. {why}".rstrip()


class ErrorQuantile(MedianError):
    """It need not be within the tolerance yet: it is enough that it is shrinking."""

    measure_name, label = "spread", "90% quantile of the absolute error of {}"
    objects_by_estimate = True
    # Any rate is consistent, so rates as slow as n^(-1/10) are excused.
    decay = 0.75

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        return _absolute_quantile(at_n.errors(self.name), z)

    def _without_influence(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        """L shrinks whatever the estimator does, and would hide a part that does not."""
        return _absolute_quantile(at_n.least_noisy_errors(self.name), z)

    def size(self, n: int, z: float = Z_HOLDS) -> Band | None:
        """It is under the tolerance if the quantile is, or if that has no persistent part."""
        now, before = (self.band(self._without_influence, m, z) for m in (n, n // STRIDE))
        if now is None or before is None:
            return now
        return Band(*map(min, now, persistent_part(now, before).plus(self.tolerance)))

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        return self.measured(n, z), self.measured(n // STRIDE, z)

    def describe(self, n: int) -> str:
        band = self.measured(n)
        return (
            f"one error of {self.name} in ten exceeds {band and band.times(self.scale)}, a "
            f"distance that should at least halve when n grows {STRIDE}-fold"
        )

    def diagnosis(self, n: int) -> str:
        return "More data do not make the estimate more precise."

    def power_law(self) -> tuple[float, float] | None:
        """The exponent and the log of the factor that fit the quantile, small sizes aside."""
        bands = {
            at_n.n: self.measured(at_n.n) for at_n in self.ladder.simulated if at_n.n >= SMALL_N
        }
        points = [(n, band.value) for n, band in bands.items() if band and band.value > 0]
        if len(points) < 2:
            return None
        exponent, level = np.polyfit(np.log(points)[:, 0], np.log(points)[:, 1], 1)
        return float(exponent), float(level)

    def curves(self) -> list[Curve]:
        curves = [replace(curve, tolerance=None) for curve in super().curves()]
        if curves and (law := self.power_law()):
            line = np.exp(law[1] + law[0] * np.log(curves[0].n)) * self.scale
            curves[0] = replace(curves[0], theory=line, theory_label=f"n^{law[0]:.2f}")
        simulated = [at_n for at_n in self.ladder.simulated if at_n.measures(self.name)]
        for epsilon in _EPSILONS:
            bands = {
                r.n: share_band(np.abs(r.errors(self.name)) > epsilon, Z_HOLDS) for r in simulated
            }
            curves += self.curve("exceedance", f"error over {epsilon * self.scale:.2g}", bands)
        return curves


def _absolute_quantile(errors: Floats, z: float) -> Band:
    band = quantile_band(np.abs(errors), 0.9, z)
    return band._replace(lower=max(band.lower, 0.0))


def _excludable(budget: Budget) -> float:
    """The least share of failures, down to the usual tolerance, that the budget could rule out."""
    clean = _FEWEST_CLEAN
    while next_count(clean) <= min(budget.max_fits - _OTHER_FITS, _MOST_CLEAN):
        clean = next_count(clean)
    return max(math.ceil(count_band(0, clean, Z_HOLDS).upper * 1000) / 1000, MOST_FAILURES)


class Consistency(LimitCheck):
    name = "consistency"
    claim = "The estimates close in on theta as the sample grows."
    tolerance = 0.005

    def discrepancies(self, ladder: Ladder, tolerance: float) -> list[Discrepancy]:
        kinds = (MedianError, ErrorQuantile)
        by_name = [kind(ladder, name, tolerance) for kind in kinds for name in ladder.names]
        return [FailureRate(ladder, "", max(tolerance, _excludable(ladder.budget))), *by_name]

    def curves(self, discrepancies: list[Discrepancy]) -> tuple[Curve, ...]:
        return super().curves(sorted(discrepancies, key=lambda d: not isinstance(d, ErrorQuantile)))

    def brief(self, discrepancies: list[Discrepancy], n: int) -> str:
        return f"errors shrink; under {discrepancies[0].tolerance:.1%} of fits fail"

    def remark(self, discrepancies: list[Discrepancy]) -> str:
        laws = {d.name: d.power_law() for d in discrepancies if isinstance(d, ErrorQuantile)}
        rates = [f"n^{law[0]:.2f} for {name}" for name, law in laws.items() if law]
        failures = discrepancies[0]
        n = max(at_n.n for at_n in failures.ladder.simulated if failures.is_within(at_n.n))
        return f"The errors shrink as {', '.join(rates)}. " * bool(rates) + (
            f"At n = {n:,}, under {failures.tolerance:.1%} of the fits fail or are outliers; a "
            "rarer fault is not excluded"
            + " by so few calls" * (_excludable(failures.ladder.budget) > MOST_FAILURES)
            + "."
        )
