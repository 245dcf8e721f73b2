"""Expression graphs. A node stands in for an array, and records what NumPy is asked to do."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
LOGICAL = frozenset({"and", "or", "not"})
#: "smooth_switch" chooses between two forms of one smooth function; "where" may make a kink.
SELECTIONS = frozenset({"where", "smooth_switch"})

#: What each NumPy or SciPy function does to nodes, by name. `tracing` fills it in.
TRACED: dict[str, Callable[..., Any]] = {}
#: How a node acts among arrays: "ufunc", "function" and "as_array". `node_arrays` fills it in.
AMONG_ARRAYS: dict[str, Callable[..., Any]] = {}

_ARRAY_ATTRIBUTES = frozenset({"T", "shape", "reshape", "ravel", "flatten", "sum", "dot"})

_KEEP_SIGN = frozenset({"add", "mul", "div", "sqrt"})
_FOLDED: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
}


class Untraceable(Exception):
    """The function does something that a graph cannot record."""


class Node(NDArrayOperatorsMixin):
    __slots__ = ("args", "graph", "index", "observed", "op", "payload", "positive", "varies")

    ndim = 1

    def __init__(self, graph: Graph, op: str, args: tuple[Node, ...], payload: Any) -> None:
        self.graph, self.op, self.args, self.payload = graph, op, args, payload
        self.index = len(graph.nodes)
        #: Whether it depends on the data, or on a parameter, and whether it is known to be above 0.
        self.observed: bool = any(arg.observed for arg in args)
        self.varies: bool = any(arg.varies for arg in args)
        self.positive: bool = (op == "constant" and payload > 0) or (
            op in _KEEP_SIGN and all(arg.positive for arg in args)
        )

    @property
    def boolean(self) -> bool:
        return self.op in COMPARISONS or self.op in LOGICAL

    def is_constant(self, value: float) -> bool:
        return self.op == "constant" and self.payload == value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature or any(map(_is_array, inputs)):
            return AMONG_ARRAYS["ufunc"](ufunc, method, inputs, options)
        return _rule(ufunc.__name__)(*map(self.graph.lift, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function.__name__ in TRACED and not any(
            isinstance(a, np.ndarray) and a.ndim for a in args
        ):
            return TRACED[function.__name__](*args, **options)
        return AMONG_ARRAYS["function"](function, args, options)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Node):
            raise Untraceable("it selects values with a mask; np.where can be traced")
        return AMONG_ARRAYS["as_array"](self)[key]

    __iter__ = None  # Python would otherwise iterate by indexing.

    def __getattr__(self, name: str) -> Any:
        # After np.asarray(x), NumPy holds a node as an object and calls x.log() for np.log(x).
        if name in TRACED:
            return lambda *others: TRACED[name](self, *others)
        if name in _ARRAY_ATTRIBUTES:
            return getattr(AMONG_ARRAYS["as_array"](self), name)
        raise AttributeError(f"it uses the array attribute {name!r}")

    def __bool__(self) -> bool:
        if self.graph.assumed is None:
            raise Untraceable("it branches with `if` on a value; np.where can be traced")
        self.graph.assumed.append(self.graph.truth(self))
        return True

    def __float__(self) -> NoReturn:
        raise Untraceable("it converts a value to a float, as `math` functions do")

    # The mixin's in-place operators pass `out=`; a node is immutable, so these rebind instead.
    def __iadd__(self, other: Any) -> Any:
        return self + other

    def __isub__(self, other: Any) -> Any:
        return self - other

    def __imul__(self, other: Any) -> Any:
        return self * other

    def __itruediv__(self, other: Any) -> Any:
        return self / other


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | list | tuple) and getattr(value, "ndim", 1) > 0


def _rule(name: str) -> Callable[..., Any]:
    if name not in TRACED:
        raise Untraceable(f"it calls {name}, which has no derivative rule")
    return TRACED[name]


class Graph:
    """Nodes in the order they were made. Equal expressions are one node.

    A graph that `defers` keeps a call of a `deferred` function as one node, for rewriting.
    One that `keeps_nan` does not take 0 times anything for 0, as derivatives may.
    """

    def __init__(self, *, defers: bool = False, keeps_nan: bool = False) -> None:
        self.defers, self._keeps_nan = defers, keeps_nan
        self.nodes: list[Node] = []
        #: While this is a list, a node that Python tests is taken to be true, and is noted here.
        self.assumed: list[Node] | None = None
        self._known: dict[Hashable, Node] = {}

    @property
    def key(self) -> Hashable:
        return tuple(self._known)

    def input(
        self,
        name: Hashable,
        *,
        observed: bool = False,
        varies: bool = False,
        positive: bool = False,
    ) -> Node:
        node = self._intern("input", (), name, (name, positive))
        node.observed, node.varies, node.positive = observed, varies, positive
        return node

    def copy(self, node: Node, args: list[Node]) -> Node:
        """The operation of `node`, which may be another graph's, on other arguments."""
        if node.op == "input":
            return self.input(
                node.payload, observed=node.observed, varies=node.varies, positive=node.positive
            )
        if node.op == "constant":
            return self.constant(node.payload)
        return self.call(node.payload, args) if node.payload else self.make(node.op, *args)

    def call(self, function: Callable[..., Any], operands: Iterable[Any]) -> Node:
        args = tuple(map(self.number, operands))
        if self.defers:
            return self._intern(function.__name__.lstrip("_"), args, function, function.__module__)
        return self.lift(function(*args))

    def constant(self, value: float) -> Node:
        return self._intern("constant", (), float(value), float(value).hex())

    def lift(self, value: Any) -> Node:
        if isinstance(value, Node):
            return value
        if isinstance(value, float | int):
            return self.constant(value)
        array = np.asarray(value)
        if array.size != 1:
            raise Untraceable("it combines values with an array of its own")
        item = array.item()
        return item if isinstance(item, Node) else self.constant(item)

    def number(self, value: Any) -> Node:
        node = self.lift(value)
        return self.make("where", node, 1.0, 0.0) if node.boolean else node

    def truth(self, value: Any) -> Node:
        node = self.lift(value)
        return node if node.boolean else self.make("ne", node, 0.0)

    def make(self, op: str, *operands: Any) -> Node:
        """The node for one operation, with truth values and numbers converted as NumPy would."""
        conditions = len(operands) if op in LOGICAL else int(op in SELECTIONS)
        args = (*map(self.truth, operands[:conditions]), *map(self.number, operands[conditions:]))
        simpler = self._simplified(op, args)
        if (
            self._keeps_nan
            and op in ("mul", "div")
            and simpler is not None
            and simpler.is_constant(0)
        ):
            other = abs(args[0] if args[1] is simpler else args[1])
            return self.make(
                "smooth_switch", other < np.inf if op == "mul" else other > 0, 0.0, np.nan
            )
        return self._intern(op, args, None, None) if simpler is None else simpler

    def _simplified(self, op: str, args: tuple[Node, ...]) -> Node | None:
        """Only rules that change no digit: terms are never regrouped, so none can cancel anew."""
        first, last = args[0], args[-1]
        if op in _FOLDED and all(arg.op == "constant" for arg in args):
            return self.constant(_FOLDED[op](*(arg.payload for arg in args)))
        match op:
            case "add" | "sub" if last.is_constant(0):
                return first
            case "add" | "sub" if first.is_constant(0):
                return last if op == "add" else self.make("neg", last)
            case "mul" | "product" | "div" if first.is_constant(0) or last.is_constant(1):
                return first
            case "mul" | "product" if last.is_constant(0) or first.is_constant(1):
                return last
            case "neg" | "abs" if first.op == "neg":
                return first.args[0] if op == "neg" else self.make("abs", first.args[0])
            case "where" | "smooth_switch" if args[1] is last:
                return last
            case "add" | "mul" if first.index > last.index:
                return self.make(op, last, first)
        return None

    def _intern(self, op: str, args: tuple[Node, ...], payload: Any, label: Hashable) -> Node:
        key = (op, label, *[arg.index for arg in args])
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = Node(self, op, args, payload)
            self.nodes.append(node)
        return node


def make(op: str, *operands: Any) -> Node:
    """`Graph.make` on the graph of whichever operand is a node."""
    for operand in operands:
        if isinstance(operand, Node):
            return operand.graph.make(op, *operands)
    raise Untraceable("it hides a value inside another array")


def deferred(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let rewriting see calls of `function` whole, as the operation of that name."""

    @wraps(function)
    def called(*operands: Any) -> Any:
        for operand in operands:
            if isinstance(operand, Node):
                return operand.graph.call(function, operands)
        return function(*operands)

    return called


def reachable(outputs: Iterable[Node], stop: Iterable[Node] = ()) -> list[Node]:
    """The nodes that `outputs` need, each after its arguments, not looking behind `stop`."""
    stops = {node.index for node in stop}
    found: dict[int, Node] = {}
    pending = list(outputs)
    while pending:
        node = pending.pop()
        if node.index not in found:
            found[node.index] = node
            if node.index not in stops:
                pending.extend(node.args)
    return [found[index] for index in sorted(found)]


def dependents(nodes: list[Node], sources: Iterable[Node]) -> set[int]:
    """The indices of the sources and of all those `nodes` (in order) that depend on one."""
    found = {source.index for source in sources}
    for node in nodes:
        if any(arg.index in found for arg in node.args):
            found.add(node.index)
    return found
