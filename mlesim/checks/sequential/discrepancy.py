"""One discrepancy d(n) that theory sends to zero. A limit property is a few of these."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from mlesim.checks.bands import Band
from mlesim.checks.evidence import Curve
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.checks.sequential.trend import DECAY, STRIDE, persistent_part

#: The standard errors in the band behind `holds`, which is the band that is shown.
Z_HOLDS = 3.0

Measure = Callable[[ReplicatesAtN, float], Band | None]


class Discrepancy(ABC):
    #: The curve's `measure`, and its axis label, in which {} stands for the name.
    measure_name: str
    label: str
    #: Where theory sends the measure.
    target = 0.0
    #: It is excused from `violated` while it shrinks to this share over a stride.
    decay = DECAY
    #: Whether it cannot exceed 1, so that it may stand still while the estimator improves.
    is_bounded = False
    #: Whether it is the proportion of intervals that cover.
    is_coverage = False
    #: Whether a rare outlier can decide it, as it does a mean or a variance.
    is_moment = False
    #: Whether its estimate alone can speak against a smaller n. That suits a measure whose noise
    #: is in proportion to itself, and whose band from a few replicates would be too wide to tell.
    objects_by_estimate = False
    #: The band narrows at best as this power of the number of replicates.
    narrowing = 0.5

    def __init__(self, ladder: Ladder, name: str, tolerance: float) -> None:
        self.ladder, self.name, self.tolerance = ladder, name, tolerance
        self._bands: dict[tuple[str, ReplicatesAtN, float], Band | None] = {}

    @property
    def names(self) -> list[str]:
        """The quantities that it rests on."""
        return [self.name]

    @abstractmethod
    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        """The signed measure with its band; None if it has no meaning on these replicates."""

    @abstractmethod
    def describe(self, n: int) -> str:
        """A clause with the value, its band and the tolerance."""

    @abstractmethod
    def diagnosis(self, n: int) -> str:
        """What else the replicates show about a violation. It may be empty, and never guesses."""

    def band(self, measure: Measure, n: int, z: float) -> Band | None:
        """`measure` at n, computed once for each set of replicates; None if they are too few."""
        if not (self.ladder.count(n) and all(map(self.ladder[n].measures, self.names))):
            return None
        key = (measure.__name__, self.ladder[n], z)
        if key not in self._bands:
            self._bands[key] = self._over_targets(measure, self.ladder[n], z)
        return self._bands[key]

    def _over_targets(self, measure: Measure, at_n: ReplicatesAtN, z: float) -> Band | None:
        """The band covers every value that a simulated target may really have."""
        band = measure(at_n, z)
        if band is None or not any(map(at_n.reference.target_error, self.names)):
            return band
        bands = [band, *filter(None, (measure(at_n.shifted(side * z), z) for side in (-1, 1)))]
        return Band(band.value, min(b.lower for b in bands), max(b.upper for b in bands))

    def measured(self, n: int, z: float = Z_HOLDS) -> Band | None:
        return self.band(self.measure, n, z)

    def size(self, n: int, z: float = Z_HOLDS) -> Band | None:
        """d(n), which is compared with the tolerance."""
        band = self.measured(n, z)
        return band and band.distance_from(self.target)

    def trend(self, n: int, z: float) -> tuple[Band | None, Band | None]:
        """What should be shrinking, at n and a stride earlier."""
        return self.size(n, z), self.size(n // STRIDE, z)

    def persistent(self, n: int, z: float) -> Band | None:
        """What must be over the tolerance for `violated`, beside d(n) itself."""
        now, before = self.trend(n, z)
        if now is None or before is None:
            return None
        part = persistent_part(now, before, self.decay)
        if self.is_coverage and self.ladder.reference.lacks_bound:
            # A coverage with no control is noisy, and the persistent part doubles that noise. So
            # here it need only be positive, which says that d is not shrinking.
            return Band(*map(min, now, part.plus(self.tolerance)))
        return part

    def band_is_valid(self, n: int) -> bool:
        """Whether the band at n may be trusted for `holds`."""
        return True

    def is_within(self, n: int) -> bool:
        band = self.size(n)
        return band is not None and band.upper < self.tolerance and self.band_is_valid(n)

    def objects(self, n: int) -> bool:
        """Whether the replicates at n speak against a `holds` from any smaller size."""
        band = self.size(n)
        if band is None:
            return False
        return (band.value if self.objects_by_estimate else band.lower) > self.tolerance

    # Curves.

    @property
    def scale(self) -> float:
        """What turns the measure into the units of its curve."""
        return 1.0

    def shown(self, n: int) -> Band | None:
        return self.measured(n)

    def curves(self) -> list[Curve]:
        bands = {at_n.n: self.shown(at_n.n) for at_n in self.ladder.simulated}
        label, tolerance = self.label.format(self.name), self.tolerance * self.scale
        scaled = {n: band.times(self.scale) for n, band in bands.items() if band is not None}
        return self.curve(self.measure_name, label, scaled, target=self.target, tolerance=tolerance)

    def curve(self, measure: str, label: str, bands: dict[int, Band], **extras: Any) -> list[Curve]:
        """A list of one curve, or of none if nothing was measured."""
        counts = {n: self.ladder.count(n) for n in bands}
        return [Curve.of(measure, self.name, label, bands, counts, **extras)] if bands else []
