"""The rule that turns the replicates so far into a verdict. docs/method.md states it in words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import ndtri

from mlesim.checks.budget import Budget
from mlesim.checks.reference import SMALL_N
from mlesim.checks.sequential.asymptotic_regime import AsymptoticRegime, Obstacle
from mlesim.checks.sequential.discrepancy import Z_HOLDS, Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.trend import STRIDE, is_shrinking
from mlesim.checks.verdicts import Verdict

#: The replicates behind any `violated`. They meet a fault on 1 sample in 50 with a chance of 99%.
FULL_REPLICATES = 256
#: The replicates behind a `holds` that no smaller n has put in doubt.
FEWEST_REPLICATES = 64
#: The standard errors behind a decision that only costs time if it is wrong.
Z_PLAN = 2.0
#: Enough replicates to expect this many outliers. Seeing none then has a probability of 0.002.
_EXPECTED_OUTLIERS = 6
#: In standard deviations. An offset of this size alone moves a distribution function by 0.2.
_LARGE_DEPARTURE = 0.5
#: Over a stride, this is the rate n^(-1/12). The mean of a lognormal law with sigma = 3 is faster.
_SLOW_DECAY = 0.8


class Decision(NamedTuple):
    verdict: Verdict
    #: Where the verdict was reached; for `inconclusive`, the largest n simulated.
    n: int


class Outliers(NamedTuple):
    """The share of outliers at n."""

    n: int
    share: float


def next_count(count: int) -> int:
    """The numbers of replicates at which a size is looked at: 64, 128, 256, 384, 576, 896, ..."""
    if count < FULL_REPLICATES:
        return min(max(2 * count, FEWEST_REPLICATES), FULL_REPLICATES)
    return FEWEST_REPLICATES * math.ceil(1.5 * count / FEWEST_REPLICATES)


def violation_z(alpha: float, discrepancies: int, budget: Budget, sizes: Sequence[int]) -> float:
    """Bonferroni's z over the discrepancies, both signs, and every look that the budget allows."""
    looks = 0
    for n in sizes:
        count = FULL_REPLICATES
        while count <= budget.capacity(n):
            looks, count = looks + 1, next_count(count)
    return -float(ndtri(alpha / (2 * max(discrepancies, 1) * max(looks, 1))))


class Rule:
    """Verdicts are given at `sizes`, and `z` widens the bands behind `violated`."""

    def __init__(
        self, ladder: Ladder, regime: AsymptoticRegime, sizes: Sequence[int], z: float
    ) -> None:
        self.ladder, self.regime, self.sizes, self.z = ladder, regime, sizes, z

    @property
    def simulated(self) -> list[int]:
        return [n for n in self.sizes if self.ladder.count(n)]

    def decide(self, d: Discrepancy) -> Decision:
        for n in reversed(self.simulated):
            if d.is_within(n) and self.ladder.count(n) >= self.replicates_to_hold(d, n):
                return Decision(Verdict.holds, n)
            if self._is_violated(d, n):
                return Decision(Verdict.violated, n)
        return Decision(Verdict.inconclusive, self.simulated[-1])

    # Holds.

    def replicates_to_hold(self, d: Discrepancy, n: int) -> float:
        """The fewest at n that may give `holds`. None would do if a larger n speaks against it."""
        if any(d.objects(m) for m in self.simulated if m > n):
            return math.inf
        smaller = [m for m in self.simulated if m < n and d.size(m)]
        doubted = any(
            self._looks_violated(d, m, Z_HOLDS) or not d.band_is_valid(m) for m in smaller
        )
        needed = FULL_REPLICATES if doubted else FEWEST_REPLICATES
        outliers = self.last_outliers(d)
        if outliers is None or outliers.n == n:  # At n itself they are part of the measure.
            return needed
        if outliers.n > n:
            return math.inf
        clean = sum(r.count for r in self.ladder.simulated if r.n > outliers.n and r.n != n)
        return max(needed, _EXPECTED_OUTLIERS / outliers.share - clean)

    def last_outliers(self, d: Discrepancy) -> Outliers | None:
        """The largest n with outliers that bear on `d`, and that the likelihood does not cause."""
        for at_n in reversed(self.ladder.simulated if d.is_moment else []):
            share = (at_n.outliers(d.name) & ~at_n.as_likely_as_truth).mean()
            if share and at_n.n >= SMALL_N:
                return Outliers(at_n.n, float(share))
        return None

    # Violated.

    def _is_violated(self, d: Discrepancy, n: int) -> bool:
        if min(self.ladder.count(n), self.ladder.count(n // STRIDE)) < FULL_REPLICATES:
            return False
        if not self._looks_violated(d, n, self.z):
            return False
        # A plan is given up only for a clear fall, but a verdict is withheld for any.
        return not (self._falls_slowly(d, n, clearly=False) or self.is_excused(d, n))

    def _looks_violated(self, d: Discrepancy, n: int, z: float) -> bool:
        size = d.size(n, z)
        if size is None or size.lower <= d.tolerance:
            return False
        persistent = d.persistent(n, z)
        return persistent is not None and persistent.lower > d.tolerance

    def is_excused(self, d: Discrepancy, n: int) -> bool:
        """Whether d may yet vanish, even if it is over the tolerance at n and not shrinking."""
        fading = (
            self._falls_later(d, n)
            or self._is_catching_up(d, n)
            or self._falls_slowly(d, n, clearly=True)
        )
        return bool(fading or self.obstacle(d, n))

    def _falls_slowly(self, d: Discrepancy, n: int, clearly: bool) -> bool:
        """Where no theory says that the limit should have set in, even a slow fall is an excuse."""
        now, before = d.trend(n, Z_PLAN)
        if self.regime.has_theory or now is None or before is None:
            return False
        if clearly:
            return now.upper < _SLOW_DECAY * before.lower
        return now.value < _SLOW_DECAY * before.value

    def _falls_later(self, d: Discrepancy, n: int) -> bool:
        """Whether a larger n shows less than what seems to persist at n."""
        now, persistent = d.trend(n, self.z)[0], d.persistent(n, self.z)
        least = max(min(now.lower, persistent.lower) if now and persistent else 0.0, d.tolerance)
        later = (d.trend(m, Z_PLAN)[0] for m in self.simulated if m > n)
        return any(band is not None and band.upper < least for band in later)

    def _is_catching_up(self, d: Discrepancy, n: int) -> bool:
        """A bounded measure stands still while errors that are far from L move towards it."""
        if not d.is_bounded or d.size(n // STRIDE) is None:
            return False
        now, before = (self.ladder[m].departure(*d.names) for m in (n, n // STRIDE))
        return now > _LARGE_DEPARTURE and is_shrinking(now, before)

    def obstacle(self, d: Discrepancy, n: int) -> Obstacle | None:
        """What keeps n out of the asymptotic regime, unless a smaller size is already in it."""
        found = None
        for m in (m for m in self.simulated if m <= n):
            found = self.regime.obstacle(d.names, m, min(self.ladder.count(m), FULL_REPLICATES))
            if found is None and self.ladder.count(m) >= FULL_REPLICATES:
                return None
        return found
