"""The rule that turns simulations into a verdict on a limit. docs/method.md states it in words.

It keeps no state: from the replicates so far it gives a verdict, or says what to simulate next.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from scipy.special import ndtri

from mlesim.checks.bands import Band, difference_band, share_band
from mlesim.checks.ladder import Ladder
from mlesim.checks.question import STRIDE, Question
from mlesim.checks.rung import MOST_FAILURES
from mlesim.checks.verdicts import Verdict

FIRST_REPLICATES = 256
GROWTH = 1.5
#: The standard errors behind a choice of what to simulate, which costs only time if it is wrong.
Z_STEER = 2.0


class Step(NamedTuple):
    """Have this many replicates at n."""

    n: int
    replicates: float


class Wild(NamedTuple):
    """The share of wild estimates at n."""

    n: int
    share: float

    @property
    def replicates(self) -> float:
        """So many clean ones would be luck with a chance of exp(-6) = 0.002, were it still so."""
        return 6 / self.share


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    #: Where the verdict was reached, or where the search stands.
    n: int
    #: For an open question, what would help; None if no simulation would.
    step: Step | None = None


def more(count: int) -> int:
    """The next number of replicates at a rung: 256, 384, 576, 896, 1344, ..."""
    return FIRST_REPLICATES if count < FIRST_REPLICATES else 64 * math.ceil(GROWTH * count / 64)


def violation_z(alpha: float, questions: int, ladder: Ladder, sizes: Sequence[int]) -> float:
    """Bonferroni's z over the questions, both signs, and every look that the budget allows."""
    looks = 0
    for n in sizes:
        count = FIRST_REPLICATES
        while count <= min(ladder.budget.max_fits, ladder.budget.max_observations // n):
            looks, count = looks + 1, more(count)
    return -float(ndtri(alpha / (2 * max(questions, 1) * max(looks, 1))))


class Rule:
    """`sizes` are the rungs that pass the guard, and `z` widens the bands behind `violated`."""

    def __init__(self, ladder: Ladder, sizes: Sequence[int], z: float) -> None:
        self.ladder, self.sizes, self.z = ladder, sizes, z

    def decide(self, question: Question) -> Outcome:
        for n in reversed(self.sizes):
            verdict = self._verdict_at(question, n)
            if verdict is not None and not self._is_contradicted(question, n):
                return Outcome(verdict, n)
        return self._plan(question)

    # Verdicts.

    def _verdict_at(self, question: Question, n: int) -> Verdict | None:
        if self.ladder.count(n) < FIRST_REPLICATES or self._fails_too_often(question, n):
            return None
        if question.is_within(n):
            return None if self.wild_below(question, n) else Verdict.holds
        band = question.discrepancy(n)
        if band is None or band.lower <= question.tolerance:
            return None
        strict, floor = question.discrepancy(n, self.z), self.plateau(question, n, self.z)
        if strict and floor and min(strict.lower, floor.lower) > question.tolerance:
            return None if question.saturates and question.is_closing_in(n) else Verdict.violated
        return None

    def plateau(self, question: Question, n: int, z: float) -> Band | None:
        """What would be left of d if the part that shrinks went on at the slowest excused rate.

        With d(n) = floor + c(n) and c(n) = decay c(n / 16), that is
        (d(n) - decay d(n / 16)) / (1 - decay), or 2 d(n) - d(n / 16) for a decay of one half.
        """
        if self.ladder.count(n // STRIDE) < FIRST_REPLICATES:
            return None
        now, before = question.trend(n, z)
        if now is None or before is None:
            return None
        return difference_band(now, before.times(question.decay)).times(1 / (1 - question.decay))

    def wild_below(self, question: Question, n: int) -> Wild | None:
        """Wild estimates at a smaller n, which n has too few replicates to show the end of."""
        for rung in reversed(self.ladder.rungs if question.uses_moments else []):
            if self.sizes[0] // 64 <= rung.n < n and (share := rung.wild(question.name).mean()):
                wild = Wild(rung.n, float(share))
                return wild if self.ladder.count(n) < wild.replicates else None
        return None

    def _is_contradicted(self, question: Question, n: int) -> bool:
        """Whether a higher rung, such as the probe, tells another story than n does."""
        higher = [rung.n for rung in self.ladder.rungs if rung.n > n]
        if question.is_within(n):
            return any(question.is_beyond(m, n) for m in higher)
        floor = self.plateau(question, n, self.z)
        least = max(floor.lower if floor else 0.0, question.tolerance)
        bands = [question.discrepancy(m, Z_STEER) for m in higher]
        return any(band is not None and band.upper < least for band in bands)

    def _fails_too_often(self, question: Question, n: int) -> bool:
        return question.needs_successes and self.ladder[n].failure_share > MOST_FAILURES

    # What to simulate next.

    def _plan(self, question: Question) -> Outcome:
        """Climb while that helps and can be paid for, then add replicates."""
        for n in self.sizes:
            if self.ladder.count(n) < FIRST_REPLICATES:
                return Outcome(Verdict.inconclusive, n, Step(n, FIRST_REPLICATES))
            climb, step = self._options(question, n)
            if not climb:
                break
            above = Step(4 * n, FIRST_REPLICATES)
            if above.n not in self.sizes or not self.ladder.affords(*above):
                step = step if step and self.ladder.affords(*step) else above
                break
        return Outcome(Verdict.inconclusive, n, step)

    def _options(self, question: Question, n: int) -> tuple[bool, Step | None]:
        """Whether a larger n is the better way on, and about how many replicates would do here."""
        if self._fails_too_often(question, n):
            return self._past_failures(n)
        band, tolerance = question.discrepancy(n), question.tolerance
        if band is None:
            return any(question.measured(r.n) for r in self.ladder.rungs if r.n > n), None
        if self._verdict_at(question, n) is not None:  # A higher rung has contradicted it.
            return True, None
        if question.is_within(n) and (wild := self.wild_below(question, n)):
            return False, Step(n, wild.replicates)
        count = self.ladder.count(n)
        to_hold = Step(n, count * _growth(question, band.above, tolerance - band.lower))
        steer = question.discrepancy(n, Z_STEER)
        if steer is None or steer.lower <= tolerance / 2:
            return to_hold.replicates > 2 * count and self._narrows(question, n), to_hold
        if self.ladder.count(n // STRIDE) < FIRST_REPLICATES:
            return False, Step(n // STRIDE, FIRST_REPLICATES)
        floor = self.plateau(question, n, Z_STEER)
        falling = floor is None or floor.upper < 0.75 * band.value
        if falling or (question.saturates and question.is_closing_in(n)):
            return True, to_hold
        if band.lower > tolerance and self._is_contradicted(question, n):
            return True, None
        if band.value <= tolerance:
            return False, to_hold
        step = self._to_violate(question, n)
        # Where the smaller n blurs the plateau for long, a higher stride will show it sooner.
        return step.n < n and step.replicates > 3 * count, step

    def _to_violate(self, question: Question, n: int) -> Step:
        """More replicates at whichever end of the stride adds more noise to the plateau."""
        now, before = question.trend(n, self.z)
        floor, hope = self.plateau(question, n, self.z), self.plateau(question, n, Z_STEER)
        assert now and before and floor and hope
        # The smaller n is cheaper, so it is served before it has become the noisier.
        noisier = n // STRIDE if question.decay * before.above > 0.7 * now.below else n
        growth = _growth(question, floor.below, hope.upper - question.tolerance)
        return Step(noisier, self.ladder.count(noisier) * (growth if floor.below < math.inf else 1))

    def _narrows(self, question: Question, n: int) -> bool:
        """Whether the band narrows about as 1 / sqrt(n), so that climbing saves fits for free."""
        top = self.ladder.rungs[-1]
        here, there = question.discrepancy(n), question.discrepancy(top.n)
        if top.n == n or here is None or there is None:
            return False
        per_replicate = there.above * math.sqrt(top.count / self.ladder.count(n))
        return cast(bool, per_replicate < here.above * (n / top.n) ** 0.4)

    def _past_failures(self, n: int) -> tuple[bool, Step | None]:
        """Add replicates if the failures may be bad luck; climb if they thin out further up."""
        here, top = (
            share_band(~rung.estimates.success, Z_STEER)
            for rung in (self.ladder[n], self.ladder.rungs[-1])
        )
        if here.lower <= MOST_FAILURES:
            return False, Step(n, self.ladder.count(n))
        return top.value < here.lower / 2, None


def _growth(question: Question, width: float, room: float) -> float:
    """The factor of replicates that narrows a band from `width` to `room`."""
    return min(width / room, 1e100) ** (1 / question.narrowing) if room > 0 else math.inf
