"""A formula, and the columns that it makes of a table."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError
from mlesim.models.reading import find_column, is_table, numeric_column, place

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
    if not len(frame):
        raise InputError("The table is empty; at least one row is needed.")
    return frame


class Covariates:
    """The right side of a formula, with the levels and scalings that it met in its first table."""

    def __init__(self, text: str) -> None:
        self.text, self.names = text, tuple[str, ...]()
        with _explained(text):
            self._spec: Any = _parsed(text)
            self.variables = _variables(self._spec)

    @staticmethod
    def of(text: str, frame: pd.DataFrame) -> tuple[Covariates, Floats]:
        covariates = Covariates(text)
        matrix = covariates._materialised(frame)
        covariates._spec, covariates.names = (
            matrix.model_spec,
            tuple(matrix.model_spec.column_names),
        )
        if not 1 <= len(covariates.names) <= MOST_COLUMNS:
            raise InputError(
                f"The formula's right side {text!r} makes {len(covariates.names):,} columns; "
                f"a regression needs from 1 to {MOST_COLUMNS:,}."
            )
        return covariates, _finite(matrix, frame)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        return _finite(self._materialised(frame), frame)

    def _materialised(self, frame: pd.DataFrame) -> Any:
        import pandas as pd

        columns = {name: self._cleaned(frame, name) for name in self.variables}
        table = pd.DataFrame(columns, index=frame.index).reset_index(drop=True)
        with _explained(self.text):
            # Without these Formulaic would drop rows silently, and read the caller's variables.
            return self._spec.get_model_matrix(table, context={}, na_action="raise", output="numpy")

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
            labels = pd.Series([*(str(level).strip() or None for level in levels), None])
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
        return re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", self.text) is not None


class Response:
    """The left side of a formula: one term, or two for censored data."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"^\s*Surv\((.*),(.*)\)\s*$", r"\1 + \2", text)  # As R writes it.
        with _explained(text):
            self._terms = [term for term in _parsed(text, ordering="none") if str(term) != "1"]
        self.labels = [str(term).strip("`") for term in self._terms]
        self.variables = _variables(_parsed(text))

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
    left, _, right = formula.partition("~") if isinstance(formula, str) else ("", "", "")
    if not (left.strip() and right.strip()):
        raise InputError(f'A formula has the form "y ~ x + C(group)", not {formula!r}.')
    return left.strip(), right.strip()


def _parsed(text: str, ordering: str = "degree") -> Any:
    from formulaic import Formula, SimpleFormula

    formula = Formula(text, _ordering=ordering)
    if not isinstance(formula, SimpleFormula):
        raise InputError(f"{text!r} has several parts; a formula takes one ~ and no |.")
    return formula


def _variables(formula: Any) -> list[str]:
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.variables import get_expression_variables

    names: set[str] = set()
    for factor in (factor for term in formula for factor in term.factors):
        if factor.eval_method.value == "lookup":
            names.add(factor.expr)
        elif factor.eval_method.value == "python":
            quoted = re.findall(r"`([^`]*)`", factor.expr)
            found = get_expression_variables(re.sub(r"`[^`]*`", "np", factor.expr), {}, {})
            roots = {v.root: v for v in found if "value" in {role.value for role in v.roles}}
            # A column may share its name with a transform, as `scale` does, but not with np.
            names |= {str(r) for r in roots if r not in ("np", "contr")} | set(quoted)
            names |= {str(v.root) for v in found if "." in v and v.root not in TRANSFORMS}
    return sorted(names)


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
