"""What a verification may spend. It is never seconds, so verdicts are the same on any machine."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.checks.wording import rounded_up

MAX_FITS = 40_000
MAX_OBSERVATIONS = 200_000_000
#: A budget in which a correct estimator of a regular model gets every verdict. A forecast covers
#: only the next step, so no smaller budget is suggested.
_ENOUGH = {"max_fits": 1500, "max_observations": 20_000_000}
#: A budget is never cut below the observations in the first samples of each size, with a margin.
_LEAST_CUT = 10_000_000
#: Forecasts are optimistic, so a suggested budget is this many times what they need.
_MARGIN = 2

#: Options of `verify` that are too small for some verdict, each with the value that it would need.
Needs = Mapping[str, float]


@dataclass
class Budget:
    max_fits: int = MAX_FITS
    max_observations: int = MAX_OBSERVATIONS
    #: The smallest and the largest sample that the estimator may be given.
    min_n: int = 1
    max_n: int | None = None
    #: The observations in each of the n units of a sample, which may be a group or a vector.
    unit_size: float = 1.0
    #: The share of `max_observations` that may be used.
    share: float = 1.0
    fits: int = 0
    observations: int = 0

    def observations_in(self, n: int) -> int:
        return math.ceil(n * self.unit_size)

    def capacity(self, n: int) -> int:
        """How many data sets of size n the whole budget would pay for."""
        return min(self.max_fits, self.max_observations // self.observations_in(n))

    def room(self, n: int) -> int:
        """How many more data sets of size n the estimator may be given."""
        if not self.min_n <= n <= (self.max_n or n):
            return 0
        observations = int(self.share * self.max_observations) - self.observations
        return max(min(self.max_fits - self.fits, observations // self.observations_in(n)), 0)

    def portion(self, n: int, share: float) -> int:
        """As `room`, but within this share of the whole."""
        return min(int(share * self.capacity(n)), self.room(n))

    def cut(self, share: float) -> None:
        """From now on, use no more than this share of `max_observations` in all."""
        self.share = min(self.share, max(share, _LEAST_CUT / self.max_observations))

    def spend(self, n: int, count: int) -> None:
        self.fits += count
        self.observations += self.observations_in(n) * count

    def needs(self, fits: float, observations: float, n: int = 0) -> Needs:
        """What stands in the way of so much more work, on samples of up to size n."""
        needed = {
            "max_fits": self.fits + fits,
            "max_observations": (self.observations + observations) / self.share,
            "max_n": n,
        }
        return {k: value for k, value in needed.items() if value > (getattr(self, k) or math.inf)}

    def needs_for_portion(self, n: int, count: int, share: float) -> Needs:
        """What keeps `portion(n, share)` under `count`."""
        return self.needs(count / share, count / share * self.observations_in(n), n)

    def advice(self, needs: Iterable[Needs]) -> str:
        """A sentence with the limits that were met, and one budget that covers all the `needs`."""
        largest: dict[str, float] = {}
        for option, value in (item for one in needs for item in one.items()):
            largest[option] = max(value, largest.get(option, 0))
        suggested = {
            option: max(rounded_up(_MARGIN * value), _ENOUGH[option])
            if option in _ENOUGH
            else int(value)
            for option, value in largest.items()
        }
        met = " and ".join(f"{option}={getattr(self, option):_}" for option in suggested)
        wanted = ", ".join(f"{option}={value:_}" for option, value in suggested.items())
        return f"The run was stopped by {met}; try {wanted}." if suggested else ""


def count_observations(data: Any) -> int:
    """In one data set: a table's rows, an array's entries, or those of the parts of a collection.

    The parts of a dict or a tuple are taken for columns, and those of a list for groups.
    """
    if hasattr(data, "columns"):
        return len(data)
    if isinstance(data, np.ndarray):
        return data.size
    if isinstance(data, Mapping | tuple):
        parts = data.values() if isinstance(data, Mapping) else data
        return max(map(count_observations, parts), default=1)
    return sum(map(count_observations, data)) if isinstance(data, list) else 1
