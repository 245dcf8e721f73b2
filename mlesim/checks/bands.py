"""Confidence bands for Monte Carlo estimates. Each end is wrong with a chance of Phi(-z)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrik, betaincinv, ndtr

from mlesim.arrays import Bools, Floats

#: The 90% quantile of |Z|, and the interquartile range of Z, for a standard normal Z.
NORMAL_Q90, NORMAL_IQR = 1.645, 1.349


class Band(NamedTuple):
    value: float
    lower: float
    upper: float

    @property
    def below(self) -> float:
        return self.value - self.lower

    @property
    def above(self) -> float:
        return self.upper - self.value

    def times(self, factor: float) -> "Band":
        return Band(self.value * factor, self.lower * factor, self.upper * factor)

    def plus(self, shift: float) -> "Band":
        return Band(self.value + shift, self.lower + shift, self.upper + shift)

    def distance_from(self, target: float) -> "Band":
        value, lower, upper = self.plus(-target)
        return Band(abs(value), max(lower, -upper, 0.0), max(upper, -lower))

    def __str__(self) -> str:
        return f"{self.value:.3g} (band {self.lower:.3g} to {self.upper:.3g})"


def narrowest(*bands: Band) -> Band:
    return min(bands, key=lambda band: band.upper - band.lower)


def mean_band(values: Floats, z: float) -> Band:
    mean, width = float(values.mean()), z * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Band(mean, mean - width, mean + width)


def mean_square_band(values: Floats, z: float) -> Band:
    """Symmetric on the log scale, where a mean of squares is nearly normal."""
    squares = mean_band(values**2, z)
    factor = math.exp(squares.above / squares.value) if squares.value > 0 else 1.0
    return Band(squares.value, squares.value / factor, squares.value * factor)


def share_band(events: Bools, z: float) -> Band:
    return count_band(int(events.sum()), len(events), z)


def count_band(hits: int, total: int, z: float) -> Band:
    """Clopper and Pearson's, which stays honest when there are few events or none."""
    tail = float(ndtr(-z))
    lower = float(betaincinv(hits, total - hits + 1, tail)) if hits else 0.0
    upper = 1 - float(betaincinv(total - hits, hits + 1, tail)) if hits < total else 1.0
    return Band(hits / total, lower, upper)


def difference_band(first: Band, second: Band) -> Band:
    """For two estimates that are independent, or nearly so."""
    value = first.value - second.value
    below, above = math.hypot(first.below, second.above), math.hypot(first.above, second.below)
    return Band(value, value - below, value + above)


def quantile_band(values: Floats, share: float, z: float) -> Band:
    """From order statistics, so it needs no moments. An end is infinite if they are too few."""
    ordered, total, tail = np.sort(values), len(values), float(ndtr(-z))

    def depth(chance: float) -> int:
        """The most values that can be passed over from one end; -1 if not even none."""
        return int(bdtrik(tail, total, chance)) if bdtr(0, total, chance) < tail else -1

    low, high = depth(share), depth(1 - share)
    return Band(
        float(ordered[min(int(share * total), total - 1)]),
        float(ordered[low]) if low >= 0 else -math.inf,
        float(ordered[total - 1 - high]) if high >= 0 else math.inf,
    )


def robust_sd(values: Floats) -> float:
    """The standard deviation of a normal law with the same 90% quantile about the median."""
    return float(np.quantile(np.abs(values - np.median(values)), 0.9)) / NORMAL_Q90
