"""A fingerprint of the user's code, for the edits that a replay of a few replicates would miss."""

from __future__ import annotations

import ast
import hashlib
import linecache
import sys
from functools import lru_cache
from types import CodeType

from mlesim.simulation.object_graph import ObjectGraph, nested_code

#: Digests of functions, and the values of settings, by their paths in a `ObjectGraph`.
Fingerprint = dict[str, str]

_MOST_DIFFERENCES = 3
#: Marks a value that is not a literal in the source, and so may differ in a later run.
_COMPUTED = "?"


def fingerprint(root: object) -> Fingerprint:
    """The user's own functions, and the values they read that are written out in their source.

    A computed value, such as a start time, may differ from run to run without any effect.
    """
    graph = ObjectGraph(root)
    files = {code.co_filename for code in graph.code.values()}
    files.add(getattr(sys.modules.get("__main__"), "__file__", None) or "")
    literals, undocumented = set[object](), dict[CodeType, CodeType]()
    for file in files:
        linecache.checkcache(file)
        own_literals, own_code = _read_source("".join(linecache.getlines(file)))
        literals |= own_literals
        undocumented |= own_code
    found = {path: _digest(name) for path, name in graph.names.items()}
    for path, value in graph.values.items():
        is_text = isinstance(value, str | bytes)  # It may be a password, so it is not written out.
        shown = _digest(value) if is_text else repr(value)
        found[path] = shown if value in literals else _COMPUTED + shown
    return found | {k: _code_digest(undocumented.get(c, c)) for k, c in graph.code.items()}


def contents(root: object) -> list[dict[str, object]]:
    """The code, names and values that an object holds, alike in every process."""
    graph = ObjectGraph(root)
    return [{**graph.values}, {**graph.names}, {k: _code_digest(c) for k, c in graph.code.items()}]


def difference(stored: Fingerprint, now: Fingerprint) -> str:
    """How two fingerprints differ, in words; empty if they agree."""
    texts = []
    for path in sorted(stored.keys() & now.keys()):
        old, new = stored[path], now[path].removeprefix(_COMPUTED)
        if old != new and not old.startswith(_COMPUTED):
            name = path.removeprefix(" > ") or "its code"
            hidden = old.startswith("#") or new.startswith("#")
            texts.append(f"{name} differs" if hidden else f"{name} was {old} and is now {new}")
    return "; ".join(texts[:_MOST_DIFFERENCES])


@lru_cache(maxsize=64)
def _read_source(source: str) -> tuple[set[object], dict[CodeType, CodeType]]:
    """The literals in a file, and what each function compiles to without its docstring.

    A docstring renumbers the other constants, and so changes the bytecode. The functions are keyed
    by their code, so a file that was edited after its import matches nothing.
    """
    try:
        tree = ast.parse(source)
        documented = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # A notebook's cell need not be plain Python.
        return set(), {}
    literals: set[object] = {n.value for n in ast.walk(tree) if isinstance(n, ast.Constant)}
    literals |= {-value for value in literals if isinstance(value, int | float)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or node.body
    undocumented = compile(tree, "", "exec", dont_inherit=True)
    return literals, dict(zip(nested_code(documented), nested_code(undocumented), strict=True))


def _code_digest(code: CodeType) -> str:
    """It leaves out line numbers and the names of local variables."""

    def content(value: object) -> object:
        if isinstance(value, CodeType):
            return _code_digest(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    return _digest((code.co_code, [content(value) for value in code.co_consts], code.co_names))


def _digest(contents: object) -> str:
    return "#" + hashlib.sha256(repr(contents).encode()).hexdigest()[:16]
