"""A first-order bound on the rounding error of a graph, as more nodes of that graph.

Each node has a margin. Where its value is finite, that bounds its error. Where its value is
infinite, it is the least size that the true value can have, so that 1 / inf and exp(-inf) are
known to be harmless after an overflow, and not after a division by a difference that cancelled.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from mlesim.calculus.derivatives import SLOPES
from mlesim.calculus.graph import SELECTIONS, Node, make, reachable
from mlesim.calculus.special import seam

UNIT_ROUNDOFF = sys.float_info.epsilon / 2
#: The elementary functions are good to two units in the last place, and SciPy's mostly so.
_FUNCTION_ROUNDOFF = 4 * UNIT_ROUNDOFF
#: Results below this have lost digits to underflow; `exp` gives 0 from about here.
_UNDERFLOW = 2 * sys.float_info.min
#: A first-order bound means nothing once it is this large and covers half of the value's digits.
_BEYOND_FIRST_ORDER, _HALF_THE_DIGITS = 0.5, math.sqrt(UNIT_ROUNDOFF)


class _Rounded(NamedTuple):
    value: Node
    margin: Node

    @property
    def least(self) -> Any:
        """The least size of the true value."""
        gap = abs(self.value) - self.margin
        return seam(np.isinf(self.value), self.margin, seam(gap > 0, gap, 0.0))


def rounding_error(output: Node) -> Node:
    """The bound, with inputs and constants taken as exact. It is inf if `output` is not finite."""
    graph = output.graph
    known: dict[int, _Rounded] = {}
    for node in reachable([output]):
        if node.boolean:
            continue
        args = [known[arg.index] for arg in node.args if not arg.boolean]
        known[node.index] = _Rounded(node, graph.lift(_margin(node, args)))
    error, size = known[output.index].margin, abs(output)
    meaningful = (error < _BEYOND_FIRST_ORDER) | (error < _HALF_THE_DIGITS * size)
    return make("seam", meaningful & (size < math.inf), error, math.inf)


def _margin(node: Node, args: list[_Rounded]) -> Any:
    if node.op == "constant":
        return math.inf if math.isinf(node.payload) else 0.0
    if node.op in ("input", "floor", "rint"):
        return seam(np.isinf(node), math.inf, 0.0)
    if node.op in SELECTIONS:
        return seam(node.args[0], args[0].margin, args[1].margin)
    if node.op in ("neg", "abs", "variable", "apply"):
        return args[-1].margin
    error, least = _ARITHMETIC.get(node.op, _function)(node, *args)
    return seam(np.isinf(node), seam(least > sys.float_info.max, sys.float_info.max, least), error)


def _own(node: Node, roundoff: float, nonzero: Any) -> Any:
    return seam((abs(node) < _UNDERFLOW) & nonzero, _UNDERFLOW, roundoff * abs(node))


def _sum(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    apart = abs(a.least - b.least)
    least = seam(np.isinf(a.value) & np.isinf(b.value), a.least, apart)
    least = seam(np.isinf(a.value) | np.isinf(b.value), least, math.inf)
    return a.margin + b.margin + UNIT_ROUNDOFF * abs(node), least


def _product(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    carried = a.margin * (abs(b.value) + b.margin) + abs(a.value) * b.margin
    own = _own(node, UNIT_ROUNDOFF, (a.value != 0) & (b.value != 0))
    return carried + own, a.least * b.least


def _quotient(node: Node, a: _Rounded, b: _Rounded) -> tuple[Any, Any]:
    change = seam(np.isinf(b.value), abs(a.value), abs(node) * b.margin)
    own = _own(node, UNIT_ROUNDOFF, a.value != 0)
    return (a.margin + change) / b.least + own, a.least / (abs(b.value) + b.margin)


def _function(node: Node, *args: _Rounded) -> tuple[Any, Any]:
    x, margin = args[-1]
    infinite = np.isinf(x)
    start = abs(x) if node.op == "log_abs" else x
    nearest = seam(infinite, seam(x < 0, -margin, margin), start + margin)
    moved = make(node.op, *node.args[:-1], nearest)
    slope = 1 / x if node.op == "log_abs" else SLOPES[node.op](node, *node.args)
    # The slope misses a change that starts from an underflow or a pole, and the step one that is
    # below the last digit.
    step, linear = abs(moved - node), abs(slope) * margin
    carried = seam(~infinite & (linear < math.inf) & ~(step > 2 * linear), linear, step)
    own = _own(node, _FUNCTION_ROUNDOFF, x != 0)
    if node.op == "tangent_gap":
        own += _FUNCTION_ROUNDOFF * abs(x - 1)
    return carried + own, abs(moved)


_ARITHMETIC: dict[str, Any] = {"add": _sum, "sub": _sum, "mul": _product, "div": _quotient}
