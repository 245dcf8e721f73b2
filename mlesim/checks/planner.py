"""What to simulate next: price each way to a verdict, and take a step along the cheapest.

A wrong choice here costs time, and never changes what the rule needs for a verdict.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mlesim.checks.discrepancy import Discrepancy
from mlesim.checks.rule import FEWEST_REPLICATES, FULL_REPLICATES, Z_PLAN, Rule, next_count
from mlesim.checks.trend import STRIDE


class Plan(NamedTuple):
    """About this many replicates at n might give a verdict."""

    n: int
    replicates: float


class Planner:
    """Its forecasts are optimistic, so that no way is given up because of noise."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.ladder = rule, rule.ladder

    def to_hold(self, d: Discrepancy) -> list[Plan]:
        plans = []
        for n in self.rule.simulated:
            band, likely = d.size(n), d.size(n, Z_PLAN)
            if band and likely and likely.lower < d.tolerance and d.band_is_valid(n):
                narrow = self.ladder.count(n) * _growth(d, band.above, d.tolerance - likely.lower)
                plans.append(self._plan(n, max(narrow, self.rule.replicates_to_hold(d, n))))
        top = self.rule.simulated[-1]
        if (band := d.size(top)) and band.value > d.tolerance / 2:
            plans.append(Plan(4 * top, FEWEST_REPLICATES))
        return [plan for plan in plans if plan.replicates < math.inf]

    def to_violate(self, d: Discrepancy) -> list[Plan]:
        return [plan for n in self.rule.simulated if (plan := self._to_violate_at(d, n))]

    def _to_violate_at(self, d: Discrepancy, n: int) -> Plan | None:
        size, earlier, z = d.size(n), n // STRIDE, self.rule.z
        if size is None or size.value <= d.tolerance:
            return None
        if not self.ladder.count(earlier):
            return Plan(earlier, FULL_REPLICATES)
        likely, strict = d.persistent(n, Z_PLAN), d.persistent(n, z)
        if not (likely and strict) or likely.upper <= d.tolerance or self.rule.is_excused(d, n):
            return None
        growth = _growth(d, strict.below, likely.upper - d.tolerance)
        plan = self._plan(n, max(self.ladder.count(n) * growth, FULL_REPLICATES))
        now, before = d.trend(n, z)
        assert now and before
        # Prefer the smaller n, whose replicates cost less, as soon as it adds half as much noise.
        if self.ladder.count(earlier) < FULL_REPLICATES or d.decay * before.above > now.below / 2:
            first = self._plan(earlier, max(self.ladder.count(earlier) * growth, FULL_REPLICATES))
            return first if self.is_affordable(plan) else plan
        return plan

    def _plan(self, n: int, replicates: float) -> Plan:
        return Plan(n, max(replicates, next_count(self.ladder.count(n))))

    def cost(self, plan: Plan) -> float:
        return self.ladder.budget.cost(plan.n, plan.replicates - self.ladder.count(plan.n))

    def is_affordable(self, plan: Plan) -> bool:
        return plan.n <= self.rule.sizes[-1] and self.ladder.affords(*plan)


def _growth(d: Discrepancy, width: float, room: float) -> float:
    """The factor of replicates that narrows a band from `width` to `room`."""
    if width == math.inf:  # Too few replicates for a quantile's band, and so no forecast.
        return 1.0
    return float(min(width / room, 1e100) ** (1 / d.narrowing))
