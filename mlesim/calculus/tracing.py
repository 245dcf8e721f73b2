"""How each NumPy and scipy.special function is written in the graph's few operations."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mlesim.calculus.derivatives import SLOPES
from mlesim.calculus.graph import TRACED, Node, Untraceable, make
from mlesim.calculus.special import (
    HALF_LOG_TWO_PI,
    log_beta_remainder,
    log_scaled_bessel,
    seam,
    stirling_error,
    univariate,
)


def _log(x: Node) -> Any:
    if x.positive and x.op in ("mul", "div") and x.args[0].observed != x.args[1].observed:
        # Apart, as log x - log scale, neither is needed again at each step for each observation.
        return make("add" if x.op == "mul" else "sub", *map(_log, x.args))
    if x.positive:
        return make("log_abs", x)
    # In two parts, so that log(x) and x ** b share one logarithm.
    return make("log_abs", x) + seam(x < 0, math.nan, 0.0)


def _whole_power(base: Node, exponent: int) -> Any:
    if exponent < 0:
        return 1 / _whole_power(base, -exponent)
    if exponent <= 1:
        return base.graph.number(base if exponent else 1.0)
    half = _whole_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _power(base: Node, exponent: Node) -> Any:
    if exponent.op == "constant" and exponent.payload.is_integer():
        return _whole_power(base, int(exponent.payload))
    if exponent.is_constant(0.5):
        return make("sqrt", base)
    if base.positive:
        return np.exp(exponent * _log(base))
    half = exponent / 2
    odd_or_fractional = seam(np.floor(exponent) == exponent, -1.0, math.nan)
    sign = seam(base < 0, seam(np.floor(half) == half, 1.0, odd_or_fractional), 1.0)
    at_zero = seam(exponent > 0, 0.0, seam(exponent < 0, math.inf, 1.0))
    return seam(base == 0, at_zero, sign * np.exp(exponent * make("log_abs", base)))


def _logaddexp(a: Node, b: Node) -> Any:
    if a.is_constant(0) or b.is_constant(0):
        return make("softplus", a + b)
    larger, smaller = seam(a > b, a, b), seam(a > b, b, a)
    return larger + make("softplus", smaller - larger)


def _times_log(x: Node, y: Node, logarithm: Callable[[Any], Any], root: float) -> Any:
    # The test is on y as well, since at x = 0 the slope in x is still log y.
    return seam((x == 0) & (y <= root), 0.0, x * logarithm(y))


@univariate
def _gammaln(x: Node) -> Any:
    y = seam(x > 0, x, 1 - x)
    direct = stirling_error(y) + (y - 0.5) * np.log(y) - y + HALF_LOG_TWO_PI
    reflected = math.log(math.pi) - make("log_abs", np.sin(math.pi * (x - np.floor(x)))) - direct
    return seam(x > 0, direct, reflected)


def _gamma(x: Node) -> Any:
    return seam((x > 0) | (np.floor(x) % 2 == 0), 1.0, -1.0) * np.exp(_gammaln(x))


def _betaln(a: Node, b: Node) -> Any:
    return log_beta_remainder(a, b) - a * np.log1p(b / a) - b * np.log1p(a / b)


def _log_rising(x: Node, m: Node) -> Any:
    """log Gamma(x + m) - log Gamma(x), which cancels for large x if taken as written."""
    errors = stirling_error(x + m) - stirling_error(x)
    return errors + (x - 0.5) * np.log1p(m / x) + m * (np.log(x + m) - 1)


def _binom(n: Node, k: Node) -> Any:
    return np.exp(_gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1))


@univariate
def _tanh(x: Node) -> Any:
    gap = np.expm1(seam(x > 0, -2 * x, 2 * x))
    return seam(x > 0, -gap, gap) / (gap + 2)


def _where(condition: Any, if_true: Any, if_false: Any) -> Node:
    return make("where", condition, if_true, if_false)


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = _where(condition, choice, default)
    return default


def _clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _astype(x: Node, dtype: Any) -> Node:
    if np.dtype(dtype) != np.float64 and not x.boolean:
        raise Untraceable(f"it converts a value to {np.dtype(dtype)}")
    return x.graph.number(x)


def _arithmetic(op: str, logical: str) -> Callable[[Node, Node], Node]:
    """NumPy adds and multiplies two truth values as `or` and `and`."""
    return lambda a, b: make(logical if a.boolean and b.boolean else op, a, b)


def _bitwise(op: str) -> Callable[..., Node]:
    def rule(*args: Node) -> Node:
        if not all(arg.boolean or arg.is_constant(0) or arg.is_constant(1) for arg in args):
            raise Untraceable("it uses a bitwise operator on numbers")
        return make(op, *args)

    return rule


_RENAMED = {
    **{name: name for name in SLOPES},
    "subtract": "sub",
    "divide": "div",
    "negative": "neg",
    "absolute": "abs",
    "fabs": "abs",
    "floor": "floor",
    "rint": "rint",
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "logical_and": "and",
    "logical_or": "or",
    "logical_not": "not",
}

_RULES: dict[str, Callable[..., Any]] = {
    "add": _arithmetic("add", "or"),
    "multiply": _arithmetic("mul", "and"),
    "bitwise_and": _bitwise("and"),
    "bitwise_or": _bitwise("or"),
    "invert": _bitwise("not"),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "isfinite": lambda x: abs(x) < math.inf,
    "isinf": lambda x: abs(x) == math.inf,
    "isnan": lambda x: x != x,
    "positive": lambda x: x,
    "copy": lambda x: x,
    "broadcast_arrays": lambda *arrays: arrays,
    "astype": _astype,
    "zeros_like": lambda x, dtype=None: x.graph.constant(0),
    "ones_like": lambda x, dtype=None: x.graph.constant(1),
    "full_like": lambda x, fill_value, dtype=None: x.graph.lift(fill_value),
    "where": _where,
    "select": _select,
    "clip": _clip,
    "maximum": lambda a, b: _where((a > b) | (a != a), a, b),
    "minimum": lambda a, b: _where((a < b) | (a != a), a, b),
    "sign": lambda x: _where(x > 0, 1.0, _where(x < 0, -1.0, 0.0)),
    "ceil": lambda x: -np.floor(-x),
    "remainder": lambda a, b: a - b * np.floor(a / b),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _power,
    "float_power": _power,
    "exp2": lambda x: np.exp(math.log(2) * x),
    "log": _log,
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "cosm1": lambda x: -2 * np.sin(x / 2) ** 2,
    "poch": lambda x, m: np.exp(_log_rising(x, m)),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "sinh": lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "tanh": _tanh,
    "log_expit": lambda x: -make("softplus", -x),
    "logit": lambda x: _log(x) - np.log1p(-x),
    "xlogy": lambda x, y: _times_log(x, y, np.log, 0.0),
    "xlog1py": lambda x, y: _times_log(x, y, np.log1p, -1.0),
    "gammaln": _gammaln,
    "loggamma": _gammaln,
    "gamma": _gamma,
    "betaln": _betaln,
    "beta": lambda a, b: np.exp(_betaln(a, b)),
    "binom": _binom,
    "i0": lambda x: np.exp(log_scaled_bessel(seam(x < 0, -x, x)) + seam(x < 0, -x, x)),
}

TRACED.update({name: partial(make, op) for name, op in _RENAMED.items()} | _RULES)


def is_rough(nodes: list[Node], varying: set[int]) -> bool:
    """Whether the value may have a kink or a jump in the `varying` nodes.

    A choice with -inf on one side is only the end of the support, and is smooth where finite.
    """
    return any(
        node.args[0].index in varying
        and not (node.op == "where" and any(arg.is_constant(-math.inf) for arg in node.args))
        for node in nodes
        if node.op in ("abs", "where")
    )
