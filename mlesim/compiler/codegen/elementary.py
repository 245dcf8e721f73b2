"""Elementary functions as plain arithmetic, which a processor can run on eight values at once.

Each is good to a few units in the last place. The C library's versions take one value a call,
and cost five to ten times as much.
"""

import math
from collections.abc import Sequence
from typing import Any

from mlesim.compiler.graph import Node, make
from mlesim.compiler.special import smooth_switch

# Constants split as a float plus what rounding lost. The first part of log 2 has 21 trailing zero
# bits, so that its product with an exponent is exact.
_LOG_TWO = (0.6931471803691238, 1.9082149292705877e-10)
# Likewise the first two parts of pi / 2 have 33 bits, for a count of quarter turns below 2**20.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_LARGEST_ANGLE = 2.0**20
#: Beside a larger number, 1 is lost in rounding.
_HUGE = 2.0**54


def fma(a: Any, b: Any, c: Any) -> Node:
    return make("fma", a, b, c)


def polynomial(x: Node, coefficients: Sequence[Any]) -> Any:
    """Estrin's scheme: it pairs terms, so the multiplications need not wait for one another."""
    if len(coefficients) == 1:
        return coefficients[0]
    low, high = coefficients[::2], coefficients[1::2]
    pairs = [fma(x, b, a) for a, b in zip(low, high, strict=False)]
    return polynomial(x * x, [*pairs, *low[len(high) :]])


def _exponential_parts(x: Node) -> tuple[Node, Node]:
    """(s, q) with exp(x) = 2 s (1 + q). Results below 3e-308 become 0."""
    x = smooth_switch(x < -708.6, -708.6, x)
    x = smooth_switch(x > 710.4, 710.4, x)
    k = make("rint", x * (1 / math.log(2)))
    r = fma(k, -_LOG_TWO[1], fma(k, -_LOG_TWO[0], x))
    # |r| <= log(2) / 2, where the first Taylor term left out is 4e-18.
    tail = polynomial(r, [1 / math.factorial(j) for j in range(2, 14)])
    return make("power_of_two", k - 1), fma(r * r, tail, r)


def exp(x: Node) -> Any:
    scale, q = _exponential_parts(x)
    return fma(q, 2.0, 2.0) * scale


def expm1(x: Node) -> Any:
    scale, q = _exponential_parts(x)
    return smooth_switch(x > 40, exp(x), fma(2 * scale, q, fma(scale, 2.0, -1.0)))


def log_of_normal(x: Node, extra_exponent: Any = 0.0) -> Node:
    """The logarithm of a finite, positive, normal number."""
    # With x = 2**e m and s = (m - 1) / (m + 1), log m = 2 atanh(s), and s**2 < 0.0295.
    m, e = make("mantissa", x), make("exponent", x) + extra_exponent
    s = (m - 1) / (m + 1)
    tail = polynomial(s * s, [2 / (2 * j + 1) for j in range(1, 10)])
    return fma(e, _LOG_TWO[0], fma(s, 2.0, fma(s * (s * s), tail, e * _LOG_TWO[1])))


def log_abs(x: Node) -> Any:
    x = abs(x)
    subnormal = x < 2.0**-1022
    inside = log_of_normal(
        smooth_switch(subnormal, x * 2.0**54, x), smooth_switch(subnormal, -54.0, 0.0)
    )
    return smooth_switch(x == 0, -math.inf, smooth_switch(x < math.inf, inside, x))


def _log1p_inside(x: Node) -> Node:
    total = 1 + x  # The second term restores what this sum rounded away.
    return fma(x - (total - 1), 1 / total, log_of_normal(total))


def log1p(x: Node) -> Any:
    ends = smooth_switch(x == -1, -math.inf, math.nan)
    return smooth_switch(x > -1, smooth_switch(x < math.inf, _log1p_inside(x), x), ends)


def log_sum(a: Node, b: Node) -> Any:
    """log|a + b|, with what the sum rounded away restored by Knuth's two-sum."""
    total = a + b
    from_b = total - a
    lost = ((a - (total - from_b)) + (b - from_b)) * (1 / total)
    return log_abs(total) + smooth_switch(abs(lost) < 1, lost, 0.0)


def product(a: Node, b: Node) -> Any:
    """a b, except that 0 times infinity is 0."""
    plain = a * b
    return smooth_switch((plain != plain) & (a == a) & (b == b), 0.0, plain)


def softplus(x: Node) -> Any:
    return smooth_switch(x < 0, 0.0, x) + _log1p_inside(exp(-abs(x)))


def log_one_minus_exp(x: Node) -> Any:
    # Far from 0, the second term restores what 1 - exp(x) rounded away.
    near, rest = x > -math.log(2), 1 - exp(x)
    value = log_abs(smooth_switch(near, expm1(x), rest))
    return value + smooth_switch(near, smooth_switch(x > 0, math.nan, 0.0), (1 - rest) - exp(x))


def log_cosh(x: Node) -> Any:
    # Near 0 it is half of log(1 + sinh(x)**2). Its slope, tanh, needs the same exponential.
    twice = smooth_switch(x > 0, -2 * x, 2 * x)
    gap, near = expm1(twice), twice > -2
    logarithm = _log1p_inside(smooth_switch(near, 0.25 * gap * gap / (1 + gap), 1 + gap))
    return smooth_switch(near, 0.5 * logarithm, logarithm - fma(twice, 0.5, math.log(2)))


def expit(x: Node) -> Any:
    small = exp(-abs(x))
    return smooth_switch(x < 0, small, 1.0) * (1 / (1 + small))


def sine(x: Node, quarter_turns: int) -> Any:
    """sin(x + quarter_turns pi / 2)."""
    large = abs(x) > _LARGEST_ANGLE
    x = smooth_switch(large, make("principal_angle", smooth_switch(large, x, math.nan)), x)
    k = make("rint", x * (2 / math.pi))
    r = fma(k, -_HALF_PI[2], fma(k, -_HALF_PI[1], fma(k, -_HALF_PI[0], x)))
    # |r| <= pi / 4, where the first Taylor terms left out are below 3e-18.
    odd = polynomial(r * r, [(-1) ** j / math.factorial(2 * j + 1) for j in range(1, 9)])
    even = polynomial(r * r, [(-1) ** j / math.factorial(2 * j) for j in range(9)])
    turns = k + quarter_turns
    quadrant = fma(make("floor", turns * 0.25), -4.0, turns)
    size = smooth_switch((quadrant == 1) | (quadrant == 3), even, fma(r * (r * r), odd, r))
    return smooth_switch(quadrant >= 2, -size, size)


def arcsinh(x: Node) -> Any:
    size = abs(x)
    huge = size > _HUGE
    result = log1p(
        smooth_switch(huge, size, size + size * size / (1 + make("sqrt", fma(x, x, 1.0))))
    )
    result += smooth_switch(huge, math.log(2), 0.0)
    return smooth_switch(x < 0, -result, result)


def arctanh(x: Node) -> Any:
    result = 0.5 * log1p(2 * abs(x) / (1 - abs(x)))
    return smooth_switch(x < 0, -result, result)


def arctan(x: Node) -> Any:
    # atan |x| is pi / 4 + atan((|x| - 1) / (|x| + 1)), and pi / 2 + atan(-1 / |x|).
    size = abs(x)
    middle, far = size > math.tan(math.pi / 8), size > math.tan(3 * math.pi / 8)
    above = smooth_switch(far, -1.0, smooth_switch(middle, size - 1, size))
    r = above / smooth_switch(far, size, smooth_switch(middle, size + 1, 1.0))
    # r**2 < 0.172, where the first Taylor term left out is 2e-18 of r.
    tail = polynomial(r * r, [(-1) ** j / (2 * j + 1) for j in range(1, 21)])
    offset = smooth_switch(far, math.pi / 2, smooth_switch(middle, math.pi / 4, 0.0))
    result = offset + fma(r * (r * r), tail, r)
    return smooth_switch(x < 0, -result, result)
