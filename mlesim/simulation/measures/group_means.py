"""Means within groups of rows, each with the influence of every row on it.

Each performance measure is a smooth function of such means. Its Monte Carlo standard error follows
from the rows' influences by the delta method, which assumes nothing of the estimates' shape.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlesim.arrays import Bools, Floats, Ints


class Groups:
    """Runs of neighbouring rows, none of them empty."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes, self.starts = sizes, np.cumsum(sizes) - sizes

    def sum(self, values: Floats | Bools) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=float)

    def count(self, flags: Bools) -> Floats:
        return self.sizes.astype(float) if flags.all() else self.sum(flags)

    def largest(self, values: Floats) -> Floats:
        """Each group's maximum, ignoring NaN."""
        largest: Floats = np.fmax.reduceat(values, self.starts)
        return largest

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each group's value, for each of its rows."""
        return np.repeat(values, self.sizes)

    def standard_error(self, influence: Floats, count: Floats) -> Floats:
        """The standard error of a statistic whose error is about the sum of `influence`."""
        return np.sqrt(self.sum(influence * influence) * count / (count - 1))


class Mean:
    """The mean of `values` over the rows that are `used`."""

    def __init__(self, groups: Groups, values: Floats, used: Bools) -> None:
        self._groups, self._values = groups, values
        self._used = None if used.all() else used
        self.count = groups.count(used)
        self.value = groups.sum(self._masked(values)) / self.count

    def _masked(self, values: Floats) -> Floats:
        return values if self._used is None else np.where(self._used, values, 0.0)

    @property
    def deviations(self) -> Floats:
        return self._masked(self._values - self._groups.spread(self.value))

    @property
    def influence(self) -> Floats:
        return self.influence_times(1.0)

    def influence_times(self, factor: Floats | float) -> Floats:
        influence = self.deviations
        influence *= self._groups.spread(np.where(self.count > 0, factor / self.count, 0))
        return influence

    @cached_property
    def mcse(self) -> Floats:
        return self._groups.standard_error(self.deviations, self.count) / self.count


def share_mcse(share: Floats, count: Floats) -> Floats:
    """The binomial standard error. A share of 0 or 1 is moved in, so that the error is not 0."""
    bounded = np.clip(share, 1 / (count + 1), count / (count + 1))
    return np.sqrt(bounded * (1 - bounded) / count)
