"""One discrepancy d(n) that theory sends to zero. A limit property is a few of these."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mlesim.checks.bands import Band
from mlesim.checks.evidence import Curve
from mlesim.checks.ladder import Ladder
from mlesim.checks.rung import Rung

#: The standard errors in the band behind `holds`, which is the band that is shown.
Z_HOLDS = 3.0
#: A trend compares n with the rung that is this many times smaller.
STRIDE = 16


class Question(ABC):
    #: The curve's `measure`, and its axis label, in which {} stands for the name.
    measure_name: str
    label: str
    #: Where theory sends the measure.
    target = 0.0
    #: A discrepancy is excused while it shrinks to this share over a stride: n^(-1/4) or faster.
    decay = 0.5
    #: Whether it is measured over the successful fits alone.
    needs_successes = True
    #: Whether it cannot exceed 1, so that it may stand still while the estimator improves.
    saturates = False
    #: Whether a rare wild estimate can decide it, as it does a mean or a variance.
    uses_moments = False
    #: The band narrows at best as this power of the number of replicates.
    narrowing = 0.5

    def __init__(self, ladder: Ladder, name: str, tolerance: float) -> None:
        self.ladder, self.name, self.tolerance = ladder, name, tolerance
        self._known: dict[tuple[int, int, float], Band | None] = {}

    @property
    def names(self) -> list[str]:
        """The quantities that it rests on."""
        return [self.name]

    @abstractmethod
    def measure(self, rung: Rung, z: float) -> Band | None:
        """The signed measure with its band; None if it has no meaning on these replicates."""

    @abstractmethod
    def describe(self, n: int) -> str:
        """A clause with the value, its band and the tolerance."""

    @abstractmethod
    def cause(self, n: int) -> str:
        """What most likely lies behind a violation, and what to do."""

    def measured(self, n: int, z: float = Z_HOLDS) -> Band | None:
        key = (n, self.ladder.count(n), z)
        if key not in self._known:
            ready = key[1] and all(self.ladder[n].measures(name) for name in self.names)
            self._known[key] = self.measure(self.ladder[n], z) if ready else None
        return self._known[key]

    def discrepancy(self, n: int, z: float = Z_HOLDS) -> Band | None:
        band = self.measured(n, z)
        return band and band.distance_from(self.target)

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        """The discrepancy at n and a stride earlier."""
        return self.discrepancy(n, z), self.discrepancy(n // STRIDE, z)

    def is_within(self, n: int) -> bool:
        band = self.discrepancy(n)
        return band is not None and band.upper < self.tolerance

    def looks_within(self, n: int) -> bool:
        """By the estimate alone, which is all that the small sizes are asked for."""
        band = self.discrepancy(n)
        return band is not None and band.value < self.tolerance

    def is_beyond(self, higher: int, n: int) -> bool:
        """Whether a higher rung shows that what holds at n does not last."""
        band = self.discrepancy(higher)
        return band is not None and band.lower > self.tolerance

    @property
    def scale(self) -> float:
        """What turns the measure into the units of its curve."""
        return 1.0

    def curves(self) -> list[Curve]:
        bands = {rung.n: self.measured(rung.n) for rung in self.ladder.rungs}
        label, tolerance = self.label.format(self.name), self.tolerance * self.scale
        shown = {n: band.times(self.scale) for n, band in bands.items() if band is not None}
        return self.curve(self.measure_name, label, shown, target=self.target, tolerance=tolerance)

    def curve(self, measure: str, label: str, bands: dict[int, Band], **extras: Any) -> list[Curve]:
        """A list of one curve, or of none if nothing was measured."""
        counts = {n: self.ladder.count(n) for n in bands}
        return [Curve.of(measure, self.name, label, bands, counts, **extras)] if bands else []

    def is_closing_in(self, n: int) -> bool:
        """Whether the errors are off centre by more than their spread, but less and less so."""
        now, before = self.ladder[n], self.ladder[n // STRIDE]
        offsets = np.array([[now.offset(name), before.offset(name)] for name in self.names])
        return bool(np.any((offsets[:, 0] > 1) & (offsets[:, 0] < offsets[:, 1] / 2)))
