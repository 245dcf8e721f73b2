"""Turn the data that a user passes into validated columns of floats."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain, real
from mlesim.errors import InputError, suggest

#: A known value: a number, the name of a column of the data, or one number for each row.
Known = float | str | Floats
#: A column's values, and what to call it in a message.
Column = tuple[Any, str]


def is_table(data: Any) -> bool:
    """Whether `data` has named columns, as a DataFrame or a dict does."""
    return isinstance(data, Mapping) or hasattr(data, "columns")


def column_names(table: Any) -> list[Any]:
    return list(table if isinstance(table, Mapping) else table.columns)


def find_column(names: Iterable[Any], wanted: str) -> Any:
    """The name among `names` that is `wanted`, if need be ignoring case and stray spaces."""
    names = list(names)
    matches = [name for name in names if name == wanted] or [
        name for name in names if folded_name(name) == folded_name(wanted)
    ]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(repr(name) for name in names)
    if matches:
        raise InputError(f"More than one column is named {wanted!r} ({listed}); rename one.")
    raise InputError(
        f"The data have no column {wanted!r}, only {listed}." + suggest(wanted, map(str, names))
    )


def titled_column(table: Any, name: str) -> Column:
    label = find_column(column_names(table), name)
    return table[label], f"Column {label!r}"


def known_values(name: str, source: Known, domain: Domain, table: Any, rows: int) -> Floats:
    """A known quantity's value in each row. `source` names a column of the table, or has them."""
    if isinstance(source, str):
        if not is_table(table):
            raise InputError(f"{name} comes from the column {source!r}; pass a DataFrame.")
        source = numeric_column(*titled_column(table, source), domain)
    if np.size(source) != rows:
        raise InputError(f"{name} has {np.size(source)} values for {rows} observations.")
    return np.asarray(source)


def folded_name(name: Any) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def numeric_column(
    values: Any, label: str, domain: Domain = real, *, allow_missing: bool = False
) -> Floats:
    """A private 1-D copy of `values`, all of them numbers in `domain`."""
    column = _floats(values, label)
    if column.ndim == 2 and 1 in column.shape:
        column = column.ravel()
    if column.ndim != 1:
        raise InputError(
            f"{label} must be one column of numbers, but has the shape {column.shape}. "
            "Pass one sample at a time."
        )
    if column.size == 0:
        raise InputError(f"{label} is empty; at least one observation is needed.")
    missing = np.isnan(column)
    if missing.any() and not allow_missing:
        raise InputError(
            f"{label} has {missing.sum()} missing (NaN) of {column.size} values, the first "
            f"{place(values, int(missing.argmax()))}. Remove them, or fill them in."
        )
    outside = ~(domain.contains(column) | missing)
    if outside.any():
        first = int(outside.argmax())
        raise InputError(
            f"{label} holds {column[first]:.15g} {place(values, first)}, which is outside "
            f"{domain} ({outside.sum()} of {column.size} values are). Correct the data, or "
            "choose a model that allows them."
        )
    return column


def _floats(values: Any, label: str) -> Floats:
    if isinstance(values, str | bytes) or values is None:
        raise InputError(f"{label} must be numbers, not {values!r}. Read a file with pandas first.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    array = np.atleast_1d(np.asarray(values, dtype=object if _is_ragged(values) else None))
    if array.dtype.kind in "cmM":
        raise InputError(f"{label} has the type {array.dtype}; convert it to real numbers.")
    if array.dtype.kind in "biuf":
        return np.array(array, dtype=float)
    import pandas as pd

    numbers = np.empty(array.shape)
    for position, cell in enumerate(array.flat):
        try:
            numbers.flat[position] = np.nan if cell is None or cell is pd.NA else float(cell)
        except (TypeError, ValueError):
            shown = str(cell) if isinstance(cell, str) else cell
            raise InputError(
                f"{label} holds {shown!r} {place(values, position)}, which is not a number."
            ) from None
    return numbers


def _is_ragged(values: Any) -> bool:
    try:
        np.shape(values)
    except ValueError:
        return True
    return False


def place(values: Any, position: int) -> str:
    """Where a value stands: by its row label in a Series, otherwise by its position."""
    index = getattr(values, "index", None)
    if index is None or callable(index):
        return f"at position {position}"
    return f"in row {index[position]}"
