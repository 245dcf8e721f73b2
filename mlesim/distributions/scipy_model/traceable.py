"""A SciPy distribution whose formulas branch in a way that can be traced.

SciPy chooses between two forms of a density with a helper that indexes arrays. Here copies of its
functions call a traceable one instead. SciPy itself is left untouched.
"""

from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from mlesim.compiler.special import smooth_switch


class TraceableCopy:
    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._distribution, name)
        if isinstance(found, MethodType) and isinstance(found.__func__, FunctionType):
            return MethodType(_traceable(found.__func__), self)
        return found


def _traceable(function: FunctionType) -> FunctionType:
    replacements = {"xpx": SimpleNamespace(apply_where=_either), "_lazywhere": _either}
    names: dict[str, Any] = function.__globals__ | replacements
    for name in names.keys() & function.__code__.co_names:
        if hasattr(names[name], "_argcheck"):  # One distribution often calls another.
            names[name] = TraceableCopy(names[name])
        elif getattr(names[name], "__globals__", None) is function.__globals__:
            names[name] = partial(_call_traceable, names[name])
    code, closure = function.__code__, function.__closure__
    return FunctionType(code, names, None, function.__defaults__, closure)


def _call_traceable(function: FunctionType, *arguments: Any) -> Any:
    return _traceable(function)(*arguments)


def _either(
    condition: Any,
    arguments: Any,
    f: Callable[..., Any],
    f2: Callable[..., Any] | float | None = None,
    fill_value: Any = None,
    fillvalue: Any = None,
) -> Any:
    arguments = arguments if isinstance(arguments, tuple | list) else (arguments,)
    if callable(f2):
        if getattr(condition, "op", "") == "eq":  # A special case at a point has no slope.
            return f2(*arguments)
        return smooth_switch(condition, f(*arguments), f2(*arguments))
    otherwise = next(value for value in (f2, fill_value, fillvalue) if value is not None)
    return np.where(condition, f(*arguments), otherwise)
