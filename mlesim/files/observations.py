"""Pick a model's observations out of a table: values, event indicators or intervals."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlesim.arrays import Floats
from mlesim.files.table import Table, folded, listed_rows

_EVENT_WORDS = {"event", "failed", "failure", "fail", "f", "dead", "died", "death", "observed"}
_CENSORED_WORDS = {"censored", "c", "suspended", "suspension", "s", "alive", "survived", "running"}
_NAMES_THE_OPPOSITE = re.compile(r"(?<!un)cens|susp|alive|surviv|running")
_NAMES_A_ROW = re.compile(
    r"(?:.*[ _.])?(?:id|no\.?|nr\.?|#|i|index|row|obs\w*|unit|sample|run|case|item|specimen|subject"
    r"|rep\w*|trial|test|day|week|month|year)|column \d+|unnamed.*",
    re.IGNORECASE,
)
_NAMES_AN_EVENT = re.compile(r"event|status|fail|dead|died|death|cens|susp")


@dataclass(frozen=True)
class Selection:
    """The columns and rows that the user asked for. What is None is worked out from the table."""

    column: str | None = None
    #: A column, or COLUMN=VALUE, where VALUE marks an event.
    event: str | None = None
    left: str | None = None
    right: str | None = None
    where: Sequence[tuple[str, str]] = ()
    skip_missing: bool = False
    #: Other columns that the model reads, such as an exposure.
    known: Sequence[str] = ()


@dataclass(frozen=True)
class Observations:
    #: The response first, or `time, event`, or `left, right`; then the known columns.
    frame: pd.DataFrame
    censored: bool
    #: What was read and what was left out, for the user to see.
    notes: list[str]


def read_observations(table: Table, selection: Selection) -> Observations:
    table = table.headed_by(selection.column) if selection.column else table
    notes = table.notes
    filters = [table.find(name) for name, _ in selection.where]
    known = {name: table.find(name) for name in selection.known}
    event, mark = _event_column(table, selection)
    ends = _interval_columns(table, selection)
    others = [*known.values(), *([] if event is None else [event])]
    chosen = ends or [_response_column(table, selection, [*filters, *others])]
    if not ends:
        _refuse_total(table, chosen[0])
    for name, value in selection.where:
        table = table.where(name, value)
    if selection.skip_missing:
        table = _complete_rows(table, others if ends else [*chosen, *others], notes)

    if ends:
        left, right = (table.numbers(j, gaps=True) for j in ends)
        columns = {"left": left, "right": right}
    elif event is not None:
        columns = {"time": table.numbers(chosen[0]), "event": _events(table, event, mark)}
    else:
        columns = {table.names[chosen[0]]: table.numbers(chosen[0])}
        notes += _unused_events(table, [*chosen, *filters, *others])
    frame = pd.DataFrame(columns | {name: table.numbers(j) for name, j in known.items()})
    read = " and ".join(repr(table.names[j]) for j in [*chosen, *others])
    events = "" if event is None else f", {int(frame['event'].sum()):,} of them events"
    notes.insert(0, f"Read {len(frame):,} rows of {read} from {table.source}{events}.")
    return Observations(frame, bool(ends) or event is not None, notes)


def _complete_rows(table: Table, columns: list[int], notes: list[str]) -> Table:
    missing = np.zeros(len(table.rows), dtype=bool)
    for column in columns:
        missing |= table.missing(column)
    if missing.all():
        raise table.error("Every row has a missing value, so nothing is left to fit.")
    if missing.any():
        notes.append(f"Left out for a missing value: {listed_rows(table.rows[missing])}.")
    return table.keep(~missing)


def _event_column(table: Table, selection: Selection) -> tuple[int | None, str | None]:
    """The column of event indicators, and the value that marks an event if the user gave one."""
    if selection.event is None:
        unchosen = not (selection.column or selection.left or selection.right)
        implied = unchosen and table.named("time") and table.named("event")
        return (table.find("event") if implied else None), None
    if table.named(selection.event) or "=" not in selection.event:
        return table.find(selection.event), None
    name, _, mark = selection.event.partition("=")
    return table.find(name.strip()), mark.strip()


def _interval_columns(table: Table, selection: Selection) -> list[int]:
    asked = bool(selection.left or selection.right)
    if asked and (selection.column or selection.event):
        raise table.error("Give either --left and --right, or --column and --event, but not both.")
    implied = table.named("left") and table.named("right")
    if asked or (implied and not (selection.column or selection.event)):
        return [table.find(selection.left or "left"), table.find(selection.right or "right")]
    return []


def _response_column(table: Table, selection: Selection, taken: list[int]) -> int:
    if selection.column is not None:
        return table.find(selection.column)
    if table.named("time") and (selection.event or table.named("event")):
        return table.find("time")
    free = [j for j in table.names if j not in taken and (table.text(j) != "").any()]
    numeric = [j for j in free if j in table.layout.numeric]
    measured = [j for j in numeric if len(free) == 1 or not _counts_rows(table, j)]
    # Beside whole numbers, 0, 1, 2, ... may be the values of a frequency table.
    counters = [table.names[j] for j in numeric if j not in measured]
    if len(measured) == 1 and (
        all(map(_NAMES_A_ROW.fullmatch, counters))
        or not table.text(measured[0]).str.isdecimal().all()
    ):
        return measured[0]
    listed = ", ".join(repr(table.names[j]) for j in free or table.names)
    raise table.error(f"Which column holds the observations? Choose from {listed} with --column.")


def _counts_rows(table: Table, column: int) -> bool:
    """Whether the column runs 0, 1, 2, ... or 1, 2, 3, ..., as a row number does."""
    top = table.text(column).iloc[:1000].tolist()
    return len(top) > 2 and any(
        top == [str(i + first) for i in range(len(top))] for first in (0, 1)
    )


def _events(table: Table, column: int, mark: str | None) -> pd.Series[float]:
    name = table.names[column]
    table.refuse(column, table.missing(column), "so the outcome is missing. Fill it in")
    if mark is not None:
        events = table.equals(column, mark)
        if not events.any():
            examples = table.examples(column)
            raise table.error(f"No row has {mark!r} in column {name!r}, which holds {examples}.")
        return pd.Series(events, index=table.rows, dtype=float)
    values = table.parsed(column)
    if np.isnan(values).any():
        words = table.text(column).str.lower()
        if words.isin(_EVENT_WORDS | _CENSORED_WORDS).all():
            return words.isin(_EVENT_WORDS).astype(float)
    mend = f"Name the value that marks an event, as in --event '{name}=VALUE'"
    table.refuse(column, ~np.isin(values, (0, 1)), f"which is neither 0 nor 1. {mend}")
    if _NAMES_THE_OPPOSITE.search(folded(name)):
        raise table.error(f"In column {name!r}, 1 may mean an event or a censored time. {mend}.")
    return pd.Series(values, index=table.rows)


def _unused_events(table: Table, used: list[int]) -> list[str]:
    return [
        f"All values count as exact. If column {name!r} marks censoring, add --event {name!r}."
        for j, name in table.names.items()
        if j not in used and _NAMES_AN_EVENT.search(folded(name)) and table.text(j).nunique() == 2
    ]


def _refuse_total(table: Table, column: int) -> None:
    """Refuse a last value that is the sum or the mean of those above it, as a formula leaves."""
    if len(table.rows) < 5 or (table.grid.separator and table.text(column).iloc[-1] == ""):
        return
    values = table.parsed(column)
    last, rest = values[-1], values[:-1][np.isfinite(values[:-1])]
    with np.errstate(all="ignore"):
        total, mean = rest.sum(), rest.sum() / len(rest)
    set_apart = table.rows[-1] - table.rows[-2] > 1
    # Small counts add up by chance, and a short mean is often one of the values.
    telling_sum = np.count_nonzero(rest) > 3 and (set_apart or _digits(rest) >= 2)
    telling_mean = last not in rest and (set_apart or _digits(values[-1:]) > _digits(rest) + 1)
    for what, value, telling in (("sum", total, telling_sum), ("mean", mean, telling_mean)):
        if telling and last != 0 and np.isclose(last, value, rtol=1e-9, atol=0):
            table.refuse(
                column,
                np.arange(len(values)) == len(values) - 1,
                f"which is the {what} of the rows above it. Delete that row, or if it is an "
                "observation, move it up",
            )


def _digits(values: Floats) -> int:
    """The most significant digits that any of the first values has."""
    written = (np.format_float_positional(abs(value), trim="-") for value in values[:100])
    return max((len(text.replace(".", "").lstrip("0")) for text in written), default=0)
