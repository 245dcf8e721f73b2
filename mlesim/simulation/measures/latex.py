"""A wide table as LaTeX for a journal. It needs no package but booktabs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row these would be read as arguments of the line break before it.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)
_NUMBER = r"(-?\d+)(\.\d+)?(?:e([-+]?\d+))?"
_CELL = re.compile(rf"{_NUMBER}(?: \({_NUMBER}\))?")
_SYMBOLS = {"-": "--", "inf": r"$\infty$", "-inf": r"$-\infty$"}
_HEADINGS = {
    "n": "$n$",
    "scenario": "Scenario",
    "estimator": "Estimator",
    "parameter": "Parameter",
    "measure": "Measure",
    "mean": "Mean",
    "bias": "Bias",
    "median_bias": "Median bias",
    "relative_bias": "Relative bias",
    "bias_controlled": "Bias (controlled)",
    "empirical_se": "Empirical SE",
    "mse": "MSE",
    "rmse": "RMSE",
    "model_se": "Model SE",
    "model_se_error": r"Error of model SE (\%)",
    "coverage": "Coverage",
    "miss_low": "Low misses",
    "miss_high": "High misses",
    "bias_eliminated_coverage": "Bias-eliminated coverage",
    "interval_width": "Interval width",
    "power": "Power",
    "rejection_rate": "Rejection rate",
    "relative_precision": r"Gain in precision (\%)",
    "efficiency": "Efficiency",
    "failure_rate": "Failure rate",
}


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _caption(text: str) -> str:
    """One with a command or a formula is LaTeX already, but a bare % would still cut it short."""
    if "\\" in text or re.search(r"\$.+\$", text):
        return re.sub(r"(?<!\\)%", r"\\%", text)
    return escaped(text)


def as_latex(
    table: pd.DataFrame,
    escape: Callable[[str], str],
    /,
    *arguments: Any,
    mcse: bool,
    **options: Any,
) -> Any:
    """`table` holds text. The other arguments are those of `DataFrame.to_latex`."""
    columns, formats = [], ["l"] * table.index.nlevels if options["index"] else []
    for name, column in table.items():
        cells = column.tolist()
        if numeric := all(cell in _SYMBOLS or _CELL.fullmatch(cell) for cell in cells):
            cells = _aligned(cells, mcse)
        else:
            cells = [_HEADINGS.get(c, escape(c)) if name == "measure" else escape(c) for c in cells]
        columns.append(cells)
        formats.append("c" if numeric else "l")

    def heading(text: Any) -> str | None:
        return (
            None
            if text is None
            else ", ".join(_HEADINGS.get(t, escape(t)) for t in text.split(", "))
        )

    written = pd.DataFrame(dict(enumerate(columns)), index=table.index).set_axis(
        table.columns, axis=1
    )
    written = written.rename(index=escape, columns=heading).rename_axis(
        index=heading, columns=heading
    )
    if "columns" in options:
        kept = [list(table.columns).index(name) for name in options.pop("columns")]
        formats = formats[: -len(columns)] + [formats[-len(columns) :][k] for k in kept]
        written = written.iloc[:, kept]
    if (caption := options.get("caption")) and escape is escaped:
        is_one = isinstance(caption, str)  # pandas also takes a long and a short one.
        options["caption"] = _caption(caption) if is_one else tuple(map(_caption, caption))
    options.setdefault("column_format", "".join(formats))
    return written.to_latex(*arguments, **options)


def _aligned(cells: Sequence[str], mcse: bool) -> list[str]:
    """The cells padded to one width, so that their decimal points lie under each other."""
    parts = [match.groups("") if (match := _CELL.fullmatch(cell)) else None for cell in cells]
    values = _padded([part and part[:3] for part in parts], "", "")
    errors = _padded(
        [part[3:] if mcse and part and part[3] else None for part in parts], r"\ (", ")"
    )
    return [
        f"${value}{error}$" if part else _SYMBOLS[cell]
        for cell, part, value, error in zip(cells, parts, values, errors, strict=True)
    ]


def _padded(numbers: Sequence[Sequence[str] | None], before: str, after: str) -> list[str]:
    """Each number is its whole part, its decimals with their point, and its power of ten."""
    present = [number for number in numbers if number]
    if not present:
        return [""] * len(numbers)
    signed = any(whole.startswith("-") for whole, _, _ in present)
    digits = max(len(whole.lstrip("-")) for whole, _, _ in present)
    decimals = "".join(c if c == "." else "0" for c in max((n[1] for n in present), key=len))
    powers = [rf"\times 10^{{{int(n[2])}}}" if n and n[2] else "" for n in numbers]
    longest = max(powers, key=len)

    def written(number: Sequence[str] | None, power: str) -> str:
        if not number:
            return _phantom(before + "-" * signed + "0" * digits + decimals + longest + after)
        whole, fraction, _ = number
        left = "-" * (signed and whole[0] != "-") + "0" * (digits - len(whole.lstrip("-")))
        right = decimals[len(fraction) :] + ("" if power else longest and "{}" + longest)
        shown = before + whole + fraction + power + after
        # After the padding, a bare minus sign would be spaced as a subtraction.
        return (
            _phantom(left)
            + (f"{{{shown}}}" if left and whole[0] == "-" else shown)
            + _phantom(right)
        )

    return [written(number, power) for number, power in zip(numbers, powers, strict=True)]


def _phantom(text: str) -> str:
    return rf"\phantom{{{text}}}" if text else ""
