"""Cut a text file, a workbook or a Parquet file into cells, without interpreting them."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlesim.arrays import Floats, Ints
from mlesim.errors import InputError, suggest
from mlesim.io.cells import is_value

MAX_BYTES = 2**30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 16_384  # As in Excel.
#: The rows from which the layout of a file is judged.
HEAD_ROWS = 1000
TEXT = pd.StringDtype("pyarrow")

#: In order of preference. Text in the later ones is hardly ever valid in the earlier.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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
    #: The columns' names, where the file's format keeps them apart from its rows.
    names: list[str] | None = None


def read_grid(path: Path, sheet: str | None, decimal: str | None, encoding: str | None) -> Grid:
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
    return _text_grid(_decoded(content, encoding), decimal)


def _decoded(content: bytes, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"It cannot be read with --encoding {encoding}: {error}.") from error
    # The library's own ranking takes short UTF-8 files with a symbol or two for Windows-1252.
    readings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=np.inf)
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise InputError(
            "It is no workbook, and no text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in "
            "UTF-8, or name its encoding, as in --encoding cp932."
        )
    return str(text)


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
    single = [line for line in head if is_value(line.strip('"'))]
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

    def rows_alike(mark: str) -> int:
        counts = (re.sub(r'"[^"]*"', "", line).count(mark) for line in head[:200])
        return max(Counter(count for count in counts if count).values(), default=0)

    present.sort(key=rows_alike, reverse=True)
    # In a tie, as for "1;2,5", the comma comes last, since it has another use.
    spaced = 2 * sum(len(line.split()) > 1 for line in body) > len(body)
    return present[0] if present else " " if spaced else ""


def _require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"It has {rows:,} rows and {columns:,} columns; the limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Put one observation in each row."
        )


def _grid_of(rows: Iterable[list[str]], separator: str = "") -> Grid:
    # Arrow packs the cells as they come, in a tenth of the memory that Python's strings take.
    lists = pa.array(iter(rows), pa.large_list(pa.large_string()))
    starts = lists.offsets.to_numpy()
    widths = np.diff(starts)
    width = int(widths.max(initial=0))
    _require_size(len(lists), width)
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
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        _require_size(file.metadata.num_rows, len(file.schema_arrow))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It cannot be read as a Parquet table ({error}).") from error
    if not len(table):
        raise InputError("It is empty; at least one row is needed.")
    text, stored = {}, {}
    for j, column in enumerate(table.columns):
        text[j], stored[j] = _parquet_column(column)
    # pandas saves an index without a name under this one.
    names = ["" if name == "__index_level_0__" else name for name in table.column_names]
    rows = pd.RangeIndex(1, len(table) + 1)
    return Grid(pd.DataFrame(text, rows), pd.DataFrame(stored, rows), ",", names=names)


def _parquet_column(column: Any) -> tuple[Any, Floats]:
    """As text, and as numbers if its type is numeric."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _parquet_column(column.cast(kind.value_type))
    numbers = np.full(len(column), np.nan)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        numbers = column.cast(pa.float64(), safe=False).to_numpy()
    # Arrow would write a duration as a number without its unit, and has no text for the others.
    if types.is_duration(kind) or types.is_nested(kind) or "binary" in str(kind):
        column = pa.repeat(f"({kind})", len(column))
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    return pd.array(text, TEXT), numbers
