"""A formula, and the columns that it makes of a table."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.reading import find_column, folded_name, is_table, numeric_column, place
from mlesim.distributions.regression.formula_terms import fewest_columns, required_columns
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

#: The most coefficients. A Newton step costs their square for each row.
MOST_COLUMNS = 2000


def as_frame(data: Any) -> pd.DataFrame:
    import pandas as pd

    if not is_table(data):
        raise InputError(f"A regression needs a DataFrame, not {type(data).__name__}.")
    try:
        frame = pd.DataFrame(
            {name: data[name] for name in data} if isinstance(data, Mapping) else data
        )
    except ValueError as error:
        raise InputError(f"The columns do not make a table: {error}.") from error
    if not len(frame.index):
        raise InputError("The table is empty; at least one row is needed.")
    return frame


def stacked(data_sets: Sequence[Any]) -> pd.DataFrame:
    """Tables with the same columns and equally many rows, each below the last."""
    import pandas as pd

    first = as_frame(data_sets[0])
    # A DataFrame for each dict would cost more than the fit.
    if all(isinstance(data, Mapping) and data.keys() == set(first) for data in data_sets):
        columns = {name: [data[name] for data in data_sets] for name in first}
        parts = (part for column in columns.values() for part in column)
        if all(isinstance(part, np.ndarray) and part.shape == (len(first),) for part in parts):
            return as_frame({name: np.concatenate(column) for name, column in columns.items()})
    frames = [data if isinstance(data, pd.DataFrame) else as_frame(data) for data in data_sets]
    if any(len(frame) != len(first) for frame in frames):
        raise InputError("The tables differ in their numbers of rows.")
    return pd.concat(frames, ignore_index=True)


class Covariates:
    """The right side of a formula, with the levels and scalings that it met in its first table."""

    def __init__(self, text: str, frame: pd.DataFrame, taken: Collection[str]) -> None:
        self.text, self.names = text, tuple[str, ...]()
        spoken_for = set(map(folded_name, taken))
        free = [str(c) for c in frame.columns if folded_name(c) not in spoken_for]
        with _explained(text):
            self._spec: Any = _parsed(text, free=free)
            self.variables = required_columns(self._spec, frame.columns)

    @staticmethod
    def of(
        text: str, frame: pd.DataFrame, taken: Collection[str] = ()
    ) -> tuple[Covariates, Floats]:
        """A dot in the formula stands for the columns of `frame` that are not `taken`."""
        covariates = Covariates(text, frame, taken)
        table = covariates._table(frame)
        with _explained(text):
            fewest = fewest_columns(covariates._spec, table)
        covariates._require_size(max(fewest, 1), "at least ")
        matrix = covariates._materialised(table)
        covariates._spec = matrix.model_spec
        covariates.names = tuple(matrix.model_spec.column_names)
        covariates._require_size(len(covariates.names))
        return covariates, _finite(matrix, frame)

    def _require_size(self, columns: int, qualifier: str = "") -> None:
        if not 1 <= columns <= MOST_COLUMNS:
            raise InputError(
                f"The formula's right side {self.text!r} makes {qualifier}{columns:,} columns; "
                f"a regression needs from 1 to {MOST_COLUMNS:,}."
            )

    def matrix(self, frame: pd.DataFrame) -> Floats:
        return _finite(self._materialised(self._table(frame)), frame)

    def _table(self, frame: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        columns = {name: self._cleaned(frame, name) for name in self.variables}
        return pd.DataFrame(columns, index=frame.index).reset_index(drop=True)

    def _materialised(self, table: pd.DataFrame) -> Any:
        with _explained(self.text):
            # Without these Formulaic would drop rows silently, and read the caller's variables.
            options = {"context": {"bs": _extended_spline()}, "na_action": "raise"}
            return self._spec.get_model_matrix(table, output="numpy", **options)

    def _cleaned(self, frame: pd.DataFrame, name: str) -> Any:
        """One covariate as numbers, or as the labels of categories."""
        import pandas as pd

        column = frame[label := find_column(frame.columns, name)]
        title = f"Column {label!r}"
        if column.dtype.kind == "b" and not column.hasnans:
            return column.to_numpy(dtype=bool)
        if column.dtype.kind in "biufcmM":
            numbers = numeric_column(column, title)
            # Whole numbers keep their type where they name levels; in powers they would overflow.
            return column.to_numpy() if self._is_factor(name) else numbers
        if not isinstance(column.dtype, pd.CategoricalDtype):
            codes, levels = pd.factorize(column)
            tidy = (unicodedata.normalize("NFC", str(level).strip()) for level in levels)
            labels = pd.Series([*(level or None for level in tidy), None])
            column = pd.Series(labels.to_numpy()[codes], index=column.index)
            numbers_ = pd.to_numeric(labels.str.replace(",", "."), errors="coerce").notna()
            # One stray word must not turn a measurement into a factor with a level for each value.
            if not self._is_factor(name) and numbers_.to_numpy()[codes].mean() > 0.5:
                return numeric_column(column, title)
        if column.hasnans:
            first = place(column, int(column.isna().argmax()))
            raise InputError(f"{title} has a missing value {first}. Remove the row, or fill it in.")
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_unused_categories()
        if column.nunique() > MOST_COLUMNS:
            raise InputError(
                f"{title} has {column.nunique():,} categories, and a regression is limited to "
                f"{MOST_COLUMNS:,} coefficients. Group them, or leave the column out."
            )
        return column.array

    def _is_factor(self, name: str) -> bool:
        return is_factor(name, self.text)


def is_factor(name: str, text: str) -> bool:
    """Whether a formula takes the column's values as labels, by writing C(name)."""
    quoted = rf"`?{re.escape(name)}`?|Q\(\s*.{re.escape(name)}.\s*\)"
    return re.search(rf"\bC\(\s*(?:{quoted})\s*[,)]", text) is not None


def variables_in(text: str, columns: Collection[str]) -> list[str]:
    """The columns that a formula's right side reads. A dot stands for all of `columns`."""
    with _explained(text):
        return required_columns(_parsed(text, free=columns), columns)


class Response:
    """The left side of a formula: one term, or two for censored data."""

    def __init__(self, text: str, columns: Collection[Any]) -> None:
        text = re.sub(r"""\bQ\(\s*(['"])(.*?)\1\s*\)""", r"`\2`", text)
        text = re.sub(r"^\s*Surv\((.*),(.*)\)\s*$", r"\1 + \2", text)  # As R writes it.
        with _explained(text):
            self._terms = [term for term in _parsed(text, ordering="none") if str(term) != "1"]
        self.labels = [str(term).strip("`") for term in self._terms]
        self.variables = required_columns(self._terms, columns)

    def columns(self, frame: pd.DataFrame) -> list[Any]:
        import pandas as pd

        columns = []
        for term, label in zip(self._terms, self.labels, strict=True):
            if label in self.variables or label in frame.columns:
                columns.append(frame[find_column(frame.columns, label)])
            else:
                values = Covariates.of(f"0 + I(1.0 * ({term}))", frame)[1][:, 0]
                columns.append(pd.Series(values, index=frame.index, name=label))
        return columns


def sides(formula: Any) -> tuple[str, str]:
    if isinstance(formula, str) and re.search(r"[~+]\s*\([^()|]*\|+[^()|]*\)", formula):
        raise InputError(
            f"{formula!r} has random effects as lme4 writes them. Give them as arguments: "
            '(1 + x | school) is groups="school", random="1 + x". There can be only one grouping '
            "factor, so no crossed or nested ones."
        )
    left, _, right = formula.partition("~") if isinstance(formula, str) else ("", "", "")
    if not (left.strip() and right.strip()):
        raise InputError(f'A formula has the form "y ~ x + C(group)", not {formula!r}.')
    return left.strip(), right.strip()


def right_side(formula: Any, parameter: str) -> str:
    """That of a formula for a further parameter: "~ z", or "z", or "zero ~ z" for `zero`."""
    left, _, right = formula.rpartition("~") if isinstance(formula, str) else ("", "", "")
    if left.strip() not in ("", parameter) or not right.strip():
        raise InputError(f'The formula for {parameter} has the form "~ x + z", not {formula!r}.')
    return right.strip()


def _parsed(text: str, ordering: str = "degree", free: Collection[str] = ()) -> Any:
    from formulaic import Formula, SimpleFormula

    context = {"__formulaic_variables_available__": free}
    formula = Formula(text, _ordering=ordering, _context=context)
    if not isinstance(formula, SimpleFormula):
        raise InputError(f"{text!r} has several parts; a formula takes one ~ and no |.")
    return formula


def _extended_spline() -> Any:
    """Formulaic's `bs`, but continued past the first table's range, which later rows may pass."""
    from formulaic.transforms import basis_spline

    return update_wrapper(partial(basis_spline, extrapolation="extend"), basis_spline)


def _finite(matrix: Any, frame: pd.DataFrame) -> Floats:
    values = np.asarray(matrix, dtype=float)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"The term {matrix.model_spec.column_names[column]} is {values[row, column]} in row "
            f"{frame.index[row]}. Correct the data, or the formula."
        )
    return values


@contextmanager
def _explained(text: str) -> Iterator[None]:
    from formulaic.errors import DataMismatchWarning, FormulaicError

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)  # A level that was not seen before.
            yield
    except InputError:
        raise
    except (FormulaicError, DataMismatchWarning, SyntaxError, ValueError, TypeError) as error:
        reason = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("\n")[0].rstrip(".")
        raise InputError(f"The formula part {text!r} cannot be used: {reason}.") from error
