"""Judge the limit properties together, on one ladder of sample sizes."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import ClassVar

from mlesim.checks.budget import Budget, Needs
from mlesim.checks.case import Case, Check
from mlesim.checks.evidence import Curve
from mlesim.checks.reference import FIRST_N
from mlesim.checks.sequential import reasons
from mlesim.checks.sequential.asymptotic_regime import AsymptoticRegime, regime_for
from mlesim.checks.sequential.discrepancy import Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.planner import Plan, Planner
from mlesim.checks.sequential.rule import (
    FEWEST_REPLICATES,
    FULL_REPLICATES,
    Decision,
    Rule,
    violation_z,
)
from mlesim.checks.sequential.trend import STRIDE
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import rounded_up
from mlesim.errors import InputError

SMALLEST_MAX_N = 400
#: Every size up to about this many observations is simulated before any verdict, with at least so
#: many replicates.
PROBE_N, PROBE_REPLICATES = 102_400, 32
#: Sizes that give no verdict, but begin the trends.
_SMALL_SIZES = (100, 400)
#: These only serve the plots, and only for up to two parameters. With more, such samples often
#: have no maximum, and searching them costs more than all the other sizes together.
_TINY_SIZES = (10, 25)
#: Once anything is violated, the verification has failed, and uses no more than this share of
#: `max_observations`.
_SHARE_AFTER_VIOLATION = 0.25
#: The limits of a faulty model say little, so they get about twice the cost of the first samples.
_SHARE_AFTER_MODEL_FAULT = 1 / 12

Report = Callable[[int, str], None]


class LimitCheck(Check):
    """A property of the estimator as n grows."""

    #: Whether no inconsistent estimator can have it.
    implies_consistency: ClassVar[bool] = False

    @abstractmethod
    def discrepancies(self, ladder: Ladder, tolerance: float) -> list[Discrepancy]:
        """What must all vanish, with causes before their consequences."""

    def excuse(self, ladder: Ladder) -> Finding:
        """The finding if there are no discrepancies."""
        return self.inapplicable("the estimator reports nothing that this applies to")

    def on_singular_edge(self, ladder: Ladder, n: int) -> Finding | None:
        """A verdict from samples of size n that no slowness of convergence could excuse."""
        return None

    def brief(self, discrepancies: list[Discrepancy], n: int) -> str:
        """A few words for `holds`, where the bands are within the tolerance from this n."""
        return f"within tolerance from n = {n:,}"

    def remark(self, discrepancies: list[Discrepancy]) -> str:
        """A further sentence for `holds`."""
        return ""

    def curves(self, discrepancies: list[Discrepancy]) -> tuple[Curve, ...]:
        return tuple(curve for d in discrepancies for curve in d.curves())


def left_out(discrepancies: list[Discrepancy]) -> str:
    """The reported names that none of the discrepancies is about."""
    judged = {d.name for d in discrepancies}
    return ", ".join(name for name in discrepancies[0].ladder.names if name not in judged)


def judge_limits(
    case: Case, tolerances: Mapping[LimitCheck, float], failed: bool, report: Report
) -> list[Finding]:
    """The first of the checks is consistency, which the others presuppose.

    `failed` says that an exact property is already violated. `report` hears how many of the
    properties are settled, and what is being simulated.
    """
    ladder, regime = case.ladder, regime_for(case.ladder)
    budget = case.budget
    if failed:
        budget.cut(_SHARE_AFTER_MODEL_FAULT if case.validity.fault else _SHARE_AFTER_VIOLATION)
    size, has_likelihood = len(ladder.reference.theta), case.source.with_likelihood() is not None
    # `maximum` screens a user's replicates for rare faults. Other uses call for more as needed.
    first_count = (
        FULL_REPLICATES if size <= 2 or case.estimator.is_user_function else FEWEST_REPLICATES
    )
    for n in (*_TINY_SIZES, *_SMALL_SIZES) if size <= 2 and has_likelihood else _SMALL_SIZES:
        if n >= 3 * size:
            ladder.extend(n, min(first_count, budget.portion(n, 1 / 32)))
    if not ladder.names:
        raise InputError(
            f"The estimator reports none of {', '.join(ladder.reference.truth)}, so no estimate "
            "has a true value to be judged against."
        )
    if reason := case.validity.blocker or reasons.singular(ladder.reference):
        first, *rest = tolerances
        same = {"reason": reasons.SAME_REASON, "follows_from": first.name}
        undecided = [
            first.finding(Verdict.inconclusive, reason),
            *(check.finding(Verdict.inconclusive, **same) for check in rest),
        ]
        if case.validity.blocker or not (sizes := _sizes(budget)):
            return undecided
        pairs = zip(tolerances, undecided, strict=True)
        return [check.on_singular_edge(ladder, sizes[0]) or found for check, found in pairs]
    report(0, "the first samples of each size")
    sizes = _sizes(budget)
    lacking = _simulate_first(ladder, regime, sizes, _probe_n(case))
    asked = {check: check.discrepancies(ladder, limit) for check, limit in tolerances.items()}
    z = violation_z(case.alpha_each, sum(map(len, asked.values())), budget, sizes)
    planner = Planner(Rule(ladder, regime, sizes, z))
    properties = [_Property(check, found, planner, lacking) for check, found in asked.items()]
    _settle(properties, planner, report)
    consistency, *others = properties
    findings = [consistency.finding(), *(other.given(consistency) for other in others)]
    if fault := case.validity.fault:
        findings = [_after_model_fault(finding, fault.brief) for finding in findings]
    return findings


def _ladder_size(n: float) -> int:
    """The least of the sizes 100 * 4^k that is at least n."""
    return int(100 * 4 ** max(math.ceil(math.log(n / 100, 4) - 1e-9), 1))


def _sizes(budget: Budget) -> list[int]:
    """Those at which verdicts may be given."""
    top = min(
        budget.max_n or math.inf, budget.max_observations / FULL_REPLICATES / budget.unit_size
    )
    sizes = [n for k in range(1, 20) if budget.min_n <= (n := 100 * 4**k) <= top]
    return [n for n in sizes if budget.observations_in(n) >= FIRST_N] or sizes


def _needs_to_reach(budget: Budget, n: float) -> Needs:
    """For a verdict at the first size from n."""
    size = _ladder_size(n)
    return budget.needs(FULL_REPLICATES, FULL_REPLICATES * budget.observations_in(size), size)


def _probe_n(case: Case) -> int:
    """The largest samples look for code that changes its ways as n grows.

    With independent rows and mlesim's own search, the user's code never sees n. The two largest
    sizes, which would cost half of the run, are then simulated only if a verdict calls for them.
    """
    if case.estimator.is_user_function or case.objective or not case.source.with_likelihood():
        return PROBE_N
    criterion, regular = case.criterion, case.ladder.reference.regular.all()
    is_ours = criterion.is_our_search and regular and not case.model.is_series
    is_joint = case.model.support is None
    return PROBE_N // STRIDE if is_ours and not is_joint else PROBE_N


def _simulate_first(
    ladder: Ladder, regime: AsymptoticRegime, sizes: list[int], probe_n: int
) -> Needs:
    """Half as many replicates at each size as at the one before, or else what that would need.

    The sizes reach `probe_n` observations, and also any n that theory predicts the limits to need.
    """
    budget = ladder.budget
    starts = [
        next((n for n in sizes if not regime.predicted(names, n)), None)
        for names in ([], *([name] for name in ladder.names))
    ]
    if starts[0] is None:
        beyond = 4 * sizes[-1] if sizes else max(FIRST_N, budget.min_n)
        return _needs_to_reach(budget, beyond)
    top = max(_ladder_size(probe_n / budget.unit_size / 2), *filter(None, starts))
    counts = {
        n: max(FULL_REPLICATES >> k, PROBE_REPLICATES) for k, n in enumerate(sizes) if n <= top
    }
    more = {n: max(count - ladder.count(n), 0) for n, count in counts.items()}
    observations = sum(count * budget.observations_in(n) for n, count in more.items())
    if lacking := budget.needs(sum(more.values()), observations):
        return lacking
    for n in sorted(counts, reverse=True):
        ladder.extend(n, counts[n])
    return {}


class _Property:
    """One limit property, with the present decision on each of its discrepancies."""

    def __init__(
        self, check: LimitCheck, discrepancies: list[Discrepancy], planner: Planner, lacking: Needs
    ) -> None:
        """`lacking` is what kept the first samples of each size from being simulated."""
        self.check, self.discrepancies, self.planner = check, discrepancies, planner
        self._lacking = lacking
        rule = planner.rule
        #: The discrepancies whose limit theory puts beyond the largest n allowed.
        self.out_of_reach = {
            d: obstacle
            for d in discrepancies
            if rule.sizes and (obstacle := rule.regime.predicted(d.names, rule.sizes[-1]))
        }
        self._judged = [d for d in discrepancies if not lacking and d not in self.out_of_reach]
        self.decisions: dict[Discrepancy, Decision] = {}

    def decide(self) -> None:
        self.decisions = {d: self.planner.rule.decide(d) for d in self._judged}

    def having(self, verdict: Verdict) -> list[Discrepancy]:
        return [d for d, decision in self.decisions.items() if decision.verdict is verdict]

    def plans(self, inconsistent: bool) -> list[Plan]:
        """The affordable ways to a verdict: one discrepancy can violate it, but all must hold."""
        if self.having(Verdict.violated) or (inconsistent and self.check.implies_consistency):
            return []
        planner, open_ = self.planner, self.having(Verdict.inconclusive)
        plans = [plan for d in open_ for plan in planner.to_violate(d)]
        to_hold = [list(filter(planner.is_affordable, planner.to_hold(d))) for d in open_]
        if all(to_hold) and not (inconsistent or self.out_of_reach):
            # Begin with the dearest discrepancy, whose replicates may settle the others too.
            cheapest = (min(ways, key=planner.cost) for ways in to_hold)
            plans += sorted(cheapest, key=planner.cost)[-1:]
        return list(filter(planner.is_affordable, plans))

    def finding(self) -> Finding:
        check, rule = self.check, self.planner.rule
        if not self.discrepancies:
            return check.excuse(rule.ladder)
        curves = check.curves(self.discrepancies)
        found = check.finding(Verdict.inconclusive, reasons.NO_BUDGET, curves=curves)
        for d in self.having(Verdict.violated)[:1]:
            n = self.decisions[d].n
            reason = f"{reasons.violated(d, n)} {d.diagnosis(n)}".rstrip()
            return replace(found, verdict=Verdict.violated, reason=reason, parameter=d.name or None)
        for obstacle in self.out_of_reach.values():
            reason, n = (
                reasons.out_of_reach(obstacle, rule.sizes[-1]),
                rounded_up(obstacle.needed_n),
            )
            needs = _needs_to_reach(rule.ladder.budget, n) if obstacle.forecast else {}
            return replace(found, reason=reason, needed_n=n, needs=needs)
        if open_ := self.having(Verdict.inconclusive):
            d, plan = self.planner.hardest(open_)
            reason, needs = reasons.still_open(self.planner, d, plan), self.planner.advised(plan)
            return replace(found, reason=reason, needs=needs, parameter=d.name or None)
        if not self.decisions:
            return replace(found, needs=self._lacking)
        sizes = {d: decision.n for d, decision in self.decisions.items()}
        enough = max(_within_from(d, n) for d, n in sizes.items())
        return replace(
            found,
            verdict=Verdict.holds,
            reason=f"{reasons.holds(sizes)} {check.remark(self.discrepancies)}".rstrip(),
            brief=check.brief(self.discrepancies, enough),
            within_tolerance_from=enough,
        )

    def given(self, consistency: _Property) -> Finding:
        """The finding on a property that presupposes consistency."""
        found, rule = self.finding(), self.planner.rule
        if found.verdict is Verdict.not_applicable:
            return found
        withheld = replace(
            found, verdict=Verdict.inconclusive, brief="", within_tolerance_from=None
        )
        if consistency.having(Verdict.violated):
            withheld = replace(withheld, follows_from=consistency.check.name, needs={})
            for d in self.having(Verdict.violated)[:1]:
                reason = f"{reasons.violated(d, self.decisions[d].n)} {reasons.SEE_CONSISTENCY}"
                return replace(withheld, verdict=Verdict.violated, reason=reason)
            if self.check.implies_consistency:
                return replace(withheld, verdict=Verdict.violated, reason=reasons.IMPLIED)
            return replace(withheld, reason=reasons.PRESUPPOSED)
        open_ = consistency.having(Verdict.inconclusive)
        if found.verdict is Verdict.holds and any(
            d.objects(n) for d in open_ for n in rule.simulated
        ):
            return replace(withheld, reason=reasons.IN_DOUBT, follows_from=consistency.check.name)
        return found


def _settle(properties: list[_Property], planner: Planner, report: Report) -> None:
    """Take a step along the cheapest plan, until none is left that the budget could see through."""
    ladder = planner.ladder
    while True:
        for one in properties:
            one.decide()
        inconsistent = bool(properties[0].having(Verdict.violated))
        if any(one.having(Verdict.violated) for one in properties):
            ladder.budget.cut(_SHARE_AFTER_VIOLATION)
        plans = [one.plans(inconsistent) for one in properties]
        if not any(plans):
            return
        plan = min((plan for ways in plans for plan in ways), key=planner.cost)
        n, count = plan.n, planner.step(plan)
        report(plans.count([]), f"n = {n:,}, {count:,} replicates")
        ladder.extend(n, count)


def _within_from(d: Discrepancy, n: int) -> int:
    """The least simulated size from which every band, up to that at n, is within the tolerance."""
    for at_n in reversed(d.ladder.simulated):
        if at_n.n < n:
            if not (d.is_within(at_n.n) and d.shown(at_n.n) == d.measured(at_n.n)):
                break
            n = at_n.n
    return n


def _after_model_fault(finding: Finding, fault: str) -> Finding:
    if finding.verdict.passes or finding.follows_from:
        return finding
    reason = f"{finding.reason} Mend the model first: {fault}."
    return replace(finding, reason=reason, follows_from="model")
