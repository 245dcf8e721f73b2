"""The error function and the normal tails as plain arithmetic, which is ten times as fast as calls.

All of them rest on one polynomial for exp(x**2) erfc(x).
"""

import math
from functools import cache
from typing import Any

from scipy import special

from mlesim.arrays import Floats
from mlesim.compiler.codegen.approximation import chebyshev_polynomial
from mlesim.compiler.codegen.elementary import exp, fma, log_of_normal, polynomial
from mlesim.compiler.graph import Node
from mlesim.compiler.special import ROOT_HALF, smooth_switch

#: With t = (x - 4) / (x + 4), the Chebyshev series of (x + 1/2) erfcx(x) falls under 1e-17 here.
_CENTRE, _DEGREE = 4.0, 24
#: From this x, erf(x) is over a half, so 1 - erfc(x) loses no digit.
_LEAST_COMPLEMENT = 0.5


@cache
def _coefficients() -> list[float]:
    def levelled(t: Floats) -> Any:
        x = _CENTRE * (1 + t) / (1 - t)
        return (x + 0.5) * special.erfcx(x)

    return chebyshev_polynomial(levelled, _DEGREE)


def _scaled_tail(x: Node) -> Any:
    """erfcx(|x|)."""
    t = fma(1 / (abs(x) + _CENTRE), -2 * _CENTRE, 1.0)
    return polynomial(t, _coefficients()) / (abs(x) + 0.5)


def _tail(x: Node) -> Any:
    """erfc(|x|)."""
    return exp(-(x * x)) * _scaled_tail(x)


def _normal_tail(x: Node) -> Any:
    return exp(-0.5 * (x * x)) * (0.5 * _scaled_tail(x * ROOT_HALF))


def erfcx(x: Node) -> Any:
    return smooth_switch(x < 0, 2 * exp(x * x) - _scaled_tail(x), _scaled_tail(x))


def erfc(x: Node) -> Any:
    return smooth_switch(x < 0, 2 - _tail(x), smooth_switch(x == 0, 1.0, _tail(x)))


def erf(x: Node) -> Any:
    # The first Taylor term left out is 3e-19 of the sum.
    terms = [(-1) ** k / (math.factorial(k) * (k + 0.5) * math.sqrt(math.pi)) for k in range(13)]
    far = smooth_switch(x < 0, _tail(x) - 1, 1 - _tail(x))
    return smooth_switch(abs(x) < _LEAST_COMPLEMENT, x * polynomial(x * x, terms), far)


def ndtr(x: Node) -> Any:
    return smooth_switch(x < 0, _normal_tail(x), smooth_switch(x == 0, 0.5, 1 - _normal_tail(x)))


def log_ndtr(x: Node) -> Any:
    # On the right, the second term restores what 1 - tail rounded away.
    tail, left = _normal_tail(x), x < 0
    factor = smooth_switch(left, 0.5 * _scaled_tail(x * ROOT_HALF), 1 - tail)
    return log_of_normal(factor) + smooth_switch(left, -0.5 * x * x, (1 - factor) - tail)
