"""Read a model from text such as `censored(mixture(weibull, weibull), at=5)`.

The text has Python's syntax, but it is never run. It can call only the functions listed here.
"""

from __future__ import annotations

import ast
import inspect
import math
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from mlesim.distributions.base import Distribution
from mlesim.distributions.families import FAMILIES, SIZED_FAMILIES, resolve
from mlesim.errors import InputError, suggest

#: The module of each function and domain that the text may name.
_MODULES = {
    "censored": "censoring",
    "mixture": "mixture",
    "truncated": "truncation",
    "zero_inflated": "zero_inflation",
    **dict.fromkeys(("vector", "simplex", "ordered", "covariance"), "array_domains"),
    **dict.fromkeys(("interval", "choice"), "domains"),
}
_DOMAINS = ("real", "positive", "nonnegative", "unit", "circle")
_METHODS = ("fix", "restrict", "derive", "reparameterize")
_NUMBERS = {"inf": math.inf, "pi": math.pi}
#: What may stand before a name, so that the calls in mlesim's own output can be pasted.
_PREFIXES = ("mlesim", "mlesim.models", "models", "np", "math")
_REFERENCE = re.compile(r".+\.py:[\w.]+")


def is_call(text: str) -> bool:
    """Whether the text builds a model, and is not simply a family's name or a file's."""
    return "(" in text and not _REFERENCE.fullmatch(text)


def parse(text: str, load: Callable[[str], Any]) -> Any:
    """The model, number or list that `text` spells. `load` fetches a quoted `file.py:name`.

    Any other bare word is text, such as a family's or a column's name.
    """
    try:
        tree = ast.parse(text.strip().replace("\u2212", "-"), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"{text!r} cannot be read ({getattr(error, 'msg', 'it is too long')}). Write it as in "
            "mixture(normal, normal), and put straight quotes round a file's or a column's name."
        ) from None
    return _Reader(load).value(tree.body)


class _Reader:
    def __init__(self, load: Callable[[str], Any]) -> None:
        self._load = load

    def value(self, node: ast.expr, *, takes_domains: bool = False) -> Any:
        """A column may be called `unit`, so such words are domains only where one is expected."""

        def inner(part: ast.expr) -> Any:
            return self.value(part, takes_domains=takes_domains)

        match node:
            case ast.Constant(str(text)):
                return self._load(text) if _REFERENCE.fullmatch(text) else text
            case ast.Constant(int() | float() | None):
                return node.value
            case ast.List(items) | ast.Tuple(items):
                return [inner(item) for item in items]
            case ast.Dict(keys, values) if all(keys):
                pairs = zip(filter(None, keys), values, strict=True)
                return {str(self.value(key)): inner(value) for key, value in pairs}
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return self._number(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(top, ast.Div(), bottom) if self._number(bottom):
                return self._number(top) / self._number(bottom)
            case ast.Call():
                return self._call(node)
        if (name := _name(node)) is None:
            raise InputError(
                f"{ast.unparse(node)} is not a number, a name, a list or a call. Put a function "
                'in a Python file, and name it in quotes, as "my.py:name".'
            )
        if takes_domains and name in _DOMAINS:
            return getattr(import_module("mlesim.distributions.domains"), name)
        return _NUMBERS.get(name, name)

    def _number(self, node: ast.expr) -> float:
        if not isinstance(value := self.value(node), int | float):
            raise InputError(f"{ast.unparse(node)} must be a number.")
        return value

    def _call(self, node: ast.Call) -> Any:
        name, function = self._function(node.func)
        takes_domains = name in ("restrict", "reparameterize", "vector")
        arguments = [self.value(one, takes_domains=takes_domains) for one in node.args]
        named: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value, takes_domains=takes_domains)
            # Only `**{"mu[0]": 1}` can name an entry of an array.
            is_spread = keyword.arg is None and isinstance(value, dict)
            named |= value if is_spread else {keyword.arg or "**": value}
        try:
            inspect.signature(function).bind(*arguments, **named)
        except TypeError as error:
            takes = ", ".join(inspect.signature(function).parameters)
            raise InputError(f"In {ast.unparse(node)}: {error}. {name} takes {takes}.") from None
        return function(*arguments, **named)

    def _function(self, node: ast.expr) -> tuple[str, Callable[..., Any]]:
        name = _name(node)
        if name is None and isinstance(node, ast.Attribute) and node.attr in _METHODS:
            model: Distribution = resolve(self.value(node.value))
            return node.attr, getattr(model, node.attr)
        if name in SIZED_FAMILIES:
            return name, SIZED_FAMILIES[name]
        if name in _MODULES:
            return name, getattr(import_module(f"mlesim.distributions.{_MODULES[name]}"), name)
        if name in FAMILIES:
            raise InputError(f"{name} takes no arguments. To fix a value, write {name}.fix(...).")
        known = [*_MODULES, *SIZED_FAMILIES, *_METHODS]
        called = ast.unparse(node)
        raise InputError(
            f"{called} cannot be called here.{suggest(called.rpartition('.')[2], known)} The "
            f"functions and methods are {', '.join(known)}."
        )


def _name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) in _PREFIXES:
        return node.attr
    return node.id if isinstance(node, ast.Name) else None
