"""`verify`: read the arguments, run the checks on one simulation, and gather the verdicts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from mlesim.checks.budget import MAX_FITS, MAX_OBSERVATIONS, Budget, count_observations
from mlesim.checks.call import Call
from mlesim.checks.case import Case, Check, ExactCheck
from mlesim.checks.catalogue import CHECKS
from mlesim.checks.causes import with_causes
from mlesim.checks.exact.criterion import Objective, read_objective
from mlesim.checks.reference import LEVEL, SMALL_N
from mlesim.checks.sequential.even_ladder import errors_of, even_evidence
from mlesim.checks.sequential.limits import SMALLEST_MAX_N, LimitCheck, judge_limits
from mlesim.checks.verdicts import Finding, Target, Verdict, Verification
from mlesim.checks.wording import runnable
from mlesim.errors import InputError, one_of, probability, whole_number
from mlesim.simulation import Study
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution.progress import Progress, reporting
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.execution.thread_limits import one_thread
from mlesim.simulation.sources import DataSource, Origin, resolve_origin, shown_value, source_at
from mlesim.simulation.targets import TRUE, Targets, read_target, require_fitted_model, targets_for

ALPHA = 0.001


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
    source, checks, target = (
        source_at(model, theta),
        read_properties(properties),
        read_target(target),
    )
    limits, objective = _read_tolerances(tolerances), read_objective(objective)
    budget = read_budget(max_fits, max_observations, min_n, max_n)
    seed, alpha = whole_number("seed", seed, 0), probability("alpha", alpha)
    method = as_estimator(estimator, source.model)
    require_fitted_model(target, {method.label: method})
    targets = targets_for(source, method, target, seed)
    _require_targets(source, targets)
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
    limit_tolerances, scheduler = _limit_tolerances(checks, limits), Scheduler(workers)
    has_limits = bool(limit_tolerances)
    case = Case(
        source, targets, method, seed, alpha, budget, objective, call, has_limits, scheduler
    )
    gating = {
        c.name
        for c in checks
        if properties is not None or c.gates_by_default(objective is not None)
    }
    with scheduler, reporting(progress) as report, np.errstate(all="ignore"):
        budget.unit_size = _unit_size(case)
        findings = with_causes(_run(case, checks, limits, report), [c.name for c in checks])
        errors = tuple(errors_of(case.ladder))
    advice = budget.advice(f.needs for f in findings.values() if f.name in gating)
    true = source.with_likelihood()
    return Verification(
        {name: _finished(f, name in gating, case, advice) for name, f in findings.items()},
        source.model,
        true.model.named(true.theta) if true else {k: shown_value(v) for k, v in theta.items()},
        {
            k: Target(kind, targets.values[k], targets.errors[k])
            for k, kind in targets.kinds.items()
        },
        method.label,
        seed,
        alpha,
        str(call),
        budget.fits,
        budget.observations,
        errors,
        advice,
        targets.sentence,
        build_study=partial(_study, case),
        fill_ladder=partial(even_evidence, case.ladder, limit_tolerances, scheduler),
    )


def read_budget(
    max_fits: int | None, max_observations: int, min_n: int | None, max_n: int | None
) -> Budget:
    budget = Budget(
        MAX_FITS if max_fits is None else whole_number("max_fits", max_fits),
        whole_number("max_observations", max_observations),
        1 if min_n is None else whole_number("min_n", min_n),
        None if max_n is None else whole_number("max_n", max_n, SMALLEST_MAX_N),
    )
    if budget.max_n and budget.min_n > budget.max_n:
        raise InputError(f"min_n={budget.min_n} is over max_n={budget.max_n}; no size is left.")
    return budget


def _unit_size(case: Case) -> float:
    n = max(SMALL_N, case.budget.min_n)
    return max(count_observations(case.ladder.reference.cell(n).samples(0, 1).one(0)) / n, 1.0)


def read_properties(properties: Iterable[str] | None) -> list[Check]:
    """The named checks, in the catalogue's order."""
    if properties is None:
        return list(CHECKS.values())
    single = isinstance(properties, str) or not isinstance(properties, Iterable)
    names = [properties] if single else list(properties)
    if not names:
        raise InputError(f"properties is empty; choose from {', '.join(CHECKS)}, or leave it out.")
    for name in names:
        one_of("property", name, CHECKS)
    return [check for name, check in CHECKS.items() if name in names]


def _read_tolerances(tolerances: Mapping[str, float] | None) -> dict[str, float]:
    limits = {name: check.tolerance for name, check in CHECKS.items() if check.tolerance}
    if not isinstance(tolerances, Mapping | None):
        raise InputError(
            f'tolerances must be a dict such as {{"efficiency": 0.05}}, not {tolerances!r}.'
        )
    for name, value in (tolerances or {}).items():
        one_of("tolerance for", name, limits)
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"The tolerance for {name} must be a positive number, not {value!r}.")
        limits[name] = float(value)
    return limits


def _require_targets(source: DataSource, targets: Targets) -> None:
    if not targets.kinds:
        raise InputError(f"{source.name} has no `truth`, so there is nothing to judge against.")
    for name, value in targets.values.items():
        if targets.kinds[name] == TRUE and not math.isfinite(value):
            raise InputError(
                f"The derived quantity {name} is {value} at this theta, so there is nothing to "
                "estimate. Choose another theta, or leave it out of the model."
            )
    if all(map(math.isnan, targets.values.values())):
        raise InputError(
            f"The fitted model's MLE has no limit on data from {source.name} at {source.label}, so "
            "no estimate has a target. mlesim.pseudo_true says why."
        )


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
