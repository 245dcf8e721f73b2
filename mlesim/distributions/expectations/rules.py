"""Panels of 16 nodes over the outcomes of many distributions at once.

Each panel has an *owner*, the distribution that it belongs to.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import numpy as np
from numpy.polynomial import legendre

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.domains import Domain

ORDER = 16
_NODES, _WEIGHTS = legendre.leggauss(ORDER)
#: Steps from a trial centre, in its spreads. The longest finds a mode 1e3 spreads away at once.
_PROBES = np.array([0, -1, 1, -4, 4, -30, 30, -1000, 1000.0])
#: A spread suits if the log-density falls by between these over it. A normal's falls by 0.5.
_LEAST_FALL, _MOST_FALL = 0.15, 1.5
#: Each round can change the spread 1000 times, so these reach 1e-60 and 1e60 times the first.
_LOCATING_ROUNDS = 20

#: The log-densities at outcomes, (P, K), of the distributions numbered (P,).
LogDensities = Callable[[Floats, Ints], Floats]


class Panels(NamedTuple):
    owner: Ints
    low: Floats
    high: Floats
    #: -1 for an owner's lowest panel and 1 for its highest, if there are outcomes beyond; else 0.
    side: Floats

    def take(self, chosen: Bools) -> "Panels":
        return Panels._make(array[chosen] for array in self)

    def followed_by(self, other: "Panels") -> "Panels":
        return Panels._make(map(np.concatenate, zip(self, other, strict=True)))

    def halves(self) -> "Panels":
        """Neither has a side, since what lies beyond a panel is decided before it is split."""
        middle, inner = (self.low + self.high) / 2, np.zeros(len(self.low))
        lower = Panels(self.owner, self.low, middle, inner)
        return lower.followed_by(Panels(self.owner, middle, self.high, inner))


class Nodes(NamedTuple):
    """Each (P, 16)."""

    outcomes: Floats
    weights: Floats
    #: (2, P or 1, 16). Times weighted values, their sums are the last two Legendre terms' sizes.
    null_rules: Floats


class Rule(ABC):
    #: The size allowed for a panel's last Legendre terms.
    tolerance: float

    @abstractmethod
    def first_panels(self, owners: Ints, *, fine: bool) -> Panels:
        """`fine` panels reach further, and closely enough to find a second, narrow mode."""

    @abstractmethod
    def beyond(self, panels: Panels) -> Panels:
        """The next panel on the side of each."""

    @abstractmethod
    def nodes(self, panels: Panels) -> Nodes: ...


class Integral(Rule):
    """Gauss's rule in t, where the support's free coordinate is centre + spread sinh(t)."""

    #: The rule's own error is about the square of this, except across a jump.
    tolerance = 1e-5
    #: Two and ten spreads each way, or 80,000 of them in steps of a tenth of the distance.
    _EDGES, _FINE_EDGES = np.array([-3, -1.5, 0, 1.5, 3]), np.linspace(-12, 12, 257)
    _NULL_RULES = (np.linalg.inv(legendre.legvander(_NODES, ORDER - 1))[-2:] / _WEIGHTS)[:, None]

    def __init__(
        self, support: Domain, log_densities: LogDensities, guess: Floats, breaks: Floats
    ) -> None:
        """No panel straddles one of its owner's `breaks`, (M, C)."""
        self._support = support

        def in_free_coordinate(x: Floats, owners: Ints) -> Floats:
            return log_densities(x, owners) + np.log(support.unit(x))

        first = np.ones(len(guess)) if support.bounded else np.where(guess, np.abs(guess), 1)
        self._centre, self._spread = _located(in_free_coordinate, support.move, guess, first / 4)
        steps = _free(support, breaks) - _free(support, self._centre)[:, None]
        self._breaks = np.arcsinh(steps / self._spread[:, None])
        self._end = np.arcsinh((np.pi if support.circular else 1e100) / self._spread)

    def first_panels(self, owners: Ints, *, fine: bool) -> Panels:
        usual = self._FINE_EDGES if fine else self._EDGES
        edges = np.hstack([np.tile(usual, (len(owners), 1)), self._breaks[owners]])
        end = self._end[owners, None]
        edges = np.clip(np.sort(np.where(np.isfinite(edges), edges, 0)), -end, end)
        low, high = edges[:, :-1], edges[:, 1:]
        side = 1.0 * (high == edges[:, -1:]) - (low == edges[:, :1])
        everyone = Panels(np.repeat(owners, low.shape[1]), low.ravel(), high.ravel(), side.ravel())
        return everyone.take(everyone.high > everyone.low)

    def beyond(self, panels: Panels) -> Panels:
        edge = np.where(panels.side < 0, panels.low, panels.high)
        further = panels.side * np.minimum(1.5 * np.abs(edge), self._end[panels.owner])
        added = Panels(panels.owner, np.fmin(edge, further), np.fmax(edge, further), panels.side)
        return added.take(added.high > added.low)

    def nodes(self, panels: Panels) -> Nodes:
        half, spread = (panels.high - panels.low)[:, None] / 2, self._spread[panels.owner, None]
        growth = np.exp(panels.low[:, None] + half * (1 + _NODES))
        decay = 1 / growth
        x = self._support.move(self._centre[panels.owner, None], spread / 2 * (growth - decay))
        weights = (half * spread / 2) * _WEIGHTS * (growth + decay) * self._support.unit(x)
        least, most = self._support.interior  # `move` stops at the last float before an end.
        return Nodes(x, np.where((x > least) & (x < most), weights, 0), self._NULL_RULES)


class Sum(Rule):
    """Over 16 integers a panel is exact. Over 16 times a power of 2, it sums a polynomial."""

    tolerance = 1e-7

    def __init__(self, support: Domain, log_densities: LogDensities, guess: Floats) -> None:
        def move(x: Floats, step: Floats) -> Floats:
            return cast(Floats, np.rint(x + step))

        self._support, first = support, np.sqrt(np.abs(guess) + 1)
        self._centre, self._spread = _located(log_densities, move, guess, first, least_spread=1)

    def first_panels(self, owners: Ints, *, fine: bool) -> Panels:
        """They begin at the least count, and are short there and around the centre."""
        centre, reach = self._centre[owners], 6 * self._spread[owners] * (4096 if fine else 1)
        has_least = self._support.low > -np.inf
        low = np.full(len(owners), self._support.low) if has_least else np.floor(centre - reach)
        length = ORDER * 2 ** np.ceil(np.log2(np.maximum((centre + reach - low) / ORDER, 1)))
        panels = Panels(owners, low, low + length, np.zeros(len(owners)))
        while True:
            width, middle = panels.high - panels.low, (panels.low + panels.high) / 2
            distance = np.abs(middle - self._centre[panels.owner])
            long = width > np.maximum(distance / (8 if fine else 1), 4 * self._spread[panels.owner])
            long = (long | (panels.low == self._support.low)) & (width > ORDER)
            if not long.any():
                break
            panels = panels.take(~long).followed_by(panels.take(long).halves())
        place = np.searchsorted(owners, panels.owner)
        lowest = (panels.low == low[place]) & (not has_least)
        return panels._replace(side=1.0 * (panels.high == (low + length)[place]) - lowest)

    def beyond(self, panels: Panels) -> Panels:
        width = 2 * (panels.high - panels.low)
        low = np.where(panels.side < 0, panels.low - width, panels.high)
        return Panels(panels.owner, low, low + width, panels.side)

    def nodes(self, panels: Panels) -> Nodes:
        offsets, weights, null_rules = _sum_rules()
        level = np.log2((panels.high - panels.low) / ORDER).round().astype(np.int64)
        level = np.minimum(level, len(offsets) - 1)
        return Nodes(panels.low[:, None] + offsets[level], weights[level], null_rules[:, level])


@cache
def _sum_rules() -> tuple[Floats, Floats, Floats]:
    """For each length up to 2**53: whole numbers near Gauss's nodes, weights and null rules."""
    rules = [(np.arange(ORDER, dtype=float), np.ones(ORDER), np.zeros((2, ORDER)))]
    for length in 2.0 ** np.arange(5, 54):
        offsets = np.rint((length - 1) * (1 + _NODES) / 2)
        to_series = np.linalg.inv(legendre.legvander((2 * offsets + 1) / length - 1, ORDER - 1))
        terms = min(length, 2.0**16)  # Further terms change the polynomials' means by under 1e-7.
        means = legendre.legvander((2 * np.arange(terms) + 1) / terms - 1, ORDER - 1).mean(axis=0)
        weights = means @ to_series
        rules.append((offsets, length * weights, to_series[-2:] / weights / 2))
    offsets, weights, null_rules = map(np.array, zip(*rules, strict=True))
    return offsets, weights, null_rules.transpose(1, 0, 2)


def _free(support: Domain, x: Floats) -> Floats:
    """The coordinate in which `Domain.move` steps."""
    if not support.bounded:
        return x
    below = np.log(x - support.low) if support.low > -np.inf else 0
    return cast(Floats, below - (np.log(support.high - x) if support.high < np.inf else 0))


def _located(
    log_densities: LogDensities,
    move: Callable[[Floats, Floats], Floats],
    guess: Floats,
    first_spread: Floats,
    least_spread: float = 0,
) -> tuple[Floats, Floats]:
    """An outcome within about a spread of a mode of each distribution, and that spread."""
    centre, spread, active = guess.copy(), first_spread.copy(), np.arange(len(guess))
    for _ in range(_LOCATING_ROUNDS):
        x = move(centre[active, None], spread[active, None] * _PROBES)
        values = log_densities(x, active)
        values = np.where(values < np.inf, values, -np.inf)
        best = values.argmax(axis=1)
        falls = values[:, :1] - values[:, 1:3]
        # Beside an end of the support, only the other side says anything.
        fall = np.where(falls.max(axis=1) < np.inf, falls.mean(axis=1), falls.min(axis=1))
        factor = np.where(best > 2, np.abs(_PROBES[best]) / 2, np.sqrt(0.5 / np.abs(fall)))
        factor = np.where(best > 0, np.fmax(factor, 1), np.nan_to_num(factor, nan=np.inf))
        wider = np.maximum(spread[active] * np.clip(factor, 1e-3, 1e3), least_spread)
        suits = ((fall > _LEAST_FALL) & (fall < _MOST_FALL)) | (wider == spread[active])
        centre[active], spread[active] = x[np.arange(len(x)), best], wider
        active = active[~(suits & (best <= 2))]
        if not len(active):
            break
    return centre, spread
