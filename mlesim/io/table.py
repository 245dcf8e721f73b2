"""A table read from a file, whose columns become numbers or labels on request."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlesim.arrays import Bools, Floats
from mlesim.errors import InputError, suggest
from mlesim.io import cells
from mlesim.io.cells import folded
from mlesim.io.grid import HEAD_ROWS, TEXT, Grid, read_grid
from mlesim.io.layout import Layout, find_layout


def read_table(
    path: str | Path,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    numeric_names: Collection[str] = (),
) -> Table:
    """The table in a text file, a workbook or a Parquet file.

    `decimal`, "." or ",", settles numbers such as 1,234 where the file itself does not. A row with
    one of `numeric_names` above a column of numbers is the header, whatever stands around it.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    with about(path):
        grid = _upright(read_grid(Path(path), sheet, decimal, encoding))
        return Table(str(path), grid, find_layout(grid, numeric_names), decimal)


@contextmanager
def about(source: str | Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{source}: "):
            raise
        raise InputError(f"{source}: {error}") from error


def listed_rows(rows: pd.Index[int]) -> str:
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{more}"


@dataclass(frozen=True)
class Table:
    """Columns go by position, which `find` looks up. Series are indexed by the file's rows."""

    source: str
    grid: Grid
    layout: Layout
    decimal: str | None
    _parsed: dict[tuple[int, bool], Floats] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def names(self) -> dict[int, str]:
        return {j: name or f"column {j + 1}" for j, name in self.layout.headings.items()}

    @property
    def rows(self) -> pd.Index[int]:
        return self.layout.rows

    @property
    def empty_rows(self) -> pd.Index[int]:
        """Those between the first row of data and the last."""
        return pd.Index(np.arange(self.rows[0], self.rows[-1] + 1)).difference(self.rows)

    @property
    def notes(self) -> list[str]:
        """What the user should know was left out: titles, footers and empty rows."""
        empty, names = self.empty_rows, list(self.names.values())
        column = f" in column {names[0]!r}" if len(names) == 1 else ""
        note = (
            f"Left out as empty{column}: {listed_rows(empty)}. If a value is missing, fill it in."
        )
        return self.layout.notes + [note] * bool(len(empty))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.source}: {message}")

    def named(self, name: str) -> list[int]:
        exact = [j for j, own in self.names.items() if own == name]
        return exact or [j for j, own in self.names.items() if folded(own) == folded(name)]

    def find(self, name: str) -> int:
        """The column with this name, or else with this number, counted from 1."""
        found = self.named(name)
        if len(found) > 1:
            numbers = " and ".join(str(j + 1) for j in found)
            raise self.error(f"Columns {numbers} are both named {name!r}. Give the number instead.")
        if found:
            return found[0]
        if name.isdecimal() and int(name) - 1 in self.names:
            return int(name) - 1
        hint = suggest(name, self.names.values())
        raise self.error(f"There is no column {name!r}, only {self.listed(self.names)}.{hint}")

    def listed(self, columns: Iterable[int]) -> str:
        names = [repr(self.names[j]) for j in columns]
        return ", ".join(names[:30]) + f" and {len(names) - 30:,} more" * (len(names) > 30)

    def with_empty_rows(self) -> Table:
        """Also the rows of empty cells, which are failures in a table of nothing but results."""
        text, widths = self.grid.text, self.grid.widths
        written = text.index <= self.rows[-1] if widths is None else widths > 1
        written &= widths is not None or self.grid.stored is not None
        empty = text.index[written & (text.index >= self.layout.top) & (text == "").all(axis=1)]
        return replace(self, layout=replace(self.layout, rows=self.rows.union(empty)))

    def text(self, column: int) -> pd.Series[str]:
        return self.grid.text[column].loc[self.rows]

    def missing(self, column: int) -> Bools:
        return self.text(column).str.lower().isin(cells.MISSING).to_numpy(dtype=bool)

    def keep(self, kept: Bools) -> Table:
        return replace(self, layout=replace(self.layout, rows=self.rows[kept]))

    def where(self, name: str, value: str) -> Table:
        """The rows whose cell in that column is `value`, as text or as a number."""
        column = self.find(name)
        kept = self.equals(column, value)
        # Merged cells and pivot tables name a group only in its first row.
        blank = (self.text(column) == "").to_numpy(dtype=bool)
        self.refuse(column, blank & bool(value), "so its group is unknown. Fill it in")
        return self.keep(kept)

    def equals(self, column: int, value: str) -> Bools:
        """The rows that hold `value`, of which there must be one."""
        text = self.text(column)
        distinct = list(text.unique())
        same = text.isin([cell for cell in distinct if folded(cell) == folded(value)]).to_numpy()
        number = cells.parse_numbers(pd.Series([value.strip()], dtype=TEXT), ".")[0]
        found: Bools = same if np.isnan(number) else same | (self.parsed(column) == number)
        if not found.any():
            examples = ", ".join(map(repr, distinct[:6])) + ", ..." * (len(distinct) > 6)
            raise self.error(
                f"No row has {value!r} in column {self.names[column]!r}, which holds {examples}."
            )
        return found

    def unsigned(self, column: int) -> Table:
        """With 0.5 for "<0.5" in that column."""
        text = self.grid.text.copy(deep=False)
        own = text[column]
        if not (bounds := cells.matches(own, cells.BOUND)).any():
            return self
        text[column] = own.where(~bounds, own.str.replace(f"^(?:{cells.SIGN}) *", "", regex=True))
        return replace(self, grid=replace(self.grid, text=text))

    def numbers(self, column: int, *, gaps: bool = False) -> pd.Series[float]:
        """The column as finite numbers. With `gaps`, missing values and infinities pass."""
        values = self.parsed(column)
        if not np.isfinite(values).all():
            missing = self.missing(column)
            wrong, mend = np.isnan(values) & ~missing, "Correct it"
            if wrong[0] and self.grid.names is None:
                mend += (
                    ". If it is the column's name, ask for the column by it, as with --column; "
                    "if it is a unit, put it in brackets"
                )
            self.refuse(column, wrong, f"which is not a number. {mend}")
            if not gaps:
                mend = "Fill it in, or leave such rows out with --skip-missing"
                self.refuse(column, missing, f"so the value is missing. {mend}")
                self.refuse(column, np.isinf(values), "which is not finite. Correct it")
        return pd.Series(values, index=self.rows, name=self.names[column])

    def labels(self, column: int) -> pd.Series[Any]:
        """The column as the names of groups: numbers if they all are, and otherwise text."""
        text = self.text(column).rename(self.names[column])
        self.refuse(
            column, (text == "").to_numpy(dtype=bool), "so its group is unknown. Fill it in"
        )
        distinct = text.unique()
        if not all(cells.NUMBER.fullmatch(cell) for cell in distinct):
            composed = {cell: unicodedata.normalize("NFC", cell) for cell in distinct}
            return text.map(composed).astype(str)
        values = self.numbers(column)
        whole = bool((values == values.round()).all() and values.abs().max() < 2**53)
        return values.astype(int) if whole else values

    def refuse(self, column: int, wrong: Bools, why: str) -> None:
        """Raise an error that names the first cell marked as wrong, if there is one."""
        if wrong.any():
            first = int(wrong.argmax())
            cell = self.text(column).iloc[first]
            holds = f"holds {cell[:60]!r}" if cell.strip('"') else "is empty"
            others = f" There are {wrong.sum():,} such rows." if wrong.sum() > 1 else ""
            raise self.error(
                f"Row {self.rows[first]}, column {self.names[column]!r} {holds}, {why}.{others}"
            )

    def parsed(self, column: int, *, guess: bool = False) -> Floats:
        """The column as numbers, with NaN for any cell that is none. `guess` takes 1,234 anyhow."""
        if (column, guess) not in self._parsed:
            self._parsed[column, guess] = self._parse(column, guess=guess)
        return self._parsed[column, guess]

    def _parse(self, column: int, *, guess: bool) -> Floats:
        text = self.text(column)
        values = np.full(len(text), np.nan)
        if self.grid.stored is not None:
            values = self.grid.stored[column].loc[self.rows].to_numpy(copy=True)
        typed = np.isnan(values)
        text = text[typed]
        if not cells.matches(text, "[ -~]*").all():
            text = text.map(cells.in_ascii).astype(TEXT)
        values[typed] = cells.parse_numbers(text, "." if guess else self._mark(column, text))
        if np.isnan(values).any():
            words = self.text(column).str.lower()
            infinite = cells.matches(words, cells.INFINITE)
            values[infinite] = np.where(words[infinite].str.startswith("-"), -np.inf, np.inf)
            if np.isnan(values).all() and words.isin([*cells.TRUTH, *cells.MISSING]).all():
                values = words.map(cells.TRUTH).to_numpy(dtype=float, na_value=np.nan)
        return values

    def _mark(self, column: int, text: pd.Series[str]) -> str:
        """The decimal mark by which to read numbers such as 1,234."""
        unsettled = text[cells.matches(text, cells.TWO_READINGS)]
        if self.decimal or unsettled.empty:
            return self.decimal or "."
        marks = cells.marks_in(self._typed(column, len(self.grid.text)))
        if len(marks) == 1:
            return marks.pop()
        usual = "," if self.grid.separator == ";" else "."
        if not marks:
            marks = marks.union(*(cells.marks_in(self._typed(j)) for j in self.layout.numeric))
            # Another column may be written in another way, so it cannot overrule the separator.
            if marks == {usual}:
                return usual
            if len(marks) == 1 and unsettled.str.contains(min(marks), regex=False).all():
                return min(marks)
        # Nobody writes 850 beside 1.200 if the point is decimal, but they do if it groups.
        grouped = self.grid.separator != "," and cells.matches(text, "[0-9]{3}").any()
        if not marks and not grouped and unsettled.str.contains(usual, regex=False).all():
            return usual
        cell = unsettled.iloc[0]
        small, large = cell.replace(",", "."), cell.replace(",", "").replace(".", "")
        raise self.error(
            f"Row {unsettled.index[0]}, column {self.names[column]!r} holds {cell!r}, which may "
            f"mean {small} or {large}. Name the decimal mark: --decimal '.' or --decimal ','."
        )

    def _typed(self, column: int, most: int = HEAD_ROWS) -> pd.Series[str]:
        """The cells that a person typed as text, whichever rows have been selected since."""
        text = self.grid.text[column].iloc[:most]
        stored = self.grid.stored
        return text if stored is None else text[stored[column].iloc[:most].isna()]


def _upright(grid: Grid) -> Grid:
    """The grid, or if it is one line of three or more numbers, that line as a column."""
    top = grid.text.iloc[:3]
    if grid.names is not None or len(grid.text) > 3 or (top != "").any(axis=1).sum() != 1:
        return grid
    number = (top != "").any(axis=1).idxmax()
    line = top.loc[[number]].T.set_axis([0], axis=1).astype(TEXT)
    if sum(map(cells.is_value, line[0])) < 3:
        return grid
    stored = None if grid.stored is None else grid.stored.loc[[number]].T.set_axis([0], axis=1)
    index = pd.RangeIndex(1, len(line) + 1)
    upright = None if stored is None else stored.set_axis(index)
    return Grid(line.set_axis(index), upright, grid.separator)
