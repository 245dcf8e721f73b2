"""What every result can do: print in a terminal or a notebook, plot, save and become JSON."""

from __future__ import annotations

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEXT_WIDTH = 100


class Result(ABC):
    @abstractmethod
    def sections(self) -> list[str | pd.DataFrame]:
        """Paragraphs and tables, in reading order. An indented line is code, and is not wrapped."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result in plain JSON types."""

    def plot(
        self,
        kind: str | None = None,
        parameter: str | Sequence[str] | None = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> Figure:
        """Draw one kind of figure, on `ax` if given, and return the figure.

        Without a `kind` it is an overview; the error for an unknown one lists them all. `parameter`
        narrows it to a name, or for a study to several. A study also takes `scenario`, `n`, the
        `measure` of a lollipop or nested-loop plot, and the `null` of its power.
        """
        from mlesim.report import plot

        return plot(self, kind, parameter, ax, **options)

    def save(self, folder: str | Path, **options: Any) -> Path:
        """Write a page with its figures and tables into `folder`, and return the page's path.

        A study takes `parameter`, which narrows them to a name or several, and its power's `null`.
        """
        from mlesim.report import save

        return save(self, folder, **options)

    def __repr__(self) -> str:
        return "\n\n".join(
            _wrapped(section)
            if isinstance(section, str)
            else section.to_string(index=False, float_format=_number, na_rep="-")
            for section in self.sections()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            f'<p style="white-space: pre-wrap">{escape(section)}</p>'
            if isinstance(section, str)
            else section.to_html(index=False, float_format=_number, na_rep="-", border=0)
            for section in self.sections()
        )


def _number(value: float) -> str:
    return f"{value:.6g}"


def _wrapped(text: str) -> str:
    return "\n".join(
        line if line.startswith(" ") else textwrap.fill(line, TEXT_WIDTH, break_on_hyphens=False)
        for line in text.splitlines()
    )


def plain(value: Any) -> Any:
    """`value` in strict JSON types: NaN becomes None, and infinities "inf" and "-inf"."""
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return str(value)
