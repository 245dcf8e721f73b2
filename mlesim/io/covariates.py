"""Read a column that may hold either measurements or the names of categories."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mlesim.arrays import Bools
from mlesim.io.cells import folded
from mlesim.io.table import Table


def _has_numbers(table: Table, column: int) -> bool:
    """Whether most cells are numbers. One stray word must not turn them all into categories."""
    if table.text(column).str.lower().isin(["yes", "no"]).any():
        return False
    present = ~table.missing(column)
    return 2 * int(np.isfinite(table.parsed(column, guess=True)).sum()) > int(present.sum())


def missing_in(table: Table, column: int) -> Bools:
    """Among categories, "none" is one like any other."""
    missing = table.missing(column)
    if _has_numbers(table, column):
        return missing
    return missing & (table.text(column).str.lower() != "none").to_numpy(dtype=bool)


def covariate(table: Table, column: int, *, is_factor: bool = False) -> pd.Series[Any]:
    """Numbers, or labels. The cells of a factor are labels just as they are spelled."""
    mend = "Fill it in, or leave such rows out with --skip-missing"
    table.refuse(column, missing_in(table, column), f"so the value is missing. {mend}")
    if is_factor:
        return table.labels(column)
    if _has_numbers(table, column):
        return table.numbers(column)
    labels = table.labels(column)
    spellings = {folded(label): label for label in labels.unique()[::-1]}
    if variants := [label for label in labels.unique() if label != spellings[folded(label)]]:
        table.refuse(
            column,
            (labels == variants[0]).to_numpy(dtype=bool),
            f"but an earlier row has {spellings[folded(variants[0])]!r}. Spell them alike, or if "
            f"they are different categories, write C({table.names[column]}) in the formula",
        )
    return labels
