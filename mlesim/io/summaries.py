"""Refuse a total or a mean below the data, which its arithmetic gives away."""

import re
from decimal import Decimal

import numpy as np

from mlesim.arrays import Floats
from mlesim.io.table import Table

#: The rows at the end that may be summaries: a count, a total, a mean, a spread and the extremes.
_MOST_SUMMARIES = 8
#: The rows above those, which show what a row of data looks like.
_COMPARED = 200
#: An observation matches a number to its last decimal with a chance of about that decimal's unit
#: over the standard deviation. A match is refused below this chance: in a last row like any other,
#: in rows below a gap, and in rows whose labels have a new form.
_LIKE_ANY_OTHER, _BELOW_A_GAP, _NEW_LABELS = 1e-3, 0.02, np.inf


def refuse_summaries(table: Table, column: int) -> None:
    if table.grid.names is not None:
        return
    values, (first, limit) = table.unsigned(column).parsed(column), _suspect_rows(table, column)
    above = values[:first][np.isfinite(values[:first])]
    if np.count_nonzero(above) < (2 if limit == _NEW_LABELS else 3):
        return
    with np.errstate(all="ignore"):
        total, mean, sd = above.sum(), above.mean(), above.std()
    for row in first + np.flatnonzero(np.isfinite(values[first:]) & (values[first:] != 0)):
        place = max(_last_place(values[row : row + 1]), 1e-12 * abs(values[row]))
        step = min(place, 1.0)  # Zeros at the end make a match likelier, but are not rounding.
        # A formula's result has more decimals than the data do, and is seldom one of them.
        finer = place < _last_place(above[-_COMPARED:]) / 50
        rare = place < max(limit, _BELOW_A_GAP * finer) * sd
        rare &= limit == _NEW_LABELS or values[row] not in above
        # Few values reach the sum of four positive ones, unless they are all small counts.
        far_out = np.count_nonzero(above) > 3 and above.min() >= 0 and above.max() >= 10 * step
        for what, value, telling in (("sum", total, rare or far_out), ("mean", mean, rare)):
            if telling and abs(values[row] - value) <= 0.501 * step:
                table.refuse(
                    column,
                    np.arange(len(values)) == row,
                    f"which is the {what} of the rows above. Delete the summaries, or if it is an "
                    "observation, move it up",
                )


def _suspect_rows(table: Table, column: int) -> tuple[int, float]:
    """The position from which rows may be summaries, and the limit that applies to them."""
    rows, text = table.rows[-_COMPARED:], table.grid.text
    labels = next((j for j in table.names if j != column), None)
    forms = [] if labels is None else [_form(cell) for cell in text[labels].loc[rows]]
    before = text.reindex(rows - 1, fill_value="").to_numpy(dtype=object)
    after_gap = np.asarray(np.isin(before, ("", '""')).all(axis=1))
    candidates = range(max(2, len(rows) - _MOST_SUMMARIES), len(rows))
    earlier = len(table.rows) - len(rows)
    for k in candidates:
        if len(set(forms[:k])) == 1 and forms[0] not in forms[k:]:
            return earlier + k, _NEW_LABELS
    for k in candidates:
        if after_gap[k] and not after_gap[1:k].any() and 2 * k >= len(rows):
            return earlier + k, _BELOW_A_GAP
    return len(table.rows) - 1, _LIKE_ANY_OTHER


def _form(cell: str) -> str:
    if re.search(r"\d", cell):
        return "numbered"
    return "word" if len(cell) > 1 else "letter" if cell else "empty"


def _last_place(values: Floats) -> float:
    """The unit of the last digit other than 0 that any of the values has."""
    written = (Decimal(repr(value)).normalize() for value in values.tolist())
    return float(10.0 ** min(int(number.as_tuple().exponent) for number in written))
