"""What to simulate next: price each way to a verdict, and take a step along the cheapest.

A wrong choice here costs time, and never changes what the rule needs for a verdict.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mlesim.checks.budget import Needs
from mlesim.checks.sequential.discrepancy import Discrepancy
from mlesim.checks.sequential.rule import (
    FEWEST_REPLICATES,
    FULL_REPLICATES,
    Z_PLAN,
    Rule,
    next_count,
)
from mlesim.checks.sequential.trend import STRIDE

#: No advice is given that would take more replicates than this.
_MOST_ADVISED = 1e9
#: A forecast is noisy, so one step makes the replicates at most this many times as many.
_MOST_GROWTH = 6
#: A batch's fixed cost is that of about a tenth of these observations, so past them no look is
#: worth skipping.
_MOST_IN_ONE_STEP = 4e6


class Plan(NamedTuple):
    """About this many replicates at n might give a verdict."""

    n: int
    replicates: float
    #: What else the verdict needs: replicates at the other end of a trend.
    also: Plan | None = None


class Planner:
    """Its forecasts are optimistic, so that no way is given up because of noise."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.ladder = rule, rule.ladder

    def to_hold(self, d: Discrepancy) -> list[Plan]:
        plans = []
        for n in self.rule.simulated:
            band, likely = d.size(n), d.size(n, Z_PLAN)
            if band and likely and likely.lower < d.tolerance and d.band_is_valid(n):
                room = max(d.tolerance - band.value, (d.tolerance - likely.lower) / 2)
                narrow = self.ladder.count(n) * _growth(d, band.above, room)
                plans.append(self._plan(n, max(narrow, self.rule.replicates_to_hold(d, n))))
        plans = [plan for plan in plans if plan.replicates < math.inf]
        top, forecast = self.rule.simulated[-1], [plan.n for plan in plans]
        if self._should_climb(d, last_resort=not any(map(self.is_affordable, plans))):
            plans.append(Plan(4 * top, FEWEST_REPLICATES))
        # A forecast from few replicates is too rough a reason to give up.
        has_few = top in forecast and self.ladder.count(top) < FULL_REPLICATES
        if has_few and self.rule.regime.has_theory and not any(map(self.is_affordable, plans)):
            plans += filter(self.is_affordable, [Plan(top, FULL_REPLICATES)])
        return plans

    def _should_climb(self, d: Discrepancy, last_resort: bool) -> bool:
        """Whether d still fills half its tolerance at the largest n, but may fall past it."""
        top = self.rule.simulated[-1]
        likely, persistent = d.size(top, Z_PLAN), d.persistent(top, Z_PLAN)
        if likely is None or (likely.value if last_resort else likely.lower) <= d.tolerance / 2:
            return False
        if not self.rule.regime.has_theory and (d.size(top) or likely).lower <= d.tolerance / 2:
            return False  # Without a control variate, a larger n leaves the band as wide.
        falling = persistent is None or persistent.value < d.tolerance
        return last_resort or falling or self.rule.is_excused(d, top)

    def to_violate(self, d: Discrepancy) -> list[Plan]:
        return [plan for n in self.rule.simulated if (plan := self._to_violate_at(d, n))]

    def _to_violate_at(self, d: Discrepancy, n: int) -> Plan | None:
        size, earlier, z = d.size(n, Z_PLAN), n // STRIDE, self.rule.z
        if size is None or not (size.lower >= d.tolerance or d.objects(n)):
            return None
        if earlier < self.ladder.budget.min_n:  # The trend must then end at a larger n.
            return Plan(4 * n, FULL_REPLICATES) if n == self.rule.simulated[-1] else None
        if not self.ladder.count(earlier):
            return Plan(earlier, FULL_REPLICATES)
        likely, strict = d.persistent(n, Z_PLAN), d.persistent(n, z)
        if not (likely and strict) or likely.upper <= d.tolerance or self.rule.is_excused(d, n):
            return None
        growth = _growth(d, strict.below, min(likely.upper, self._ceiling(d, n)) - d.tolerance)
        now, before = d.trend(n, z)
        assert now and before
        # Each end of the trend grows if it adds at least half as much noise as the other.
        noise = {earlier: d.decay * before.above, n: now.below}
        plan = None
        for m in (n, earlier):
            grows = strict.lower <= d.tolerance and noise[m] >= max(noise.values()) / 2
            if grows or self.ladder.count(m) < FULL_REPLICATES:
                wanted = max(self.ladder.count(m) * (growth if grows else 1), FULL_REPLICATES)
                plan = self._plan(m, wanted)._replace(also=plan)
        return plan

    def _ceiling(self, d: Discrepancy, n: int) -> float:
        """The most that d(n) is likely to be, if it agrees with a smaller size that is over too.

        Otherwise the wide band of a few large samples would promise more than any other way.
        """
        own = d.size(n, Z_PLAN)
        smaller = filter(None, (d.size(m, Z_PLAN) for m in self.rule.simulated if m < n))
        alike = (b.upper for b in smaller if own and b.lower > d.tolerance and b.upper > own.lower)
        return min(alike, default=math.inf)

    def _plan(self, n: int, replicates: float) -> Plan:
        return Plan(n, max(replicates, next_count(self.ladder.count(n))))

    def step(self, plan: Plan) -> int:
        """The replicates to have next. Each batch has a fixed cost, so some looks are skipped."""
        had = self.ladder.count(plan.n)
        count = next_count(had)
        cheap = _MOST_IN_ONE_STEP / self.ladder.budget.observations_in(plan.n)
        most = min(plan.replicates + FEWEST_REPLICATES, _MOST_GROWTH * had, had + cheap)
        while had >= FULL_REPLICATES and next_count(count) <= most:
            count = next_count(count)
        return count

    def _work(self, plan: Plan) -> tuple[float, float]:
        """The further fits, and the observations in them."""
        fits = plan.replicates - self.ladder.count(plan.n)
        other_fits, other_observations = self._work(plan.also) if plan.also else (0.0, 0.0)
        observations = fits * self.ladder.budget.observations_in(plan.n)
        return fits + other_fits, observations + other_observations

    def cost(self, plan: Plan) -> float:
        """As a share of the budget."""
        budget, (fits, observations) = self.ladder.budget, self._work(plan)
        return fits / budget.max_fits + observations / budget.max_observations

    def needs(self, plan: Plan) -> Needs:
        """The options that are too small for the plan."""
        budget = self.ladder.budget
        needs = budget.needs(*self._work(plan), plan.n)
        # A size is on the ladder only if the budget could pay for a violation there.
        whole = FULL_REPLICATES * budget.observations_in(plan.n)
        if whole > max(budget.max_observations, needs.get("max_observations", 0)):
            return {**needs, "max_observations": whole}
        return needs

    def is_affordable(self, plan: Plan) -> bool:
        return not self.needs(plan)

    def hardest(self, discrepancies: list[Discrepancy]) -> tuple[Discrepancy, Plan | None]:
        """The discrepancy that is furthest from a verdict, with its easiest plan if it has any."""

        def difficulty(plan: Plan | None) -> tuple[float, float]:
            return (len(self.needs(plan)), self.cost(plan)) if plan else (math.inf, math.inf)

        plans = {
            d: min([*self.to_hold(d), *self.to_violate(d)], key=difficulty, default=None)
            for d in discrepancies
        }
        d, plan = max(plans.items(), key=lambda item: difficulty(item[1]))
        return d, plan if plan and plan.replicates <= _MOST_ADVISED else None

    def advised(self, plan: Plan | None) -> Needs:
        """After a violation the budget is cut on purpose, and a larger one is not the remedy."""
        return self.needs(plan) if plan and self.ladder.budget.share == 1 else {}


def _growth(d: Discrepancy, width: float, room: float) -> float:
    """The factor of replicates that narrows a band from `width` to `room`."""
    if width == math.inf:  # Too few replicates for a quantile's band, and so no forecast.
        return 1.0
    return float(min(width / room, 1e100) ** (1 / d.narrowing))
