"""Asymptotic efficiency: the variance reaches the Cramér-Rao bound.

That is so exactly when the remainder, the error less the influence L, vanishes faster than L.
"""

import numpy as np

from mlesim.checks.bands import Band, variance_band, winsorised
from mlesim.checks.evidence import Curve
from mlesim.checks.ladder import Ladder
from mlesim.checks.limits import LimitCheck, left_out
from mlesim.checks.question import STRIDE, Z_HOLDS, Question
from mlesim.checks.rung import Rung
from mlesim.checks.verdicts import Verdict


class ExcessVariance(Question):
    measure_name, label = "excess_variance", "excess variance of {} over the bound"
    uses_moments = True

    def measure(self, rung: Rung, z: float) -> Band | None:
        """Outliers may keep the upper end high, but must not lift the lower end on their own."""
        whole, tamed = self._variance(rung, z, False), self._variance(rung, z, True)
        return whole and tamed and whole._replace(lower=min(whole.lower, tamed.lower))

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        return self._variance(self.ladder[n], z, True), self._variance(
            self.ladder[n // STRIDE], z, True
        )

    def _variance(self, rung: Rung, z: float, tame: bool) -> Band | None:
        influence = rung.influence(self.name) if rung.measures(self.name) else None
        if influence is None:
            return None
        remainder = (rung.errors(self.name) - influence) / rung.bound(self.name)
        return variance_band(winsorised(remainder, least_sd=1) if tame else remainder, z)

    def ratio(self, rung: Rung) -> Band:
        """var(error) / bound. As var(L) is the bound, L's own noise can be divided out."""
        errors, control = rung.errors(self.name) / rung.bound(self.name), rung.control(self.name)
        plain = variance_band(errors, Z_HOLDS)
        if control is None or control.std() == 0 or plain.value == 0:
            return plain
        squares = np.array([errors - errors.mean(), control - control.mean()]) ** 2
        squares /= squares.mean(axis=1, keepdims=True)
        factor = float(np.exp(Z_HOLDS * (squares[0] - squares[1]).std() / len(errors) ** 0.5))
        if factor >= plain.upper / plain.value:
            return plain
        ratio = plain.value * rung.bound(self.name) ** 2 / float(control.var())
        return Band(ratio, ratio / factor, ratio * factor)

    def describe(self, n: int) -> str:
        band = self.measured(n)
        if band is None:
            return f"the Cramér-Rao bound for {self.name} could not be computed"
        return (
            f"the variance of {self.name} is {self.ratio(self.ladder[n]).value:.3g} times the "
            f"Cramér-Rao bound; its departure from an efficient estimate has a variance of {band} "
            f"times the bound, against a tolerance of {self.tolerance:g}"
        )

    def cause(self, n: int) -> str:
        ratio = self.ratio(self.ladder[n])
        if ratio.upper < 1:
            return (
                "The variance is below the bound, which an estimator can manage only by favouring "
                "this theta at the cost of its neighbours. Look for shrinkage, thresholding or "
                "clipping, and verify at a nearby theta."
            )
        excess = self.measured(n)
        assert excess is not None
        return (
            f"That is like throwing away {excess.value / (1 + excess.value):.0%} of the data. "
            "Look for observations that are dropped, rounded or binned, an optimiser that stops "
            "early, or a method other than maximum likelihood."
        )

    def curves(self) -> list[Curve]:
        ratios = {rung.n: self.ratio(rung) for rung in self.ladder.rungs if self.measured(rung.n)}
        label = f"variance of {self.name} over the Cramér-Rao bound"
        return super().curves() + self.curve("variance_ratio", label, ratios, target=1.0)


class Efficiency(LimitCheck):
    name = "efficiency"
    claim = "The variance falls to the Cramér-Rao bound, the least that is possible."
    tolerance = 0.02

    def questions(self, ladder: Ladder, tolerance: float) -> list[Question]:
        names = [] if ladder.theory.on_edge else filter(ladder.theory.has_bound, ladder.names)
        return [ExcessVariance(ladder, name, tolerance) for name in names]

    def excuse(self, ladder: Ladder) -> tuple[Verdict, str]:
        theory = ladder.theory
        if not theory.trust_score:
            return Verdict.inconclusive, "The bound means nothing until the model is mended."
        if theory.on_edge:
            why = f"{theory.on_edge[0]} lies on the edge of its domain"
        elif all(ladder.model.domain(name).discrete for name in ladder.names):
            why = "a parameter from a finite set has no score"
        else:
            why = (
                f"the score of {', '.join(ladder.names)} lacks a mean of 0 or a finite, positive "
                "variance, as when the support moves with theta"
            )
        return Verdict.not_applicable, f"There is no Cramér-Rao bound here, because {why}."

    def remark(self, questions: list[Question], n: int) -> str:
        others = left_out(questions)
        return f"There is no bound for {others}. " if others else ""
