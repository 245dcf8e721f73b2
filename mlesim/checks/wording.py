"""Thetas and data sets, as words and as Python source."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

#: The most values of a sample that a sentence shows, and that a line of code does.
_MOST_SHOWN, _MOST_PASTED = 12, 30
#: The names that stand in a line of code for objects that only the user has.
_PLACEHOLDERS = ("model", "estimator", "theta", "fitted", "objective")


def function_source(function: object, placeholder: str) -> str:
    """A plain function's name; any other callable has none that would call it again."""
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() and inspect.isfunction(function) else placeholder


def has_source(value: Any) -> bool:
    """Whether `source` can write it: numbers, texts and named functions, and arrays of them."""
    if isinstance(value, Mapping):
        return all(map(has_source, value.values()))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufU"
    if isinstance(value, list | tuple):
        return all(map(has_source, value))
    return isinstance(value, Real | str | None) or bool(function_source(value, ""))


def listed(theta: Mapping[str, float], digits: int = 6) -> str:
    return ", ".join(f"{name} = {value:.{digits}g}" for name, value in theta.items())


def listed_apart(one: Mapping[str, float], other: Mapping[str, float]) -> tuple[str, str]:
    """Two points, with enough digits to tell them apart."""
    digits = next((k for k in range(6, 17) if listed(one, k) != listed(other, k)), 6)
    return listed(one, digits), listed(other, digits)


def rounded_up(number: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(int(math.log10(number)) - 1, 0)
    return int(math.ceil(number / unit) * unit)


def source(value: Any) -> str:
    """Exact to the last bit, and needing no imports."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {source(item)}" for key, item in value.items()) + "}"
    if hasattr(value, "tolist"):
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(source, value)) + "]"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
    return function_source(value, "...") if callable(value) else repr(value)


def literal(sample: Any, most: int = _MOST_PASTED) -> str | None:
    """The source of a short sample of plain numbers."""
    plain = isinstance(sample, np.ndarray) and sample.dtype.kind == "f"
    return source(sample) if plain and sample.size <= most else None


def sample_sentence(sample: Any) -> str:
    text = literal(sample, _MOST_SHOWN)
    return f"The sample is {text}." if text else "The sample is this finding's `witness.sample`."


def runnable(code: str) -> str:
    """`code` with its imports, and a word on the names that stand for the user's own objects."""
    modules = {"np": "numpy as np", "scipy": "scipy.stats", "statistics": "statistics"}
    used = [module for name, module in modules.items() if re.search(rf"\b{name}\.", code)]
    yours = [name for name in _PLACEHOLDERS if re.search(rf"[(=,] ?{name}[,.()]", code)]
    note = f"  # and let {' and '.join(f'`{name}`' for name in yours)} be yours" if yours else ""
    return f"import {', '.join([*used, 'mlesim'])}{note}\n{code}"
