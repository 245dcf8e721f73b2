"""Consistency: P(|estimate - theta| > epsilon) goes to 0 for every epsilon.

That can fail in three ways: some fits go astray, the centre is wrong, or the spread stays.
"""

import math
from dataclasses import replace

import numpy as np

from mlesim.arrays import Bools
from mlesim.checks.bands import (
    Band,
    difference_band,
    quantile_band,
    robust_sd,
    share_band,
)
from mlesim.checks.evidence import Curve
from mlesim.checks.ladder import Ladder
from mlesim.checks.limits import LimitCheck
from mlesim.checks.question import STRIDE, Z_HOLDS, Question
from mlesim.checks.rung import MOST_FAILURES, Rung

#: An estimate is wild this many standard deviations from the others (an exponential error gets
#: there with a chance of 2e-4), unless that is still within this share of the unit.
_WILD_SDS, _NEVER_WILD = 8, 0.05
#: The distances, in units, whose exceedance is drawn.
_EPSILONS = (0.3, 0.1, 0.03)


class Strays(Question):
    measure_name, label = "failures", "share of failed or wild fits"
    needs_successes = False
    narrowing = 1.0  # As long as no fit has strayed.

    @property
    def names(self) -> list[str]:
        return []

    def measure(self, rung: Rung, z: float) -> Band | None:
        return share_band(self._astray(rung, rung), z)

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        """Both by the earlier rung's distance, since consistency is about a fixed epsilon."""
        now, before = self.ladder[n], self.ladder[n // STRIDE]
        return share_band(self._astray(now, before), z), share_band(self._astray(before, before), z)

    def _astray(self, rung: Rung, yardstick: Rung) -> Bools:
        astray = ~rung.estimates.success
        for name in self.ladder.names:
            if rung.measures(name):
                sd = robust_sd((yardstick if yardstick.measures(name) else rung).errors(name))
                astray |= rung.outliers(name, max(_WILD_SDS * sd, _NEVER_WILD))
        return astray

    def describe(self, n: int) -> str:
        return (
            f"the share of failed or wild fits is {self.measured(n)}, against a tolerance of "
            f"{self.tolerance:g}"
        )

    def cause(self, n: int) -> str:
        rung = self.ladder[n]
        if rung.failure_share > self.tolerance / 2:
            return f"{rung.failure_report()}. See check.study.estimates for each one."
        return (
            "Those estimates lie far from all the others, and no error was raised. Look for a "
            "local maximum, or a start value that is returned when the search fails."
        )


class Centre(Question):
    measure_name, label = "median", "median error of {}"

    @property
    def scale(self) -> float:
        return self.ladder.theory.unit(self.name)

    def measure(self, rung: Rung, z: float) -> Band | None:
        """L goes to 0, so the error does exactly when the error less L does."""
        errors, control = rung.errors(self.name), rung.control(self.name)
        plain = quantile_band(errors, 0.5, z)
        if control is None or robust_sd(errors - control) >= robust_sd(errors):
            return plain
        return quantile_band(errors - control, 0.5, z)

    def describe(self, n: int) -> str:
        band = self.measured(n)
        return (
            f"the median error of {self.name} is {band and band.times(self.scale)}, against a "
            f"tolerance of {self.tolerance * self.scale:.3g}"
        )

    def cause(self, n: int) -> str:
        return (
            f"The estimates close in on another value than {self.name} = "
            f"{self.ladder.theory.truth[self.name]:.6g}. Look for a wrong constant, another "
            "parameterisation, or nuisance parameters that multiply with n."
        )


class Spread(Centre):
    """It need not be within the tolerance yet: it is enough that it halves over a stride."""

    measure_name, label = "spread", "90% quantile of the absolute error of {}"
    # Rates as slow as n^(-1/10) are excused, since smoothers and cube-root estimators converge too.
    decay = 0.75

    def measure(self, rung: Rung, z: float) -> Band | None:
        band = quantile_band(np.abs(rung.errors(self.name)), 0.9, z)
        return band._replace(lower=max(band.lower, 0.0))

    def _past_halving(self, higher: int, n: int) -> Band | None:
        """How far the spread at `higher` is above what halving at each stride from n would give."""
        now, before = self.measured(higher), self.measured(n)
        share = 0.5 ** math.log(higher / n, STRIDE)
        return now and before and difference_band(now, before.times(share))

    def is_within(self, n: int) -> bool:
        excess = self._past_halving(n, n // STRIDE)
        return super().is_within(n) or (excess is not None and excess.upper < 0)

    def looks_within(self, n: int) -> bool:
        return True  # A rate has no n from which it is met.

    def is_beyond(self, higher: int, n: int) -> bool:
        excess = self._past_halving(higher, n)
        return super().is_beyond(higher, n) and excess is not None and excess.lower > 0

    def describe(self, n: int) -> str:
        band = self.measured(n)
        return (
            f"one error of {self.name} in ten exceeds {band and band.times(self.scale)}, a "
            f"distance that should at least halve when n grows {STRIDE}-fold"
        )

    def cause(self, n: int) -> str:
        return (
            "More data do not make the estimate more precise. Look for an estimator that uses only "
            "some of the observations, or an average of values that have no mean."
        )

    def power_law(self) -> tuple[float, float] | None:
        """The exponent and the log of the factor that fit the spread from n = 100 on."""
        bands = {rung.n: self.measured(rung.n) for rung in self.ladder.rungs if rung.n >= 100}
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
        rungs = [rung for rung in self.ladder.rungs if rung.measures(self.name)]
        for epsilon in _EPSILONS:
            bands = {r.n: share_band(np.abs(r.errors(self.name)) > epsilon, Z_HOLDS) for r in rungs}
            curves += self.curve("exceedance", f"error over {epsilon * self.scale:.2g}", bands)
        return curves


class Consistency(LimitCheck):
    name = "consistency"
    claim = "The estimates close in on theta as the sample grows."
    tolerance = 0.005

    def questions(self, ladder: Ladder, tolerance: float) -> list[Question]:
        kinds = (Centre, Spread)
        by_name = [kind(ladder, name, tolerance) for kind in kinds for name in ladder.names]
        return [Strays(ladder, "", max(tolerance, MOST_FAILURES)), *by_name]

    def curves(self, questions: list[Question]) -> tuple[Curve, ...]:
        return super().curves(sorted(questions, key=lambda q: not isinstance(q, Spread)))

    def remark(self, questions: list[Question], n: int) -> str:
        laws = {q.name: q.power_law() for q in questions if isinstance(q, Spread)}
        rates = [f"n^{law[0]:.2f} for {name}" for name, law in laws.items() if law]
        return f"The errors shrink as {', '.join(rates)}. " if rates else ""
