"""Cut a text file, a workbook or a Parquet file into cells, without interpreting them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlesim.arrays import Ints
from mlesim.errors import InputError, suggest
from mlesim.files.cells import NUMBER, in_ascii, is_value

MAX_BYTES = 2**30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 16_384  # As in Excel.
#: The rows from which the layout of a file is judged.
HEAD_ROWS = 1000
TEXT = pd.StringDtype("pyarrow")

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Grid:
    """Cells as trimmed text. Rows count from 1, as in an editor or a spreadsheet."""

    text: pd.DataFrame
    #: The cells that the file holds as numbers and not as text, with NaN elsewhere.
    stored: pd.DataFrame | None = None
    separator: str = ""
    #: How many fields each line of a text file has.
    widths: Ints | None = None


def read_grid(path: Path, sheet: str | None, decimal: str | None) -> Grid:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"It cannot be opened: {error.strerror}. Check the path.") from error
    if too_large or len(content) > MAX_BYTES:
        raise InputError("It is larger than 1 GiB, the limit. Keep only the columns you need.")
    if content.startswith(_WORKBOOK_STARTS):
        return _workbook_grid(content, sheet)
    if sheet is not None:
        raise InputError(f"It is no workbook, so it has no sheet {sheet!r}. Leave out --sheet.")
    if content.startswith(b"PAR1"):
        return _parquet_grid(content)
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError("It is neither text nor a workbook. Save it as CSV or xlsx.")
    return _text_grid(str(text), decimal)


def _text_grid(text: str, decimal: str | None) -> Grid:
    lines = io.StringIO(text, newline=None)
    head = [line.strip(" \n") for line in islice(lines, HEAD_ROWS)]
    lines.seek(0)
    separator = "" if _is_one_column(head, decimal) else _separator(head)
    rows: Iterable[list[str]]
    if not separator:
        rows = ([re.sub('^"(.+)"$', r"\1", x.strip()) if '"' in x else x] for x in lines)
    else:
        trimmed = map(_spaced_line, lines) if separator == " " else lines
        rows = _fields(trimmed, separator)
        # After commas, one field too many may as well be a number's decimals.
        if separator != "," and _has_unnamed_row_names(head, separator):
            rows = chain([["", *next(rows)]], rows)
    return _grid_of(rows, separator)


def _spaced_line(line: str) -> str:
    """With the mark of a comment kept on its first word, as a field of its own shifts the rest."""
    return re.sub(r'^#\s+([^\s"]+)', r'"# \1"', line.strip()) if "#" in line else line.strip()


def _has_unnamed_row_names(head: list[str], separator: str) -> bool:
    """As R's write.table saves: each row begins with a quoted name, which the header lacks."""
    lines = list(filter(None, head[:50]))
    if len(lines) < 2 or not head[0] or not all(line.startswith('"') for line in lines):
        return False
    header, *rows = csv.reader(lines, delimiter=separator)
    all_quoted = all(line.count('"') == 2 * len(header) + 2 for line in lines[1:])
    return not all_quoted and all(len(row) == len(header) + 1 for row in rows)


def _fields(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    # Strict, because a quote that never closes would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for row in reader:
            done = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(f"Line {done + 1} has a stray quote ({error}). Remove it.") from error


def _is_one_column(head: list[str], decimal: str | None) -> bool:
    """Whether each line is one number, so that a comma in it is a part of that number."""
    single = [line for line in head if NUMBER.fullmatch(in_ascii(line.strip('"')))]
    if not single:
        return False
    first = head.index(single[0])
    # A few lines above may be titles, with digits in them.
    if 2 * len(single) < sum(bool(re.search(r"\d", line)) for line in head[min(first, 5) :]):
        return False
    if all(" " in line and "," not in line for line in single):
        return False
    with_comma = [line for line in single if "," in line and not line.startswith('"')]
    if not with_comma or decimal == ",":
        return True
    heading = re.sub('"[^"]*"', "", next(filter(None, reversed(head[:first])), ""))
    all_pairs = len(with_comma) == len(single)
    like_events = all_pairs and all(line.endswith((",0", ",1")) for line in single)
    if re.search(r",(?! )", heading) or ("," in heading and (like_events or decimal == ".")):
        return False
    if "," in heading or (all_pairs and (like_events or not heading)):
        if decimal == ".":
            return False
        raise InputError(
            f"Row {head.index(with_comma[0]) + 1} holds {with_comma[0]!r}, which may be one number "
            "or two columns. Pass --decimal ',' for one number, or --decimal '.' for two columns."
        )
    return True


def _separator(head: list[str]) -> str:
    body = [line for line in head[:200] if re.search(r"\d", line)] or head
    present = [mark for mark in "\t;|," if 2 * sum(mark in line for line in body) >= len(body) > 0]
    if len(present) > 1:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(head[:200]), delimiters=present)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    # In a tie, as for "1;2,5", the comma comes last, since it has another use.
    spaced = 2 * sum(len(line.split()) > 1 for line in body) > len(body)
    return present[0] if present else " " if spaced else ""


def _grid_of(rows: Iterable[list[str]], separator: str = "") -> Grid:
    # Arrow packs the cells as they come, in a tenth of the memory that Python's strings take.
    lists = pa.array(iter(rows), pa.large_list(pa.large_string()))
    starts = lists.offsets.to_numpy()
    widths = np.diff(starts)
    width = int(widths.max(initial=0))
    if width > MAX_COLUMNS or width * len(lists) > MAX_CELLS:
        raise InputError(
            f"It has {len(lists):,} rows and {width:,} columns; the limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Put one observation in each row."
        )
    cells = pc.utf8_trim(lists.values, " \t\r\n\x00\x1a\u00a0\u200b\u3000\ufeff")
    columns = {
        j: pd.array(cells.take(pa.array(starts[:-1] + j, mask=widths <= j)).fill_null(""), TEXT)
        for j in range(width)
    }
    text = pd.DataFrame(columns, index=pd.RangeIndex(1, len(lists) + 1))
    return Grid(text, None, separator, widths if separator else None)


def _workbook_grid(content: bytes, wanted: str | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"It cannot be read as a workbook ({error}). Save it again.") from error
    heads = {name: sheet.to_python(nrows=HEAD_ROWS) for name, sheet in sheets.items()}
    sheet = sheets[_chosen_sheet(heads, wanted)]
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
        raise InputError(f"The sheet spans more than {MAX_CELLS:,} cells. Delete the stray ones.")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    text = _grid_of([_cell_text(cell) for cell in row] for row in rows).text
    stored = [[cell if type(cell) in (int, float) else np.nan for cell in row] for row in rows]
    return Grid(text, pd.DataFrame(np.array(stored, float).reshape(text.shape), text.index))


def _chosen_sheet(heads: dict[str, list[list[Any]]], wanted: str | None) -> str:
    if wanted is not None:
        for name in heads:
            if name.strip().casefold() == wanted.strip().casefold():
                return name
        raise InputError(f"It has no sheet {wanted!r}, only {list(heads)}.{suggest(wanted, heads)}")
    numeric_rows = {
        name: sum(any(is_value(_cell_text(cell).strip()) for cell in row) for row in rows)
        for name, rows in heads.items()
    }
    tables = [name for name, count in numeric_rows.items() if count > 2]
    if len(tables) > 1:
        raise InputError(f"It has numbers on the sheets {tables}. Choose one with --sheet.")
    return max(heads, key=lambda name: numeric_rows[name])


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _parquet_grid(content: bytes) -> Grid:
    from pyarrow.parquet import read_table

    try:
        table = read_table(pa.BufferReader(content))
        columns: Sequence[Any] = [
            pa.chunked_array([[name], *column.cast(pa.large_string()).chunks], pa.large_string())
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It cannot be read as a Parquet table ({error}).") from error
    text = {j: pd.array(column.fill_null("NA"), TEXT) for j, column in enumerate(columns)}
    return Grid(pd.DataFrame(text, index=pd.RangeIndex(1, len(table) + 2)), separator=",")
