"""The state of a batch of local searches, and their results."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.status import Status

Codes = np.typing.NDArray[np.int8]

#: Maxima tie if they differ by less than the error of a search, or than rounding in their sum.
_TIE, _RELATIVE_TIE = 1e-8, 1e-13
#: An edge must beat an interior maximum by more than a tie, since its value is extrapolated.
_EDGE_HANDICAP = 10 * _TIE


@dataclass
class Batch:
    """Arrays that all have the batch on their last axis."""

    def take(self, columns: Ints | Bools) -> Self:
        index = np.flatnonzero(columns) if columns.dtype == bool else columns
        return type(self)(*(array.take(index, axis=-1) for array in vars(self).values()))

    def put(self, columns: Ints | Bools, other: Self) -> None:
        for name, array in vars(self).items():
            array[..., columns] = getattr(other, name)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(p, name) for p in parts], axis=-1) for name in names))


class Stop(IntEnum):
    """Why a local search stopped."""

    #: At a maximum with a clear curvature in every smooth coordinate.
    CONVERGED = 0
    #: Nothing more was to be gained nearby, but some direction is level, or was not examined.
    LEVEL = 1
    #: Newton's method cannot go on, because of a kink or an end of the support.
    BLOCKED = 2
    #: The likelihood was still rising, or was never finite.
    UNFINISHED = 3
    #: On a singularity.
    UNBOUNDED = 4


@dataclass
class OptimizerState(Batch):
    theta: Floats
    value: Floats
    stop: Codes
    #: About how much was left to gain.
    shortfall: Floats
    #: Of theta / units, where the search has converged; NaN anywhere else.
    covariance: Floats
    #: The parameters in which the point lies on a kink or an end of the support.
    nonsmooth: Bools
    #: How far a direct search still spread in each parameter at its end; 0 if there was none.
    spread: Floats
    #: The way that a search was going when it rose onto level ground; 0 anywhere else.
    heading: Floats
    #: Whether the likelihood was concave at every point tried.
    concave: Bools

    @classmethod
    def beginning(cls, theta: Floats) -> Self:
        size, count = theta.shape
        return cls(
            theta.copy(),
            np.full(count, -np.inf),
            np.full(count, Stop.UNFINISHED, dtype=np.int8),
            np.full(count, np.inf),
            np.full((size, size, count), np.nan),
            np.zeros(theta.shape, dtype=bool),
            np.zeros(theta.shape),
            np.zeros(theta.shape),
            np.zeros(count, dtype=bool),
        )

    @property
    def at_rest(self) -> Bools:
        return self.stop <= Stop.LEVEL

    @property
    def undecided(self) -> Bools:
        """Which need more than a local search to say what their point is."""
        decided = (self.stop == Stop.CONVERGED) | (self.stop == Stop.UNBOUNDED)
        undecided: Bools = ~decided & np.isfinite(self.value)
        return undecided


class Kind(IntEnum):
    """What the likelihood does where a search has ended."""

    #: It has a local maximum at a theta of the model, perhaps on a closed edge.
    ATTAINED = 0
    #: It rises to a finite supremum that no theta reaches.
    LIMIT = 1
    #: It is unbounded elsewhere, and this local maximum rests on a few observations.
    SPURIOUS = 2
    UNBOUNDED = 3
    UNKNOWN = 4


@dataclass
class Peaks(Batch):
    """Classified ends of searches."""

    #: On an edge of its domain, which may be infinite, for a parameter that runs off.
    theta: Floats
    #: The last point visited, which is inside the domains.
    point: Floats
    value: Floats
    kind: Codes
    on_boundary: Bools
    #: Of `point`.
    units: Floats
    #: Of theta / units, so that it neither overflows nor underflows. NaN where there is none.
    covariance: Floats
    nonsmooth: Bools
    concave: Bools

    @classmethod
    def at(cls, climbs: OptimizerState, units: Floats) -> Self:
        """The ends of these searches, with the undecided ones unknown."""
        kind = np.full(len(climbs.stop), Kind.UNKNOWN, dtype=np.int8)
        kind[climbs.stop == Stop.CONVERGED] = Kind.ATTAINED
        kind[climbs.stop == Stop.UNBOUNDED] = Kind.UNBOUNDED
        return cls(
            climbs.theta.copy(),
            climbs.theta,
            climbs.value,
            kind,
            np.zeros(len(kind), dtype=bool),
            units,
            climbs.covariance,
            climbs.nonsmooth,
            climbs.concave,
        )

    @property
    def found(self) -> Bools:
        return self.kind <= Kind.SPURIOUS

    @property
    def status(self) -> Codes:
        failure = np.where(self.kind == Kind.UNBOUNDED, Status.NO_MLE, Status.NOT_CONVERGED)
        success = np.where(self.on_boundary, Status.BOUNDARY, Status.OK)
        return np.where(self.found, success, failure).astype(np.int8)

    def best_of_each(self, group: Ints, spurious_handicap: float = 0.0) -> Self:
        """The best search in each group, in the groups' order.

        Any maximum beats any failure, so an unbounded spike never hides an interior maximum.
        Among maxima that tie, the earliest wins.
        """
        handicap = _EDGE_HANDICAP * self.on_boundary
        handicap = handicap + spurious_handicap * (self.kind == Kind.SPURIOUS)
        score = np.where(self.found, self.value - handicap, -np.inf)
        highest = np.full(group.max() + 1, -np.inf)
        np.maximum.at(highest, group, score)
        top = score >= highest[group] - _TIE - _RELATIVE_TIE * np.abs(highest[group])
        order = np.lexsort((np.where(self.found, 0, self.kind), ~top, group))
        return self.take(order[np.unique(group[order], return_index=True)[1]])
