"""A batch of data sets of one size."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.entries import Index, array_name, entries_of, joined

#: A frequency table of up to this many observations can be written out in about a millisecond.
_MOST_EXPANDED = 1 << 17
#: The first two columns, if values are known only to lie in intervals. An open end is infinite.
BOUNDS = ("left", "right")


class Samples(ABC):
    #: How many observations each of the n rows stands for, if not one. None of them is 0.
    weights: Floats | None = None

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of data sets."""

    @property
    @abstractmethod
    def n(self) -> int:
        """The rows in each."""

    @property
    def total(self) -> int:
        """The observations in each: n, or the sum of the weights."""
        return self.n if self.weights is None else int(self.weights.sum())

    def expanded(self) -> Self:
        """The data without weights, each row repeated as often as it counts.

        Huge counts are scaled down first, and the result then has a smaller total than the
        data. It keeps every row, and so the extremes.
        """
        return self

    @abstractmethod
    def take(self, rows: Ints | slice) -> Self: ...

    @abstractmethod
    def one(self, row: int) -> Any:
        """One data set as a user's estimator sees it: a copy, which it cannot spoil for others."""

    @abstractmethod
    def batch(self) -> Any:
        """A copy of them all, as a batched estimator sees them."""

    @abstractmethod
    def numbers(self, most: int) -> Floats:
        """About `most` observations of each data set, spread through it, to guess starts from."""

    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest observation of each data set."""
        numbers = self.numbers(self.n)
        return numbers.min(axis=1), numbers.max(axis=1)

    def as_columns(self) -> ColumnSamples | None:
        """The responses row by row, if they are numbers and equally many in every data set."""
        return None

    def with_columns(self, columns: dict[str, Floats]) -> Self:
        """The same data sets, with other values for the columns of `as_columns`."""
        raise NotImplementedError

    @abstractmethod
    def _followed_by(self, others: Sequence[Any]) -> Self: ...

    @staticmethod
    def join(parts: Sequence[Samples]) -> Samples:
        return parts[0] if len(parts) == 1 else parts[0]._followed_by(parts[1:])


@dataclass(frozen=True, eq=False)
class ColumnSamples(Samples):
    """Independent observations. The first column, the response, has the shape (count, n).

    Any other column has that shape too, or (1, n) if it is the same in every replicate. A
    response that is an array has a column for each entry: `x[0]`, `x[1]` and so on.
    """

    columns: dict[str, Floats]
    shared: frozenset[str] = frozenset()
    weights: Floats | None = field(default=None, kw_only=True)

    @property
    def values(self) -> Floats:
        return next(iter(self.columns.values()))

    @property
    def count(self) -> int:
        return int(self.values.shape[0])

    @property
    def n(self) -> int:
        return int(self.values.shape[1])

    @property
    def _entries(self) -> dict[str, Index]:
        """The response's columns, if it is an array."""
        first = next(iter(self.columns))
        return entries_of(array_name(first), self.columns) if "[" in first else {}

    @property
    def response_size(self) -> int:
        """The entries of a response that is an array; 0 for a number."""
        return len(self._entries)

    def _is_shared(self, name: str) -> bool:
        """In a batch of one every column has one row, so only `shared` can tell."""
        return name in self.shared or len(self.columns[name]) < self.count

    def take(self, rows: Ints | slice) -> Self:
        columns = {k: v if self._is_shared(k) else v[rows] for k, v in self.columns.items()}
        return replace(self, columns=columns, shared=frozenset(filter(self._is_shared, columns)))

    def one(self, row: int) -> Any:
        if len(self.columns) == len(entries := self._entries):
            return joined(entries, {k: v[row] for k, v in self.columns.items()}, last=True)
        if len(self.columns) == 1:
            return self.values[row].copy()
        import pandas as pd

        return pd.DataFrame({k: v[row if len(v) > 1 else 0] for k, v in self.columns.items()})

    def batch(self) -> Any:
        if len(self.columns) == len(entries := self._entries):
            return joined(entries, self.columns, last=True)
        if len(self.columns) == 1:
            return self.values.copy()
        return {k: np.broadcast_to(v, self.values.shape).copy() for k, v in self.columns.items()}

    def numbers(self, most: int) -> Floats:
        values = self.typical()
        if self.weights is None and self.n <= most:
            return values
        return values.take(spread_rows(self.n, min(most, self.total), self.weights), axis=1)

    def typical(self) -> Floats:
        """One finite number for each row: its value, the middle of its interval, or an entry."""
        if entries := self._entries:
            values = np.empty_like(self.values)
            for k, name in enumerate(entries):  # Each in turn.
                values[:, k :: len(entries)] = self.columns[name][:, k :: len(entries)]
            return values
        if tuple(self.columns)[:2] != BOUNDS:
            return self.values
        left, right = (self.columns[name] for name in BOUNDS)
        left, right = np.where(left > -np.inf, left, right), np.where(right < np.inf, right, left)
        return left / 2 + right / 2

    def extremes(self) -> tuple[Floats, Floats]:
        values = self.typical()
        return values.min(axis=1), values.max(axis=1)

    def expanded(self) -> Self:
        if self.weights is None:
            return self
        # With eight copies to the average row, rounding up adds at most an eighth to the total.
        share = min(1.0, max(_MOST_EXPANDED, 8 * self.n) / self.total)
        return self.at_rows(np.repeat(np.arange(self.n), np.ceil(self.weights * share).astype(int)))

    def at_rows(self, rows: Ints) -> Self:
        """These rows of each data set, as one observation each."""
        columns = {name: column.take(rows, axis=1) for name, column in self.columns.items()}
        return replace(self, columns=columns, weights=None)

    def as_columns(self) -> ColumnSamples:
        return self

    def with_columns(self, columns: dict[str, Floats]) -> Self:
        return replace(self, columns=columns)

    def thinned(self, most: int) -> Self:
        return self if self.n <= most else self.at_rows(spread_rows(self.n, most, self.weights))

    def _followed_by(self, others: Sequence[ColumnSamples]) -> Self:
        parts: list[ColumnSamples] = [self, *others]
        columns = {
            name: column
            if self._is_shared(name)
            else np.concatenate([part.columns[name] for part in parts])
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns)


@dataclass(frozen=True, eq=False)
class ObjectSamples(Samples):
    """Data sets of any type, as a JointModel draws them."""

    items: list[Any]
    size: int

    @property
    def count(self) -> int:
        return len(self.items)

    @property
    def n(self) -> int:
        return self.size

    def take(self, rows: Ints | slice) -> Self:
        chosen = self.items[rows] if isinstance(rows, slice) else [self.items[r] for r in rows]
        return replace(self, items=chosen)

    def one(self, row: int) -> Any:
        return copy.deepcopy(self.items[row])

    def batch(self) -> Any:
        return copy.deepcopy(self.items)

    def numbers(self, most: int) -> Floats:
        numbers = np.ones((self.count, most))
        for row, item in enumerate(self.items):
            try:
                flat = np.asarray(item, dtype=float).ravel()
            except (TypeError, ValueError):
                continue
            if flat.size:
                numbers[row] = flat[np.arange(most) * flat.size // most]
        return numbers

    def _followed_by(self, others: Sequence[ObjectSamples]) -> Self:
        return replace(self, items=self.items + [item for part in others for item in part.items])


def spread_rows(available: int, wanted: int, weights: Floats | None = None) -> Ints:
    """`wanted` row numbers: all the rows in order as often as fits, then a fair share of them.

    With `weights`, they are the rows that the table written out in full would give.
    """
    if weights is not None:
        ends = np.cumsum(weights)
        return np.searchsorted(ends, spread_rows(int(ends[-1]), wanted), side="right")
    tiles, rest = divmod(wanted, available)
    # One row from each of `rest` equal stretches covers sorted data evenly. Golden-ratio offsets
    # within the stretches fall in step with no periodic layout.
    stretch, extra = divmod(available, max(rest, 1))  # Apart, so that no product overflows.
    starts = np.arange(rest + 1) * stretch + np.arange(rest + 1) * extra // max(rest, 1)
    offsets = np.arange(1, rest + 1) * ((5**0.5 - 1) / 2) % 1 * np.diff(starts)
    whole = np.arange(tiles * available) % available
    return np.concatenate([whole, starts[:-1] + offsets.astype(np.int64)])
