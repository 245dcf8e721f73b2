"""The decisions on limits, in words."""

from __future__ import annotations

from collections.abc import Mapping

from mlesim.checks.reference import Reference
from mlesim.checks.sequential.asymptotic_regime import Obstacle
from mlesim.checks.sequential.discrepancy import Discrepancy
from mlesim.checks.sequential.planner import Plan, Planner
from mlesim.checks.sequential.trend import STRIDE
from mlesim.checks.wording import rounded_up

NO_BUDGET = "No verdict, because the budget has no room for the first samples of each size."
SEE_CONSISTENCY = "The estimator is not consistent either; mend that first."
IMPLIED = "This follows from consistency, which is violated: it cannot hold without that."
PRESUPPOSED = "No verdict, because this presupposes consistency, which is violated."
IN_DOUBT = "No verdict, because this presupposes consistency, which the simulations leave in doubt."
SAME_REASON = "No verdict, for the same reason as consistency."
_NOT_THE_ESTIMATOR = "That is a matter of this theta, not of the estimator."


def singular(reference: Reference) -> str | None:
    if not reference.singular:
        return None
    return (
        f"The Fisher information of {', '.join(reference.singular)} is singular here, although "
        "theta is identified. Even the MLE then converges too slowly for a simulation to show its "
        f"limit, and the usual normal theory does not apply. {_NOT_THE_ESTIMATOR} Choose a theta "
        "nearby."
    )


def out_of_reach(obstacle: Obstacle, n: int) -> str:
    needed = rounded_up(obstacle.needed_n)
    prospect = (
        f"It needs n = {needed:,} or more"
        if obstacle.forecast
        else f"It may never do so; the next n to try is {needed:,} or more"
    )
    return (
        f"The limit has not set in at any n that can be simulated: at n = {n:,}, {obstacle.why}. "
        f"{_NOT_THE_ESTIMATOR} {prospect}, or a less extreme theta."
    )


def _state(d: Discrepancy, n: int) -> str:
    return f"In {d.ladder.count(n):,} samples of size {n:,}, {d.describe(n)}"


def violated(d: Discrepancy, n: int) -> str:
    before = d.measured(n // STRIDE)
    earlier = f": it was {before.value * d.scale:.3g} at n = {n // STRIDE:,}" if before else ""
    return f"{_state(d, n)}, and it is not going away{earlier}."


def holds(sizes: Mapping[Discrepancy, int]) -> str:
    """The discrepancy whose band comes nearest its tolerance, at the n of its verdict."""

    def nearness(d: Discrepancy) -> float:
        band = d.size(sizes[d])
        return band.upper / d.tolerance if band and d.names else 0.0

    worst, several = max(sizes, key=nearness), len({d.name for d in sizes} - {""}) > 1
    return _state(worst, sizes[worst]) + "; nothing else comes closer" * several + "."


def still_open(planner: Planner, d: Discrepancy, plan: Plan | None) -> str:
    """Where an open discrepancy stands, and what a verdict would take."""
    rule, ladder = planner.rule, planner.ladder
    planned = min(plan.n, rule.simulated[-1]) if plan else rule.simulated[-1]
    n = max([planned, *filter(d.objects, rule.simulated)])
    if not all(map(ladder[n].measures, d.names)):
        return f"Too few fits give an estimate. {ladder[n].failure_report()}."
    sentences = [f"{_state(d, n)}."]
    if outliers := rule.last_outliers(d):
        sentences += [f"At n = {outliers.n:,}, {outliers.share:.2%} of the estimates are outliers."]
    if d.objects(n) and (obstacle := rule.obstacle(d, n)):
        sentences += [f"The limit has not set in there: {obstacle.why}. {_NOT_THE_ESTIMATOR}"]
    return " ".join([*sentences, _advice(planner, plan)])


def _advice(planner: Planner, plan: Plan | None) -> str:
    if plan is None:
        return "No affordable simulation would settle it."
    plan = plan.also or plan
    return (
        f"Settling it would take at least {rounded_up(plan.replicates):,} replicates at "
        f"n = {plan.n:,}."
    ) + " The run was cut short once another property was violated." * (
        planner.ladder.budget.share < 1
    )
