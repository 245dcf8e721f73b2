"""A distribution known only by its log-density."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain
from mlesim.distributions.quadrature.grid import (
    MAX_DISTANCE,
    DensityGrid,
    LogDensity,
    filled,
    search_grid,
)
from mlesim.distributions.quadrature.inverse import Inverse
from mlesim.distributions.quadrature.panels import Panels, integrate
from mlesim.distributions.quadrature.power_tails import PROBE_RATIO, PowerTail, find_tails
from mlesim.distributions.supports import has_atom
from mlesim.errors import InputError

#: A mass this close to 1 ends the search for more.
_FOUND = 1e-8
#: A sampler allows this error in the mass, as from a normalising constant typed to five digits.
_NORMALISED = 1e-4
#: It stands for an infinite value, which no support holds.
_LARGEST = np.finfo(float).max


@dataclass(frozen=True)
class _Integral:
    panels: Panels
    tails: list[PowerTail]
    #: The factor by which the panels' masses were scaled down.
    scale: float

    @cached_property
    def mass(self) -> float:
        return float(self.panels.weights.sum() * self.scale + sum(t.mass for t in self.tails))

    @property
    def error(self) -> float:
        return float(self.panels.errors.sum() * self.scale + sum(t.error for t in self.tails))


class NumericalDistribution:
    """Quadrature, distribution function and sampler for any log-density on one variable.

    `hints` are values near which something may happen, such as a narrow mode. `breaks` are values
    that no panel may straddle, for integrands that jump where the density does not. `never` is
    the chance of an infinite value, as in a cure model. The density and its `mass` leave that out.
    """

    def __init__(
        self,
        log_density: Callable[[Floats], ArrayLike],
        support: Domain,
        hints: ArrayLike = (),
        breaks: ArrayLike = (),
        never: float = 0.0,
    ) -> None:
        self.support, self._given, self._never = support, log_density, never
        self._members = None if support.values is None else np.array(support.values)
        hints, breaks = (np.asarray(values, dtype=float).ravel() for values in (hints, breaks))
        hints, breaks = hints[np.isfinite(hints)], breaks[np.isfinite(breaks)]
        #: The range that is integrated over. A finite set is summed over its indices.
        self._line = support
        if self._members is not None:
            self._line = Domain(0, len(self._members) - 1, True, True, integer=True)
            hints, breaks = np.empty(0), np.arange(len(self._members), dtype=float)
        elif support.circular:
            self._line, hints = Domain(-math.pi, math.pi), support.difference(hints, 0)
        with np.errstate(all="ignore"):
            #: The probability of an atom at 0.
            self._atom = 0.0
            if has_atom(support):
                self._atom = float(np.exp(np.fmax(log_density(np.zeros(1)), -np.inf))[0])
            #: That of all other finite values. Their density is divided by it for integration.
            self._rest = rest = 1 - self._atom - never
            if rest < 1:
                origin = np.finfo(float).tiny if self._atom else 0.0
                self._given = lambda x: log_density(np.where(x == 0, origin, x)) - np.log(rest)
            self._integral = self._best_integral(hints, breaks)
        panels = self._integral.panels
        self.tails = self._integral.tails
        #: The total, and a bound on its numerical error if no mode was overlooked.
        self.mass, self.error = self._integral.mass, self._integral.error
        held = panels.weights != 0
        #: Nodes and their probabilities, not renormalised. Each tail's three probes come last.
        self.points = self._outcomes(
            np.hstack([panels.points[held], *(t.probes for t in self.tails)])
        )
        self.weights = np.hstack(
            [panels.weights[held] * self._integral.scale, *([t.mass, 0, 0] for t in self.tails)]
        )
        self.mass, self.weights = self._atom + rest * self.mass, rest * self.weights
        if self._atom:
            self.points, self.weights = np.r_[0, self.points], np.r_[self._atom, self.weights]

    @property
    def edges(self) -> Floats:
        return np.union1d(self._integral.panels.low, self._integral.panels.high)

    @property
    def complete(self) -> bool:
        """Whether all the mass of a proper density has been found."""
        return abs(self.mass + self._never - 1) <= _FOUND + min(self.error, 0.1)

    @property
    def resolved(self) -> bool:
        """Whether floats resolve the density, so that a mass other than 1 is its own fault."""
        if not 0 < self.mass < math.inf:
            return self.mass > 0
        return self.error + sum(t.mass_past_floats for t in self.tails) < 1e-6 * self.mass

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X <= x), with the mass scaled to 1. On the circle it starts at -pi."""
        x = np.asarray(x, dtype=float)
        if self._members is not None:
            line = np.searchsorted(self._members, x, side="right").astype(float)
        else:
            line = np.floor(x) + 1 if self.support.integer else self.support.difference(x, 0)
        with np.errstate(all="ignore"):
            share = self._share_below(line.ravel()).reshape(x.shape)
        jumps = self._atom * (x >= 0) + self._never * (x >= _LARGEST)
        return self._rest * share + jumps

    def quantile(self, u: ArrayLike) -> Floats:
        u = np.asarray(u, dtype=float)
        if self._rest == 1:
            return self._quantile_of_rest(u)
        below = self.cdf(0) - self._atom
        share = np.minimum((u - np.clip(u - below, 0, self._atom)) / self._rest, 1)
        x = np.where((u >= below) & (u < below + self._atom), 0, self._quantile_of_rest(share))
        return np.where(u > 1 - self._never, _LARGEST, x)

    def _quantile_of_rest(self, u: Floats) -> Floats:
        with np.errstate(over="ignore"):
            line = self._inverse(u.ravel())
        if self._line.integer:
            np.floor(line, out=line)
        np.clip(line, *self._extremes, out=line)
        return self._outcomes(line).reshape(u.shape)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
        if not abs(self.mass + self._never - 1) <= _NORMALISED + min(self.error, 0.1):
            raise InputError(
                f"The density has a total mass of {self.mass:.6g} over {self.support}, not 1, so "
                "no sampler can be derived from it. Check the normalising constant in logpdf and "
                "the model's support, or give the model a `sample` function."
            )
        return self.quantile(rng.random(size))

    def _outcomes(self, line: Floats) -> Floats:
        return line if self._members is None else self._members[line.astype(np.intp)]

    def _log_density(self, line: Floats) -> Floats:
        """Finite or -inf. Ends and poles of a continuous density get -inf; tails cover them."""
        low, high = self._line.extremes if self._line.integer else self._line.interior
        inside = (line >= low) & (line <= high)
        log = np.full(line.shape, -np.inf)
        if inside.any():
            log[inside] = self._given(self._outcomes(line[inside]))
        log[~(log < np.inf)] = -np.inf
        return log

    def _best_integral(self, hints: Floats, breaks: Floats) -> _Integral:
        attempts = []
        for grid in self._grids(hints):
            found = _integral(self._log_density, grid, hints, breaks)
            if abs(found.mass - 1) <= _FOUND + min(found.error, 0.1):
                return found
            attempts.append(found)
        # A narrower grid is trusted only if it gives 1, since it would hide a divergent integral.
        near = [found for found in attempts[2:] if abs(found.mass - 1) < _NORMALISED]
        return min([attempts[1], *near], key=lambda found: abs(found.mass - 1))

    def _grids(self, hints: Floats) -> Iterator[DensityGrid]:
        grid = search_grid(self._log_density, self._line, hints, MAX_DISTANCE)
        yield grid
        yield filled(grid, self._log_density)
        # Far out, a formula that cancels large terms returns nonsense, which can look like mass.
        ends = [end for end in (self._line.low, self._line.high) if math.isfinite(end)]
        size = 2.0 ** math.ceil(math.log2(np.abs([*hints, *ends, 1.0]).max()))
        for octaves in (32, 20, 8) if len(ends) < 2 else ():
            yield search_grid(
                self._log_density, self._line, hints, min(size * 2.0**octaves, MAX_DISTANCE)
            )

    def _share_below(self, line: Floats) -> Floats:
        if not 0 < self._integral.mass < math.inf:
            return np.full(line.shape, np.nan)
        below = self._integral.panels.mass_below(line) * self._integral.scale
        for tail in self._integral.tails:
            below += tail.mass_below(line)
        return np.minimum(below / self._integral.mass, 1.0)

    @cached_property
    def _inverse(self) -> Inverse:
        with np.errstate(all="ignore"):
            edges = [np.unique(tail.cell_edges()) for tail in self.tails]
            low = np.hstack([self._integral.panels.low, *(own[:-1] for own in edges)])
            high = np.hstack([self._integral.panels.high, *(own[1:] for own in edges)])
            return Inverse(self._share_below, low, high)

    @cached_property
    def _extremes(self) -> tuple[float, float]:
        """The range of draws, which must not round onto a zero or a pole of the density."""
        panels, spans = self._integral.panels, [tail.span for tail in self.tails]
        low = min([panels.low[0], *(span[0] for span in spans)])
        high = max([panels.high[-1], *(span[1] for span in spans)])
        return (low, min(high - 1, 1e308)) if self._line.integer else Domain(low, high).interior


def _integral(
    log_density: LogDensity, grid: DensityGrid, hints: Floats, breaks: Floats
) -> _Integral:
    if grid.log_scale == -np.inf:
        return _Integral(integrate(log_density, np.empty(0), np.empty(0), grid.discrete), [], 1.0)
    tails = find_tails(grid, log_density)
    has_mass = grid.has_mass()
    cells = np.searchsorted(grid.x, breaks, side="right") - 1
    has_mass[cells[(cells >= 0) & (cells < len(has_mass))]] = True
    changes = np.diff(has_mass, prepend=False, append=False)
    edges = np.hstack([grid.x[grid.breakpoints() | changes], hints, breaks, *map(_approach, tails)])
    edges = np.unique(np.rint(edges) if grid.discrete else edges)
    low, high = edges[:-1], edges[1:]
    cell = np.searchsorted(grid.x, low, side="right") - 1
    wanted = np.append(has_mass, False)[cell]
    for tail in tails:
        wanted &= (high <= tail.span[0]) | (low >= tail.span[1])
    panels = integrate(
        lambda x: log_density(x) - grid.log_scale, low[wanted], high[wanted], grid.discrete
    )
    return _Integral(panels, tails, float(np.exp(grid.log_scale)))


def _approach(tail: PowerTail) -> Floats:
    """Panel edges that approach a tail geometrically, since the score may be singular there."""
    return cast(
        Floats, np.r_[tail.origin, tail.origin + tail.offset * PROBE_RATIO ** np.arange(tail.steps)]
    )
