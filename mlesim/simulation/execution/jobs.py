"""The work on a range of replicates, which is the same wherever it runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Floats
from mlesim.simulation import rounding
from mlesim.simulation.cell import Cell, checksums
from mlesim.simulation.component_order import with_components_in_order
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators.base import BatchPosition, Estimator
from mlesim.thread_limits import one_thread

# A batched estimator's samples in one call, if a function of one sample shares its tasks. That one
# may be slow, and a task cannot be smaller than a batch.
_SMALL_BATCH = 32

# glibc returns big arrays to the system, and the page faults then cost a third of a task. Once it
# has freed a block of up to 32 MiB, it keeps that much for reuse. No page of this one is touched.
np.empty(31 * 2**20, dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Job:
    """What to compute for each replicate of a cell."""

    cell: Cell
    estimators: Mapping[str, Estimator]
    level: float
    #: Whether to evaluate the log-likelihood at the true theta, and the units of a score there.
    at_truth: bool = False
    score_units: Floats | None = None

    @cached_property
    def compiled(self) -> bool:
        """Whether threads can share the work. Only processes can share Python code."""
        return all(e.compiled for e in self.estimators.values()) and self.cell.source.compiled

    @cached_property
    def batch(self) -> int:
        """Tasks end at multiples of this, so a batched estimator's calls are always the same."""
        kinds = {e.takes_batches for e in self.estimators.values() if e.is_user_function}
        if True not in kinds:
            return 1
        block = self.cell.block
        return block if kinds == {True} else min(block, _SMALL_BATCH)

    def compute(self, start: int, stop: int) -> Chunk:
        source, score, true_loglik = self.cell.source, None, None
        samples = self.cell.samples(start, stop)
        if self.at_truth:
            true_loglik, score = source.loglik_and_score(samples, self.score_units)
        position = BatchPosition(self.cell.key, start, self.batch)
        estimates = {k: e.apply(samples, self.level, position) for k, e in self.estimators.items()}
        for name, estimator in self.estimators.items():
            if (model := estimator.fitted_model) is not None and model.like_components:
                estimates[name] = with_components_in_order(model, estimates[name], source.truth)
        for row in rounding.rounded_rows(source, samples).tolist():
            for found in estimates.values():
                found.remarks[row] = rounding.REMARK
        return Chunk(np.arange(start, stop), estimates, score, true_loglik, checksums(samples))


class Task(NamedTuple):
    """The replicates of a job in `range(start, stop)`."""

    job: Job
    start: int
    stop: int

    @property
    def replicates(self) -> int:
        return self.stop - self.start

    @property
    def observations(self) -> int:
        return self.replicates * self.job.cell.observations

    def run(self) -> tuple[Chunk, float]:
        """The results, and the seconds that they took."""
        with one_thread():
            began = perf_counter()
            return self.job.compute(self.start, self.stop), perf_counter() - began
