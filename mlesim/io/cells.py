"""What the text of a cell says: a number in some country's spelling, a gap, or something else."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlesim.arrays import Bools, Floats

_GAP = "[ '\u2019\u00a0\u2009\u202f]"  # Spaces and apostrophes, which only ever group thousands.
_OTHER_MARK = {".": ",", ",": "."}
_WIDE_TO_ASCII = {0xFF0B + i: 0x2B + i for i in range(15)} | {0x2212: "-", 0x2013: "-"}

#: How R, pandas, spreadsheets, SQL, SAS and people write a missing value.
MISSING = {"", '""', "na", "n/a", "nan", "<na>", "#n/a", "null", "none", ".", "?", "-", "\u2013"}
INFINITE = "[+-]?(?:inf|infinity|\u221e)"
#: No single letter is among them, since F may as well mean that a unit failed.
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
#: The sign of a censored value, and such a value.
SIGN = "[<>]=?|[\u2264\u2265]"
BOUND = f"(?:{SIGN}) *[-+\u2212]?[.,]?[0-9].*"
#: Text that begins with a letter, or a date. "0-10", "<5" and "12 h" are amounts, not labels.
LABEL = r"(?s)[*_#(\[]*\pL.*|#[0-9]+|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}(?:[ T].*)?"
#: A number such as 1,234 or 1.234, whose mark may set off either decimals or thousands.
TWO_READINGS = "[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def number_pattern(mark: str) -> str:
    """A regular expression for the numbers that have `mark` before their decimals."""
    group = f"(?:[{_OTHER_MARK[mark]}]|{_GAP})"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")
_VALUE = re.compile(f"(?:(?:{SIGN}) *)?(?:{NUMBER.pattern})")
_VALUE_LIKE = re.compile(
    rf"[<>\u2264\u2265].*|[~\u2248$\u20ac\u00a3=(]*\s*[+-]?[.,]?[0-9].*|#[a-z/0]+[!?]|{INFINITE}",
    re.IGNORECASE | re.DOTALL,
)


def folded(text: str) -> str:
    """`text` without the differences of case, spacing and Unicode form that people ignore."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def in_ascii(cell: str) -> str:
    """The cell with full-width digits and typographic minus signs made plain."""
    return cell.translate(_WIDE_TO_ASCII)


def is_value(cell: str) -> bool:
    """Whether the cell is a number, or a bound such as "<0.5"."""
    return bool(_VALUE.fullmatch(in_ascii(cell)))


def is_spoilt_value(cell: str) -> bool:
    """Whether the cell stands in for a number, as "n/a", "<LOD" and "12 h" do, or is one."""
    return cell.casefold() in MISSING or bool(_VALUE_LIKE.fullmatch(in_ascii(cell)))


def matches(cells: "pd.Series[str]", pattern: str) -> Bools:
    found = pc.match_substring_regex(pa.array(cells, pa.large_string()), f"^(?:{pattern})$")
    return np.array(found, dtype=bool)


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
