"""Elementary functions as plain arithmetic, which a processor can run on eight values at once.

Each is good to a few units in the last place. The C library's versions take one value a call,
and cost five to ten times as much.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from mlesim.compiler.codegen.calls import only_where_used
from mlesim.compiler.graph import Graph, Node, make, reachable
from mlesim.compiler.special import smooth_switch

# Constants split as a float plus what rounding lost. The first part of log 2 has 21 trailing zero
# bits, so that its product with an exponent is exact.
_LOG_TWO = (0.6931471803691238, 1.9082149292705877e-10)
# Likewise the first two parts of pi / 2 have 33 bits, for a count of quarter turns below 2**20.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_LARGEST_ANGLE = 2.0**20


def _fma(a: Any, b: Any, c: Any) -> Node:
    return make("fma", a, b, c)


def _polynomial(x: Node, coefficients: Sequence[Any]) -> Any:
    """Estrin's scheme: it pairs terms, so the multiplications need not wait for one another."""
    if len(coefficients) == 1:
        return coefficients[0]
    low, high = coefficients[::2], coefficients[1::2]
    pairs = [_fma(x, b, a) for a, b in zip(low, high, strict=False)]
    return _polynomial(x * x, [*pairs, *low[len(high) :]])


def _exponential_parts(x: Node) -> tuple[Node, Node]:
    """(s, q) with exp(x) = 2 s (1 + q). Results below 3e-308 become 0."""
    x = smooth_switch(x < -708.6, -708.6, x)
    x = smooth_switch(x > 710.4, 710.4, x)
    k = make("rint", x * (1 / math.log(2)))
    r = _fma(k, -_LOG_TWO[1], _fma(k, -_LOG_TWO[0], x))
    # |r| <= log(2) / 2, where the first Taylor term left out is 4e-18.
    tail = _polynomial(r, [1 / math.factorial(j) for j in range(2, 14)])
    return make("power_of_two", k - 1), _fma(r * r, tail, r)


def _exp(x: Node) -> Any:
    scale, q = _exponential_parts(x)
    return _fma(q, 2.0, 2.0) * scale


def _expm1(x: Node) -> Any:
    scale, q = _exponential_parts(x)
    return smooth_switch(x > 40, _exp(x), _fma(2 * scale, q, _fma(scale, 2.0, -1.0)))


def _log_of_normal(x: Node, extra_exponent: Any = 0.0) -> Node:
    """The logarithm of a finite, positive, normal number."""
    # With x = 2**e m and s = (m - 1) / (m + 1), log m = 2 atanh(s), and s**2 < 0.0295.
    m, e = make("mantissa", x), make("exponent", x) + extra_exponent
    s = (m - 1) / (m + 1)
    tail = _polynomial(s * s, [2 / (2 * j + 1) for j in range(1, 10)])
    return _fma(e, _LOG_TWO[0], _fma(s, 2.0, _fma(s * (s * s), tail, e * _LOG_TWO[1])))


def _log_abs(x: Node) -> Any:
    x = abs(x)
    subnormal = x < 2.0**-1022
    inside = _log_of_normal(
        smooth_switch(subnormal, x * 2.0**54, x), smooth_switch(subnormal, -54.0, 0.0)
    )
    return smooth_switch(x == 0, -math.inf, smooth_switch(x < math.inf, inside, x))


def _log1p_inside(x: Node) -> Node:
    total = 1 + x  # The second term restores what this sum rounded away.
    return _fma(x - (total - 1), 1 / total, _log_of_normal(total))


def _log1p(x: Node) -> Any:
    ends = smooth_switch(x == -1, -math.inf, math.nan)
    return smooth_switch(x > -1, smooth_switch(x < math.inf, _log1p_inside(x), x), ends)


def _log_sum(a: Node, b: Node) -> Any:
    """log|a + b|, with what the sum rounded away restored by Knuth's two-sum."""
    total = a + b
    from_b = total - a
    lost = ((a - (total - from_b)) + (b - from_b)) * (1 / total)
    return _log_abs(total) + smooth_switch(abs(lost) < 1, lost, 0.0)


def _product(a: Node, b: Node) -> Any:
    """a b, except that 0 times infinity is 0."""
    plain = a * b
    return smooth_switch((plain != plain) & (a == a) & (b == b), 0.0, plain)


def _softplus(x: Node) -> Any:
    return smooth_switch(x < 0, 0.0, x) + _log1p_inside(_exp(-abs(x)))


def _expit(x: Node) -> Any:
    small = _exp(-abs(x))
    return smooth_switch(x < 0, small, 1.0) * (1 / (1 + small))


def _sine(x: Node, quarter_turns: int) -> Any:
    """sin(x + quarter_turns pi / 2)."""
    large = abs(x) > _LARGEST_ANGLE
    x = smooth_switch(large, make("principal_angle", smooth_switch(large, x, math.nan)), x)
    k = make("rint", x * (2 / math.pi))
    r = _fma(k, -_HALF_PI[2], _fma(k, -_HALF_PI[1], _fma(k, -_HALF_PI[0], x)))
    # |r| <= pi / 4, where the first Taylor terms left out are below 3e-18.
    odd = _polynomial(r * r, [(-1) ** j / math.factorial(2 * j + 1) for j in range(1, 9)])
    even = _polynomial(r * r, [(-1) ** j / math.factorial(2 * j) for j in range(9)])
    turns = k + quarter_turns
    quadrant = _fma(make("floor", turns * 0.25), -4.0, turns)
    size = smooth_switch((quadrant == 1) | (quadrant == 3), even, _fma(r * (r * r), odd, r))
    return smooth_switch(quadrant >= 2, -size, size)


_LOWERED: dict[str, Callable[..., Any]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log_abs": _log_abs,
    "log1p": _log1p,
    "product": _product,
    "log_sum": _log_sum,
    "tangent_gap": lambda x: _log_abs(x) - (x - 1),
    "softplus": _softplus,
    "expit": _expit,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
    "variable": lambda x: x,
    "frozen": lambda x: x,
    "displacement": lambda x: x.graph.constant(0),
    "apply": lambda variable, body: body,
}


def lowered(outputs: list[Node]) -> list[Node]:
    """The same values in a new graph, which has only operations that `machine` can emit."""
    graph = Graph()
    copies: dict[int, Node] = {}
    for node in reachable(outputs):
        args = [copies[arg.index] for arg in node.args]
        rule = _LOWERED.get(node.op)
        copies[node.index] = rule(*args) if rule else graph.copy(node, args)
    return only_where_used([copies[output.index] for output in outputs])


def lowered_groups(*groups: list[Node]) -> list[list[Node]]:
    """Each group lowered, all into one graph."""
    nodes = iter(lowered([node for group in groups for node in group]))
    return [[next(nodes) for _ in group] for group in groups]
