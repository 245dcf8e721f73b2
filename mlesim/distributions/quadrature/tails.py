"""The last stretch of a density, toward an end of its support, as a power law.

Floats run out before the mass does: beta(0.05, 0.05) has 8% of it within 1e-16 of 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.quadrature.survey import LogDensity, Survey, grain

#: The ratio between the distances of a tail's probes from its origin.
RUNG = 4.0
#: No simulation meets so small a mass, and it is still 10,000 times what rounding cuts off.
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Tail:
    """The mass beyond `probes[0]`, whose depth |log(distance / first distance)| is exponential."""

    origin: float
    #: Three points, RUNG apart in distance from `origin`, leading away from the tail.
    probes: Floats
    mass: float
    rate: float
    error: float
    #: Whether it runs to infinity, rather than to `origin`.
    outward: bool
    #: How many rungs lead from it to the bulk of the mass.
    rungs: int

    @property
    def offset(self) -> float:
        return float(self.probes[0] - self.origin)

    @property
    def span(self) -> tuple[float, float]:
        end = math.copysign(math.inf, self.offset) if self.outward else self.origin
        return min(end, self.probes[0]), max(end, self.probes[0])

    @property
    def is_steep_end(self) -> bool:
        """Whether the density drops to 0 here at least linearly, from a height that matters.

        A factor such as 1 + erf(x) rounds to 0 too, but from a height of only 1e-16.
        """
        if self.outward or self.rate > 2 + 1e-6:
            return False
        return math.log(self.mass) + self.rate * self.rungs * math.log(RUNG) > math.log(_NEGLIGIBLE)

    def mass_below(self, x: Floats) -> Floats:
        ratio = np.abs((np.clip(x, *self.span) - self.origin) / self.offset)
        beyond: Floats = self.mass * ratio ** (-self.rate if self.outward else self.rate)
        return self.mass - beyond if (self.offset > 0) == self.outward else beyond

    def ladder(self) -> Floats:
        """Points through the tail, to its origin or as far as it has mass that a draw can hit."""
        octaves = np.arange(min(2100, 60 / self.rate + 2), dtype=np.int64)
        points = self.origin + np.ldexp(self.offset, octaves if self.outward else -octaves)
        points = points[(np.abs(points) > 1e-307) & (np.abs(points) < 1e307)]
        return points if self.outward else np.r_[points, self.origin]

    @property
    def mass_past_floats(self) -> float:
        if self.outward:
            return float(self.mass * (abs(self.offset) / 1e308) ** self.rate)
        return float(
            self.mass * (max(math.ulp(self.origin), 1e-308) / abs(self.offset)) ** self.rate
        )


def find_tails(grid: Survey, log_density: LogDensity) -> list[Tail]:
    """A tail at each end of the support, and wherever mass runs past the survey."""
    tails = []
    weighty = grid.weighty()
    for end in (0, -1):
        if weighty[end] and grid.log[end] > -np.inf:
            tails.append(_tail(0.0, grid.x[end] / RUNG ** np.arange(3), 0.0, log_density))
    crossings = np.flatnonzero(grid.crossings)
    masses = np.exp(grid.log_masses - grid.log_scale)
    for cell in [] if grid.discrete else crossings[grid.indivisible[crossings]][:64]:
        if grid.log[cell] == -np.inf:
            stop = min(crossings[crossings > cell], default=len(masses) - 1)
            wall, cells, rim = grid.x[cell], np.arange(cell, stop + 1), 1
        else:
            stop = max(crossings[crossings < cell], default=0)
            wall, cells, rim = grid.x[cell + 1], np.arange(cell, stop - 1, -1), 0
        gathered = np.cumsum(masses[cells])
        bulk = grid.x[cells[np.searchsorted(gathered, 0.9 * gathered[-1])] + rim] - wall
        if gathered[-1] > 1e-20 and abs(bulk) > 2**16 * grain(wall, False):
            probes = _probes(wall, bulk, log_density, grid.log_scale)
            tails.append(_tail(wall, probes, bulk, log_density))
    return [tail for tail in tails if tail.mass > math.exp(min(grid.log_scale, 0)) * 1e-100]


def _probes(wall: float, bulk: float, log_density: LogDensity, log_scale: float) -> Floats:
    """The three points furthest from the wall at which the power law still holds."""
    finest = float(grain(np.array(wall), False))
    # Far enough from the wall that its rounding is lost in the distance, if the bulk leaves room.
    first = finest * 2.0 ** min(16, math.floor(math.log2(abs(bulk) / finest)) - 13)
    # A score can bend where the density does not, so stay well away from the bulk.
    rungs = max(int(math.log(abs(bulk) * 2.0**-26 / first, RUNG)), 0) + 3
    points = wall + math.copysign(first, bulk) * RUNG ** np.arange(rungs)
    height = log_density(points) + np.log(np.abs(points - wall)) - log_scale
    departure = np.abs(np.diff(height, 2))
    bad = departure * np.exp(height[:-2]) > 1e-13
    if bad[0]:  # Rounding noise falls with the distance, until true curvature takes over.
        start = int(np.argmin(np.maximum(departure, np.roll(departure, 1))[:8]))
    else:
        start = int(bad.argmax() if bad.any() else len(bad)) - 1
    probes: Floats = points[start : start + 3]
    return probes


def _tail(origin: float, probes: Floats, bulk: float, log_density: LogDensity) -> Tail:
    distances = np.abs(probes - origin)
    height = log_density(probes) + np.log(distances)
    rate = float((height[1] - height[0]) / abs(math.log(distances[1] / distances[0])))
    mass = float(np.exp(height[0]) / rate) if rate > 0 else math.inf
    if not np.isfinite(height).all():
        mass = 0.0
    rungs = math.ceil(math.log(max(abs(bulk) / distances[0], RUNG), RUNG))
    error = mass * abs(float(np.diff(height, 2)[0])) / rate if 0 < mass < math.inf else 0.0
    outward = bool(distances[0] > distances[1])
    return Tail(float(origin), probes, mass, rate, min(error, mass), outward, rungs)
