"""Wide tables of "value (MCSE)" cells, for a manuscript."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from mlesim.errors import InputError, suggest
from mlesim.simulation.measures import latex

# An underscore between letters or digits is no emphasis, so names such as model_se stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_MISSING = "-"
_MOST_PRINTED_ROWS = 200


class WideTable(pd.DataFrame):
    """A DataFrame whose Markdown and LaTeX show every name as plain text."""

    @property
    def _constructor(self) -> type[WideTable]:
        return WideTable

    def __repr__(self) -> str:
        """With every column, where pandas would hide the middle ones."""
        return self.to_string(index=self._has_named_rows(), max_rows=_MOST_PRINTED_ROWS)

    def to_markdown(self, *arguments: Any, **options: Any) -> Any:
        options = {"index": self._has_named_rows(), "disable_numparse": True} | options
        return self._escaped(_as_markdown).to_markdown(*arguments, **options)

    def to_latex(self, *arguments: Any, mcse: bool = True, **options: Any) -> Any:
        """A booktabs table with aligned decimals; `mcse=False` leaves out the errors.

        `escape=False` lets through LaTeX that you wrote into it. The other arguments, such as
        `caption`, are those of pandas.
        """
        escape = str if options.get("escape") is False else latex.escaped
        options = {"index": self._has_named_rows()} | options | {"escape": False}
        table = self if options.get("columns") else self._without_scenario_numbers()
        return latex.as_latex(table._escaped(str), escape, *arguments, mcse=mcse, **options)

    def _without_scenario_numbers(self) -> WideTable:
        """They stay only if the rows could not be told apart without them."""
        names = list(self.columns)
        if "scenario" not in names or not pd.api.types.is_integer_dtype(self["scenario"]):
            return self
        factors = names[: names.index("n")] if "n" in names else names[:2]
        levels = self[[name for name in factors if name != "scenario"]].assign(scenario=0)
        told_apart = len(levels.drop_duplicates()) >= self["scenario"].nunique()
        return WideTable(self.drop(columns="scenario")) if told_apart else self

    def _has_named_rows(self) -> bool:
        return any(self.index.names) or not pd.api.types.is_integer_dtype(self.index)

    def _escaped(self, escape: Callable[[str], str]) -> pd.DataFrame:
        def text(value: Any) -> str:
            if isinstance(value, float):
                return _MISSING if math.isnan(value) else f"{value:.12g}"
            return escape(" ".join(str(value).split()))

        def name(value: Any) -> str | None:
            return None if value is None else text(value)

        frame = pd.DataFrame(self).astype(object).map(text).rename(index=text, columns=text)
        return frame.rename_axis(index=name, columns=name)


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: "\\" + match[0], text).translate(_ENTITIES)


def with_mcse(value: float, mcse: float, decimals: int | None = None) -> str:
    """Both to the same decimal place: by default, that of the MCSE's second significant digit."""
    if math.isnan(value):
        return _MISSING
    if not (math.isfinite(value) and math.isfinite(mcse)):
        return f"{value:.4g}"
    if (own := _decimals(value, mcse)) is None:
        return f"{value:.4g} (0)"
    decimals = own if decimals is None else decimals
    power = math.floor(math.log10(max(abs(value), mcse)))
    if -5 <= power <= 6:
        places = max(decimals, 0)
        return f"{round(value, decimals):z.{places}f} ({round(mcse, decimals):.{places}f})"
    places = max(decimals + power, 0)
    return f"{value / 10.0**power:z.{places}f}e{power} ({mcse / 10.0**power:.{places}f}e{power})"


def _decimals(value: float, mcse: float) -> int | None:
    """None if there is no error but rounding."""
    if not (math.isfinite(mcse) and mcse > 1e-13 * abs(value)):
        return None
    return 1 - int(f"{mcse:.1e}".partition("e")[2])


def _cell_texts(performance: pd.DataFrame, mcse: bool) -> list[str]:
    """Like cells have the same decimals, wherever that leaves an error one significant digit."""
    values, errors = performance["value"].tolist(), performance["mcse"].tolist()
    own = list(map(_decimals, values, errors))
    keys = [key for key in ("parameter", "measure") if key in performance]
    kinds = list(performance[keys].itertuples(index=False, name=None))
    counts = Counter((kind, d) for kind, d in zip(kinds, own, strict=True) if d is not None)
    # For each kind, the decimals that suit the most cells come last, and so stay.
    shared = dict(sorted(counts, key=lambda pair: counts[pair] + counts[pair[0], pair[1] + 1]))
    texts = [
        with_mcse(value, error, shared[kind] if d is not None and d == shared[kind] + 1 else None)
        for value, error, d, kind in zip(values, errors, own, kinds, strict=True)
    ]
    return texts if mcse else [text.partition(" ")[0] for text in texts]


def wide(
    performance: pd.DataFrame, columns: str | Sequence[str] = "measure", *, mcse: bool = True
) -> WideTable:
    """A long table of measures with the values of `columns` across the top, in their order."""
    keys = [key for key in performance.columns if key not in ("value", "mcse", "used")]
    across = [columns] if isinstance(columns, str) else list(columns)
    for name in across or [""]:
        if name not in keys:
            listed = ", ".join(map(str, keys))
            raise InputError(
                f"columns must be among {listed}, not {name!r}." + suggest(name, map(str, keys))
            )
    down = [key for key in keys if key not in across]
    if "scenario" in down and any(keys.index(name) < keys.index("n") for name in across):
        down.remove("scenario")  # It would keep a factor's levels on separate rows.
    cells: dict[tuple[Any, ...], dict[str, str]] = {}
    plain = performance.astype(object).where(performance.notna(), None)
    texts = _cell_texts(performance, mcse)
    for row, text in zip(plain.to_dict("records"), texts, strict=True):
        heading = ", ".join(_heading(name, row[name]) for name in across)
        cells.setdefault(tuple(row[key] for key in down), {})[heading] = text
    left = pd.DataFrame(list(cells), columns=down)
    right = pd.DataFrame(list(cells.values())).fillna(_MISSING)
    return WideTable(pd.concat([left, right], axis=1))


def _heading(name: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{name} = {value}"
