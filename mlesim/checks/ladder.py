"""The estimator's replicates at each n, simulated on demand and within the budget."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mlesim.checks.budget import Budget
from mlesim.checks.rung import Rung
from mlesim.checks.theory import LEVEL, Theory
from mlesim.distributions.samples import Samples
from mlesim.simulation.estimates import Chunk, Estimates, reported_names
from mlesim.simulation.estimators import Estimator, MaximumLikelihood
from mlesim.simulation.execution.scheduler import Scheduler


class Ladder:
    def __init__(
        self, theory: Theory, estimator: Estimator, budget: Budget, runner: Scheduler
    ) -> None:
        self.theory, self.estimator, self.budget = theory, estimator, budget
        self.model = theory.model
        #: The estimator's name in the study.
        self.key = "mle" if estimator == MaximumLikelihood() else estimator.label
        self._runner = runner
        self._rungs: dict[int, Rung] = {}

    def __getitem__(self, n: int) -> Rung:
        return self._rungs[n]

    @property
    def rungs(self) -> list[Rung]:
        return [self._rungs[n] for n in sorted(self._rungs)]

    def count(self, n: int) -> int:
        return self._rungs[n].count if n in self._rungs else 0

    @property
    def names(self) -> list[str]:
        """The model's names that the estimator reports; all of them until it has answered."""
        if not self._rungs:
            return list(self.model.names)
        reported = reported_names([rung.estimates for rung in self.rungs])
        return [name for name in self.model.names if name in reported]

    def affords(self, n: int, count: float) -> bool:
        return count - self.count(n) <= self.budget.room(n)

    def extend(self, n: int, count: int) -> None:
        """Have `count` replicates at n, or as many as the budget allows."""
        start = self.count(n)
        stop = min(count, start + self.budget.room(n))
        if stop <= start:
            return
        self.budget.spend(n, stop - start)
        cell, units = self.theory.cell(n), self.theory.score_units
        if self.estimator == MaximumLikelihood():
            whole = self.theory.mle(n, stop)
            whole = replace(whole, score=None) if units is None else whole
        else:
            chunk = self._runner.run(cell, {self.key: self.estimator}, start, stop, LEVEL, units)
            whole = Chunk.join([self._rungs[n].chunk, chunk]) if start else chunk
        self._rungs[n] = Rung(self.theory, n, whole)

    def first(self, n: int, wanted: int, share: float) -> tuple[Samples, Estimates] | None:
        """The first replicates at n with their data, for at most this share of the budget."""
        self.extend(n, min(wanted, self.budget.portion(n, share)))
        count = min(wanted, self.count(n))
        if not count:
            return None
        return self.theory.cell(n).samples(0, count), self[n].estimates.take(np.arange(count))

    def apply(self, samples: Samples) -> Estimates:
        """The estimator's results on other data, which the caller has made room for."""
        self.budget.spend(samples.n, samples.count)
        return self.estimator.apply(samples, LEVEL)
