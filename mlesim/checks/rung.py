"""An estimator's replicates at one sample size, beside what the score predicts for them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import robust_sd, winsorised
from mlesim.checks.theory import Theory
from mlesim.fitting import Status
from mlesim.simulation.estimates import Chunk, Estimates

#: The share of fits that may fail before measures over the successes stop being trusted.
MOST_FAILURES = 0.005
#: With fewer successes than this, nothing is measured.
FEWEST = 16
#: Even an exponential error, as at a moving wall, is this many robust sds out only once in 1e9.
_WILD_SDS = 20


class ShapeControl(NamedTuple):
    values: Floats
    #: Many further values, which stand for its law; None if that is normal.
    reference: Floats | None


@dataclass(frozen=True, eq=False)
class Rung:
    """Errors and influences cover the successful fits, and are in the name's unit u."""

    theory: Theory
    n: int
    chunk: Chunk

    @property
    def estimates(self) -> Estimates:
        return next(iter(self.chunk.estimates.values()))

    @property
    def count(self) -> int:
        return self.chunk.count

    @cached_property
    def failure_share(self) -> float:
        return float(1 - self.estimates.success.mean())

    def measures(self, name: str) -> bool:
        return name in self.estimates.names and len(self.errors(name)) >= FEWEST

    def column(self, field: str, name: str) -> Floats:
        """One of the estimates' fields, over the fits that gave an estimate of `name`."""
        values: Floats = self.estimates.rows_for(field, [name])[0]
        return values[self.kept(name)]

    def errors(self, name: str) -> Floats:
        with np.errstate(over="ignore"):
            errors = self.theory.errors(name, self.column("estimate", name))
            errors = errors / self.theory.unit(name)
        return np.clip(errors, -1e60, 1e60)  # Their fourth powers must stay finite.

    def bound(self, name: str) -> float:
        """The Cramér-Rao standard deviation, or NaN."""
        return self.theory.bound(name, self.n) / self.theory.unit(name)

    def influence(self, name: str) -> Floats | None:
        """L = I^-1 U, the error that an efficient estimator would make on the same samples."""
        if self.chunk.score is None or np.isnan(self.bound(name)):
            return None
        score = self._usable(self.chunk.score[:, self.kept(name)])
        influence = self._loaded(name, score)
        if self.theory.is_noisy(self.n):
            return _refitted(influence, score, winsorised(self.errors(name)))
        return influence

    def _usable(self, score: Floats) -> Floats:
        return np.where(np.isfinite(score) & self.theory.regular[:, None], score, 0)

    def _loaded(self, name: str, score: Floats) -> Floats:
        influence: Floats = self.theory.loadings(name, self.n) / self.theory.unit(name) @ score
        return influence

    def control(self, name: str) -> Floats | None:
        """The influence, if its mean is known: that is 0 only over all the replicates."""
        return self.influence(name) if self.failure_share <= MOST_FAILURES else None

    def shape_control(self, name: str) -> ShapeControl | None:
        """The control, if its whole law is known too."""
        control = self.control(name)
        if control is None or self.theory.is_normal(self.n):
            return None if control is None else ShapeControl(control, None)
        scores = self.theory.reference_scores(self.n)
        return (
            None
            if scores is None
            else ShapeControl(control, self._loaded(name, self._usable(scores)))
        )

    def offset(self, name: str) -> float:
        """How many of their own standard deviations the errors are off centre."""
        errors = self.errors(name)
        sd = float(winsorised(errors).std())
        return abs(float(np.median(errors))) / sd if sd > 0 else 0.0

    def outliers(self, name: str, reach: float) -> Bools:
        """Which replicates have an error further than `reach` from the median one."""
        errors, far = self.errors(name), np.zeros(self.count, dtype=bool)
        far[self.kept(name)] = np.abs(errors - np.median(errors)) > reach
        return far

    def wild(self, name: str) -> Bools:
        """Which replicates have an estimate out of all proportion to the others."""
        if not self.measures(name):
            return np.zeros(self.count, dtype=bool)
        return self.outliers(name, _WILD_SDS * max(robust_sd(self.errors(name)), self.n**-0.5))

    def failure_report(self) -> str:
        """The share of failed fits, with their commonest messages."""
        found = self.estimates
        texts = Counter(
            found.messages.get(row) or f"status {Status(found.status[row]).label}"
            for row in np.flatnonzero(~found.success).tolist()
        )
        listed = "; ".join(f'{count:,} with "{text}"' for text, count in texts.most_common(3))
        return f"{self.failure_share:.1%} of {self.count:,} fits fail at n = {self.n:,}: {listed}"

    def kept(self, name: str) -> Bools:
        found = self.estimates
        return cast(Bools, found.success & np.isfinite(found.rows_for("estimate", [name])[0]))


def _refitted(influence: Floats, score: Floats, errors: Floats) -> Floats:
    """The errors' regression on the score, if a simulated information explains the difference.

    That information rests on at least 64 data sets, so it is off by less than 4 sqrt(2 / 64) = 0.7.
    """
    centred = score - score.mean(axis=1, keepdims=True)
    fitted: Floats = np.linalg.lstsq(centred.T, errors - errors.mean())[0] @ score
    return fitted if np.var(fitted - influence) < 0.7**2 * np.var(influence) else influence
