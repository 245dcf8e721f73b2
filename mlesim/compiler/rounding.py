"""A first-order bound on the rounding error of a graph, as more nodes of that graph.

Each node has a margin, which bounds the error of a finite value. The quick bound knows no more, and
is inf as soon as an infinity takes part. In the careful one, the margin of an infinite value is the
least size that the true value can have. So 1 / inf and exp(-inf) are known to be harmless after an
overflow, and not after a division by a difference that cancelled.
"""

import math
import sys
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mlesim.compiler.derivative_rules import FIRST_SLOPES, SLOPES
from mlesim.compiler.graph import SELECTIONS, Node, make, reachable
from mlesim.compiler.special import smooth_switch

UNIT_ROUNDOFF = sys.float_info.epsilon / 2
#: The elementary functions are good to two units in the last place, and SciPy's mostly so.
_FUNCTION_ROUNDOFF = 4 * UNIT_ROUNDOFF
#: Results below this have lost digits to underflow; `exp` gives 0 from about here.
_UNDERFLOW = 2 * sys.float_info.min
#: A value that rests on a larger one, within 1e8 of overflow, cannot be followed much further.
_NEAR_OVERFLOW = 1e300
#: A first-order bound means nothing once it is this large and covers half of the value's digits.
_BEYOND_FIRST_ORDER, _HALF_THE_DIGITS = 0.5, math.sqrt(UNIT_ROUNDOFF)


class _Rounded(NamedTuple):
    value: Node
    margin: Node

    @property
    def least(self) -> Any:
        """The least size of the true value."""
        if self.value.op == "constant":
            return self.value.graph.constant(abs(self.value.payload))
        gap = abs(self.value) - self.margin
        return smooth_switch(np.isinf(self.value), self.margin, smooth_switch(gap > 0, gap, 0.0))


def rounding_error(output: Node, *, careful: bool) -> Node:
    """The bound, with inputs and constants taken as exact. It is inf if `output` is not finite."""
    graph = output.graph
    known: dict[int, _Rounded] = {}
    for node in reachable([output]):
        if node.boolean:
            continue
        args = [known[arg.index] for arg in node.args if not arg.boolean]
        known[node.index] = _Rounded(node, graph.lift(_margin(node, args, careful)))
    error, size = known[output.index].margin, abs(output)
    if careful:
        error += abs(_with_early_overflow(output) - output)
    meaningful = (error < _BEYOND_FIRST_ORDER) | (error < _HALF_THE_DIGITS * size)
    return make("smooth_switch", meaningful & (size < math.inf), error, math.inf)


def _with_early_overflow(output: Node) -> Node:
    """The value if every step that is near overflow had overflowed."""
    copies: dict[int, Node] = {}
    for node in reachable([output]):
        copy = output.graph.copy(node, [copies[arg.index] for arg in node.args])
        rounds = node.op in _ARITHMETIC or node.op in SLOPES
        copies[node.index] = (
            smooth_switch(abs(copy) > _NEAR_OVERFLOW, copy * math.inf, copy) if rounds else copy
        )
    return copies[output.index]


def _margin(node: Node, args: list[_Rounded], careful: bool) -> Any:
    if node.op == "constant":
        return math.inf if math.isinf(node.payload) else 0.0
    if node.op in ("input", "floor", "rint", "exponent"):
        return smooth_switch(np.isinf(node), math.inf, 0.0) if careful else 0.0
    if node.op in SELECTIONS:
        return smooth_switch(node.args[0], args[0].margin, args[1].margin)
    if node.op in ("neg", "abs", "variable", "apply", "frozen"):
        return args[-1].margin
    if not careful:
        return smooth_switch(
            abs(node) > _NEAR_OVERFLOW, math.inf, _quick_margin(node, args[0], args[-1])
        )
    error, least = _ARITHMETIC.get(node.op, _function)(node, *args)
    return smooth_switch(np.isinf(node), _finite(least), error)


def _quick_margin(node: Node, a: _Rounded, b: _Rounded) -> Any:
    own = UNIT_ROUNDOFF * abs(node)
    match node.op:
        case "add" | "sub":
            return a.margin + b.margin + own
        case "mul" | "product":
            carried = _carried_by_product(a, b)
        case "div":
            carried = (a.margin + abs(node) * b.margin) * abs(1 / b.value)
        case "log_sum":
            carried, own = (a.margin + b.margin) * abs(1 / (a.value + b.value)), _roundoff(node)
        case _:
            carried, own = abs(_slope(node)) * b.margin + _by_first(node, a), _roundoff(node)
    return carried + (own + _UNDERFLOW)


def _carried_by_product(a: _Rounded, b: _Rounded) -> Any:
    return a.margin * (abs(b.value) + b.margin) + abs(a.value) * b.margin


def _slope(node: Node) -> Any:
    return SLOPES[node.op](node, *node.args)


def _by_first(node: Node, first: _Rounded) -> Any:
    """What the first of two arguments adds. A shape's own rounding is left out."""
    slope = FIRST_SLOPES.get(node.op)
    return make("product", abs(slope(node, *node.args)), first.margin) if slope else 0.0


def _roundoff(node: Node) -> Any:
    size = abs(node) + abs(node.args[0] - 1) if node.op == "tangent_gap" else abs(node)
    return _FUNCTION_ROUNDOFF * size


def _finite(size: Any) -> Any:
    return smooth_switch(size > sys.float_info.max, sys.float_info.max, size)


def _underflow(node: Node, nonzero: Any) -> Any:
    return smooth_switch((abs(node) < _UNDERFLOW) & nonzero, _UNDERFLOW, 0.0)


def _sum(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    # If the sum is infinite, so is one of its terms, or they have overflowed together.
    bounds = [
        smooth_switch(np.isinf(x), margin, math.inf) for x, margin in (a, b) if x.op != "constant"
    ]
    least = reduce(lambda p, q: smooth_switch(p < q, p, q), bounds, node.graph.constant(math.inf))
    return a.margin + b.margin + UNIT_ROUNDOFF * abs(node), least


def _product(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    own = UNIT_ROUNDOFF * abs(node) + _underflow(node, (a.value != 0) & (b.value != 0))
    return _carried_by_product(a, b) + own, a.least * b.least


def _quotient(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    change = smooth_switch(np.isinf(b.value), abs(a.value), abs(node) * b.margin)
    own = UNIT_ROUNDOFF * abs(node) + _underflow(node, a.value != 0)
    return (a.margin + change) / b.least + own, a.least / (abs(b.value) + b.margin)


def _function(node: Node, *args: _Rounded) -> tuple[Any, Any]:
    x, margin = args[-1]
    infinite = np.isinf(x)
    start = abs(x) if node.op == "log_abs" else x
    nearest = smooth_switch(infinite, smooth_switch(x < 0, -margin, margin), start + margin)
    moved = make(node.op, *node.args[:-1], nearest)
    # The slope misses a change that starts from an underflow or a pole, and the step one that is
    # below the last digit.
    step, linear = abs(moved - node), abs(_slope(node)) * margin
    carried = smooth_switch(~infinite & (linear < math.inf) & ~(step > 2 * linear), linear, step)
    carried += _by_first(node, args[0])
    return carried + _roundoff(node) + _underflow(node, x != 0), abs(moved)


def _log_sum(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    total = a.value + b.value
    margin = smooth_switch(np.isinf(total), _finite(_sum(total, a, b)[1]), a.margin + b.margin)
    return _function(make("log_abs", total), _Rounded(total, margin))


_ARITHMETIC: dict[str, Any] = {
    "add": _sum,
    "sub": _sum,
    "mul": _product,
    "product": _product,
    "div": _quotient,
    "log_sum": _log_sum,
}
