"""What the text of a cell says: a number in some country's spelling, a gap, or something else."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from mlesim.arrays import Bools, Floats

_GAP = "[ '\u2019\u00a0\u2009\u202f]"  # Spaces and apostrophes, which only ever group thousands.
_OTHER_MARK = {".": ",", ",": "."}
_WIDE_TO_ASCII = {0xFF0B + i: 0x2B + i for i in range(15)} | {0x2212: "-", 0x2013: "-"}

MISSING = {"", '""', "na", "n/a", "n.a.", "nan", "<na>", "#n/a", "null", "none", "missing"}
MISSING |= {".", "?", "-", "--", "\u2013", "\u2014"}
INFINITE = "[+-]?(?:inf|infinity|\u221e)"
TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], 0.0),
}
#: A number such as 1,234 or 1.234, whose mark may set off either decimals or thousands.
TWO_READINGS = "[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def number_pattern(mark: str) -> str:
    """A regular expression for the numbers that have `mark` before their decimals."""
    group = f"(?:[{_OTHER_MARK[mark]}]|{_GAP})"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")
_VALUE_LIKE = re.compile(
    rf"(?:[<>~\u2248\u2264\u2265$\u20ac\u00a3=(]|(?:about|approx|around|ca|circa|over|under)\b\.?)*"
    rf"\s*[+-]?[.,]?[0-9].*|#[a-z/0]+[!?]|{INFINITE}",
    re.IGNORECASE | re.DOTALL,
)


def in_ascii(cell: str) -> str:
    """The cell with full-width digits and typographic minus signs made plain."""
    return cell.translate(_WIDE_TO_ASCII)


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(in_ascii(cell)))


def is_spoilt_value(cell: str) -> bool:
    """Whether the cell stands in for a number, as "n/a", "<5" and "12 h" do and no name does."""
    return cell.casefold() in MISSING or bool(_VALUE_LIKE.fullmatch(cell))


def matches(cells: "pd.Series[str]", pattern: str) -> Bools:
    return cells.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def marks_in(cells: "pd.Series[str]") -> set[str]:
    """The decimal marks for which some cell has no other reading."""
    point, comma = (matches(cells, number_pattern(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def parse_numbers(cells: "pd.Series[str]", mark: str) -> Floats:
    """The cells as numbers, and NaN where they are none. `mark` settles those with two readings."""
    numbers = np.full(len(cells), np.nan)
    for decimal in (mark, _OTHER_MARK[mark]):
        rest = np.flatnonzero(np.isnan(numbers))
        found = rest[matches(cells.iloc[rest], number_pattern(decimal))]
        digits = cells.iloc[found].str.replace(f"[{_OTHER_MARK[decimal]}]|{_GAP}", "", regex=True)
        plain = pa.array(digits.str.replace(",", ".", regex=False), pa.large_string())
        numbers[found] = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers
