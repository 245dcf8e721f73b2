"""Simulate a test at any n, and count its rejections."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mlesim.arrays import Bools
from mlesim.distributions.domains import circle
from mlesim.errors import InputError, one_of
from mlesim.inference import Status
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.measures.definitions import size_of_test


@dataclass
class Tally:
    """The replicates at one n."""

    replicates: int = 0
    #: Those that gave a test, and those of them that rejected.
    tested: int = 0
    rejected: int = 0
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def usable(self) -> bool:
        """Where most fits fail, the power of the rest says nothing of a trial of that size."""
        return 2 * self.tested >= self.replicates

    @property
    def power(self) -> float:
        return self.rejected / self.tested if self.usable else 0.0


@dataclass
class Trials:
    """Simulates further replicates at any n, and counts their rejections."""

    cell: Cell
    estimator: Estimator
    name: str
    null: float
    level: float
    scheduler: Scheduler
    tallies: dict[int, Tally] = field(default_factory=dict)
    is_test: bool = False
    #: What the estimator has reported so far.
    _names: dict[str, None] = field(default_factory=dict)

    def add(self, n: int, count: int) -> Tally:
        tally = self.tallies.setdefault(n, Tally())
        wanted = tally.replicates + count
        try:
            self._run(n, tally, wanted)
        except InputError as error:
            if not any(other.tested for other in self.tallies.values()):
                raise
            # Another n worked, so this one may be too small for the sampler or the model.
            tally.failures[str(error)] += wanted - tally.replicates
            tally.replicates = wanted
        self._require_no_gap()
        if self._names:
            one_of("parameter or test", self.name, self._names)
            if not self.is_test and self.cell.source.truth.get(self.name) == self.null:
                raise InputError(
                    f"{self.name} is {self.null:g} in theta, which is the null, so no n gives it "
                    "power. Put in theta the effect that you want to detect."
                )
        return tally

    def _require_no_gap(self) -> None:
        """A size that never gives a test counts as too small, which is wrong if a smaller works."""
        least = min((n for n, tally in self.tallies.items() if tally.usable), default=math.inf)
        for n, tally in self.tallies.items():
            if n > least and not tally.tested:
                raise InputError(
                    f"There is a test at n = {least:,}, but none at n = {n:,}. Every n must work: "
                    "if the groups must be equal, let n count the units in one of them. The cause "
                    f"was: {tally.failures.most_common(1)[0][0]}"
                )

    def _run(self, n: int, tally: Tally, stop: int) -> None:
        job = Job(self.cell.at_size(n), {"": self.estimator}, self.level)
        for _, chunk in self.scheduler.stream([Task(job, tally.replicates, stop)]):
            found = chunk.estimates[""]
            tested, rejected = self._outcomes(found)
            tally.replicates += found.count
            tally.tested += int(tested.sum())
            tally.rejected += int((tested & rejected).sum())
            tally.failures.update(
                found.messages.get(row) or Status(found.status[row]).label
                if not found.success[row]
                else f"no p-value, standard error or interval for {self.name}"
                for row in np.flatnonzero(~tested).tolist()
            )

    def _outcomes(self, found: Estimates) -> tuple[Bools, Bools]:
        """Which replicates gave a test, and which rejected."""
        self._names |= dict.fromkeys([*found.names, *found.pvalues] if found.named else ())
        if self.name in found.pvalues:
            self.is_test, pvalues = True, found.pvalues[self.name]
            return ~np.isnan(pvalues), pvalues <= size_of_test(self.level)
        estimate, lower, upper = (
            found.rows_for(key, [self.name])[0] for key in ("estimate", "lower", "upper")
        )
        model = self.estimator.fitted_model
        is_angle = model is not None and model.domain(self.name).circular
        null = estimate + circle.difference(self.null, estimate) if is_angle else self.null
        # At an infinite estimate a profile interval is still a test, but Wald's is only a point.
        at_infinity = (found.status == Status.BOUNDARY) & (lower < upper)
        return (found.success & (lower <= upper)) | at_infinity, (null < lower) | (upper < null)

    def give_up(self, n: int, power: float) -> InputError:
        tally = self.tallies[n]
        if not tally.usable:
            cause = tally.failures.most_common(1)[0][0]
            return InputError(f"Most fits give no test, even at n = {n:,}: {cause}.")
        return InputError(
            f"The power does not reach {100 * power:g}%: it is about {100 * tally.power:.0f}% at "
            f"n = {n:,}. Check that theta has an effect to detect, or raise max_n."
        )
