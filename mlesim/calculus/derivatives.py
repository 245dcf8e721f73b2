"""Directional derivatives of a graph, with one rule for each operation.

Derivatives run forward from the inputs, so each stays of the size of its own value times the
relative step. That keeps data at 1e-200 or 1e200 in range, and a branch that is not taken cannot
leak a NaN.

The plain rules give NaN for 0 times infinity. The careful ones give 0 where a quantity does not move,
as sqrt(x / s) at x = 0, and where it has overflowed inside a term that it makes negligible. At a
true pole, as of log(p) at p = 0, they too give no number.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from mlesim.calculus.graph import SELECTIONS, Node, Untraceable, make
from mlesim.calculus.special import HALF_LOG_TWO_PI, polynomial, seam

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
#: Within 1e50 of overflow, which leaves room for the factors of a second derivative.
_HUGE = 1e258


def _gamma_density(a: Node, x: Node) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a: Node, b: Node, x: Node) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _t_density(df: Node, t: Node) -> Any:
    log_norm = special.betaln(df / 2, 0.5) + 0.5 * np.log(df)
    return np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - log_norm)


def _normal_hazard(log_cdf: Node, x: Node) -> Any:
    """pdf / cdf. The first form cancels far to the left, and the second overflows to the right."""
    right = np.exp(-0.5 * x * x - HALF_LOG_TWO_PI - log_cdf)
    return seam(x > -5, right, math.sqrt(2 / math.pi) / special.erfcx(-x / math.sqrt(2)))


def _erfcx_slope(y: Node, x: Node) -> Any:
    """The plain form loses 2 x**2 units in the last place. From 30, the series' eighth term is 3e-17."""
    inverse = 1 / (x * x)
    series = polynomial(inverse, np.cumprod([1, *(-(k + 0.5) for k in range(1, 8))]).tolist())
    return seam(x > 30, inverse * series * (-_TWO_OVER_ROOT_PI / 2), 2 * x * y - _TWO_OVER_ROOT_PI)


#: The slope of a function in its last argument, given its value y and its arguments.
SLOPES: dict[str, Callable[..., Any]] = {
    "sqrt": lambda y, x: 0.5 / y,
    "exp": lambda y, x: y,
    "expm1": lambda y, x: np.exp(x),
    "log_abs": lambda y, x: 1 / x,
    "log1p": lambda y, x: 1 / (1 + x),
    "tangent_gap": lambda y, x: (1 - x) * (1 / x),
    "sin": lambda y, x: np.cos(x),
    "cos": lambda y, x: -np.sin(x),
    "arctan": lambda y, x: 1 / (1 + x * x),
    "arcsinh": lambda y, x: 1 / np.sqrt(1 + x * x),
    "softplus": lambda y, x: special.expit(x),
    "expit": lambda y, x: y * special.expit(-x),
    "erf": lambda y, x: _TWO_OVER_ROOT_PI * np.exp(-x * x),
    "erfc": lambda y, x: -_TWO_OVER_ROOT_PI * np.exp(-x * x),
    "erfcx": _erfcx_slope,
    "ndtr": lambda y, x: np.exp(-0.5 * x * x - HALF_LOG_TWO_PI),
    "log_ndtr": _normal_hazard,
    "ndtri": lambda y, x: np.exp(0.5 * y * y + HALF_LOG_TWO_PI),
    "i0e": lambda y, x: special.i1e(x) - seam(x < 0, -y, y),
    "i1e": lambda y, x: special.i0e(x) - seam(x == 0, 0.5, y / x) - seam(x < 0, -y, y),
    "gammainc": lambda y, a, x: _gamma_density(a, x),
    "gammaincc": lambda y, a, x: -_gamma_density(a, x),
    "betainc": lambda y, a, b, x: _beta_density(a, b, x),
    "betaincc": lambda y, a, b, x: -_beta_density(a, b, x),
    "stdtr": lambda y, df, t: _t_density(df, t),
}


class Direction:
    """Differentiates along one direction, given by the derivative of each seed node."""

    def __init__(self, seeds: Mapping[int, Node], zero: Node, *, careful: bool) -> None:
        self._known, self._zero, self._careful = dict(seeds), zero, careful

    def __call__(self, output: Node) -> Node:
        pending = [output]
        while pending:
            node = pending[-1]
            needed = [arg for arg in _varying_args(node) if arg.index not in self._known]
            if node.index in self._known:
                pending.pop()
            elif needed:
                pending += needed
            else:
                changes = [self._known[arg.index] for arg in _varying_args(node)]
                constant = all(change.is_constant(0) for change in changes)
                self._known[node.index] = self._zero if constant else self._change(node, changes)
        return self._known[output.index]

    def _change(self, node: Node, changes: list[Node]) -> Any:
        if node.op == "apply":
            variable, body = node.args
            one = variable.graph.constant(1)
            inner = Direction({variable.index: one}, self._zero, careful=self._careful)
            return self._times(make("apply", variable, inner(body)), changes[0])
        change = self._chain_rule(node, changes)
        return _guarded(node, changes[-1], change) if self._careful else change

    def _times(self, a: Any, b: Any) -> Node:
        return make("product" if self._careful else "mul", a, b)

    def _chain_rule(self, node: Node, changes: list[Node]) -> Any:
        a, b = node.args[0], node.args[-1]
        da, db = changes[0], changes[-1]
        match node.op:
            case "add" | "sub" | "neg":
                return make(node.op, *changes)
            case "variable":
                return da
            case "mul" | "product":
                return self._times(da, b) + self._times(a, db)
            case "div":
                return self._times(da - self._times(node, db), 1 / b)
            case "log_sum":
                return self._times(da + db, 1 / (a + b))
            case "abs":
                return seam(a < 0, -da, da)
            case "where" | "seam":
                return make("seam", a, da, db)
        if not all(change.is_constant(0) for change in changes[:-1]):
            raise Untraceable(f"{node.op} has no closed-form derivative in its shape arguments")
        return self._times(SLOPES[node.op](node, *node.args), db)


def _guarded(node: Node, moved: Node, change: Node) -> Any:
    """The change of `node`, given the plain rule's, when its last argument has `moved`."""
    x = node.args[-1]
    if node.op in SELECTIONS or node.op in ("neg", "abs", "variable"):
        return change
    if node.op in ("add", "sub", "mul", "product"):
        return seam(np.isinf(node) & (change == change), 0.0, change)
    if node.op == "log_sum":
        return seam(np.isinf(node) & (change != 0), math.nan, change)
    slope = node / x if node.op == "div" else SLOPES[node.op](node, *node.args)
    # The change of a huge argument may overflow before the argument does.
    flat = (abs(x) > _HUGE) & (abs(x) < math.inf) & (abs(slope * x) < 1 / _HUGE)
    pole = np.isinf(slope) & (abs(x) <= 1) & (moved != 0)
    return seam(pole, math.nan, seam(flat | (np.isinf(node) & (change == change)), 0.0, change))


def _varying_args(node: Node) -> tuple[Node, ...]:
    """The arguments whose changes matter to the node's."""
    if node.op in SELECTIONS:
        return node.args[1:]
    if node.op == "apply":
        return node.args[:1]
    return () if node.op in ("floor", "rint", "exponent") else node.args


def expansion(
    value: Node, directions: list[Mapping[int, Node]], order: int, *, careful: bool
) -> list[Node]:
    """The value, then its first derivatives, then the upper triangle of the second, by rows."""
    along = [Direction(seeds, value.graph.constant(0), careful=careful) for seeds in directions]
    first = [derivative(value) for derivative in along] if order else []
    if order < 2:
        return [value, *first]
    return [value, *first, *(later(g) for j, g in enumerate(first) for later in along[j:])]
