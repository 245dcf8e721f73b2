"""Which columns hold a model's observations: those that were named, or all that there are."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mlesim.io.cells import BOUND, LABEL, folded, matches
from mlesim.io.table import Table

#: The names under which censored data need no options.
_TIMES, _BOUNDS = ("time", "event"), ("left", "right")


@dataclass(frozen=True)
class Selection:
    """The columns and rows that the user asked for."""

    column: str | None = None
    #: A column, or COLUMN=VALUE, where VALUE marks an event.
    event: str | None = None
    left: str | None = None
    right: str | None = None
    count: str | None = None
    #: Whether "<0.5" and ">100" are censored values.
    censored: bool = False
    #: A column that holds the signs of such values.
    qualifier: str | None = None
    where: Sequence[tuple[str, str]] = ()
    skip_missing: bool = False
    #: Other columns that the model reads, such as an exposure.
    known: Sequence[str] = ()
    #: Those of them that are labels, even where they look like numbers.
    factors: Collection[str] = ()
    #: The columns in an observation that is a vector, and their names if the user gave them.
    size: int = 0
    entries: Sequence[str] = ()
    #: Whether the rows are a series, from which none can be left out.
    in_sequence: bool = False

    @property
    def is_explicit(self) -> bool:
        """Whether the user has said where the observations are."""
        return bool(self.column or self.left or self.right or self.entries)

    @property
    def numeric_names(self) -> list[str]:
        """The names to look for above the numbers."""
        given = [self.column, self.left, self.right, self.count, *self.entries, *self.known]
        return [name for name in given if name] or [*_TIMES, *_BOUNDS]


@dataclass(frozen=True)
class Columns:
    """The position of each column that is read."""

    #: The observations, the entries of vectors, or the two ends of intervals.
    values: list[int]
    are_intervals: bool
    event: int | None
    #: The value that marks an event, if the user gave one.
    mark: str | None
    count: int | None
    qualifier: int | None
    known: dict[str, int]

    @property
    def read(self) -> list[int]:
        others = (self.event, self.qualifier, self.count, *self.known.values())
        return [*self.values, *(j for j in others if j is not None)]


def choose_columns(table: Table, selection: Selection, command: str) -> Columns:
    """`command` is what the user typed, for a refusal to build on."""
    signs = selection.censored or selection.qualifier
    ends = bool(selection.left or selection.right)
    if ends and (selection.column or selection.event):
        raise table.error("Give either --left and --right, or --column and --event, but not both.")
    if signs and (ends or selection.event):
        raise table.error("--censored and --qualifier go with neither --event nor --left, --right.")
    if selection.size and (signs or ends or selection.event):
        raise table.error("An observation with several columns cannot be censored.")
    is_plain = selection.is_explicit or signs or selection.size
    implied = () if is_plain else _implied_pair(table, selection)
    event, mark = _event_column(table, selection.event or ("event" if implied == _TIMES else None))
    count, qualifier = (
        table.find(name) if name else None for name in (selection.count, selection.qualifier)
    )
    known = {name: table.find(name) for name in selection.known}
    filters = [table.find(name) for name, _ in selection.where]
    taken = {event, count, qualifier, *known.values(), *filters}
    if selection.size:
        values = _entries(table, selection, taken)
    elif ends or implied == _BOUNDS:
        values = [table.find(selection.left or "left"), table.find(selection.right or "right")]
    elif selection.column or implied:
        values = [table.find(selection.column or "time")]
    else:
        free = needed_columns(table, taken) or [j for j in table.names if j not in taken]
        if not free:
            raise table.error("No column is left for the observations. Name one with --column.")
        # Of several, this one is only proposed: the rest would go unused, which is refused below.
        values = [min(free, key=lambda j: _unlike_observations(table, j))] if free[1:] else free
    columns = Columns(values, ends or implied == _BOUNDS, event, mark, count, qualifier, known)
    if len(set(columns.read)) < len(columns.read) - len(known):
        raise table.error("One column is named for two purposes. Give each option its own.")
    unused = [] if selection.is_explicit else needed_columns(table, {*taken, *values})
    if unused:
        proposal = shlex.join(_proposed_options(table, selection, columns, unused))
        raise table.error(f"{would_go_unused(table, unused)}\n\n    {command} {proposal}")
    return columns


def _entries(table: Table, selection: Selection, taken: Collection[int | None]) -> list[int]:
    found = list(map(table.find, selection.entries)) or needed_columns(table, taken)
    if len(found) != selection.size:
        raise table.error(
            f"An observation has {selection.size} columns, but there are {len(found)} to read: "
            f"{table.listed(found)}. Name them in order, with commas between, as in --column a,b."
        )
    return found


def would_go_unused(table: Table, unused: list[int]) -> str:
    return (
        f"It has the columns {table.listed(table.names)}, of which {table.listed(unused)} would go "
        "unused. Name the columns to read, perhaps as in:"
    )


def needed_columns(table: Table, taken: Collection[int | None]) -> list[int]:
    """The columns beside `taken` that may bear on the result."""
    return [j for j in table.names if j not in taken and not _only_names_rows(table, j)]


def _only_names_rows(table: Table, column: int) -> bool:
    """Whether it is empty, or an unnamed index, or a different label for each row."""
    text, headings = table.text(column), table.layout.headings
    if (text == "").all():
        return True
    # Without a header, or beside pandas' own name for frequencies, 0, 1, 2 may be the values.
    others = [name for j, name in headings.items() if j != column]
    unnamed = headings[column] in ("", "Unnamed: 0") and all(others) and others != ["count"]
    in_place = column == min(headings) or table.grid.names is not None  # Parquet has it last.
    if unnamed and in_place and others and matches(text, "[0-9]+").all():
        return text.is_unique
    return bool(matches(text, LABEL).all()) and table.labels(column).is_unique


def _implied_pair(table: Table, selection: Selection) -> tuple[str, ...]:
    if table.named("time") and (selection.event or table.named("event")):
        return _TIMES
    return _BOUNDS if all(map(table.named, _BOUNDS)) and not selection.event else ()


def _event_column(table: Table, option: str | None) -> tuple[int | None, str | None]:
    if option is None:
        return None, None
    if table.named(option) or "=" not in option:
        return table.find(option), None
    name, _, mark = option.partition("=")
    return table.find(name.strip()), mark.strip()


# What follows only shapes the command that a refusal proposes.


def _unlike_observations(table: Table, column: int) -> tuple[bool, ...]:
    values = table.unsigned(column).parsed(column, guess=True)
    numbers = values[np.isfinite(values)]
    return (
        2 * len(numbers) < len(values),
        not matches(table.text(column), BOUND).any(),
        len(np.unique(numbers)) <= 2 < len(values),
        bool((numbers % 1 == 0).all()),
        bool(np.array_equal(numbers, np.arange(len(values)) + 1)),
    )


def _proposed_options(
    table: Table, selection: Selection, columns: Columns, unused: list[int]
) -> list[str]:
    names, first = table.names, columns.values[0]
    flags = ["--column"] if len(columns.values) == 1 else ["--left", "--right"]
    options = dict(zip(flags, (names[j] for j in columns.values), strict=True))
    if columns.event is not None and not selection.event:
        options["--event"] = names[columns.event]
    has_signs = not selection.censored and matches(table.text(first), BOUND).any()
    is_plain = columns.event is None and len(flags) == 1 and not has_signs
    for j in unused:
        text, values = table.text(j), table.parsed(j, guess=True)
        if is_plain and matches(text, "[<>=]?").all():
            options.setdefault("--qualifier", names[j])
        elif is_plain and np.isin(values, (0, 1)).all():
            options.setdefault("--event", names[j])
        elif is_plain and len({folded(cell) for cell in text.unique()[:9]}) == 2 < len(text):
            options.setdefault("--event", f"{names[j]}=VALUE")
        elif columns.count is None and j == unused[-1] > first and matches(text, "[0-9]+").all():
            options["--count"] = names[j]
    return [word for pair in options.items() for word in pair] + ["--censored"] * bool(has_signs)
