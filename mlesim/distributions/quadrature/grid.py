"""Find where a density of unknown location and scale keeps its mass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.domains import Domain

#: A vectorised log-density that is finite or -inf.
LogDensity = Callable[[Floats], Floats]

#: The largest distance searched, and the reciprocal of the smallest. Its square is still a float.
MAX_DISTANCE = 2.0**400
#: An interval whose log mass is below this (a mass of 2e-22) adds nothing to a fourth moment.
NEGLIGIBLE = -50.0

_OCTAVES = 2.0 ** np.r_[-400:-64:8, -64:64, 64:401:8]
_RELATIVE = 2.0 ** np.arange(-52, 1)
_ZOOM = np.arange(1, 128) / 128
_ZOOM_ROUNDS = 12  # Each gains at least 6 of a float's 53 bits.
_ZOOMS_AT_ONCE = 32


def spacing(x: Floats, discrete: bool) -> Floats:
    """The distance between neighbouring values near `x`."""
    return np.maximum(np.spacing(np.abs(x)), 1.0 if discrete else 1 / MAX_DISTANCE)


@dataclass(frozen=True)
class DensityGrid:
    """The log-density on an ascending grid. A cell is the interval between two neighbours."""

    x: Floats
    log: Floats
    discrete: bool

    @cached_property
    def widths(self) -> Floats:
        return np.diff(self.x)

    @cached_property
    def log_masses(self) -> Floats:
        """For each cell, its width times the larger of the densities at its ends."""
        masses: Floats = np.maximum(self.log[:-1], self.log[1:]) + np.log(self.widths)
        return masses

    @cached_property
    def log_scale(self) -> float:
        """The logarithm of the whole mass, give or take a few units."""
        top = float(self.log_masses.max())
        return top + float(np.log(np.exp(self.log_masses - top).sum())) if top > -np.inf else top

    @cached_property
    def indivisible(self) -> Bools:
        nearer = np.minimum(np.abs(self.x[:-1]), np.abs(self.x[1:]))
        return self.widths <= spacing(nearer, self.discrete)

    @cached_property
    def crossings(self) -> Bools:
        """The cells in which the support begins or ends."""
        possible = self.log > -np.inf
        changes: Bools = possible[:-1] != possible[1:]
        return changes

    def with_points(self, points: Floats, log_density: LogDensity) -> "DensityGrid":
        points = np.rint(points) if self.discrete else points
        x, first = np.unique(np.concatenate([self.x, points]), return_index=True)
        return DensityGrid(x, np.concatenate([self.log, log_density(points)])[first], self.discrete)

    def has_mass(self) -> Bools:
        """The cells that hold mass."""
        cells = self.log_masses > self.log_scale + NEGLIGIBLE
        if self.discrete:  # If one count is almost certain, its neighbours carry the information.
            cells = np.convolve(cells, np.ones(3))[1:-1] > 0
        return cells

    def breakpoints(self) -> Bools:
        """The grid points that must be panel edges, so that no feature found is lost."""
        log = np.maximum(self.log - self.log_scale, -700)
        density = np.exp(log)
        left, right = self.widths[:-1], self.widths[1:]
        # Twice the area between the density and its chord over two cells.
        curvature = np.abs(np.diff(density)[1:] * left - np.diff(density)[:-1] * right)
        chosen = np.zeros(len(log), dtype=bool)
        chosen[1:-1:2] = np.maximum(curvature, np.roll(curvature, 1))[::2] > 1e-8
        # A panel's polynomial follows a fall by a factor of e**4 with ease.
        fallen = np.cumsum(np.abs(np.diff(log))) // 4
        chosen[1:-1] |= np.diff(fallen) > 0
        return chosen


def search_grid(
    log_density: LogDensity, support: Domain, hints: Floats, reach: float
) -> DensityGrid:
    """A grid spaced geometrically about zero, the ends and the hints, and then refined."""
    margin = float(support.integer)
    low, high = max(support.low - margin, -reach), min(support.high + margin, reach)
    anchors = np.array([a for a in (support.low, support.high, *hints) if low <= a <= high])
    offsets = np.abs(anchors)[:, None] * _RELATIVE
    sequences = [anchors[:, None] + offsets, anchors[:, None] - offsets, _OCTAVES, -_OCTAVES]
    points = np.concatenate([[0.0, low, high], anchors, *map(np.ravel, sequences)])
    points = points[(points >= low) & (points <= high)]
    x = np.unique(np.rint(points) if support.integer else points)
    return refined(DensityGrid(x, log_density(x), support.integer), log_density)


def refined(grid: DensityGrid, log_density: LogDensity) -> DensityGrid:
    """The grid, refined until it resolves each peak and each end of the support."""
    for _ in range(_ZOOM_ROUNDS):
        before, here, after = grid.log[:-2], grid.log[1:-1], grid.log[2:]
        # A low local maximum on a coarse grid may lie beside a narrow, high mode.
        peaks = (here >= np.maximum(before, after)) & (here > np.minimum(before, after) + 1)
        # Far below NEGLIGIBLE, since a score can grow at an end as fast as the density falls.
        ends = grid.crossings & (grid.log_masses > grid.log_scale + 3 * NEGLIGIBLE)
        ends[:-1] |= peaks
        ends[1:] |= peaks
        cells = np.flatnonzero(ends & ~grid.indivisible)
        if not cells.size:
            break
        cells = cells[np.argsort(-grid.log_masses[cells], kind="stable")[:_ZOOMS_AT_ONCE]]
        points = grid.x[cells, None] + grid.widths[cells, None] * _ZOOM
        grid = grid.with_points(points.ravel(), log_density)
    return grid


def filled(grid: DensityGrid, log_density: LogDensity) -> DensityGrid:
    """A much finer grid, to find narrow modes far out and spikes on a smooth background."""
    extra = np.outer([-1, 1], 2.0 ** np.arange(-48, 48, 1 / 128)).ravel()
    extra = extra[(extra > grid.x[0]) & (extra < grid.x[-1])]
    if grid.log_scale > -np.inf:
        share = np.cumsum(np.r_[0, np.exp((grid.log_masses - grid.log_scale) / 2)])
        extra = np.r_[extra, np.interp(np.linspace(0, share[-1], 1 << 15), share, grid.x)]
    return refined(grid.with_points(extra, log_density), log_density)
