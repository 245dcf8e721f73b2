"""The estimator's replicates at each n, simulated on demand and within the budget."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mlesim.checks.budget import Budget
from mlesim.checks.reference import LEVEL, Reference
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.distributions.samples import Samples
from mlesim.simulation.estimates import Chunk, Estimates, reported_names
from mlesim.simulation.estimators import Estimator, MaximumLikelihood
from mlesim.simulation.execution.scheduler import Scheduler


class Ladder:
    def __init__(
        self, reference: Reference, estimator: Estimator, budget: Budget, scheduler: Scheduler
    ) -> None:
        self.reference, self.estimator, self.budget = reference, estimator, budget
        self.model = reference.model
        #: The estimator's name in the study.
        self.key = "mle" if estimator == MaximumLikelihood() else estimator.label
        self._scheduler = scheduler
        self._by_n: dict[int, ReplicatesAtN] = {}

    def __getitem__(self, n: int) -> ReplicatesAtN:
        return self._by_n[n]

    @property
    def simulated(self) -> list[ReplicatesAtN]:
        return [self._by_n[n] for n in sorted(self._by_n)]

    def count(self, n: int) -> int:
        return self._by_n[n].count if n in self._by_n else 0

    @property
    def names(self) -> list[str]:
        """The model's names that the estimator reports; all of them until it has answered."""
        if not self._by_n:
            return list(self.model.names)
        reported = reported_names([at_n.estimates for at_n in self.simulated])
        return [name for name in self.model.names if name in reported]

    def extend(self, n: int, count: int) -> None:
        """Have `count` replicates at n, or as many as the budget allows."""
        start = self.count(n)
        stop = min(count, start + self.budget.room(n))
        if stop <= start:
            return
        self.budget.spend(n, stop - start)
        cell, units = self.reference.cell(n), self.reference.score_units
        if self.estimator == MaximumLikelihood():
            whole = self.reference.mle(n, stop)
            whole = replace(whole, score=None) if units is None else whole
        else:
            chunk = self._scheduler.run(cell, {self.key: self.estimator}, start, stop, LEVEL, units)
            whole = Chunk.join([self._by_n[n].chunk, chunk]) if start else chunk
        self._by_n[n] = ReplicatesAtN(self.reference, n, whole)

    def first(self, n: int, wanted: int, share: float) -> tuple[Samples, Estimates] | None:
        """The first replicates with their data, for at most this share of the budget.

        Their size is n, or the least that the estimator may be given.
        """
        n = max(n, self.budget.min_n)
        self.extend(n, min(wanted, self.budget.portion(n, share)))
        count = min(wanted, self.count(n))
        if not count:
            return None
        return self.reference.cell(n).samples(0, count), self[n].estimates.take(np.arange(count))

    def apply(self, samples: Samples) -> Estimates:
        """The estimator's results on other data, which the caller has made room for."""
        self.budget.spend(samples.n, samples.count)
        return self.estimator.apply(samples, LEVEL)
