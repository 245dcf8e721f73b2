"""Read a model's observations from a table: values, event indicators or intervals, and counts."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlesim.io.cells import BOUND, SIGN, folded, matches
from mlesim.io.covariates import covariate, missing_in
from mlesim.io.selection import Columns, Selection, choose_columns, needed_columns
from mlesim.io.summaries import refuse_summaries
from mlesim.io.table import Table, listed_rows

#: Under such a name, 1 is as likely to mean that there was no event.
_NAMES_THE_OPPOSITE = re.compile(r"(?<!un)cens|susp|alive|surviv|running")


@dataclass(frozen=True)
class Observations:
    #: The response first, or `time, event`, or `left, right`; then the known columns.
    frame: pd.DataFrame
    censored: bool
    #: How many observations each row stands for, if not one.
    counts: pd.Series[float] | None
    #: What was read and what was left out, for the user to see.
    notes: list[str]


def read_observations(table: Table, selection: Selection, command: str = "...") -> Observations:
    """`command` is what the user typed, for a refusal to build on."""
    columns, notes = choose_columns(table, selection, command), table.notes
    filters = [table.find(name) for name, _ in selection.where]
    if selection.is_explicit and (unused := needed_columns(table, {*columns.read, *filters})):
        notes.append(f"Not used: {table.listed(unused)}.")
    if selection.in_sequence and (selection.skip_missing or len(table.empty_rows)):
        gaps = f" Fill in {listed_rows(table.empty_rows)}." * bool(len(table.empty_rows))
        raise table.error(f"Each value of a series follows the last, so none can be skipped.{gaps}")
    for name, value in selection.where:
        table = table.where(name, value)
    if selection.skip_missing:
        may_be_empty = {columns.qualifier, *(columns.values if columns.are_intervals else ())}
        needed = [j for j in columns.read if j not in may_be_empty]
        table = _complete_rows(table, needed, columns.known.values(), notes)
    counts = None if columns.count is None else _counts(table, columns.count)
    if counts is not None:
        table, counts = table.keep(counts.to_numpy() > 0), counts[counts > 0]

    for column in columns.values:
        refuse_summaries(table, column)
    response = _response(table, columns, signed=selection.censored)
    known = {
        name: covariate(table, j, is_factor=name in selection.factors)
        for name, j in columns.known.items()
    }
    frame, censored = pd.DataFrame(response | known), len(response) == 2 and not selection.size
    weights = pd.Series(1.0, table.rows) if counts is None else counts
    read = f"Read {len(frame):,} rows of {table.listed(columns.read)} from {table.source}"
    if counts is not None:
        read += f", which count {counts.sum():,.0f} observations"
    if columns.event is not None:
        read += f", {weights @ response['event']:,.0f} of them events"
    elif censored:
        read += f", {weights @ (response['left'] != response['right']):,.0f} of them censored"
    return Observations(frame, censored, counts, [f"{read}.", *notes])


def _response(table: Table, columns: Columns, *, signed: bool) -> dict[str, pd.Series[float]]:
    if columns.are_intervals:
        left, right = (table.numbers(j, gaps=True) for j in columns.values)
        return {"left": left, "right": right}
    if len(columns.values) > 1:
        return {table.names[j]: table.numbers(j) for j in columns.values}
    column = columns.values[0]
    if signed or columns.qualifier is not None:
        return _bounds(table, column, columns.qualifier)
    mend = "which is only a bound. Pass --censored to read it as a censored value"
    table.refuse(column, matches(table.text(column), BOUND), mend)
    values = table.numbers(column)
    if columns.event is None:
        return {table.names[column]: values}
    return {"time": values, "event": _events(table, columns.event, columns.mark)}


def _complete_rows(
    table: Table, columns: list[int], covariates: Collection[int], notes: list[str]
) -> Table:
    missing = np.zeros(len(table.rows), dtype=bool)
    for column in columns:
        missing |= missing_in(table, column) if column in covariates else table.missing(column)
    if missing.all():
        raise table.error("Every row has a missing value, so nothing is left to fit.")
    if missing.any():
        notes.append(f"Left out for a missing value: {listed_rows(table.rows[missing])}.")
    return table.keep(~missing)


def _counts(table: Table, column: int) -> pd.Series[float]:
    counts = table.numbers(column)
    wrong = ((counts < 0) | (counts % 1 != 0)).to_numpy()
    table.refuse(column, wrong, "but a count is a whole number of at least 0. Correct it")
    if not counts.any():
        raise table.error(f"Every count in column {table.names[column]!r} is 0.")
    return counts


def _bounds(table: Table, column: int, qualifier: int | None) -> dict[str, pd.Series[float]]:
    """The intervals (left, right] for values such as "<0.5", ">=100" and a plain 3."""
    signs = table.text(column).str.extract(f"^({SIGN})", expand=False).fillna("")
    if qualifier is not None:
        marks = table.text(qualifier).where(~table.missing(qualifier), "")
        table.refuse(qualifier, ~matches(marks, f"{SIGN}|=|"), "which is not <, > or =. Correct it")
        clash = ((signs != "") & (marks != "") & (signs != marks)).to_numpy(dtype=bool)
        table.refuse(column, clash, "but its qualifier has another sign. Correct one of them")
        signs = signs.where(signs != "", marks)
    values = table.unsigned(column).numbers(column)
    # For a count, "<3" leaves 3 out and ">=3" takes it in.
    ends = values.where(~matches(signs, "<|>=|\u2265"), np.nextafter(values, -np.inf))
    below, above = matches(signs, "<=?|\u2264"), matches(signs, ">=?|\u2265")
    return {"left": ends.where(~below), "right": ends.where(~above)}


def _events(table: Table, column: int, mark: str | None) -> pd.Series[float]:
    name = table.names[column]
    table.refuse(column, table.missing(column), "so the outcome is missing. Fill it in")
    if mark is not None:
        return pd.Series(table.equals(column, mark), index=table.rows, dtype=float)
    values = table.parsed(column)
    mend = f"Name the value that marks an event, as in --event '{name}=VALUE'"
    table.refuse(column, ~np.isin(values, (0, 1)), f"which is neither 0 nor 1. {mend}")
    if _NAMES_THE_OPPOSITE.search(folded(name)):
        raise table.error(f"In column {name!r}, 1 may mean an event or a censored time. {mend}.")
    return pd.Series(values, index=table.rows)
