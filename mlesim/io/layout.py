"""Find the table in a grid of cells: its header, its rows, and what stands above and below.

Only the shape of the rows decides, never what a word means. A row that may hold an observation is
taken for one, so that a doubt ends in an error about that row and not in its loss.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from mlesim.errors import InputError
from mlesim.io.cells import MISSING, TRUTH, folded, is_spoilt_value, is_value
from mlesim.io.grid import HEAD_ROWS, Grid

Rows = dict[int, list[str]]

#: The most rows of titles above a table, and of remarks below it.
_MARGIN_ROWS = 50
#: A unit in brackets, or a cell of the rule under a Markdown header.
_DECORATION = re.compile(r"[(\[].*[)\]]|[-=:]{3,}|:-+|-+:")
#: A Markdown fence, and the line that tells Excel the separator.
_PREAMBLES = ("```", "sep=")
_COMMENTS = ("# ", *_PREAMBLES)


@dataclass(frozen=True)
class Layout:
    #: The columns that have a name or hold anything. One without a name has "".
    headings: dict[int, str]
    rows: "pd.Index[int]"
    #: The columns whose cells are mostly numbers.
    numeric: list[int]
    notes: list[str]
    #: The first row below the header and any titles.
    top: int


def find_layout(grid: Grid, wanted: Collection[str]) -> Layout:
    """`wanted` are the names of numeric columns that the user asked for, which mark the header."""
    if grid.names is not None:
        return Layout(dict(enumerate(grid.names)), grid.text.index, [], [], 1)
    filled = grid.text != ""
    used = grid.text.index[filled.any(axis=1)]
    head = _with_truths_as_digits(_rows(grid, used[:HEAD_ROWS]))
    numeric = _numeric_columns(head)
    if not numeric:
        raise InputError(
            "It has no rows of numbers." if head else "It is empty; at least one row is needed."
        )
    # Spreadsheets save the empty row of a single column as "".
    margin = {n: row for n, row in list(head.items())[:_MARGIN_ROWS] if row != ['""']}
    header = _row_with_names(margin, numeric, wanted) or _header_row(margin, numeric)
    start = _first_data_row(head, header, numeric)
    if header is None and _is_numbered_header(grid, head, start, numeric):
        header, start = start, start + 1
    above = _rows(grid, used[used < start])
    rows = used[used >= start]
    if rows.empty:
        raise InputError(f"It has no rows of numbers below the header in row {header}.")
    below = _remarks(grid, rows)
    rows = rows[: len(rows) - len(below)]
    _require_even_rows(grid, rows, header)

    top = max(above, default=start - 1) + 1
    names = above.pop(header) if header else [""] * grid.text.shape[1]
    widths = grid.widths if grid.separator == " " else None
    if header and widths is not None and widths[header - 1] > widths[rows - 1].max():
        # With more words than columns, there is no telling which word names which.
        above[header], names = names, [""] * len(names)
    holds_data = filled.loc[rows].any().tolist()
    headings = {j: _name(cell) for j, cell in enumerate(names) if cell or holds_data[j]}
    notes = [
        f"Row {number} ({_joined(row)!r}) is not data, and is left out."
        for number, row in (above | below).items()
        if row != ['""']
    ]
    return Layout(headings, rows, numeric, notes, top)


def _rows(grid: Grid, numbers: "pd.Index[int]") -> Rows:
    return dict(zip(numbers, grid.text.loc[numbers].to_numpy(dtype=object).tolist(), strict=True))


def _name(cell: str) -> str:
    return " ".join(cell.removeprefix("# ").split())


def _joined(row: list[str]) -> str:
    text = " ".join(filter(None, row))
    return text if len(text) <= 40 else f"{text[:37]}..."


def _with_truths_as_digits(head: Rows) -> Rows:
    """The rows with 1 for TRUE, "no" and the like, in the columns that are made of such words."""
    for j, column in enumerate(list(zip(*head.values(), strict=True))):
        truths = [cell.casefold() in TRUTH for cell in column]
        if sum(truths) > max(1, sum(map(is_value, column))):
            for row in compress(head.values(), truths):
                row[j] = "1"
    return head


def _numeric_columns(head: Rows) -> list[int]:
    """The columns that, from their first number down, hold more numbers than words."""
    numeric = []
    for j, column in enumerate(zip(*head.values(), strict=True)):
        kinds = [is_value(cell) for cell in column if cell.casefold() not in MISSING]
        if any(kinds) and 2 * sum(kinds) >= len(kinds) - kinds.index(True):
            numeric.append(j)
    return numeric


def _has_values(row: list[str], numeric: list[int]) -> bool:
    cells = [row[j] for j in numeric]
    return any(map(is_value, cells)) or (any(cells) and all(map(is_spoilt_value, cells)))


def _is_decoration(row: list[str]) -> bool:
    return all(map(_DECORATION.fullmatch, filter(None, row))) or row[0].startswith(_PREAMBLES)


def _row_with_names(margin: Rows, numeric: list[int], wanted: Collection[str]) -> int | None:
    """The row that has most of the wanted names, and of several such, the widest."""
    positions = {str(j + 1) for j in range(len(next(iter(margin.values()))))}
    names = {folded(name) for name in wanted} - positions
    found = {
        number: (matches, -row.count(""))
        for number, row in margin.items()
        if (matches := sum(folded(_name(row[j])) in names for j in numeric))
    }
    return max(found, key=lambda number: found[number], default=None)


def _header_row(margin: Rows, numeric: list[int]) -> int | None:
    """The row of words above the numbers that is set off from all rows above it.

    It is set off if it is wider than they are, or if an empty row or a comment comes between.
    """
    double_spaced = not any(number + 1 in margin for number in margin)
    header, widest, in_data = None, 0, False
    for number, row in margin.items():
        width = len(row) - row.count("")
        if _has_values(row, numeric):
            if is_value(next(filter(None, row))):
                break  # Otherwise it may be a detail above the table, such as "Voltage, 34".
            in_data = True
        elif any(row[j] for j in numeric) and not _is_decoration(row):
            previous = margin.get(number - 1)
            apart = not double_spaced if previous is None else previous[0].startswith(_COMMENTS)
            if width <= widest and (not apart or (header and in_data)):
                break
            header, in_data = number, False
        widest = max(widest, width)
    return header


def _first_data_row(head: Rows, header: int | None, numeric: list[int]) -> int:
    if header is not None:
        below = (n for n, row in head.items() if n > header and not _is_decoration(row))
        return next(below, max(head) + 1)
    numbers = [n for n, row in head.items() if _has_values(row, numeric) and row != ['""']]
    # A detail such as "Voltage, 34" has a word where the rows below have a number.
    first, j = head[numbers[0]], numeric[0]
    is_detail = not is_spoilt_value(first[j]) and any(map(is_value, first[j + 1 :]))
    return numbers[1] if is_detail and numbers[1:] and numbers[0] + 1 not in head else numbers[0]


def _is_numbered_header(grid: Grid, head: Rows, start: int, numeric: list[int]) -> bool:
    """Whether the first row is pandas' 0, 1, 2 beside its index. Other likely names are refused."""
    row = head[start]
    named = [j for j in numeric if row[j]]
    below = [other[j] for number, other in head.items() if number > start for j in named]
    names = [row[j] for j in named]
    counts_up = names == [str(j) for j in range(len(names))]
    if counts_up and not row[0] and row[1:] == names:
        return True
    years = all(re.fullmatch("(?:19|20)[0-9]{2}", name) for name in names)
    unlike = (counts_up or years) and all(re.search("[.,]", cell) for cell in filter(None, below))
    if grid.stored is not None:  # In a workbook, text above numbers.
        is_text = grid.stored.loc[[n for n in head if n >= start], named].isna().to_numpy()
        unlike |= bool(is_text[0].all() and not is_text[1:].all(axis=1).any())
    if unlike and len(below) >= 3 and all(map(is_value, names)):
        raise InputError(
            f"Row {start} holds {_joined(row)}, which may be data or names. For a name, pass "
            f"--column {names[0]}; for data, put a row of names above it."
        )
    return False


def _remarks(grid: Grid, rows: "pd.Index[int]") -> Rows:
    """The rows of words at the end. They need a gap above them, as a spoilt value has none."""
    tail = _rows(grid, rows[1:][-_MARGIN_ROWS:])
    first = None
    for number, row in reversed(tail.items()):
        cells = [cell for cell in row if cell]
        comment = row[0].startswith(_COMMENTS)
        if not comment and any(map(is_spoilt_value, cells)):
            break
        is_prose = ":" in cells[0] or len(cells[0].split()) > 2 or len(cells) == 1 < len(row)
        if comment or (is_prose and number - 1 not in rows):
            first = number
    return {number: row for number, row in tail.items() if first and number >= first}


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
