"""Logarithms and powers, taken of an expression's structure and not of its rounded value.

An expression is read as mantissa * exp(exponent). Exponentials, powers and gamma functions go to
the exponent, where they cannot overflow. Signs and weights stay in the mantissa, so the log of a
negative number is still NaN, and a mixture still has a slope at a weight of 0.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlesim.compiler.graph import SELECTIONS, Node, deferred, make
from mlesim.compiler.rewriting.terms import difference, shared_terms, terms
from mlesim.compiler.special import log_nonzero, power_sign, smooth_switch

_LOG_TWO = math.log(2)
#: Below this, expm1(x) is x to the last digit.
_TINY = sys.float_info.epsilon / 4
#: Its exponential is below 1e300, from where a bound on rounding counts a step as an overflow.
_LARGEST_EXPONENT = 690

#: The mantissa and the exponent of a function, from its arguments.
_LOG_FORMS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "exp": lambda x: (1.0, x),
    "signed_exp": lambda sign, x: (sign, x),
    "expit": lambda x: (1.0, special.log_expit(x)),
    "ndtr": lambda x: (1.0, special.log_ndtr(x)),
    "erfc": lambda x: (2.0, special.log_ndtr(-math.sqrt(2) * x)),
    "cosh": lambda x: (1.0, make("log_cosh", x)),
}


@deferred
def signed_exp(sign: Node, exponent: Node) -> Any:
    return sign * np.exp(exponent)


@deferred
def unrounded_sum(a: Node, b: Node) -> Any:
    """A sum whose logarithm is to be taken before it is rounded."""
    return a + b


def log_ratio(a: Node, b: Node, apart: Any) -> Any:
    """log|a / b| for sums that share terms. `apart` is its value where they are not close."""
    gap = difference(a, b)
    if a.positive and b.positive and (gap.positive or (-gap).positive):
        return np.log1p(gap / b) if gap.positive else -np.log1p(-gap / a)
    change = gap / b
    return smooth_switch((change < 0.5) & (change > -0.5), np.log1p(change), apart)


def log_size(node: Node, *, nonzero: bool = False) -> Any:
    """log|node|. With `nonzero`, its value at 0 is some finite number."""
    if node.op == "constant" and node.payload:
        return node.graph.constant(math.log(abs(node.payload)))
    if node.op == "neg":
        return log_size(node.args[0], nonzero=nonzero)
    whole = whole_log(node, nonzero=nonzero)
    if _is_unrounded(node):
        a, b = node.args
        exact = make("log_sum", a, -b if node.op == "sub" else b)
        return smooth_switch(node == 0, 0.0, exact) if whole.op == "log_nonzero" else exact
    if node.op not in ("mul", "div"):
        return whole
    a, b = node.args
    if node.op == "div" and shared_terms(a, b) - {node.graph.constant(1).index}:
        return log_ratio(a, b, whole)
    # Apart, as log x - log scale, neither is needed again at each step for each observation.
    if _is_unrounded(_root(node)) or (node.positive and a.observed != b.observed):
        logs = (log_size(arg, nonzero=nonzero) for arg in node.args)
        return make("add" if node.op == "mul" else "sub", *logs)
    return whole


def whole_log(node: Node, *, nonzero: bool) -> Any:
    return log_nonzero(node) if nonzero and not node.positive else make("log_abs", node)


def _is_unrounded(node: Node) -> bool:
    """Whether it is a sum that may be near 1, where rounding it would spoil its logarithm."""
    ones = [number for number in _numbers(*node.args) if abs(number.payload) == 1]
    return node.op == "unrounded_sum" or (node.op in ("add", "sub") and bool(ones))


def _root(node: Node) -> Node:
    """What the node is a square or a reciprocal of."""
    while node.op in ("mul", "div") and (
        node.args[0] is node.args[1] or node.args[0].is_constant(1)
    ):
        node = node.args[1]
    return node


def _numbers(*nodes: Node) -> list[Node]:
    return [node for node in nodes if node.op == "constant"]


class _Scaled(NamedTuple):
    mantissa: Node
    exponent: Node

    @property
    def plain(self) -> bool:
        return self.exponent.is_constant(0)

    @property
    def approximate_log(self) -> Any:
        """log|value|, to within 1."""
        if self.mantissa.op == "constant" and self.mantissa.payload:
            return self.exponent + log_size(self.mantissa)
        binary = make("exponent", abs(self.mantissa))
        return smooth_switch(self.mantissa == 0, -math.inf, self.exponent + _LOG_TWO * binary)


def _chosen(op: str, condition: Node, a: _Scaled, b: _Scaled) -> _Scaled:
    return _Scaled(*(make(op, condition, *pair) for pair in zip(a, b, strict=True)))


class Logarithms:
    """Rewrites each node of a graph in turn, after its arguments."""

    def __init__(self) -> None:
        self._known: dict[int, _Scaled] = {}

    def __call__(self, node: Node) -> Any:
        match node.op:
            case "log":
                return self._log(node.args[0])
            case "log1p" if not self._scaled(node.args[0]).plain:
                return self._log(1 + node.args[0])
            case "power":
                return self._power(*node.args)
            case "div" if all(map(self._has_gamma, node.args)):
                mantissa, exponent = self._scaled(node)
                return mantissa * np.exp(exponent)
        return node

    def _log(self, node: Node) -> Any:
        mantissa, exponent = self._scaled(node)
        total = log_size(mantissa) + exponent
        return total if mantissa.positive else total + smooth_switch(mantissa >= 0, 0.0, math.nan)

    def _power(self, base: Node, power: Node) -> Any:
        mantissa, exponent = self._scaled(base)
        logarithm = log_size(mantissa, nonzero=True) + exponent
        # As in NumPy, 1 ** inf and inf ** 0 are 1.
        size = make("mul" if power.op == "constant" else "product", power, logarithm)
        return np.exp(size) if mantissa.positive else signed_exp(power_sign(mantissa, power), size)

    def _has_gamma(self, node: Node) -> bool:
        if node.op not in ("exp", "mul", "div"):
            return False
        parts = terms(self._scaled(node).exponent)
        return any(node.graph.nodes[index].op == "gammaln" for index in parts)

    def _scaled(self, node: Node) -> _Scaled:
        pending = [node]
        while pending:
            args = [] if pending[-1].op not in _PASSED_THROUGH else pending[-1].args
            if missing := [arg for arg in args if arg.index not in self._known]:
                pending += missing
            elif (last := pending.pop()).index not in self._known:
                parts = self._split(last, [self._known[arg.index] for arg in args])
                self._known[last.index] = _Scaled(*map(node.graph.lift, parts))
        return self._known[node.index]

    def _split(self, node: Node, args: list[_Scaled]) -> tuple[Any, Any]:
        one, zero = node.graph.constant(1), node.graph.constant(0)
        if node.op in _LOG_FORMS:
            return _LOG_FORMS[node.op](*node.args)
        if node.op == "expm1":
            return self._sum(_Scaled(-one, zero), _Scaled(one, node.args[0]))
        if all(arg.plain for arg in args):
            return node, zero
        a, b = args[0], args[-1]
        if node.op in SELECTIONS:
            return _chosen(node.op, node.args[0], args[1], b)
        if node.op in ("add", "sub"):
            return self._sum(a, b if node.op == "add" else _Scaled(-b.mantissa, b.exponent))
        mantissa = make(node.op, *(arg.mantissa for arg in args))
        if node.op in ("mul", "div"):
            return mantissa, make("add" if node.op == "mul" else "sub", a.exponent, b.exponent)
        return mantissa, a.exponent / 2 if node.op == "sqrt" else a.exponent

    def _sum(self, a: _Scaled, b: _Scaled) -> _Scaled:
        a, b = (b, a) if b.plain else (a, b)
        if len(_numbers(a.mantissa, b.mantissa)) == 2 and (a.mantissa * b.mantissa).positive:
            relative = b.exponent + log_size(b.mantissa) - log_size(a.mantissa)
            return _Scaled(a.mantissa, np.logaddexp(a.exponent, relative))
        first = a.approximate_log >= b.approximate_log
        large, small = _chosen("smooth_switch", first, a, b), _chosen("smooth_switch", first, b, a)
        gap = smooth_switch(small.exponent == -math.inf, -math.inf, small.exponent - large.exponent)
        gap = smooth_switch(
            (small.mantissa == 0) & (gap > _LARGEST_EXPONENT), _LARGEST_EXPONENT, gap
        )
        parts = large.mantissa, small.mantissa * np.exp(gap)
        if a.mantissa.positive and b.mantissa.positive:
            return _Scaled(unrounded_sum(*parts), large.exponent)
        both = difference(a.mantissa, -b.mantissa)
        cancels = (abs(gap) < _LOG_TWO) & (abs(both) < abs(large.mantissa) / 2)
        total = unrounded_sum(
            smooth_switch(cancels, both, parts[0]),
            smooth_switch(cancels, small.mantissa * np.expm1(gap), parts[1]),
        )
        whole, inner = _Scaled(total, large.exponent), self._scaled(b.exponent)
        if not a.plain or inner.plain:
            return whole
        # As in 1 - exp(-t), where t itself may underflow.
        linear = _Scaled(b.mantissa * inner.mantissa, inner.exponent)
        return _chosen("smooth_switch", (both == 0) & (abs(b.exponent) < _TINY), linear, whole)


_PASSED_THROUGH = {"add", "sub", "mul", "div", "neg", "abs", "sqrt", *SELECTIONS}
