"""`verify`: read the arguments, run the checks on one simulation, and gather the verdicts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from mlesim.checks.budget import MAX_FITS, MAX_OBSERVATIONS, Budget, count_observations
from mlesim.checks.case import Case, Check, ExactCheck
from mlesim.checks.catalogue import CHECKS
from mlesim.checks.evidence import Errors
from mlesim.checks.exact.criterion import Objective, read_objective
from mlesim.checks.reference import LEVEL, SMALL_N
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import SMALLEST_MAX_N, LimitCheck, judge_limits
from mlesim.checks.verdicts import Finding, Verdict, Verification
from mlesim.checks.wording import Call, function_source, runnable, source
from mlesim.distributions import Distribution, resolve
from mlesim.errors import InputError, one_of, probability, whole_number
from mlesim.simulation import Study
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution.progress import Progress, reporting
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.execution.thread_limits import one_thread

ALPHA = 0.001
#: The MLE has these properties, so an estimator that lacks one has missed the maximum.
AFTER_MAXIMUM = ("consistency", "efficiency")


def verify(
    model: Distribution | str,
    theta: Mapping[str, Any],
    *,
    estimator: object = None,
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

    `objective(sample, **theta)` is what the estimator maximises, if that is not the likelihood: a
    partial, conditional or penalised log-likelihood. docs/verify.md is the reference.
    """
    given = resolve(model)
    model, values = given.at(theta)
    model.require_constants()
    prepared, checks = model.prepared(), read_properties(properties)
    _require_truth(prepared, values)
    limits, objective = _read_tolerances(tolerances), read_objective(objective)
    budget = read_budget(max_fits, max_observations, min_n, max_n)
    seed, alpha = whole_number("seed", seed, 0), probability("alpha", alpha)
    method = as_estimator(estimator, prepared)
    _require_shared_names(prepared, method.fitted(prepared))
    options = {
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
    named_objective = objective and function_source(objective, "objective")
    call = Call(given.expression, source(theta), method.expression, named_objective, options)
    has_limits = any(isinstance(check, LimitCheck) for check in checks)
    scheduler = Scheduler(workers)
    case = Case(
        prepared, values, method, seed, alpha, budget, objective, call, has_limits, scheduler
    )
    gating = {
        c.name
        for c in checks
        if properties is not None or c.gates_by_default(objective is not None)
    }
    with scheduler, reporting(progress) as report, np.errstate(all="ignore"):
        budget.unit_size = _unit_size(case)
        findings = _run(case, checks, limits, report)
        errors = tuple(_errors(case.ladder))
    advice = budget.advice(f.needs for f in findings.values() if f.name in gating)
    return Verification(
        {c.name: _finished(findings[c.name], c.name in gating, call, advice) for c in checks},
        model,
        model.named(values),
        method.label,
        seed,
        alpha,
        str(call),
        budget.fits,
        budget.observations,
        errors,
        advice,
        build_study=partial(_study, case.ladder),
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


def _require_truth(model: Distribution, theta: np.typing.NDArray[np.float64]) -> None:
    for name, value in zip(model.names, model.quantities(theta[:, None])[:, 0], strict=True):
        if not np.isfinite(value):
            raise InputError(
                f"The derived quantity {name} is {value} at this theta, so there is nothing to "
                "estimate. Choose another theta, or leave it out of the model."
            )


def _require_shared_names(model: Distribution, fitted: Distribution) -> None:
    if not set(model.names) & set(fitted.names):
        raise InputError(
            f"The estimator fits {fitted.name}, whose names ({', '.join(fitted.names)}) include "
            f"none of {model.name}'s ({', '.join(model.names)}), so no estimate has a true value. "
            "Give both models a derived quantity of the same name, with model.derive."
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

    exact = [check for check in checks if isinstance(check, ExactCheck)]
    for check in exact:
        report(0, check.name)
        with one_thread():
            findings.append(check.judge(case, tolerances.get(check.name, 0.0)))
    if limits := _limit_tolerances(checks, tolerances):
        failed = any(f.verdict is Verdict.violated and CHECKS[f.name].gates for f in findings)
        findings += judge_limits(case, limits, failed, report)
        for k, check in enumerate(exact):
            if findings[k].verdict is not Verdict.violated:
                findings[k] = (
                    check.second_look(case, tolerances.get(check.name, 0.0)) or findings[k]
                )
    report(0, "done")
    return _with_causes({finding.name: finding for finding in findings}, checks)


def _with_causes(findings: dict[str, Finding], checks: list[Check]) -> dict[str, Finding]:
    """A cause that was judged but not asked for is quoted, once, by its first consequence."""
    findings |= _after_missed_maximum(findings)
    asked = {check.name: findings.pop(check.name) for check in checks}
    for name, finding in asked.items():
        if cause := findings.pop(finding.follows_from or "", None):
            reason = f"{finding.reason} On {cause.name}: {cause.reason}"
            asked[name] = replace(finding, reason=reason)
    return asked


def _after_missed_maximum(findings: dict[str, Finding]) -> dict[str, Finding]:
    """The violations that a missed maximum explains.

    An efficient estimator is also unbiased and normal. Standard errors are a matter of their own.
    """
    violated = {name for name, finding in findings.items() if finding.verdict is Verdict.violated}
    explained = set(AFTER_MAXIMUM) if "maximum" in violated else set()
    if explained and "efficiency" in violated:
        explained |= {"unbiasedness", "normality"}
    return {
        name: replace(findings[name], follows_from=findings[name].follows_from or "maximum")
        for name in explained & violated
    }


def _finished(finding: Finding, gating: bool, call: Call, advice: str) -> Finding:
    """A violation without a witness of its own is shown again by the call itself."""
    violated = finding.verdict is Verdict.violated
    again = runnable(f'print({call}["{finding.name}"])') if violated else None
    reason = f"{finding.reason} {advice}".rstrip() if finding.needs else finding.reason
    return replace(finding, gating=gating, reason=reason, reproduce=finding.reproduce or again)


def _errors(ladder: Ladder) -> Iterator[Errors]:
    reference = ladder.reference
    for name in ladder.names:
        for at_n in (at_n for at_n in ladder.simulated if at_n.measures(name)):
            errors = reference.errors(name, at_n.column("estimate", name))
            sd = at_n.sd(name) * reference.unit(name)
            yield Errors(
                name, at_n.n, reference.truth[name], errors, sd, reference.bound(name, at_n.n)
            )


def _study(ladder: Ladder) -> Study:
    reference = ladder.reference
    if not ladder.simulated:
        raise InputError("No fits were simulated for these properties, so there is no study.")
    results = [
        (reference.cell(at_n.n), at_n.chunk, reference.score_units) for at_n in ladder.simulated
    ]
    return Study.from_chunks(results, {ladder.key: ladder.estimator}, LEVEL)
