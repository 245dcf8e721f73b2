"""An estimator's replicates at one sample size, beside what the score predicts for them."""

from __future__ import annotations

import math
from collections import Counter
from functools import cache, cached_property
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import Band, robust_sd
from mlesim.checks.reference import Reference
from mlesim.inference import Status
from mlesim.simulation.estimates import Chunk, Estimates

#: The share of fits that may fail before the successes stop standing for all the samples.
MOST_FAILURES = 0.005
#: With fewer successes than this, nothing is measured.
FEWEST_SUCCESSES = 16
#: An outlier lies this many robust sds from the median estimate. Even an exponential error, as at
#: the end of a support, gets that far with a chance of only 2e-4.
_OUTLIER_SDS = 8
#: It also lies this many units away: ten times the tolerance for a bias. Nearer estimates are no
#: outliers even if most are identical, as they are after rounding.
_OUTLIER_UNITS = 0.05


class ReplicatesAtN:
    """Errors and influences cover the successful fits, and are in the name's unit u.

    `target_shift` moves each simulated target by so many of its standard errors.
    """

    def __init__(self, reference: Reference, n: int, chunk: Chunk, target_shift: float = 0) -> None:
        self.reference, self.n, self.chunk, self._target_shift = reference, n, chunk, target_shift
        self.shifted = cache(lambda z: ReplicatesAtN(reference, n, chunk, z))
        self.kept, self.errors = cache(self._kept), cache(self._errors)
        self.outliers, self.typical = cache(self._outliers), cache(self._typical)
        self.influence, self.departure = cache(self._influence), cache(self._departure)
        self.least_noisy_errors = cache(self._least_noisy_errors)

    @property
    def estimates(self) -> Estimates:
        return next(iter(self.chunk.estimates.values()))

    @property
    def count(self) -> int:
        return self.chunk.count

    @cached_property
    def failure_share(self) -> float:
        return float(1 - self.estimates.success.mean())

    def failure_report(self) -> str:
        """The share of failed fits, with their commonest messages."""
        found = self.estimates
        texts = Counter(
            found.messages.get(row) or f"status {Status(found.status[row]).label}"
            for row in np.flatnonzero(~found.success).tolist()
        )
        listed = "; ".join(f'{count:,} with "{text}"' for text, count in texts.most_common(3))
        return f"{self.failure_share:.1%} of {self.count:,} fits fail at n = {self.n:,}: {listed}"

    @property
    def as_likely_as_truth(self) -> Bools:
        return self.reference.as_likely_as_target(self.chunk)

    # Errors.

    def _kept(self, name: str) -> Bools:
        """Which replicates gave an estimate of `name`."""
        found = self.estimates
        return cast(Bools, found.success & np.isfinite(found.rows_for("estimate", [name])[0]))

    def measures(self, name: str) -> bool:
        return bool(self.kept(name).sum() >= FEWEST_SUCCESSES)

    def column(self, field: str, name: str) -> Floats:
        """One of the estimates' fields, over the fits that gave an estimate of `name`."""
        values: Floats = self.estimates.rows_for(field, [name])[0]
        return values[self.kept(name)]

    def _errors(self, name: str) -> Floats:
        return self.error_of(name, self.column("estimate", name))

    def shift(self, name: str) -> float:
        """How far the target of `name` is moved, in units."""
        return self._target_shift * self.reference.target_error(name) / self.reference.unit(name)

    def error_of(self, name: str, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            errors = self.reference.errors(name, values) / self.reference.unit(name) - self.shift(
                name
            )
        return np.clip(errors, -1e60, 1e60)  # Their fourth powers must stay finite.

    def _outliers(self, name: str, scale_from: ReplicatesAtN | None = None) -> Bools:
        """The one definition of an outlier. `scale_from` lends the robust sd of another n."""
        far = np.zeros(self.count, dtype=bool)
        if self.measures(name):
            source = scale_from if scale_from and scale_from.measures(name) else self
            distance = max(_OUTLIER_SDS * robust_sd(source.errors(name)), _OUTLIER_UNITS)
            errors = self.errors(name)
            far[self.kept(name)] = np.abs(errors - np.median(errors)) > distance
        return far

    def _typical(self, name: str) -> Bools:
        """Which of the errors are no outliers."""
        return ~self.outliers(name)[self.kept(name)]

    def sd(self, name: str) -> float:
        """The errors' standard deviation, without outliers."""
        return float(self.errors(name)[self.typical(name)].std())

    def sd_band(self, name: str, z: float, with_outliers: bool = False) -> Band:
        """The sd of L is known, so dividing by that of its replicates cancels most of the noise."""
        rows = self.typical(name) | with_outliers
        errors, control = self.errors(name)[rows], self.control(name)
        sd = float(errors.std())
        if sd == 0:
            return Band(0.0, 0.0, 0.0)
        squares = _standardised_squares(errors)
        if control is not None and control[rows].std() > 0 and not self.reference.is_noisy(self.n):
            paired = squares - _standardised_squares(control[rows])
            if paired.std() < squares.std():
                sd, squares = sd * self.bound(name) / float(control[rows].std()), paired
        factor = math.exp(z * squares.std() / (2 * math.sqrt(len(errors))))
        return Band(sd, sd / factor, sd * factor)

    def offset(self, name: str) -> float:
        """How many of their own standard deviations the errors are off centre."""
        sd = self.sd(name)
        return abs(float(np.median(self.errors(name)))) / sd if sd > 0 else 0.0

    # The score.

    def bound(self, name: str) -> float:
        """The Cramér-Rao standard deviation, or NaN."""
        return self.reference.bound(name, self.n) / self.reference.unit(name)

    def _influence(self, name: str) -> Floats | None:
        """L = I^-1 U, the error that an efficient estimator would make on the same samples."""
        if self.chunk.score is None or np.isnan(self.bound(name)) or not self.measures(name):
            return None
        score = self.chunk.score[:, self.kept(name)]
        score = np.where(np.isfinite(score) & self.reference.regular[:, None], score, 0)
        influence: Floats = (
            self.reference.loadings(name, self.n) / self.reference.unit(name) @ score
        )
        if self.reference.is_noisy(self.n):
            influence = _refitted(influence, score, self.errors(name), self.typical(name))
        # The score is taken at the simulated target, so it shares that target's error.
        return influence - self.shift(name)

    def control(self, name: str) -> Floats | None:
        """The influence, if its mean is known: that is 0 only over all the replicates."""
        return self.influence(name) if self.failure_share <= MOST_FAILURES else None

    def normal_control(self, name: str) -> Floats | None:
        """The control, if it may also be taken for normal."""
        return self.control(name) if self.reference.is_normal(self.n) else None

    def _least_noisy_errors(self, name: str) -> Floats:
        """The errors, or their remainders if those vary less. L tends to 0, so both or none do."""
        errors, influence = self.errors(name), self.influence(name)
        if influence is None or robust_sd(errors - influence) >= robust_sd(errors):
            return errors
        return errors - influence

    def _departure(self, *names: str) -> float:
        """The median Mahalanobis distance of the errors from L; without L, the largest offset."""
        influences = [each for name in names if (each := self.influence(name)) is not None]
        if len(influences) < len(names) or len(set(map(len, influences))) > 1:
            return max(map(self.offset, names))
        bounds = np.array([[self.bound(name)] for name in names])
        remainder = (np.array([self.errors(name) for name in names]) - influences) / bounds
        precision = np.linalg.pinv(np.atleast_2d(np.cov(influences / bounds)), hermitian=True)
        return float(np.median(((precision @ remainder) * remainder).sum(axis=0)) ** 0.5)


def _standardised_squares(values: Floats) -> Floats:
    squares: Floats = ((values - values.mean()) / values.std()) ** 2
    return squares


def _refitted(influence: Floats, score: Floats, errors: Floats, typical: Bools) -> Floats:
    """The errors' regression on the score, if a simulated information explains the difference.

    That information rests on at least 64 data sets, so it is off by less than 4 sqrt(2 / 64) = 0.7.
    """
    centred = score[:, typical] - score[:, typical].mean(axis=1, keepdims=True)
    fitted: Floats = np.linalg.lstsq(centred.T, errors[typical])[0] @ score
    return fitted if np.var(fitted - influence) < 0.7**2 * np.var(influence) else influence
