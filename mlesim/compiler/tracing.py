"""How each NumPy and scipy.special function is written in the graph's few operations."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import special

from mlesim.compiler.derivative_rules import SLOPES
from mlesim.compiler.derivatives import Direction
from mlesim.compiler.graph import TRACED, Node, Untraceable, deferred, make
from mlesim.compiler.special import (
    log_beta,
    log_nonzero,
    log_scaled_bessel,
    power_sign,
    smooth_switch,
    stirling_remainder,
    univariate,
)


@deferred
def _log(x: Node) -> Any:
    return make("log_abs", x) + (0.0 if x.positive else smooth_switch(x < 0, math.nan, 0.0))


def _whole_power(base: Node, exponent: int) -> Any:
    if exponent < 0:
        return 1 / _whole_power(base, -exponent)
    if exponent <= 1:
        return base.graph.number(base if exponent else 1.0)
    half = _whole_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


@deferred
def _power(base: Node, exponent: Node) -> Any:
    return power_sign(base, exponent) * np.exp(make("product", exponent, log_nonzero(base)))


def _any_power(base: Node, exponent: Node) -> Any:
    if exponent.op == "constant" and exponent.payload.is_integer():
        return _whole_power(base, int(exponent.payload))
    return make("sqrt", base) if exponent.is_constant(0.5) else _power(base, exponent)


@deferred
def _logaddexp(a: Node, b: Node) -> Any:
    if a.is_constant(0) or b.is_constant(0):
        return make("softplus", a + b)
    larger, smaller = smooth_switch(a > b, a, b), smooth_switch(a > b, b, a)
    # Two equal infinities have no difference.
    return larger + make("softplus", smooth_switch(np.isinf(smaller), -math.inf, smaller - larger))


def _times_log(x: Node, y: Node, logarithm: Callable[[Any], Any], root: float) -> Any:
    # The test is on y as well, since at x = 0 the slope in x is still log y.
    return smooth_switch((x == 0) & (y <= root), 0.0, make("product", x, logarithm(y)))


@univariate
def _log_gamma(x: Node) -> Any:
    value = stirling_remainder(x) + (x - 0.5) * log_nonzero(x) - x
    return value - smooth_switch(
        (x == 1) | (x == 2), make("frozen", value), 0.0
    )  # Exactly 0 there.


@deferred
def _gammaln(x: Node) -> Any:
    return smooth_switch(np.isinf(x), x, _log_gamma(x))


@univariate
def _digamma(x: Node) -> Any:
    one, zero = x.graph.constant(1), x.graph.constant(0)
    return Direction({x.index: one}, zero, careful=False)(_log_gamma(x))


#: B(2k) / (2k)!, with B the Bernoulli numbers. After ten terms of the sum, these leave 1e-17.
_EULER_MACLAURIN = (special.bernoulli(16) / special.factorial(np.arange(17)))[2::2].tolist()


def _zeta(s: Node, q: Node) -> Any:
    """Hurwitz's function by the Euler-Maclaurin formula, for s > 1 and q > 0."""
    edge = q + 10
    rising, tail = s / edge, edge / (s - 1) + 0.5
    for k, coefficient in enumerate(_EULER_MACLAURIN):
        tail += coefficient * rising
        rising *= (s + (2 * k + 1)) * (s + (2 * k + 2)) / edge**2
    shares = [np.exp(-s * np.log1p(k / q)) for k in range(1, 11)]
    rest = sum(shares[:-1]) + smooth_switch(shares[-1] == 0, 0.0, shares[-1] * tail)
    return smooth_switch(s > 1, 1 + rest, smooth_switch(s == 1, math.inf, math.nan)) * q**-s


def _gamma_sign(x: Node) -> Any:
    if x.positive:
        return 1.0
    below = smooth_switch(
        np.floor(x) == x, math.nan, smooth_switch(np.floor(x) == 2 * np.floor(x / 2), 1.0, -1.0)
    )
    return smooth_switch(x < 0, below, 1.0)


@deferred
def _betaln(a: Node, b: Node) -> Any:
    if a.positive and b.positive:
        return log_beta(a, b)
    remainders = stirling_remainder(a) + stirling_remainder(b) - stirling_remainder(a + b)
    shares = (a - 0.5) * make("log_sum", 1.0, b / a) + (b - 0.5) * make("log_sum", 1.0, a / b)
    return smooth_switch(
        (a == 0) | (b == 0), math.inf, remainders - shares - 0.5 * log_nonzero(a + b)
    )


def _beta(a: Node, b: Node) -> Any:
    return _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b) * np.exp(_betaln(a, b))


def _gamma_ratio(above: Node, *below: Node) -> Any:
    """Gamma(above) over the product of each Gamma(below), which is 0 at a pole of theirs."""
    sign, size = _gamma_sign(above), _gammaln(above)
    for x in below:
        sign, size = (
            sign * smooth_switch((x <= 0) & (np.floor(x) == x), 0.0, _gamma_sign(x)),
            size - _gammaln(x),
        )
    return sign * np.exp(size)


@deferred
def _cosh(x: Node) -> Any:
    return (np.exp(x) + np.exp(-x)) / 2


@univariate
def _tanh(x: Node) -> Any:
    gap = np.expm1(smooth_switch(x > 0, -2 * x, 2 * x))
    return smooth_switch(x > 0, -gap, gap) / (gap + 2)


#: SciPy's scaled Bessel functions are NaN from 2**30, where Hankel's first correction is enough.
_LARGEST_BESSEL = 1e9


def _bessel_i(order: Node, x: Node) -> Any:
    far = np.exp((1 - 4 * order**2) / (8 * x)) / np.sqrt(2 * math.pi * x)
    return smooth_switch(x > _LARGEST_BESSEL, far, special.ive(order, x)) * np.exp(
        smooth_switch(x < 0, -x, x)
    )


def _bessel_k(order: Node, x: Node) -> Any:
    far = np.exp((4 * order**2 - 1) / (8 * x)) / np.sqrt(2 / math.pi * x)
    return smooth_switch(x > _LARGEST_BESSEL, far, special.kve(order, x)) * np.exp(-x)


def _hypot(a: Node, b: Node) -> Any:
    # In units of the larger, so that the squares neither overflow nor underflow.
    a, b = smooth_switch(a < 0, -a, a), smooth_switch(b < 0, -b, b)
    larger, smaller = smooth_switch(a > b, a, b), smooth_switch(a > b, b, a)
    ratio = smooth_switch(larger == 0, smaller, smaller / larger)
    return smooth_switch(np.isinf(a) | np.isinf(b), math.inf, larger * np.sqrt(1 + ratio * ratio))


def _remainder(a: Node, b: Node) -> Any:
    if b.op == "constant" and b.payload in (1, 2):  # Then nothing below is rounded.
        return a - b * np.floor(a / b)
    rest = make("fmod", a, b)
    return smooth_switch((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _floor_divide(a: Node, b: Node) -> Any:
    rest = make("fmod", a, b)
    whole = np.rint((a - rest) / b) - ((rest != 0) & ((rest < 0) != (b < 0)))
    return smooth_switch(b == 0, np.floor(a / b), whole)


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
    if np.dtype(dtype) == np.int64 and not x.boolean:
        return cast(Node, np.trunc(x))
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
    "sign": lambda x: _where(x > 0, 1.0, _where(x < 0, -1.0, smooth_switch(x == 0, 0.0, math.nan))),
    "ceil": lambda x: -np.floor(-x),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "trunc": lambda x: smooth_switch(x < 0, np.ceil(x), np.floor(x)),
    "fmax": lambda a, b: _where((a > b) | (b != b), a, b),
    "fmin": lambda a, b: _where((a < b) | (b != b), a, b),
    "heaviside": lambda x, middle: _where(x == 0, middle, (np.sign(x) + 1) / 2),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _any_power,
    "float_power": _any_power,
    "exp2": lambda x: np.exp(math.log(2) * x),
    "log": _log,
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "hypot": _hypot,
    "cosm1": lambda x: -2 * np.sin(x / 2) ** 2,
    "poch": lambda x, m: _gamma_ratio(x + m, x),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "sinh": lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    "cosh": _cosh,
    "tanh": _tanh,
    "log_expit": lambda x: -_logaddexp(0.0, -x),
    "logit": lambda x: _log(x) - np.log1p(-x),
    "xlogy": lambda x, y: _times_log(x, y, np.log, 0.0),
    "xlog1py": lambda x, y: _times_log(x, y, np.log1p, -1.0),
    "gammaln": _gammaln,
    "loggamma": lambda x: _gammaln(x) + smooth_switch(x < 0, math.nan, 0.0),
    "gamma": _gamma_ratio,
    "psi": _digamma,
    "_zeta": _zeta,
    "_riemann_zeta": lambda s: _zeta(s, s.graph.constant(1)),
    "betaln": _betaln,
    "beta": _beta,
    "binom": lambda n, k: _gamma_ratio(n + 1, k + 1, n - k + 1),
    "i1": lambda x: special.i1e(x) * np.exp(smooth_switch(x < 0, -x, x)),
    "iv": _bessel_i,
    "k0": lambda x: special.k0e(x) * np.exp(-x),
    "k1": lambda x: special.k1e(x) * np.exp(-x),
    "kv": _bessel_k,
    "i0": lambda x: np.exp(
        log_scaled_bessel(smooth_switch(x < 0, -x, x)) + smooth_switch(x < 0, -x, x)
    ),
}

TRACED.update({name: partial(make, op) for name, op in _RENAMED.items()} | _RULES)


def is_nonsmooth(output: Node, varying: set[int]) -> bool:
    """Whether `output` may have a kink or a jump in the `varying` nodes.

    A choice with -inf on one side is only the end of the support, and is smooth where finite. What
    only feeds a condition, or the scaling of a mantissa, leaves no mark on the value.
    """
    seen, pending = set[int](), [output]
    while pending:
        node = pending.pop()
        if node.index in seen or node.boolean or node.op == "exponent":
            continue
        seen.add(node.index)
        is_end = node.op == "where" and any(arg.is_constant(-math.inf) for arg in node.args)
        if node.op in ("abs", "where") and node.args[0].index in varying and not is_end:
            return True
        pending += node.args
    return False
