"""Read the arguments that `verify` and the pytest checks share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real

from mlesim.checks.budget import MAX_FITS, Budget
from mlesim.checks.case import Check
from mlesim.checks.catalogue import CHECKS
from mlesim.checks.sequential.limits import SMALLEST_MAX_N
from mlesim.errors import InputError, one_of, whole_number
from mlesim.simulation.sources import DataSource
from mlesim.simulation.targets import TRUE, Targets

ALPHA = 0.001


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


def read_tolerances(tolerances: Mapping[str, float] | None) -> dict[str, float]:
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


def require_targets(source: DataSource, targets: Targets) -> None:
    if not targets.kinds:
        raise InputError(f"{source.name} has no `truth`, so there is nothing to judge against.")
    for name, value in targets.values.items():
        if targets.kinds[name] == TRUE and not math.isfinite(value):
            raise InputError(
                f"The derived quantity {name} is {value} at this theta, so there is nothing to "
                "estimate. Choose another theta, or leave it out of the model."
            )
    if not any(map(math.isfinite, targets.values.values())):
        raise InputError(
            f"The fitted model's MLE has no limit on data from {source.name} at {source.label}, so "
            "no estimate has a target. mlesim.pseudo_true says why."
        )
