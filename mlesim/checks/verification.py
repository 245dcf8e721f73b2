"""`verify`: read the arguments, run the checks on one simulation, and gather the verdicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlesim.checks.arguments import (
    ALPHA,
    read_budget,
    read_properties,
    read_tolerances,
    require_targets,
)
from mlesim.checks.budget import MAX_OBSERVATIONS, count_observations
from mlesim.checks.call import Call
from mlesim.checks.case import Case, Check, ExactCheck
from mlesim.checks.catalogue import CHECKS
from mlesim.checks.causes import with_causes
from mlesim.checks.exact.criterion import Objective, read_objective
from mlesim.checks.reference import LEVEL, SMALL_N
from mlesim.checks.sequential.even_ladder import errors_of, even_evidence
from mlesim.checks.sequential.limits import LimitCheck, judge_limits
from mlesim.checks.verdicts import Finding, Target, Verdict, Verification
from mlesim.checks.wording import runnable
from mlesim.errors import InputError, probability, whole_number
from mlesim.simulation import Study
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution.progress import Progress, reporting
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.sources import Origin, resolve_origin, shown_value, source_at
from mlesim.simulation.targets import TRUE, read_target, require_fitted_model, targets_for
from mlesim.thread_limits import one_thread


def verify(
    model: Origin | str,
    theta: Mapping[str, Any],
    *,
    estimator: object = None,
    target: str = TRUE,
    properties: Iterable[str] | None = None,
    seed: int = 0,
    max_fits: int | None = None,
    alpha: float = ALPHA,
    tolerances: Mapping[str, float] | None = None,
    max_observations: int = MAX_OBSERVATIONS,
    max_n: int | None = None,
    min_n: int | None = None,
    objective: Objective | None = None,
    workers: int | None = None,
    progress: Progress | bool | None = None,
) -> Verification:
    """Check by simulation whether an estimator has the properties of an MLE at `theta`.

    `estimator` is the built-in MLE unless given. `properties` names those to run, which then all
    gate. `alpha` bounds the chance that Monte Carlo noise gives any wrong `violated`.
    `max_fits` and `max_observations` cap the data sets given to the estimator and the observations
    in them. No data set is smaller than `min_n`, or larger than `max_n`.

    `model` may be a `DataGenerator`, and `theta` its scenario. `estimator` may be another model,
    whose estimates are judged against the true value of the same name, or else against their
    pseudo-true values; with `target="pseudo_true"`, always against those.

    `objective(sample, **theta)` is what the estimator maximises, if that is not the likelihood: a
    partial, conditional or penalised log-likelihood. docs/verify.md is the reference.
    """
    source, target = source_at(model, theta), read_target(target)
    checks = read_properties(properties)
    limits, objective = read_tolerances(tolerances), read_objective(objective)
    budget = read_budget(max_fits, max_observations, min_n, max_n)
    seed, alpha = whole_number("seed", seed, 0), probability("alpha", alpha)
    method = as_estimator(estimator, source.model)
    require_fitted_model(target, {method.label: method})
    targets = targets_for(source, method, target, seed)
    require_targets(source, targets)
    options = {
        "target": None if target == TRUE else f'"{target}"',
        "seed": seed or None,
        "max_fits": max_fits and budget.max_fits,
        "alpha": None if alpha == ALPHA else alpha,
        "tolerances": {name: limits[name] for name in tolerances} if tolerances else None,
        "max_observations": None
        if max_observations == MAX_OBSERVATIONS
        else budget.max_observations,
        "min_n": min_n and budget.min_n,
        "max_n": budget.max_n,
        "properties": None if properties is None else [check.name for check in checks],
    }
    call = Call.of(resolve_origin(model), theta, method, targets.misspecified, objective, options)
    has_limits = any(isinstance(check, LimitCheck) for check in checks)
    case = Case(
        source,
        targets,
        method,
        seed,
        alpha,
        budget,
        objective,
        call,
        has_limits,
        Scheduler(workers),
    )
    with case.scheduler, reporting(progress) as report, np.errstate(all="ignore"):
        budget.unit_size = _unit_size(case)
        findings = with_causes(_run(case, checks, limits, report), [c.name for c in checks])
        gating = [
            c.name
            for c in checks
            if properties is not None or c.gates_by_default(objective is not None)
        ]
        return _gathered(case, theta, findings, gating, _limit_tolerances(checks, limits))


def _gathered(
    case: Case,
    scenario: Mapping[str, Any],
    findings: dict[str, Finding],
    gating: list[str],
    tolerances: dict[LimitCheck, float],
) -> Verification:
    budget, targets, true = case.budget, case.targets, case.source.with_likelihood()
    advice = budget.advice(findings[name].needs for name in gating)
    values, errors = targets.values, targets.errors
    return Verification(
        {name: _finished(found, name in gating, case, advice) for name, found in findings.items()},
        case.source.model,
        true.model.named(true.theta) if true else shown_value(scenario),
        {name: Target(kind, values[name], errors[name]) for name, kind in targets.kinds.items()},
        case.estimator.label,
        case.seed,
        case.alpha,
        str(case.call),
        budget.fits,
        budget.observations,
        tuple(errors_of(case.ladder)),
        advice,
        targets.sentence,
        build_study=partial(_study, case),
        fill_ladder=partial(even_evidence, case.ladder, tolerances, case.scheduler),
    )


def _unit_size(case: Case) -> float:
    n = max(SMALL_N, case.budget.min_n)
    return max(count_observations(case.ladder.reference.cell(n).samples(0, 1).one(0)) / n, 1.0)


def _limit_tolerances(checks: list[Check], tolerances: dict[str, float]) -> dict[LimitCheck, float]:
    """The limits to judge. Consistency is among them if any is, since the others presuppose it."""
    asked = {check: tolerances[check.name] for check in checks if isinstance(check, LimitCheck)}
    consistency = CHECKS["consistency"]
    assert isinstance(consistency, LimitCheck)
    if not asked or consistency in asked:
        return asked
    # A bias that the user has allowed must not come back as an inconsistency.
    return {consistency: max(tolerances["consistency"], tolerances["unbiasedness"])} | asked


def _run(
    case: Case, checks: list[Check], tolerances: dict[str, float], progress: Progress | None
) -> dict[str, Finding]:
    findings: list[Finding] = []
    furthest = 0

    def report(settled: int, text: str) -> None:
        nonlocal furthest
        furthest = max(furthest, min(len(findings) + settled, len(checks)))
        if progress is not None:
            progress(furthest, len(checks), text)

    excuses = {check: check.excuse(case) for check in checks if isinstance(check, ExactCheck)}
    exact = list(excuses)
    for check in exact:
        report(0, check.name)
        with one_thread():
            findings.append(excuses[check] or check.judge(case, tolerances.get(check.name, 0.0)))
    if limits := _limit_tolerances(checks, tolerances):
        failed = any(f.verdict is Verdict.violated and CHECKS[f.name].gates for f in findings)
        findings += judge_limits(case, limits, failed, report)
    for k, check in enumerate(exact):
        with one_thread():
            findings[k] = check.second_look(case, tolerances.get(check.name, 0.0)) or findings[k]
    report(0, "done")
    return {finding.name: finding for finding in findings}


def _finished(finding: Finding, gating: bool, case: Case, advice: str) -> Finding:
    """A violation without a witness of its own is shown again by the call itself."""
    violated = finding.verdict is Verdict.violated
    again = runnable(f'print({case.call}["{finding.name}"])') if violated else None
    return replace(
        finding,
        gating=gating,
        reason=f"{finding.reason} {advice}".rstrip() if finding.needs else finding.reason,
        reproduce=finding.reproduce or again,
        traceback=None if finding.verdict.passes else case.ladder.traceback_behind(finding.reason),
    )


def _study(case: Case) -> Study:
    ladder = case.ladder
    if not ladder.simulated:
        raise InputError("No fits were simulated for these properties, so there is no study.")
    # A study's scores are those of the true model.
    own = not case.targets.misspecified
    results = [
        (
            Cell(case.source, at_n.n, case.seed),
            at_n.chunk if own else replace(at_n.chunk, score=None, true_loglik=None),
            ladder.reference.score_units if own else None,
        )
        for at_n in ladder.simulated
    ]
    key = ladder.key
    return Study.from_chunks(results, {key: ladder.estimator}, LEVEL, targets={key: case.targets})
