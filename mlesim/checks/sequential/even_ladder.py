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
#: The same for Python code, whose calls may take any time. It gets under half as many again.
_INTERPRETED = 128, 2**18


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
    sizes = [at_n.n for at_n in ladder.simulated]
    with scheduler, np.errstate(all="ignore"):
        if tolerances and sizes:
            doublings = [
                n for k in range(-2, 20) if sizes[0] <= (n := int(100 * 2.0**k)) <= sizes[-1]
            ]
            for n in doublings:
                ladder.extend(n, _replicates(ladder, n))
            # The exact checks leave a few replicates at odd sizes, which would only add noise.
            ladder.keep(
                [sizes[0], *doublings] if ladder.count(sizes[0]) >= FULL_REPLICATES else doublings
            )
        curves = {
            check.name: check.curves(check.discrepancies(ladder, tolerance))
            for check, tolerance in tolerances.items()
        }
        return curves, tuple(errors_of(ladder))


def _replicates(ladder: Ladder, n: int) -> int:
    compiled = ladder.estimator.compiled and ladder.reference.source.compiled
    most, observations = _COMPILED if compiled else _INTERPRETED
    if n <= SMALL_N and len(ladder.reference.theta) > 2:  # Such samples need a long search.
        most = min(most, FULL_REPLICATES)
    return min(max(observations // ladder.budget.observations_in(n), PROBE_REPLICATES), most)
