"""Batches of data sets whose rows come in groups. Their n is the number of groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.regression.design import RegressionSamples
from mlesim.distributions.samples import ColumnSamples, Samples, spread_rows
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Groups:
    """Consecutive runs of rows. A first axis of length 1 serves all the samples.

    A sample with fewer rows than the longest is padded with copies of its last row.
    """

    #: (samples, groups)
    sizes: Ints

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes, axis=1) - self.sizes

    @cached_property
    def lengths(self) -> Ints:
        """The rows of each sample, without its padding."""
        return cast(Ints, self.sizes.sum(axis=1))

    @cached_property
    def is_real(self) -> Bools:
        """Which rows are not padding."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    @cached_property
    def of_row(self) -> Ints:
        count, n = self.sizes.shape
        padded = self.sizes.copy()
        padded[:, -1] += self.lengths.max() - self.lengths
        return np.repeat(np.tile(np.arange(n), count), padded.ravel()).reshape(count, -1)

    def take(self, rows: Ints | slice) -> Groups:
        return self if len(self.sizes) == 1 else Groups(self.sizes[rows])

    def chosen(self, groups: Ints) -> tuple[Groups, Ints]:
        """These groups of each sample, and the rows that make them up."""
        new = Groups(self.sizes[:, groups])
        return new, new.row_numbers + new.spread(self.starts[:, groups] - new.starts)

    @property
    def row_numbers(self) -> Ints:
        """Each row's place in its sample; for padding, that of the last row."""
        return np.minimum(np.arange(self.lengths.max()), self.lengths[:, None] - 1)

    def spread(self, values: Any) -> Any:
        """From a value for each group, on the last axis, to one for each row."""
        return along_rows(values, self.of_row)

    def sums(self, values: Floats) -> Floats:
        """From (samples, rows) to (samples, groups). In order, so that padding changes no bit."""
        values, n = np.where(self.is_real, values, 0), self.sizes.shape[1]
        places = self.of_row + n * np.arange(len(values))[:, None]
        return cast(Floats, np.bincount(places.ravel(), values.ravel()).reshape(-1, n))

    def by_length(self) -> Iterator[tuple[Ints | slice, int]]:
        """The samples that have equally many rows, and how many."""
        distinct = np.unique(self.lengths).tolist()
        for length in distinct:
            alike = np.flatnonzero(self.lengths == length)
            yield (slice(None) if len(distinct) == 1 else alike), length


def of_samples(array: Any, rows: Ints) -> Any:
    return array if len(array) == 1 else array[rows]


def along_rows(values: Any, index: Ints) -> Any:
    """The entries `index`, (samples, m), of the last axis of `values`, (samples, ..., rows)."""
    if len(index) == 1:
        return values.take(index[0], axis=-1)
    return np.take_along_axis(values, index.reshape(len(index), *[1] * (values.ndim - 2), -1), -1)


def at_rows(rows: RegressionSamples, index: Ints) -> RegressionSamples:
    """These rows of each data set, which may differ from one to the next."""
    if len(index) == 1:
        return rows.at_rows(index[0])
    columns = {name: along_rows(column, index) for name, column in rows.columns.items()}
    positions = along_rows(np.atleast_2d(rows.positions), index)
    return replace(rows, columns=columns, positions=positions)


@dataclass(frozen=True, eq=False)
class GroupedSamples(Samples):
    #: In the order of their groups.
    rows: RegressionSamples
    groups: Groups
    #: The column of the groups' labels.
    column: Any
    #: Whether groups of the design recur, so that their labels no longer tell them apart.
    renumbered: bool = False

    @property
    def count(self) -> int:
        return self.rows.count

    @property
    def n(self) -> int:
        return int(self.groups.sizes.shape[1])

    def take(self, rows: Ints | slice) -> Self:
        taken, groups = self.rows.take(rows), self.groups.take(rows)
        if taken.count and (longest := groups.lengths.max()) < taken.n:
            taken = taken.at_rows(np.arange(longest))
        return replace(self, rows=taken, groups=groups)

    def one(self, row: int) -> pd.DataFrame:
        alone = self.take(np.array([row]))
        frame = alone.rows.one(0)
        if self.renumbered:
            frame[self.column] = alone.groups.of_row[0]
        return frame

    def batch(self) -> dict[Any, Any]:
        if not self.groups.is_real.all():
            raise InputError(
                "These data sets differ in their numbers of rows, so they cannot be stacked for a "
                "batched estimator. Give it one data set at a time."
            )
        columns = self.rows.batch()
        if self.renumbered:
            columns[self.column] = self.groups.of_row + np.zeros((self.count, 1), dtype=np.int64)
        return columns

    def numbers(self, most: int) -> Floats:
        """The first response of each of some groups."""
        groups = spread_rows(self.n, min(most, self.n))
        return cast(Floats, along_rows(self.rows.typical(), self.groups.starts[:, groups]))

    def extremes(self) -> tuple[Floats, Floats]:
        return self.rows.extremes()

    def as_columns(self) -> ColumnSamples | None:
        return self.rows if self.groups.is_real.all() else None

    def with_columns(self, columns: dict[str, Floats]) -> Self:
        return replace(self, rows=replace(self.rows, columns=columns))

    def thinned(self, most: int) -> Self:
        if self.n <= most:
            return self
        groups, index = self.groups.chosen(spread_rows(self.n, most))
        return replace(self, rows=at_rows(self.rows, index), groups=groups)

    def _followed_by(self, others: Sequence[GroupedSamples]) -> Self:
        parts: list[GroupedSamples] = [self, *others]
        longest = np.arange(max(part.rows.n for part in parts))
        padded = [part.rows.at_rows(np.minimum(longest, part.rows.n - 1)) for part in parts]
        rows = cast(RegressionSamples, Samples.join(padded))
        sizes = np.vstack([np.broadcast_to(p.groups.sizes, (p.count, p.n)) for p in parts])
        return replace(self, rows=rows, groups=Groups(sizes[:1] if rows.shares_rows else sizes))
