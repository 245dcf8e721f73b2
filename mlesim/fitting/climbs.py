"""The outcome of a batch of searches."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.fitting.status import Status

Statuses = np.typing.NDArray[np.int8]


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


@dataclass
class Climbs(Batch):
    """Searches under way, in which NOT_CONVERGED means "not settled yet"."""

    theta: Floats
    value: Floats
    status: Statuses
    #: -1 or 1 for a parameter that is running off to its low or high edge.
    edge: Floats
    #: With respect to theta / units, at a smooth maximum; NaN anywhere else.
    information: Floats
    #: Newton's last estimate of twice the gain still to be had.
    decrement: Floats
    #: Whether the likelihood was concave at every point tried.
    concave: Bools

    @classmethod
    def beginning(cls, theta: Floats) -> Self:
        size, count = theta.shape
        return cls(
            theta.copy(),
            np.full(count, -np.inf),
            np.full(count, Status.NOT_CONVERGED, dtype=np.int8),
            np.zeros((size, count)),
            np.full((size, size, count), np.nan),
            np.full(count, np.inf),
            np.zeros(count, dtype=bool),
        )

    @property
    def unsettled(self) -> Bools:
        open_: Bools = (self.status == Status.NOT_CONVERGED) & np.isfinite(self.value)
        return open_


@dataclass
class Peaks(Batch):
    """Finished searches."""

    theta: Floats
    value: Floats
    status: Statuses
    units: Floats
    #: Of theta / units, so that it neither overflows nor underflows. NaN where there is none.
    covariance: Floats
    concave: Bools

    @property
    def found(self) -> Bools:
        return self.status <= Status.BOUNDARY

    def best_of_each(self, group: Ints) -> Self:
        """The best search in each group, in the groups' order.

        Any maximum beats any failure, so an unbounded spike never hides an interior maximum.
        Among maxima that tie to rounding the earliest wins, and an interior one beats an edge.
        """
        height = np.where(self.found, self.value - 1e-7 * (self.status == Status.BOUNDARY), -np.inf)
        highest = np.full(group.max() + 1, -np.inf)
        np.maximum.at(highest, group, height)
        top = height >= highest[group] - 1e-8 - 1e-13 * np.abs(highest[group])
        order = np.lexsort((np.where(self.found, 0, self.status), ~top, group))
        return self.take(order[np.unique(group[order], return_index=True)[1]])
