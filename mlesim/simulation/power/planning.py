"""`sample_size`: the least n at which a test has a given power, found by simulation."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

from mlesim.errors import InputError, probability, whole_number
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.measures.definitions import size_of_test
from mlesim.simulation.power.result import SampleSize
from mlesim.simulation.power.search import search, sizes_near
from mlesim.simulation.power.trials import Trials
from mlesim.simulation.sources import Origin, source_at

#: The search starts above the sizes at which a Wald test rejects for want of a standard error.
_FIRST_N = 32
#: Failures in this share of the trials could cost a point of power.
_NOTABLE_FAILURES = 0.01


def sample_size(
    model: Origin | str,
    theta: Mapping[str, Any],
    parameter: str,
    *,
    power: float = 0.8,
    null: float = 0,
    estimator: object = None,
    level: float = 0.95,
    replicates: int = 10_000,
    max_n: int = 1_000_000,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
) -> SampleSize:
    """The least n at which a test has this `power`, as `.n`, and its Monte Carlo `.interval`.

    `parameter` names one of the estimator's p-values, which rejects at 1 - `level`; or a parameter,
    whose interval rejects if it excludes `null`. About `replicates` samples are spent near the
    answer; 10,000 give it to about 2%. The power is that of the fits that succeed, and the result
    says how many did not.
    """
    source = source_at(model, theta)
    power, level = probability("power", power), probability("level", level)
    if power <= size_of_test(level):
        raise InputError(f"power must be above the test's size, {size_of_test(level):g}.")
    if not (isinstance(null, Real) and math.isfinite(null)):
        raise InputError(f"null must be a number, not {null!r}.")
    replicates = whole_number("replicates", replicates, 500)
    max_n, seed = whole_number("max_n", max_n, 4), whole_number("seed", seed, 0)
    cell = Cell(source, min(_FIRST_N, max_n), seed)
    cell.sampler_checksum()
    ready = as_estimator(estimator, source.model)
    with Scheduler(workers, executor) as scheduler:
        trials = Trials(cell, ready, parameter, float(null), level, scheduler)
        crossing = search(trials, power, replicates, max_n)
    near = [
        trials.tallies[n]
        for n in sizes_near(trials.tallies, crossing.n)
        if trials.tallies[n].usable
    ]
    failure_rate = 1 - sum(t.tested for t in near) / sum(t.replicates for t in near)
    n, low, high = (math.ceil(min(size, max_n)) for size in crossing)
    tested = f"the test {parameter}" if trials.is_test else f"{parameter} against {null:g}"
    subject = f"{tested}, by {ready.label} on {source.name}"
    found = SampleSize(
        n, (low, high), failure_rate, parameter, power, level, subject, seed, trials.tallies
    )
    if failure_rate >= _NOTABLE_FAILURES:
        warnings.warn(found.about_failures, stacklevel=2)
    return found
