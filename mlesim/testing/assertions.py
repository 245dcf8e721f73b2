"""Assertions at one theta, and on one data set."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis import currently_in_test_context, settings

from mlesim.checks import Verdict, Verification, verify
from mlesim.checks.arguments import ALPHA
from mlesim.checks.exact.counterexamples import shortfall
from mlesim.checks.exact.criterion import Objective
from mlesim.checks.exact.higher_maxima import find_higher
from mlesim.checks.exact.invariance import refit_afresh, why_not_invariant
from mlesim.checks.exact.loglik_gap import GAIN_TOLERANCE
from mlesim.checks.exact.maximum import why_lower
from mlesim.distributions import Distribution
from mlesim.errors import InputError
from mlesim.simulation.sources import Origin
from mlesim.testing.failures import Inconclusive, Violated, read_seed, told_together
from mlesim.testing.trial import Trial

_UNITS = (1e3, 1e-3, 1e6, 1e-6)
#: In ranges of the sample.
_ORIGINS = (100.0, -1e5)


def assert_properties(
    model: Origin | str, theta: Mapping[str, Any], *, seed: int | None = None, **options: Any
) -> Verification:
    """Fail unless every gating property holds or does not apply. The options are `verify`'s."""
    __tracebackhide__ = True
    if currently_in_test_context():  # Hypothesis's examples share one chance of a false alarm.
        options.setdefault("alpha", ALPHA / settings().max_examples)
    check = verify(model, theta, seed=read_seed(seed), **options)
    if violated := check.gating(Verdict.violated):
        raise Violated(told_together(check, violated))
    if open_ := check.gating(Verdict.inconclusive):
        raise Inconclusive(told_together(check, open_))
    return check


def assert_maximum(
    model: Distribution | str,
    data: Any,
    *,
    estimator: object = None,
    tolerance: float = GAIN_TOLERANCE,
    objective: Objective | None = None,
    min_n: int | None = None,
) -> None:
    """Fail if a search finds a maximum whose log-likelihood is higher than the estimate's.

    `objective(sample, **theta)` stands for the log-likelihood, if the estimator maximises that.
    Data with fewer than `min_n` observations are passed over. The other assertions take both too.
    """
    __tracebackhide__ = True
    trial = Trial("maximum", model, data, estimator, tolerance, objective, min_n)
    if (estimates := trial.estimates()) is None:
        return
    found = find_higher(trial.criterion.model, trial.samples, estimates)
    if found.worst(tolerance) is not None:
        witness = found.witness(trial.criterion.model, trial.samples, estimates, 0)
        cause = why_lower(trial.criterion, found, tolerance)
        raise trial.violation(f"Here {shortfall(witness, trial.criterion)}. {cause}")


def assert_invariant(
    model: Distribution | str,
    data: Any,
    *,
    estimator: object = None,
    tolerance: float = GAIN_TOLERANCE,
    objective: Objective | None = None,
    min_n: int | None = None,
) -> None:
    """Fail if a fresh fit in other coordinates, or of a derived quantity, is more likely."""
    __tracebackhide__ = True
    trial = Trial("invariant", model, data, estimator, tolerance, objective, min_n)
    if (estimates := trial.estimates()) is None:
        return
    found = refit_afresh(find_higher(trial.criterion.model, trial.samples, estimates))
    for fresh in found:
        if fresh.gaps.worst(tolerance) is not None:
            witness = fresh.gaps.witness(trial.criterion.model, trial.samples, estimates, 0)
            cause = why_not_invariant(trial.criterion.model, fresh, found)
            gap = shortfall(witness, trial.criterion)
            raise trial.violation(f"In {fresh.title} coordinates, {gap}. {cause}")


def assert_equivariant(
    model: Distribution | str,
    data: Any,
    *,
    estimator: object = None,
    scale: float | None = None,
    shift: float | None = None,
    tolerance: float = GAIN_TOLERANCE,
    objective: Objective | None = None,
    min_n: int | None = None,
) -> None:
    """Fail unless the fit to `scale * data + shift` is the fit to `data`, moved with them.

    By default several changes are tried, of whichever kinds leave the model's form unchanged.
    """
    __tracebackhide__ = True
    given = {k: v for k, v in (("scale", scale), ("shift", shift)) if v is not None}
    trial = Trial("equivariant", model, data, estimator, tolerance, objective, min_n, **given)
    for unit, origin in _changes(trial, scale, shift):
        moved = trial.mapped(trial.samples, unit, origin)
        # Moving back gives the data as rounding has left them.
        same = trial.mapped(trial.mapped(moved, 1.0, -origin), 1 / unit, 0.0)
        trial.compare(
            same,
            moved,
            f"{unit:g} * data + {origin:g}",
            "Look for an absolute tolerance, an epsilon, a fixed start value or a clipped range.",
            unit,
            origin,
        )


def _changes(trial: Trial, scale: float | None, shift: float | None) -> list[tuple[float, float]]:
    symmetry = trial.model.symmetry
    changes = [(1.0 if scale is None else scale, shift or 0.0)]
    if scale is None and shift is None:
        spread = float(f"{np.ptp(trial.samples.numbers(trial.samples.n)) or 1:.1g}")
        changes = [(unit, 0.0) for unit in _UNITS if symmetry.scalable]
        changes += [(1.0, origin * spread) for origin in _ORIGINS if symmetry.shiftable]
    elif not (0 < changes[0][0] < np.inf and np.isfinite(changes[0][1])):
        raise InputError(f"scale must be positive and shift finite, not {scale} and {shift}.")
    if not changes or any(
        (unit != 1 and not symmetry.scalable) or (origin and not symmetry.shiftable)
        for unit, origin in changes
    ):
        raise InputError(
            f"{trial.model!r} does not keep its form under that change of units or origin, so its "
            "MLE need not follow one."
        )
    return changes


def assert_order_invariant(
    model: Distribution | str,
    data: Any,
    *,
    estimator: object = None,
    tolerance: float = GAIN_TOLERANCE,
    objective: Objective | None = None,
    min_n: int | None = None,
) -> None:
    """Fail if sorting, reversing or shuffling the observations changes the fit."""
    __tracebackhide__ = True
    trial = Trial("order_invariant", model, data, estimator, tolerance, objective, min_n)
    if not trial.model.has_rows:
        raise InputError(f"{trial.model.name} does not take its data for independent rows.")
    ascending = np.argsort(trial.columns(trial.samples).values[0], kind="stable")
    orders = {
        "the sorted data": ascending,
        "the data in descending order": ascending[::-1],
        "the shuffled data": np.random.default_rng(0).permutation(trial.samples.n),
    }
    for words, order in orders.items():
        trial.compare(
            trial.samples,
            trial.columns(trial.samples).at_rows(order),
            words,
            "Look for code that expects sorted data, or that starts from or drops one observation.",
        )
