"""Everything that a user's function or object can reach: its code, closures, globals and state.

One walk serves three needs: the store's fingerprint, the random generators to seed, and the
modules that another process cannot be trusted to import.
"""

from __future__ import annotations

import dataclasses
import dis
import hashlib
import importlib
import importlib.util
import os
import random
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

#: Ends the path of the digest that says which members a thing has. It sorts before their names.
MEMBERSHIP = " > "

_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
_MOST_NAMED_ITEMS = 32
_MOST_NAMED_KEYS = 64
_DEEPEST = 80
# CPython compiles `np.log(x)` in two ways, by whether the import stands in the same file or cell.
_IDLE_OPERATIONS = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"}
_SAME_OPERATION = {"LOAD_METHOD": "LOAD_ATTR"}
_JUMPS = frozenset(dis.hasjrel)


class Reach:
    """`parts` maps the path of each named thing, such as `fit > options > tol`, to a digest.

    Code in installed libraries counts by its name and version, and the user's own by its
    instructions, so that moving it or editing its comments changes nothing.
    """

    def __init__(self, root: object, name: str = "") -> None:
        self.parts: dict[str, str] = {}
        self.generators: list[Any] = []
        self.modules: set[str] = set()
        self._seen: dict[int, tuple[str, object]] = {}
        self._depth = 0
        self._name(name, root)

    @property
    def digest(self) -> str:
        return _hashed(sorted(self.parts.items()))

    def _name(self, path: str, value: object) -> None:
        self.parts[path] = self._digest(path, value)

    def _members(self, path: str, members: Mapping[str, object]) -> None:
        self.parts[path + MEMBERSHIP] = _hashed(sorted(members))
        for name in sorted(members):
            self._name(f"{path} > {name}", members[name])

    def _digest(self, path: str, value: Any) -> str:
        """Numbers stand for themselves, so that a change can be shown. Texts may be secrets."""
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if value is None or type(value) in (bool, int, float):
            return repr(value)
        if type(value) in _ATOMS or self._depth > _DEEPEST:
            return _hashed(value if type(value) in _ATOMS else type(value).__name__)
        if id(value) in self._seen:
            return _hashed(self._seen[id(value)][0])
        if not isinstance(value, tuple | frozenset | CodeType | np.ndarray | np.dtype):
            self._seen[id(value)] = path, value  # Holding it keeps its id from being reused.
        self._depth += 1
        digest = _hashed(self._contents(path, value))
        self._depth -= 1
        return digest

    def _contents(self, path: str, value: Any) -> object:
        if isinstance(value, _GENERATORS):
            self.generators.append(value)
            return "a random generator"
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, FunctionType):
            return self._function(path, value)
        if isinstance(value, CodeType):
            return self._code(path, value)
        if isinstance(value, type):
            return self._class(path, value)
        if isinstance(value, MethodType | BuiltinFunctionType):
            function = self._digest(path, getattr(value, "__func__", None))
            return value.__name__, function, self._digest(f"{path} > self", value.__self__)
        if type(value) in (list, tuple, set, frozenset, dict, np.ndarray):
            return self._container(path, value)
        return self._instance(path, value)

    def _container(self, path: str, value: Any) -> object:
        numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        items = value.ravel().tolist() if numeric and value.size <= _MOST_NAMED_ITEMS else value
        if type(items) is list and len(items) <= _MOST_NAMED_ITEMS:
            # Each by its place, so that one which changes in a run does not excuse the others.
            self._members(path, {str(place): item for place, item in enumerate(items)})
            return (value.dtype.str, value.shape) if numeric else "listed members"
        if isinstance(value, np.ndarray):
            if not value.dtype.hasobject:
                return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
            value = value.tolist()
        if isinstance(value, dict):
            if len(value) <= _MOST_NAMED_KEYS and all(type(key) is str for key in value):
                # A remembered hash of text differs from one process to the next.
                self._members(path, {key: item for key, item in value.items() if key != "_hash"})
                return "named members"
            value = list(value.items())
        if isinstance(value, set | frozenset):
            members = sorted(value, key=repr)  # A set's own order differs between processes.
            return sorted(self._digest(f"{path} > member", item) for item in members)
        if set(map(type, value)).issubset(_ATOMS):
            return list(value)
        return [self._digest(f"{path} > {place}", item) for place, item in enumerate(value)]

    def _module(self, module: ModuleType) -> object:
        if module is random:
            self.generators.append(random.random.__self__)  # type: ignore[attr-defined]
        return "own module" if self._is_own(module.__name__) else _release(module.__name__)

    def _function(self, path: str, function: FunctionType) -> object:
        code, members = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable is not yet assigned.
                members[name] = cell.cell_contents
        positional = code.co_varnames[: code.co_argcount]
        members |= zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        members |= function.__kwdefaults__ or {}
        module = function.__globals__.get("__name__") or "__main__"
        if not self._is_own(module):
            self._members(path, members)
            return _release(module), function.__qualname__
        steps = [step for inner in _nested(code) for step in dis.get_instructions(inner)]
        for step in steps:
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                members[step.argval] = function.__globals__[step.argval]
            elif step.opname == "IMPORT_NAME":
                members |= _own_import(step.argval)
        attributes = {name for inner in _nested(code) for name in inner.co_names}
        members |= self._module_attributes(members, attributes, set())
        members |= {key: item for key, item in vars(function).items() if key in attributes}
        self._members(path, members)
        return self._code(path, code)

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

    def _code(self, path: str, code: CodeType) -> object:
        steps = [s for s in dis.get_instructions(code) if s.opname not in _IDLE_OPERATIONS]
        offsets = [step.offset for step in steps]

        def argument(step: dis.Instruction) -> str:
            if step.opcode in _JUMPS:
                return str(np.searchsorted(offsets, step.argval))
            return self._digest(path, step.argval)

        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return arguments, [(_SAME_OPERATION.get(s.opname, s.opname), argument(s)) for s in steps]

    def _class(self, path: str, kind: type) -> object:
        if not self._is_own(kind.__module__):
            return _release(kind.__module__), kind.__qualname__
        members = {
            name: getattr(member, "fget", None) or getattr(member, "__func__", member)
            for name, member in vars(kind).items()
            if name != "_abc_impl"
            and (not name.startswith("__") or isinstance(member, FunctionType))
        }
        members = {k: v.func if isinstance(v, cached_property) else v for k, v in members.items()}
        self._members(path, members)
        return self._digest(f"{path} > bases", kind.__bases__)

    def _instance(self, path: str, value: Any) -> object:
        kind = self._digest(f"{path} > class", type(value))
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:  # Caches and compilers keep working state beside it.
            return kind, self._digest(path, attributes["__wrapped__"])
        if dataclasses.is_dataclass(value):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
            self._members(path, fields)
            return kind
        if type(value).__module__.startswith("pandas") and hasattr(value, "axes"):
            columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
            return [self._digest(path, np.asarray(a)) for a in (*value.axes, *columns)]
        return kind, self._pickled(path, value)

    def _pickled(self, path: str, value: Any) -> object:
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # A lock, a file or a connection: it is no part of a design.
            return None
        if isinstance(recipe, str):
            return recipe
        arguments, state, items, pairs = (*recipe[1:], None, None, None)[:4]
        if isinstance(state, dict):
            state = {key: item for key, item in state.items() if not _is_cache(value, key)}
        return [
            self._digest(f"{path} > arguments", arguments),
            self._digest(path, {} if state is None else state),
            self._digest(f"{path} > items", (*(items or ()), *(pairs or ()))),
        ]

    def _is_own(self, module: str) -> bool:
        own = _is_own_file(module, getattr(sys.modules.get(module), "__file__", None))
        if own:
            self.modules.add(module)
        return own


def _hashed(contents: object) -> str:
    return "#" + hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


def _is_cache(owner: object, key: object) -> bool:
    return key == "_memo" or isinstance(getattr(type(owner), str(key), None), cached_property)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@cache
def _is_own_file(module: str, file: str | None) -> bool:
    """Whether a module is the user's own Python, rather than an installed library."""
    package = module.partition(".")[0]
    if module == "__main__":
        return True
    if package == "mlesim" or (file is None and package in sys.stdlib_module_names):
        return False
    if file is None:  # Code typed at a prompt, unless it is an unnamed corner of a library.
        outer = getattr(sys.modules.get(package), "__file__", None)
        return outer is None or _is_own_file(package, outer)
    installed = {"site-packages", "dist-packages"}.intersection(file.split(os.sep))
    return file.endswith(".py") and not installed and not file.startswith(_standard_library())


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + os.sep


def _release(module: str) -> object:
    """A library module's name and version. A witness stands in for the versions of our own base."""
    package = module.partition(".")[0]
    if package in ("mlesim", "numpy"):
        return module
    return module, str(getattr(sys.modules.get(package), "__version__", ""))


def _own_import(name: str) -> dict[str, object]:
    """The module that an import inside a function names, if it is the user's own."""
    package = name.partition(".")[0]
    with suppress(Exception):  # The function will meet the same error, and report it.
        found = importlib.util.find_spec(package)
        if found is not None and found.has_location and _is_own_file(package, found.origin):
            return {name: importlib.import_module(name)}
    return {}
