"""Traceable substitutes for those of SciPy's functions that are Python code and not ufuncs.

They make an array of their argument, so a node never learns of the call. Instead a copy of the
caller runs, in which their names mean the substitutes. Neither SciPy nor the caller is changed.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import special


def _logsumexp(a: Any, axis: int, b: Any = None) -> Any:
    """Over a list or a stack of values. Checking the trace shows up any other `axis`."""
    if b is None:
        return reduce(np.logaddexp, a)
    return np.log(sum(w * np.exp(term) for w, term in zip(np.ravel(b), a, strict=True)))


def _polygamma(n: int, x: Any) -> Any:
    return (-1) ** (n + 1) * math.factorial(n) * special.zeta(n + 1, x) if n else special.psi(x)


def _comb(N: Any, k: Any) -> Any:
    return np.where((k >= 0) & (k <= N), special.binom(N, k), 0.0)


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    special.logsumexp: _logsumexp,
    special.polygamma: _polygamma,
    special.factorial: lambda n: np.where(n < 0, 0.0, special.gamma(n + 1)),
    special.comb: _comb,
}


def substituted(thing: Any) -> Any:
    """`thing`, with the substitutes in whatever functions it is, holds or calls."""
    if isinstance(thing, FunctionType):
        return _SUBSTITUTES.get(thing) or partial(_call_copy, thing)
    if isinstance(thing, partial):
        return partial(substituted(thing.func), *thing.args, **thing.keywords)
    if isinstance(thing, MethodType):
        return partial(substituted(thing.__func__), substituted(thing.__self__))
    holds_functions = any(
        isinstance(v, FunctionType) for v in getattr(thing, "__dict__", {}).values()
    )
    if isinstance(thing, ModuleType) or (holds_functions and not callable(thing)):
        return thing if thing is np else _Attributes(thing)
    return thing


class _Attributes:
    def __init__(self, owner: Any) -> None:
        self.__owner = owner

    def __getattr__(self, name: str) -> Any:
        return substituted(getattr(self.__owner, name))


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _call_copy(function: FunctionType, /, *args: Any, **keywords: Any) -> Any:
    cells = tuple(CellType(substituted(cell.cell_contents)) for cell in function.__closure__ or ())
    names = dict(function.__globals__)
    names |= {name: substituted(names[name]) for name in _names(function.__code__) & names.keys()}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy(*args, **keywords)
