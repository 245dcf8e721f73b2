"""More sizes and replicates than the verdicts needed, so that figures show smooth curves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from mlesim.checks.evidence import Errors, Evidence
from mlesim.checks.reference import SMALL_N
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import PROBE_REPLICATES, LimitCheck
from mlesim.checks.sequential.rule import FULL_REPLICATES
from mlesim.simulation.execution.scheduler import Scheduler

#: With compiled fits: the replicates at one size, unless they would hold more observations than
#: the second number. A coverage then has a standard error of 0.005.
_COMPILED = 2048, 2**21
#: The same for Python code, whose calls may take any time.
_INTERPRETED = 128, 2**18
#: Smaller samples often have no maximum.
_ROWS_FOR_A_PARAMETER = 8


def errors_of(ladder: Ladder) -> Iterator[Errors]:
    reference = ladder.reference
    for name in ladder.names:
        for at_n in (at_n for at_n in ladder.simulated if at_n.measures(name)):
            errors = reference.errors(name, at_n.column("estimate", name))
            sd, bound = at_n.sd(name) * reference.unit(name), reference.bound(name, at_n.n)
            yield Errors(name, at_n.n, reference.truth[name], errors, sd, bound)


def even_evidence(
    judged: Ladder, tolerances: Mapping[LimitCheck, float], scheduler: Scheduler
) -> Evidence:
    """From a copy of the ladder that has every doubling of n, as far as `max_fits` allows."""
    ladder = judged.copy()
    with scheduler, np.errstate(all="ignore"):
        if tolerances and ladder.simulated:
            sizes, least = _doublings(ladder), ladder.simulated[0]
            for n in sizes:
                ladder.extend(n, _replicates(ladder, n))
            # The exact checks leave a few replicates at odd sizes, which would only add noise.
            ladder.keep([*sizes, least.n] if least.count >= FULL_REPLICATES else sizes)
        curves = {
            check.name: check.curves(check.discrepancies(ladder, tolerance))
            for check, tolerance in tolerances.items()
        }
        return curves, tuple(errors_of(ladder))


def _is_compiled(ladder: Ladder) -> bool:
    return ladder.estimator.compiled and ladder.reference.source.compiled


def _doublings(ladder: Ladder) -> list[int]:
    """Over the sizes simulated; with compiled fits, also over smaller ones."""
    least, largest = ladder.simulated[0].n, ladder.simulated[-1].n
    if _is_compiled(ladder):
        least = min(least, _ROWS_FOR_A_PARAMETER * len(ladder.reference.theta))
    return [n for k in range(20) if least <= (n := 25 * 2**k) <= largest]


def _replicates(ladder: Ladder, n: int) -> int:
    most, observations = _COMPILED if _is_compiled(ladder) else _INTERPRETED
    if n <= SMALL_N and len(ladder.reference.theta) > 2:  # Such samples need a long search.
        most = min(most, FULL_REPLICATES)
    return min(max(observations // ladder.budget.observations_in(n), PROBE_REPLICATES), most)
