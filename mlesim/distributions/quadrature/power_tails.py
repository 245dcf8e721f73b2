"""Approximate a density by a power law near an end of its support.

Floating point cannot resolve all the mass: beta(0.05, 0.05) has 8% of it within 1e-16 of 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.quadrature.grid import DensityGrid, LogDensity, spacing

#: The ratio between the distances of a tail's probes from its origin.
PROBE_RATIO = 4.0
#: No simulation meets so small a mass, yet it is 10,000 times the mass lost to rounding.
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class PowerTail:
    """The mass beyond `probes[0]`, where the density is a power of the distance from `origin`.

    A point's depth, |log(its distance / that of `probes[0]`)|, is exponential with the given rate.
    """

    origin: float
    #: Three points leading out of the tail, a factor PROBE_RATIO apart in distance from `origin`.
    probes: Floats
    mass: float
    rate: float
    error: float
    #: Whether it runs to infinity, rather than to `origin`.
    outward: bool
    #: How many factors of PROBE_RATIO in distance lie between it and the bulk of the mass.
    steps: int

    @property
    def offset(self) -> float:
        return float(self.probes[0] - self.origin)

    @property
    def span(self) -> tuple[float, float]:
        end = math.copysign(math.inf, self.offset) if self.outward else self.origin
        return min(end, self.probes[0]), max(end, self.probes[0])

    @property
    def is_steep_end(self) -> bool:
        """Whether the density drops to 0 here at least linearly, from a value that matters.

        A factor such as 1 + erf(x) rounds to 0 too, but from a value of only 1e-16.
        """
        if self.outward or self.rate > 2 + 1e-6:
            return False
        return math.log(self.mass) + self.rate * self.steps * math.log(PROBE_RATIO) > math.log(
            _NEGLIGIBLE
        )

    def mass_below(self, x: Floats) -> Floats:
        ratio = np.abs((np.clip(x, *self.span) - self.origin) / self.offset)
        beyond: Floats = self.mass * ratio ** (-self.rate if self.outward else self.rate)
        return self.mass - beyond if (self.offset > 0) == self.outward else beyond

    def cell_edges(self) -> Floats:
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


def find_tails(grid: DensityGrid, log_density: LogDensity) -> list[PowerTail]:
    """A tail at each end of the support, and wherever mass runs past the grid."""
    tails = []
    has_mass = grid.has_mass()
    for last in (0, -1):
        if has_mass[last] and grid.log[last] > -np.inf:
            tails.append(_tail(0.0, grid.x[last] / PROBE_RATIO ** np.arange(3), 0.0, log_density))
    crossings = np.flatnonzero(grid.crossings)
    masses = np.exp(grid.log_masses - grid.log_scale)
    for cell in [] if grid.discrete else crossings[grid.indivisible[crossings]][:64]:
        if grid.log[cell] == -np.inf:
            stop = min(crossings[crossings > cell], default=len(masses) - 1)
            end, cells, outer = grid.x[cell], np.arange(cell, stop + 1), 1
        else:
            stop = max(crossings[crossings < cell], default=0)
            end, cells, outer = grid.x[cell + 1], np.arange(cell, stop - 1, -1), 0
        gathered = np.cumsum(masses[cells])
        bulk = grid.x[cells[np.searchsorted(gathered, 0.9 * gathered[-1])] + outer] - end
        if gathered[-1] > 1e-20 and abs(bulk) > 2**16 * spacing(end, False):
            probes = _probes(end, bulk, log_density, grid.log_scale)
            tails.append(_tail(end, probes, bulk, log_density))
    return [tail for tail in tails if tail.mass > math.exp(min(grid.log_scale, 0)) * 1e-100]


def _probes(end: float, bulk: float, log_density: LogDensity, log_scale: float) -> Floats:
    """The three points furthest from the end at which the power law still holds."""
    finest = float(spacing(np.array(end), False))
    # Start so far from the end that its rounding error is negligible, if there is room.
    first = finest * 2.0 ** min(16, math.floor(math.log2(abs(bulk) / finest)) - 13)
    # The score may depart from a power law before the density does, so keep far from the bulk.
    steps = max(int(math.log(abs(bulk) * 2.0**-26 / first, PROBE_RATIO)), 0) + 3
    points = end + math.copysign(first, bulk) * PROBE_RATIO ** np.arange(steps)
    log_mass = log_density(points) + np.log(np.abs(points - end)) - log_scale
    departure = np.abs(np.diff(log_mass, 2))
    bad = departure * np.exp(log_mass[:-2]) > 1e-13
    if bad[0]:  # Take the point where rounding error has faded and curvature is still small.
        start = int(np.argmin(np.maximum(departure, np.roll(departure, 1))[:8]))
    else:
        start = int(bad.argmax() if bad.any() else len(bad)) - 1
    probes: Floats = points[start : start + 3]
    return probes


def _tail(origin: float, probes: Floats, bulk: float, log_density: LogDensity) -> PowerTail:
    distances = np.abs(probes - origin)
    log_mass = log_density(probes) + np.log(distances)
    rate = float((log_mass[1] - log_mass[0]) / abs(math.log(distances[1] / distances[0])))
    mass = float(np.exp(log_mass[0]) / rate) if rate > 0 else math.inf
    if not np.isfinite(log_mass).all():
        mass = 0.0
    steps = math.ceil(math.log(max(abs(bulk) / distances[0], PROBE_RATIO), PROBE_RATIO))
    error = mass * abs(float(np.diff(log_mass, 2)[0])) / rate if 0 < mass < math.inf else 0.0
    outward = bool(distances[0] > distances[1])
    return PowerTail(float(origin), probes, mass, rate, min(error, mass), outward, steps)
