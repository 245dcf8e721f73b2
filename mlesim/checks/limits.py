"""Serve the open questions of the limit properties, and put their outcomes into words."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping

from mlesim.checks.case import Case, Check
from mlesim.checks.evidence import Curve
from mlesim.checks.guard import Obstacle, first_guarded
from mlesim.checks.ladder import Ladder
from mlesim.checks.question import STRIDE, Question
from mlesim.checks.rule import FIRST_REPLICATES, Outcome, Rule, Step, more, violation_z
from mlesim.checks.rung import MOST_FAILURES
from mlesim.checks.theory import FIRST_N
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.checks.wording import rounded_up

PROBE_N, PROBE_REPLICATES = 102_400, 64
SMALLEST_MAX_N = 400
#: Sizes that give no verdict, but show the convergence and where the tolerance is first met.
_SMALL_SIZES = (10, 25, 100, 400)


class LimitCheck(Check):
    """A property of the estimator as n grows."""

    @abstractmethod
    def questions(self, ladder: Ladder, tolerance: float) -> list[Question]:
        """What must all hold, with causes before their consequences."""

    def excuse(self, ladder: Ladder) -> tuple[Verdict, str]:
        """The verdict and its reason if there are no questions."""
        return Verdict.not_applicable, "The estimator reports nothing that this applies to."

    def remark(self, questions: list[Question], n: int) -> str:
        """A further sentence for `holds`."""
        return ""

    def curves(self, questions: list[Question]) -> tuple[Curve, ...]:
        return tuple(curve for question in questions for curve in question.curves())


def left_out(questions: list[Question]) -> str:
    """The reported names that none of the questions is about."""
    judged = {question.name for question in questions}
    return ", ".join(name for name in questions[0].ladder.names if name not in judged)


def judge_limits(
    case: Case, tolerances: Mapping[LimitCheck, float], report: Callable[[int, str], None]
) -> list[Finding]:
    """`report` hears how many of the properties are settled, and what is being simulated."""
    ladder = case.ladder
    _simulate_small_sizes(ladder)
    if reason := case.soundness.blocker:
        return [check.finding(Verdict.inconclusive, reason) for check in tolerances]
    report(0, "finding where the limits set in")
    guarded = _open_ladder(case, ladder.names)
    asked = {check: check.questions(ladder, tolerance) for check, tolerance in tolerances.items()}
    if not isinstance(guarded, Obstacle):
        return _findings(case, asked, guarded, report)
    findings = [_unreached(check, ladder, asked[check], guarded) for check in asked]
    # A derived quantity that is slow to settle must not hide a fault in a parameter.
    params = set(case.model.params)
    if not (guarded.needed_n and set(ladder.names) - params):
        return findings
    guarded = _open_ladder(case, [])
    if isinstance(guarded, Obstacle):
        return findings
    asked = {c: [q for q in qs if q.names and params >= {*q.names}] for c, qs in asked.items()}
    pairs = zip(_findings(case, asked, guarded, report), findings, strict=True)
    return [new if new.verdict is Verdict.violated else old for new, old in pairs]


def _findings(
    case: Case,
    asked: Mapping[LimitCheck, list[Question]],
    sizes: list[int],
    report: Callable[[int, str], None],
) -> list[Finding]:
    ladder, total = case.ladder, sum(map(len, asked.values()))
    rule = Rule(ladder, sizes, violation_z(case.alpha_each, total, ladder, sizes))
    outcomes = _settle(rule, list(asked.values()), report)
    return [
        _finding(check, case, rule, found) if found else check.finding(*check.excuse(ladder))
        for check, found in zip(asked, outcomes, strict=True)
    ]


def _simulate_small_sizes(ladder: Ladder) -> None:
    cheap = ladder.model.path.compiled and not ladder.estimator.opaque
    for n in _SMALL_SIZES:
        if n >= 3 * len(ladder.model.params):
            wanted = 4 * FIRST_REPLICATES if cheap else FIRST_REPLICATES
            ladder.extend(n, min(wanted, ladder.budget.portion(n, 1 / 32)))


def _open_ladder(case: Case, names: list[str]) -> list[int] | Obstacle:
    """Simulate the first guarded rung and the probe, and return the rungs fit for verdicts."""
    ladder, most = case.ladder, case.budget.max_observations
    top = min(case.max_n or most, most // FIRST_REPLICATES)
    sizes = [n for k in range(1, 20) if (n := 100 * 4**k) <= top]
    sizes = [n for n in sizes if n >= FIRST_N] or sizes
    start = first_guarded(ladder.theory, names, sizes)
    if isinstance(start, Obstacle):
        return start
    probe = max(start, min(PROBE_N, sizes[-1]))
    needed = FIRST_REPLICATES + PROBE_REPLICATES
    ladder.extend(probe, PROBE_REPLICATES if ladder.budget.room(1) >= needed else 0)
    ladder.extend(start, FIRST_REPLICATES)
    if ladder.count(probe) < PROBE_REPLICATES or ladder.count(start) < FIRST_REPLICATES:
        return Obstacle(f"the budget has no room for the first {needed} fits", 0)
    return sizes[sizes.index(start) :]


def _settle(
    rule: Rule, properties: list[list[Question]], report: Callable[[int, str], None]
) -> list[dict[Question, Outcome]]:
    """Serve the cheapest open question, until none is left that the budget could settle."""
    ladder = rule.ladder
    while True:
        outcomes = [{question: rule.decide(question) for question in asked} for asked in properties]
        wishes = [_wishes(rule, found) for found in outcomes]
        if not any(wishes):
            return outcomes
        n, count = min(
            (step for steps in wishes for step in steps),
            key=lambda step: ladder.budget.cost(
                step.n, int(step.replicates) - ladder.count(step.n)
            ),
        )
        report(wishes.count([]), f"n = {n:,}, {count:,} replicates")
        ladder.extend(n, int(count))


def _wishes(rule: Rule, outcomes: dict[Question, Outcome]) -> list[Step]:
    """The next instalment of each step that the budget could see through."""
    if any(outcome.verdict is Verdict.violated for outcome in outcomes.values()):
        return []
    ladder, wishes = rule.ladder, []
    for step in (outcome.step for outcome in outcomes.values() if outcome.step):
        instalment = Step(step.n, more(ladder.count(step.n)))
        allowed = step.n <= rule.sizes[-1]
        if allowed and ladder.affords(*step) and ladder.affords(*instalment):
            wishes.append(instalment)
    return wishes


# Words.


def _unreached(
    check: LimitCheck, ladder: Ladder, questions: list[Question], obstacle: Obstacle
) -> Finding:
    if not questions:
        return check.finding(*check.excuse(ladder))
    needed = None
    reason = f"No verdict, because {obstacle.why}. Raise max_fits or max_observations."
    if obstacle.needed_n:
        needed = rounded_up(obstacle.needed_n)
        prospect = (
            f"It needs n = {needed:,} or more, and max_observations of several hundred times that"
            if obstacle.forecast
            else f"It may never do so; a larger max_observations would try n = {needed:,} and up"
        )
        reason = (
            f"The limit has not set in at any n that can be simulated: {obstacle.why}. That is a "
            f"matter of this theta, not of the estimator. {prospect}. "
            "Or choose a less extreme theta."
        )
    return check.finding(
        Verdict.inconclusive, reason, needed_n=needed, curves=check.curves(questions)
    )


def _finding(check: LimitCheck, case: Case, rule: Rule, found: dict[Question, Outcome]) -> Finding:
    curves = check.curves(list(found))
    fault = case.soundness.fault
    root = f" The root cause is likely the model: {fault.brief}." if fault else ""
    for question, outcome in found.items():
        if outcome.verdict is Verdict.violated:
            reason = _why_violated(question, outcome.n) + (root or f" {question.cause(outcome.n)}")
            return check.finding(Verdict.violated, reason, curves=curves)
    for question, outcome in found.items():
        if outcome.verdict is Verdict.inconclusive:
            reason = _why_open(rule, question, outcome) + root
            return check.finding(Verdict.inconclusive, reason, curves=curves)
    since = max(_within_from(question, outcome.n) for question, outcome in found.items())
    reason = _why_holds(check, found, since)
    return check.finding(Verdict.holds, reason, within_tolerance_from=since, curves=curves)


def _why_violated(question: Question, n: int) -> str:
    before = question.measured(n // STRIDE)
    earlier = (
        f": it was {before.value * question.scale:.3g} at n = {n // STRIDE:,}" if before else ""
    )
    return f"At n = {n:,}, {question.describe(n)}, and it is not going away{earlier}."


def _why_open(rule: Rule, question: Question, outcome: Outcome) -> str:
    ladder, step = rule.ladder, outcome.step
    n = max(rung.n for rung in ladder.rungs if rung.n <= outcome.n)
    if question.needs_successes and ladder[n].failure_share > MOST_FAILURES:
        return (
            f"{ladder[n].failure_report()}. The successes alone cannot show this; mend that first."
        )
    state = f"At n = {n:,}, {question.describe(n)}."
    if (wild := rule.wild_below(question, n)) is not None:
        state += f" But {wild.share:.2%} of the estimates at n = {wild.n:,} are wild."
    if question.measured(n) is None:
        return state
    if step is None or step.replicates > 1e9:
        return f"{state} No affordable simulation would settle it."
    count = max(step.replicates, more(ladder.count(step.n)))
    extra = count - ladder.count(step.n)
    fits, observations = ladder.budget.fits + extra, ladder.budget.observations + extra * step.n
    limits = [
        f"{option}={rounded_up(2 * needed):_}"
        for option, needed, allowed in (
            ("max_fits", fits, ladder.budget.max_fits),
            ("max_observations", observations, ladder.budget.max_observations),
        )
        if needed > allowed
    ]
    trend = " It is still changing with n." if step.n > n else ""
    return (
        f"{state}{trend} Settling it would take at least {rounded_up(count):,} replicates at "
        f"n = {step.n:,}: try {' and '.join(limits) or 'a larger max_n'}."
    )


def _why_holds(check: LimitCheck, found: dict[Question, Outcome], since: int) -> str:
    def nearness(question: Question) -> float:
        band = question.discrepancy(found[question].n)
        return band.upper / question.tolerance if band else 0.0

    worst = max((q for q in found if nearness(q) < 1 and q.needs_successes), key=nearness)
    n, others = found[worst].n, len({question.name for question in found} - {""}) > 1
    return (
        f"At n = {n:,}, {worst.describe(n)}"
        + ("; nothing else comes closer to its tolerance. " if others else ". ")
        + "A defect outside that band would have shown. "
        + check.remark(list(found), n)
        + f"It is within tolerance from about n = {since:,}."
    )


def _within_from(question: Question, n: int) -> int:
    for rung in reversed(question.ladder.rungs):
        if rung.n < n:
            if not question.looks_within(rung.n):
                break
            n = rung.n
    return n
