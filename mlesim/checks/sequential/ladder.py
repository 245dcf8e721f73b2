"""The estimator's replicates at each n, simulated on demand and within the budget."""

from __future__ import annotations

import copy

import numpy as np

from mlesim.checks.budget import Budget
from mlesim.checks.reference import LEVEL, Reference
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.distributions import Distribution, Samples
from mlesim.simulation.estimates import Estimates, reported_names
from mlesim.simulation.estimators import Estimator, MaximumLikelihood


class Ladder:
    def __init__(self, reference: Reference, estimator: Estimator, budget: Budget) -> None:
        self.reference, self.estimator, self.budget = reference, estimator, budget
        #: The estimator's name in the study.
        self.key = "mle" if estimator == MaximumLikelihood() else estimator.label
        self._by_n: dict[int, ReplicatesAtN] = {}

    def __getitem__(self, n: int) -> ReplicatesAtN:
        return self._by_n[n]

    @property
    def model(self) -> Distribution:
        """The fitted model, for the checks that apply only where there is one."""
        assert self.estimator.fitted_model is not None
        return self.estimator.fitted_model

    def copy(self) -> Ladder:
        """One that can be extended without changing this one, or its budget."""
        other = Ladder(self.reference, self.estimator, copy.copy(self.budget))
        other._by_n = dict(self._by_n)
        return other

    def keep(self, sizes: list[int]) -> None:
        """Forget the replicates at any other size."""
        self._by_n = {n: at_n for n, at_n in self._by_n.items() if n in sizes}

    @property
    def simulated(self) -> list[ReplicatesAtN]:
        return [self._by_n[n] for n in sorted(self._by_n)]

    def count(self, n: int) -> int:
        return self._by_n[n].count if n in self._by_n else 0

    @property
    def names(self) -> list[str]:
        """The names with a target that the estimator reports; all until it has answered."""
        if not self._by_n:
            return list(self.reference.truth)
        reported = reported_names([at_n.estimates for at_n in self.simulated])
        return [name for name in self.reference.truth if name in reported]

    def extend(self, n: int, count: int) -> None:
        """Have `count` replicates at n, or as many as the budget allows."""
        start = self.count(n)
        stop = min(count, start + self.budget.room(n))
        if stop <= start:
            return
        self.budget.spend(n, stop - start)
        had = self._by_n[n].chunk if start else None
        whole = self.reference.replicates(self.key, self.estimator, n, had, stop)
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

    def traceback_behind(self, reason: str) -> str | None:
        """That of an exception in the estimator, if `reason` quotes its message or its kind."""
        raised = {
            at_n.estimates.messages[row]: text
            for at_n in self.simulated
            for row, text in at_n.estimates.tracebacks.items()
        }
        quoted = [message for message in raised if f'"{message.partition(":")[0]}:' in reason]
        return raised[max(quoted, key=lambda message: message in reason)] if quoted else None

    def apply(self, samples: Samples) -> Estimates:
        """The estimator's results on other data, which the caller has made room for."""
        self.budget.spend(samples.n, samples.count)
        return self.estimator.apply(samples, LEVEL)
