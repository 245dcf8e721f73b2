"""The sets that parameters and observations live in, and how to step inside them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Bools, Floats
from mlesim.errors import InputError

_TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True, repr=False)
class Domain:
    low: float = -math.inf
    high: float = math.inf
    closed_low: bool = False
    closed_high: bool = False
    integer: bool = False
    circular: bool = False
    values: tuple[float, ...] | None = None
    #: For an entry of an array, a centre that suits the other entries' centres.
    typical: float | None = field(default=None, compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one member."""
        return ()

    @property
    def discrete(self) -> bool:
        return self.integer or self.values is not None

    @property
    def bounded(self) -> bool:
        """Whether there is an edge on at least one side."""
        return self.low > -math.inf or self.high < math.inf

    def contains(self, x: ArrayLike) -> Bools:
        x = np.asarray(x, dtype=float)
        if self.values is not None:
            return np.isin(x, self.values)
        if self.circular:  # Both [-pi, pi] and [0, 2 pi], even rounded up; degrees are refused.
            return cast(Bools, np.abs(x) <= 2 * math.pi + 0.02)
        low, high = self.extremes
        inside = (x >= low) & (x <= high)
        if self.low == 0:  # `extremes` keeps clear of subnormal numbers, which are still positive.
            inside |= (x > 0) & (x <= high)
        return inside & (x == np.floor(x)) if self.integer else inside

    def includes(self, other: "Domain") -> bool:
        """Whether `other` lies in this domain or on its edge."""
        if other.values is not None:
            return bool(self.contains(other.values).all())
        if self.values is not None or (self.integer and not other.integer):
            return False
        return self.low <= other.low and other.high <= self.high

    def within(self, outer: "Domain") -> "Domain":
        """This domain without the ends that `outer` leaves out."""
        return replace(
            self,
            closed_low=self.closed_low and bool(outer.contains(self.low)),
            closed_high=self.closed_high and bool(outer.contains(self.high)),
        )

    @cached_property
    def interior(self) -> tuple[float, float]:
        """The smallest and the largest float strictly between the edges."""
        return (
            max(math.nextafter(self.low, math.inf), self.low + _TINY),
            min(math.nextafter(self.high, -math.inf), self.high - _TINY),
        )

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and the largest member."""
        return (
            self.low if self.closed_low else self.interior[0],
            self.high if self.closed_high else self.interior[1],
        )

    def edge_distance(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=float)
        return cast(Floats, np.minimum(x - self.low, self.high - x))

    def difference(self, estimate: ArrayLike, truth: ArrayLike) -> Floats:
        error = np.asarray(estimate, dtype=float) - np.asarray(truth, dtype=float)
        return _wrapped(error) if self.circular else error

    # Searches step in a free coordinate u: the logarithm of the distance to one edge, the logit
    # between two, or x itself. `unit` is dx/du and `bend` is (d2x/du2) / (dx/du).

    def unit(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=float)
        if self.high == math.inf:
            return np.ones_like(x) if self.low == -math.inf else x - self.low
        if self.low == -math.inf:
            return cast(Floats, self.high - x)
        return cast(Floats, (x - self.low) * ((self.high - x) / (self.high - self.low)))

    def bend(self, x: Floats) -> Floats | float:
        if self.high == math.inf or self.low == -math.inf:
            return float(self.high == math.inf) - float(self.low == -math.inf)
        return (self.high + self.low - 2 * x) / (self.high - self.low)

    def move(self, x: ArrayLike, step: ArrayLike) -> Floats:
        """`x` after a step in the free coordinate. It never reaches an edge."""
        x, step = np.asarray(x, dtype=float), np.asarray(step, dtype=float)
        if not self.bounded:
            return _wrapped(x + step) if self.circular else x + step
        # Written as increments, which keep the digits of an x that is far from its edge.
        if self.high == math.inf:
            moved = x * np.exp(step) if self.low == 0 else x + (x - self.low) * np.expm1(step)
        elif self.low == -math.inf:
            moved = x * np.exp(-step) if self.high == 0 else x - (self.high - x) * np.expm1(-step)
        else:
            below, above = x - self.low, self.high - x
            grown = below * np.exp(step)
            moved = x + below * np.expm1(step) * (above / (above + grown))
            if self.low == 0:  # An increment would cancel on a long way down.
                moved = np.where(step < -1, self.high * (grown / (above + grown)), moved)
        return cast(Floats, np.minimum(np.maximum(moved, self.interior[0]), self.interior[1]))

    @property
    def centre(self) -> float:
        """An ordinary member: as a rule, the point where the free coordinate is 0."""
        if self.typical is not None:
            return self.typical
        if self.values is not None:
            return self.values[len(self.values) // 2]
        if self.high == math.inf:
            return 0.0 if self.low == -math.inf else self.low + max(1.0, 1e-6 * abs(self.low))
        if self.low == -math.inf:
            return self.high - max(1.0, 1e-6 * abs(self.high))
        return self.low / 2 + self.high / 2

    def __str__(self) -> str:
        if self.values is not None:
            return "{" + ", ".join(map(_short, self.values)) + "}"
        if self.circular:
            return "the circle, in radians"
        if self.integer:
            last = "" if self.high == math.inf else f", {_short(self.high)}"
            first = "" if self.low == -math.inf else f"{_short(self.low)}, "
            return f"the integers {first}...{last}"
        left, right = "[" if self.closed_low else "(", "]" if self.closed_high else ")"
        return f"{left}{_short(self.low)}, {_short(self.high)}{right}"

    def __repr__(self) -> str:
        """Source that rebuilds the domain."""
        for name, domain in _NAMED.items():
            if self == domain:
                return f"mlesim.{name}"
        if self.values is not None:
            return f"mlesim.choice({', '.join(map(_short, self.values))})"
        ends = [_short(e) if math.isfinite(e) else f'float("{e}")' for e in (self.low, self.high)]
        return f"mlesim.interval({', '.join(ends)})"


def _short(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _wrapped(angle: Floats) -> Floats:
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def interval(low: float, high: float) -> Domain:
    """The closed interval from `low` to `high`. An end may be infinite."""
    if not (isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high)):
        raise InputError(f"An interval needs two numbers with low < high, not {low!r}, {high!r}.")
    return Domain(float(low), float(high), math.isfinite(low), math.isfinite(high))


def choice(*values: float) -> Domain:
    """A finite set of numbers."""
    if not values or not all(isinstance(v, Real) and math.isfinite(v) for v in values):
        raise InputError(f"choice needs finite numbers, as in choice(1, 2, 3), not {values!r}.")
    members = tuple(sorted({float(value) for value in values}))
    return Domain(members[0], members[-1], True, True, values=members)


def example_values(domain: Domain) -> Floats:
    """Five ordinary members of a domain, to try a function on."""
    if domain.values is not None:
        return np.resize(domain.values, 5)
    if domain.integer:
        return cast(
            Floats,
            np.minimum(
                max(domain.low, min(0, domain.high - 7)) + np.array([1, 0, 2, 7, 3.0]), domain.high
            ),
        )
    return domain.move(domain.centre, np.array([0.3, -0.8, 1.1, -0.2, 0.65]))


def require_domain(name: str, domain: object) -> Domain:
    if not isinstance(domain, Domain):
        raise InputError(
            f"{name} needs a domain such as mlesim.positive or mlesim.interval(0, 1), "
            f"not {domain!r}."
        )
    return domain


real = Domain()
positive = Domain(low=0.0)
unit = interval(0, 1)
counts = Domain(low=0.0, closed_low=True, integer=True)
circle = Domain(circular=True)
_NAMED = {"real": real, "positive": positive, "unit": unit, "counts": counts, "circle": circle}

nonnegative = interval(0, math.inf)
positive_counts = Domain(low=1.0, closed_low=True, integer=True)
