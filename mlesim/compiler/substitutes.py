"""Traceable substitutes for the functions of NumPy and SciPy that never tell a node of the call.

They make an ordinary array of their argument. So a copy of the caller runs, in which their names
mean the substitutes. Neither the libraries nor the caller are changed.
"""

from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mlesim.compiler.node_arrays import has_nodes, plain, wrapped
from mlesim.compiler.scipy_substitutes import FUNCTIONS, distribution_substitute

_CONVERTERS = frozenset({"array", "asarray", "asanyarray", "asarray_chkfinite"})
#: What these make may be filled with nodes afterward.
_CONSTRUCTORS = frozenset({"zeros", "ones", "empty", "full", "eye", "identity"})
#: These look for nodes in a list by themselves, and its items may differ in shape.
_JOINERS = frozenset({"stack", "vstack", "hstack", "column_stack", "concatenate", "select"})


def substituted(thing: Any) -> Any:
    """`thing`, with the substitutes in whatever functions it is, holds or calls."""
    if isinstance(thing, partial):
        return partial(substituted(thing.func), *thing.args, **thing.keywords)
    if isinstance(thing, MethodType):
        owner = distribution_substitute(thing.__self__)
        return getattr(owner, thing.__name__, None) or partial(
            substituted(thing.__func__), substituted(thing.__self__)
        )
    if callable(thing):
        return _substitute_function(thing)
    if type(thing) is tuple:
        return tuple(map(substituted, thing))
    held = getattr(thing, "__dict__", {}).values()
    holds_functions = any(isinstance(v, FunctionType | MethodType) for v in held)
    return _Attributes(thing) if isinstance(thing, ModuleType) or holds_functions else thing


def _substitute_function(function: Any) -> Any:
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, type | np.ufunc) or module.startswith("mlesim.compiler"):
        return function
    if module.startswith("numpy") and hasattr(function, "__name__"):
        return partial(_call_numpy, function)
    if module.startswith("scipy"):
        name = getattr(function, "__name__", "")
        if found := distribution_substitute(function) or FUNCTIONS.get(name):
            return found
    return partial(_call_copy, function) if isinstance(function, FunctionType) else function


def _call_numpy(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    name = function.__name__
    if name in _CONVERTERS and has_nodes(args[0]):
        return wrapped(plain(args[0]).copy())
    if name not in _JOINERS:
        args = tuple(wrapped(plain(arg)) if has_nodes(arg) else arg for arg in args)
    result = function(*args, **keywords)
    if name in _CONSTRUCTORS and result.dtype == float:
        result = result.astype(object)
    return wrapped(result) if isinstance(result, np.ndarray) else result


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
