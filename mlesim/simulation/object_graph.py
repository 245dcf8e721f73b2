"""The code and values that a user's function or object refers to, directly or through others.

Three things come from one traversal: the store's fingerprint, the random generators to seed, and
the user's modules, which a worker process may be unable to import.
"""

from __future__ import annotations

import dataclasses
import importlib
import importlib.util
import os
import pickle
import random
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

import mlesim

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
#: A longer list of plain values is data, and not a few settings.
_MOST_SETTINGS = 64
_DEEPEST = 80


class ObjectGraph:
    """What `root` refers to, by paths such as `fit > options > tol`. It stops at library code.

    A generator's seed depends on its index in `generators`, so the order of visits must stay.
    """

    def __init__(self, root: object) -> None:
        #: The user's own functions.
        self.code: dict[str, CodeType] = {}
        #: Numbers, texts and the like.
        self.values: dict[str, Any] = {}
        #: The name of each function, a library's too.
        self.names: dict[str, str] = {}
        self.generators: list[Any] = []
        self.modules: set[str] = set()
        self.calls_fitter = False
        self._seen: dict[int, object] = {}
        self._depth = 0
        self._visit("", root)

    def _members(self, path: str, members: Mapping[str, object]) -> None:
        for name in sorted(members):
            self._visit(f"{path} > {name}", members[name])

    def _visit(self, path: str, value: Any) -> None:
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if callable(value) and not isinstance(value, type) and hasattr(value, "__name__"):
            self.names[path] = str(value.__name__)
        if type(value) in _PLAIN:
            self.values[path] = value
        elif id(value) not in self._seen and self._depth <= _DEEPEST:
            self._seen[id(value)] = value  # Holding it keeps its id from being reused.
            self._depth += 1
            self._enter(path, value)
            self._depth -= 1

    def _enter(self, path: str, value: Any) -> None:
        if isinstance(value, _GENERATORS):
            self.generators.append(value)
        elif value is random:
            self.generators.append(random.random.__self__)  # type: ignore[attr-defined]
        elif isinstance(value, ModuleType):
            self._is_own(value.__name__)
        elif isinstance(value, FunctionType):
            self._function(path, value)
        elif isinstance(value, type):
            self._class(path, value)
        elif isinstance(value, MethodType | BuiltinFunctionType):
            self._visit(path, getattr(value, "__func__", ()))
            self._visit(f"{path} > self", value.__self__)
        elif type(value) in (list, tuple, set, frozenset, dict, np.ndarray):
            self._container(path, value)
        else:
            self._instance(path, value)

    def _container(self, path: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            is_data = value.size > _MOST_SETTINGS and not value.dtype.hasobject
            value = [] if is_data else value.ravel().tolist()
        if isinstance(value, dict):
            if len(value) <= _MOST_SETTINGS and all(type(key) is str for key in value):
                self._members(path, value)
                return
            value = [item for pair in value.items() for item in pair]
        if len(value) > _MOST_SETTINGS and set(map(type, value)).issubset(_PLAIN):
            return
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)  # A set's own order differs between processes.
        for place, item in enumerate(value):
            self._visit(f"{path} > {place}", item)

    def _function(self, path: str, function: FunctionType) -> None:
        code, members = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable is not yet assigned.
                members[name] = cell.cell_contents
        positional = code.co_varnames[: code.co_argcount]
        members |= zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        members |= function.__kwdefaults__ or {}
        self.calls_fitter |= function is mlesim.fit
        if self._is_own(function.__globals__.get("__name__") or "__main__"):
            self.code[path] = code
            attributes = {name for inner in nested_code(code) for name in inner.co_names}
            members |= _globals_read(function)
            self.calls_fitter |= "fit" in attributes and any(m is mlesim for m in members.values())
            members |= self._module_attributes(members, attributes, set())
            members |= {key: item for key, item in vars(function).items() if key in attributes}
        self._members(path, members)

    def _module_attributes(
        self, members: Mapping[str, object], attributes: set[str], passed: set[str]
    ) -> dict[str, object]:
        """What a function may read from the user's modules among `members`."""
        found: dict[str, object] = {}
        for name, module in members.items():
            if not isinstance(module, ModuleType) or module.__name__ in passed:
                continue
            if self._is_own(module.__name__):
                read = {f"{name}.{k}": v for k, v in vars(module).items() if k in attributes}
                found |= read | self._module_attributes(
                    read, attributes, {*passed, module.__name__}
                )
        return found

    def _class(self, path: str, kind: type) -> None:
        if not self._is_own(kind.__module__):
            return
        members = {
            name: getattr(member, "fget", None) or getattr(member, "__func__", member)
            for name, member in vars(kind).items()
            if name != "_abc_impl"
            and (not name.startswith("__") or isinstance(member, FunctionType))
        }
        members = {k: v.func if isinstance(v, cached_property) else v for k, v in members.items()}
        self._members(path, members)
        self._visit(f"{path} > bases", kind.__bases__)

    def _instance(self, path: str, value: Any) -> None:
        self._visit(f"{path} > class", type(value))
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:  # Skip the state of a cache or a JIT compiler.
            self._visit(path, attributes["__wrapped__"])
        elif dataclasses.is_dataclass(value):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
            self._members(path, fields)
        elif not type(value).__module__.startswith("pandas"):
            self._pickled(path, value)

    def _pickled(self, path: str, value: Any) -> None:
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # A lock, a file or a connection: it does not define a study.
            return
        if isinstance(reduced, str):
            return
        arguments, state, items, pairs = (*reduced[1:], None, None, None)[:4]
        if isinstance(state, dict):
            state = {key: item for key, item in state.items() if not _is_cache(value, key)}
        self._visit(f"{path} > arguments", arguments)
        self._visit(path, {} if state is None else state)
        self._visit(f"{path} > items", (*(items or ()), *(pairs or ())))

    def _is_own(self, module: str) -> bool:
        own = _is_own_file(module, getattr(sys.modules.get(module), "__file__", None))
        if own:
            self.modules.add(module)
        return own


def _globals_read(function: FunctionType) -> dict[str, object]:
    """The globals that a function uses, and the user's modules that it imports."""
    names, imports = _names_used(function.__code__)
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name in imports:
        found |= _own_import(name)
    return found


@lru_cache(maxsize=1024)
def _names_used(code: CodeType) -> tuple[set[str], set[str]]:
    """The names of the globals that `code` uses, and of the modules that it imports.

    `co_names` mixes both with attributes: `np.random` would count as a use of a global `random`,
    and change every later generator's seed. So the globals are those that survive pickling, which
    are also the ones that a worker process finds.
    """
    from modulefinder import ModuleFinder

    import cloudpickle

    blocks = list(nested_code(code))
    names = dict.fromkeys(name for block in blocks for name in block.co_names)
    closure = tuple(CellType() for _ in code.co_freevars)
    stand_in = FunctionType(code, names | {"__name__": "__main__"}, closure=closure)
    kept = pickle.loads(cloudpickle.dumps(stand_in)).__globals__
    statements = (found for block in blocks for found in ModuleFinder().scan_opcodes(block))
    imports = {details[-1] for kind, details in statements if kind.endswith("import")}
    return names.keys() & kept.keys(), imports


def _is_cache(owner: object, key: object) -> bool:
    return key == "_memo" or isinstance(getattr(type(owner), str(key), None), cached_property)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, then the functions, classes and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@cache
def _is_own_file(module: str, file: str | None) -> bool:
    """Whether a module is the user's own Python, rather than an installed library."""
    package = module.partition(".")[0]
    if module == "__main__":
        return True
    if package == "mlesim" or (file is None and package in sys.stdlib_module_names):
        return False
    if file is None:  # Code typed at a prompt, unless it is a library's submodule without a file.
        outer = getattr(sys.modules.get(package), "__file__", None)
        return outer is None or _is_own_file(package, outer)
    installed = {"site-packages", "dist-packages"}.intersection(file.split(os.sep))
    return file.endswith(".py") and not installed and not file.startswith(_standard_library())


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + os.sep


def _own_import(name: str) -> dict[str, object]:
    """The module that an import inside a function names, if it is the user's own."""
    package = name.partition(".")[0]
    with suppress(Exception):  # The function will meet the same error, and report it.
        found = importlib.util.find_spec(package)
        if found is not None and found.has_location and _is_own_file(package, found.origin):
            return {name: importlib.import_module(name)}
    return {}
