"""Asymptotic efficiency: the variance reaches the Cramér-Rao bound.

That is so exactly when the remainder, the error less the influence L, vanishes faster than L.
"""

from mlesim.checks.bands import Band, mean_square_band
from mlesim.checks.evidence import Curve
from mlesim.checks.sequential.discrepancy import Z_HOLDS, Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import LimitCheck, left_out
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.checks.sequential.trend import STRIDE
from mlesim.checks.verdicts import Finding, Verdict


class ExcessVariance(Discrepancy):
    """The remainder's mean square over the bound, so that a bias counts too."""

    measure_name, label = "excess_variance", "excess variance of {} over the bound"
    is_moment = objects_by_estimate = True

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        """Outliers may keep the upper end high, but must not lift the lower end on their own."""
        whole, typical = self._mean_square(at_n, z, True), self._mean_square(at_n, z)
        return whole and typical and whole._replace(lower=min(whole.lower, typical.lower))

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        return self.band(self._mean_square, n, z), self.band(self._mean_square, n // STRIDE, z)

    def _mean_square(
        self, at_n: ReplicatesAtN, z: float, with_outliers: bool = False
    ) -> Band | None:
        influence = at_n.influence(self.name)
        if influence is None:
            return None
        remainder = (at_n.errors(self.name) - influence) / at_n.bound(self.name)
        return mean_square_band(remainder[at_n.typical(self.name) | with_outliers], z)

    def ratio(self, at_n: ReplicatesAtN) -> Band:
        """var(error) / bound."""
        sd = at_n.sd_band(self.name, Z_HOLDS, with_outliers=True)
        return Band(*((end / at_n.bound(self.name)) ** 2 for end in sd))

    def describe(self, n: int) -> str:
        band = self.measured(n)
        if band is None:
            return f"the Cramér-Rao bound for {self.name} could not be computed"
        return (
            f"the variance of {self.name} is {self.ratio(self.ladder[n]).value:.3g} times the "
            f"Cramér-Rao bound; its departure from an efficient estimate has a mean square of "
            f"{band} times the bound, against a tolerance of {self.tolerance:g}"
        )

    def diagnosis(self, n: int) -> str:
        ratio = self.ratio(self.ladder[n])
        if ratio.upper < 1 - self.tolerance:
            return (
                "The variance is below the bound, which an estimator can manage only by favouring "
                "this theta at the cost of its neighbours. Verify at a nearby theta too."
            )
        if ratio.value > 1 + self.tolerance:
            return f"That is like throwing away {1 - 1 / ratio.value:.0%} of the data."
        offset = self.ladder[n].offset(self.name)
        return f"The estimates are {offset:.2g} standard deviations off centre."

    def curves(self) -> list[Curve]:
        ratios = {
            at_n.n: self.ratio(at_n) for at_n in self.ladder.simulated if self.measured(at_n.n)
        }
        label = f"variance of {self.name} over the Cramér-Rao bound"
        return super().curves() + self.curve("variance_ratio", label, ratios, target=1.0)


class Efficiency(LimitCheck):
    name = "efficiency"
    claim = "The variance falls to the Cramér-Rao bound, the least that is possible."
    tolerance = 0.02
    implies_consistency = True
    # A partial or conditional likelihood gives up some efficiency on purpose.
    gates_with_objective = False

    def discrepancies(self, ladder: Ladder, tolerance: float) -> list[Discrepancy]:
        reference = ladder.reference
        unbounded = reference.on_edge or reference.lacks_bound
        names = [] if unbounded else filter(reference.has_bound, ladder.names)
        return [ExcessVariance(ladder, name, tolerance) for name in names]

    def excuse(self, ladder: Ladder) -> Finding:
        reference = ladder.reference
        if why := reference.lacks_bound:
            return self.inapplicable(why, f"There is no Cramér-Rao bound here, because {why}.")
        if not reference.trusts_score:
            return self.finding(
                Verdict.inconclusive, "The bound means nothing until the model is mended."
            )
        if reference.on_edge:
            why = f"{reference.on_edge[0]} lies on the edge of its domain"
        elif all(ladder.reference.model.domain(name).discrete for name in ladder.names):
            why = "a parameter from a finite set has no score"
        else:
            why = (
                f"the score of {', '.join(ladder.names)} lacks a mean of 0 or a finite, positive "
                "variance, as when the support moves with theta"
            )
        return self.inapplicable(
            "there is no Cramér-Rao bound here",
            f"There is no Cramér-Rao bound here, because {why}.",
        )

    def remark(self, discrepancies: list[Discrepancy]) -> str:
        others = left_out(discrepancies)
        return f"There is no bound for {others}." if others else ""
