"""A fingerprint of the user's code, for the edits that a replay of a few replicates would miss."""

from __future__ import annotations

import ast
import dis
import hashlib
import linecache
import sys
from contextlib import suppress
from types import CodeType

from mlesim.simulation.object_graph import ObjectGraph

#: Digests of functions, and the values of settings, by their paths in a `ObjectGraph`.
Fingerprint = dict[str, str]

_MOST_DIFFERENCES = 3
#: Begins a value that is not written out in the source. A later run need not have the same.
_COMPUTED = "?"


def fingerprint(root: object) -> Fingerprint:
    """The user's own functions, and the values they read that are written out in their source.

    A computed value, such as a start time, may differ from run to run without any effect.
    """
    reach = ObjectGraph(root)
    files = {code.co_filename for code in reach.code.values()}
    files.add(getattr(sys.modules.get("__main__"), "__file__", None) or "")
    written = set().union(*map(_literals, files))
    found = {path: _digest(name) for path, name in reach.names.items()}
    for path, value in reach.values.items():
        shown = (
            _digest(value) if isinstance(value, str | bytes) else repr(value)
        )  # Text is private.
        found[path] = shown if value in written else _COMPUTED + shown
    return found | {path: _code_digest(code) for path, code in reach.code.items()}


def difference(stored: Fingerprint, now: Fingerprint) -> str:
    """In words; empty if there is none."""
    texts = []
    for path in sorted(stored.keys() & now.keys()):
        old, new = stored[path], now[path].removeprefix(_COMPUTED)
        if old != new and not old.startswith(_COMPUTED):
            name = path.removeprefix(" > ") or "its code"
            hidden = old.startswith("#") or new.startswith("#")
            texts.append(f"{name} differs" if hidden else f"{name} was {old} and is now {new}")
    return "; ".join(texts[:_MOST_DIFFERENCES])


def _literals(file: str) -> set[object]:
    linecache.checkcache(file)
    found: set[object] = set()
    with suppress(SyntaxError, ValueError):  # A notebook's cell need not be plain Python.
        tree = ast.parse("".join(linecache.getlines(file)))
        found = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    return found | {-value for value in found if isinstance(value, int | float)}


def _code_digest(code: CodeType) -> str:
    """The compiled code without its line numbers, its local names and its docstring."""

    def content(value: object) -> object:
        if isinstance(value, CodeType):
            return _code_digest(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    # A docstring moves the other constants along, so they count by value and not by place.
    steps = [
        (
            step.opcode,
            content(code.co_consts[step.arg or 0]) if step.opcode in dis.hasconst else step.arg,
        )
        for step in dis.get_instructions(code)
    ]
    return _digest((steps, code.co_names))


def _digest(contents: object) -> str:
    return "#" + hashlib.sha256(repr(contents).encode()).hexdigest()[:16]
