"""Find the table in a grid of cells: its header, its rows, and what stands above and below."""

import re
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from mlesim.errors import InputError
from mlesim.files.cells import MISSING, TRUTH, is_spoilt_value, is_value
from mlesim.files.grid import HEAD_ROWS, Grid

Rows = dict[int, list[str]]

_UNIT = re.compile(
    r"[(\[].*[)\]]|%|h|hrs?|hours|s|sec|seconds|ms|min|minutes|d|days|weeks|months|years|cycles"
    r"|[kcm\u00b5]?m|[km]?g|k?v|[kmg]?pa|k?n|\u00b0[cf]",
    re.IGNORECASE,
)
_SUMMARY = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum|summe|somme|gesamt|mean|average|avg|mittelwert|moyenne"
    r"|median|min|max|minimum|maximum|count|n|sd|st(?:an)?d(?:ard)?\.? ?dev\w*\.?|variance)"
    r"(?: ?[(\[].*[)\]])?:?"
    r"|(?:total|mean|average|median) [a-z ]+:?",
    re.IGNORECASE,
)
_RULE = re.compile(r":?[-=\u2013\u2014]*:?")


@dataclass(frozen=True)
class Layout:
    names: dict[int, str]
    rows: "pd.Index[int]"
    #: The columns whose cells are mostly numbers.
    numeric: list[int]
    #: The rows above the data, other than the header.
    above: Rows
    notes: list[str]
    #: The first row below the header and any titles.
    top: int


def find_layout(grid: Grid) -> Layout:
    filled = grid.text != ""
    used = grid.text.index[filled.any(axis=1)]
    head = _with_truths_as_digits(_rows(grid, used[:HEAD_ROWS]))
    numeric = _numeric_columns(head)
    if not numeric:
        raise InputError(
            "It has no rows of numbers." if head else "It is empty; at least one row is needed."
        )
    start = _first_data_row(head, numeric)
    above = {number: row for number, row in head.items() if number < start}
    header = _header_row(above, numeric)
    if header is None and _is_numbered_header(head, start):
        header, above[start], start = start, head[start], start + 1
    elif header is not None:
        while max(above) > header and _lacks_its_values(above[max(above)], head[start], numeric):
            start, _ = above.popitem()
    top = max(above, default=start - 1) + 1
    rows = used[used >= start]
    below = _footer(grid, rows, numeric)
    rows = rows[: len(rows) - len(below)]
    _require_even_rows(grid, rows, header)

    names, aside = above.pop(header) if header else [""] * grid.text.shape[1], {}
    if (
        header
        and grid.separator == " "
        and grid.widths is not None
        and grid.widths[header - 1] > grid.widths[rows - 1].max()
    ):
        # With more words than columns, there is no telling which word names which.
        aside, names = {header: names}, [""] * len(names)
    holds_data = filled.loc[rows].any().tolist()
    named = {j: " ".join(name.removeprefix("# ").split()) for j, name in enumerate(names)}
    named = {j: name or f"column {j + 1}" for j, name in named.items() if name or holds_data[j]}
    skipped = {n: row for n, row in (above | aside | below).items() if row != ['""']}
    notes = [
        f"Row {n} ({_joined(row)!r}) is not data, and is left out." for n, row in skipped.items()
    ]
    return Layout(named, rows, numeric, above, notes, top)


def _rows(grid: Grid, numbers: "pd.Index[int]") -> Rows:
    return dict(zip(numbers, grid.text.loc[numbers].to_numpy(dtype=object).tolist(), strict=True))


def _with_truths_as_digits(head: Rows) -> Rows:
    """The rows with 1 for TRUE, "no" and the like, in the columns that are made of such words."""
    for j, column in enumerate(list(zip(*head.values(), strict=True))):
        truths = [len(cell) > 1 and cell.casefold() in TRUTH for cell in column]
        if sum(truths) > max(1, sum(map(is_value, column))):
            for row in compress(head.values(), truths):
                row[j] = "1"
    return head


def _joined(row: list[str]) -> str:
    text = " ".join(filter(None, row))
    return text if len(text) <= 40 else f"{text[:37]}..."


def _numeric_columns(head: Rows) -> list[int]:
    """The columns that, from their first number down, hold more numbers than words."""
    numeric = []
    for j, column in enumerate(zip(*head.values(), strict=True)):
        kinds = [is_value(cell) for cell in column if cell.casefold() not in MISSING]
        if any(kinds) and 2 * sum(kinds) >= len(kinds) - kinds.index(True):
            numeric.append(j)
    return numeric


def _first_data_row(head: Rows, numeric: list[int]) -> int:
    def is_header(row: list[str]) -> bool:
        return not any(is_value(row[j]) or is_spoilt_value(row[j]) for j in numeric)

    top = list(head.items())[:50]
    for position, (number, row) in enumerate(top):
        cells = [row[j] for j in numeric]
        later = [n for n, other in top[position + 1 : -1] if other != ['""']]
        if any(map(is_value, cells)):
            header = next((n for n in later if is_header(head[n])), None)
            if header is None:
                # A detail such as "Voltage, 34", set apart from rows that have no header.
                if _label_column(row) in numeric and later and number + 1 not in head:
                    continue
                return number
            apart = header - 1 not in head and not any(is_header(r) for _, r in top[:position])
            if not _is_detail(row, head[header], numeric, apart):
                return number
        elif all(map(is_spoilt_value, cells)) and any(cells):
            is_title = bool(later) and is_header(head[later[0]])
            if not is_title and (len(numeric) == 1 or not _is_rule(row)):
                return number
    return next(number for number, row in head.items() if any(is_value(row[j]) for j in numeric))


def _is_numbered_header(head: Rows, start: int) -> bool:
    """Whether a row of years, or of pandas' 0, 1, 2, stands above columns of decimals."""
    row = head[start]
    named = [j for j, cell in enumerate(row) if cell]
    below = [other[j] for number, other in head.items() if number > start for j in named]
    if len(below) < 3 or not all(re.search("[.,]", cell) for cell in filter(None, below)):
        return False
    names = [row[j] for j in named]
    if row == [str(j) for j in range(len(row))]:
        raise InputError(
            f"Row {start} holds {_joined(row)}, which may be data or pandas' column names. "
            "Write 0.0 for a value, or replace the row with names."
        )
    years = len(names) > 1 and all(re.fullmatch("(?:19|20)[0-9]{2}", name) for name in names)
    return years or names == [str(j) for j in range(len(names))]


def _lacks_its_values(row: list[str], data: list[str], numeric: list[int]) -> bool:
    """Whether the row has the labels that a row of data has, and no numbers."""
    return all(bool(cell) == (j not in numeric and bool(data[j])) for j, cell in enumerate(row))


def _label_column(row: list[str]) -> int | None:
    """Where the row begins, if it does so with a word."""
    first = next(j for j, cell in enumerate(row) if cell)
    return None if is_value(row[first]) or is_spoilt_value(row[first]) else first


def _is_detail(row: list[str], header: list[str], numeric: list[int], apart: bool) -> bool:
    """Whether the row is a label with its value, such as "Voltage, 34", above `header`."""
    first = _label_column(row)
    if first is None:
        return False
    narrower = header.count("") < row.count("")
    return apart or narrower or first in numeric or row[first].endswith(":")


def _is_rule(row: list[str]) -> bool:
    return all(_RULE.fullmatch(cell) for cell in row)


def _header_row(above: Rows, numeric: list[int]) -> int | None:
    """The row of names: below any titles and group names, and above any units."""
    rows = {
        number: row
        for number, row in above.items()
        if any(row[j] for j in numeric) and not (_is_rule(row) or row[0].startswith(("```", '""')))
    }
    numbers = list(rows)
    if len(numbers) > 1 and numbers[-2] == numbers[-1] - 1:
        upper, lower = rows[numbers[-2]], rows[numbers[-1]]
        units = [lower[j] for j in numeric if not _RULE.fullmatch(lower[j])]
        named = all(upper[j] and not is_value(upper[j]) for j in numeric)
        if named and all(map(_UNIT.fullmatch, units)) and not _is_title(upper):
            return numbers[-2]
    return numbers[-1] if numbers else None


def _is_title(row: list[str]) -> bool:
    return row[0].startswith("# ") or any(
        len(cell.split()) > 1 for cell in row[:1] if len(row) == 1
    )


def _footer(grid: Grid, rows: "pd.Index[int]", numeric: list[int]) -> Rows:
    """The summaries and remarks at the end, which are no observations."""
    tail = list(_rows(grid, rows[1:][-50:]).items())
    footer: Rows = {}
    needs_gap: list[int] = []
    for position in reversed(range(len(tail))):
        number, row = tail[position]
        cells = [cell for cell in row if cell]
        if row[0].startswith(("```", "# ")) or _is_summary(grid, rows, row):
            footer[number] = row
        elif not any(is_value(cell) or is_spoilt_value(cell) for cell in cells):
            footer[number] = row
            needs_gap.append(number)
        else:
            break
    # A word right below the last number may be a spoilt value, so a remark needs a gap above it.
    for number in sorted(footer):
        if number not in needs_gap or number - 1 not in rows:
            break
        del footer[number]
    return dict(sorted(footer.items()))


def _is_summary(grid: Grid, rows: "pd.Index[int]", row: list[str]) -> bool:
    """Whether the row's label says "Total" or the like, and is not the name of a group."""
    j = next(j for j, cell in enumerate(row) if cell)
    if not _SUMMARY.fullmatch(row[j]) or (row[j].casefold() == "n" and row.count("") == 0):
        return False
    return bool((grid.text[j].loc[rows] == row[j]).sum() == 1)


def _require_even_rows(grid: Grid, rows: "pd.Index[int]", header: int | None) -> None:
    """Refuse a line with too many fields, whose values may have slid into the wrong columns."""
    if grid.widths is None:
        return
    widths = grid.widths[rows - 1]
    expected = int(grid.widths[header - 1]) if header else int(np.median(widths))
    beyond = (grid.text.iloc[rows - 1, expected:] != "").to_numpy(dtype=bool).any(axis=1)
    if beyond.any():
        first = int(beyond.argmax())
        raise InputError(
            f"Row {rows[first]} has {widths[first]} fields, but "
            f"{f'the header in row {header} has' if header else 'other rows have'} {expected}. "
            "Name every column, and put quotes round any value that has "
            f"{grid.separator!r} in it."
        )
