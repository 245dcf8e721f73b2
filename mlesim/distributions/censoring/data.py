"""Censored observations as columns: `time, event`, or `left, right`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain
from mlesim.distributions.reading import (
    Column,
    column_names,
    folded_name,
    is_table,
    numeric_column,
    place,
    titled_column,
)
from mlesim.distributions.rows import ResponseFormat
from mlesim.distributions.samples import BOUNDS
from mlesim.errors import InputError

TIMES = ("time", "event")
_EXTENDED = Domain(closed_low=True, closed_high=True)


class CensoredFormat(ResponseFormat):
    def find(self, data: Any, unused: list[Any]) -> tuple[list[str], list[Column]]:
        names = set(map(folded_name, column_names(data))) if is_table(data) else set()
        found = [layout for layout in (TIMES, BOUNDS) if names >= set(layout)]
        if len(found) == 1:
            return list(found[0]), [titled_column(data, name) for name in found[0]]
        if found:
            raise InputError("The data have both time, event and left, right; pass only one pair.")
        has = f"the columns {column_names(data)}" if is_table(data) else "no named columns"
        raise InputError(
            "Censored data need the columns time and event (1 if observed, 0 if censored), or "
            f"left and right (an empty end is open), but these have {has}. Rename them, as in "
            'frame.rename(columns={"hours": "time", "failed": "event"}).'
        )

    def complete(self, labels: list[str], written: str) -> list[str]:
        """`time ~` implies event, and `left ~` implies right."""
        if len(labels) not in (1, 2):
            raise InputError(
                'The left side of the formula must be "time", "time + event" or "left + right", '
                f"not {written!r}."
            )
        return [*labels, "right" if labels[0].casefold() == "left" else "event"][:2]

    def labels_in(self, table: Any, labels: list[str]) -> list[str]:
        """Data simulated under a detection limit or visits have bounds, whatever the formula."""
        names = set(map(folded_name, column_names(table)))
        return list(BOUNDS) if names >= {*BOUNDS} and labels[0].casefold() not in names else labels

    def layout(self, labels: Sequence[str]) -> tuple[str, ...]:
        return BOUNDS if tuple(label.casefold() for label in labels) == BOUNDS else TIMES

    def read(self, labels: Sequence[str], columns: Sequence[Column]) -> dict[str, Floats]:
        layout = self.layout(labels)
        values = (_times if layout == TIMES else _bounds)(columns[0], columns[1], self.support)
        return {name: column[None] for name, column in zip(layout, values, strict=True)}


def _times(time: Column, event: Column, support: Domain) -> tuple[Floats, Floats]:
    times, events = numeric_column(*time), numeric_column(*event)
    _require_equal_lengths(times, events)
    _refuse(
        (events != 0) & (events != 1),
        event,
        events,
        "an event must be 1 (observed) or 0 (censored). If yours are 2 and 1, as in R, subtract 1",
    )
    # A unit withdrawn at time 0 carries no information, but is valid.
    withdrawn = (events == 0) & (support.edge_distance(times) >= 0) & (times < support.high)
    _refuse(~(support.contains(times) | withdrawn), time, times, _outside(support))
    return times, events


def _bounds(left: Column, right: Column, support: Domain) -> tuple[Floats, Floats]:
    low, high = (
        numeric_column(_blanks(v), label, _EXTENDED, allow_missing=True)
        for v, label in (left, right)
    )
    _require_equal_lengths(low, high)
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    _refuse(
        np.isinf(low) & np.isinf(high), left, None, "so is right. Remove the row, or fill it in"
    )
    _refuse(low > high, left, low, "right is smaller. Swap them, or correct the row")
    impossible = (low >= support.high) | (high < support.extremes[0])
    _refuse(
        np.where(low == high, ~support.contains(low), impossible), right, high, _outside(support)
    )
    _refuse((low > -np.inf) & (low < support.low - support.integer), left, low, _outside(support))
    return low, high


def _blanks(values: Any) -> Any:
    """The column with cells of blank text made missing."""
    if getattr(getattr(values, "dtype", None), "kind", "O") in "biuf":
        return values
    import pandas as pd

    return pd.Series(values, dtype=object).replace(r"^\s*$", None, regex=True)


def _outside(support: Domain) -> str:
    return f"that is outside {support}. Correct the data, or choose a model that allows them"


def _refuse(bad: Any, column: Column, values: Floats | None, why: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        holds = "is empty" if values is None else f"holds {values[row]:.15g}"
        joint = "and" if values is None else "but"
        raise InputError(f"{column[1]} {holds} {place(column[0], row)}, {joint} {why}.")


def _require_equal_lengths(first: Floats, second: Floats) -> None:
    if len(first) != len(second):
        raise InputError(f"The two columns have {len(first)} and {len(second)} values.")
