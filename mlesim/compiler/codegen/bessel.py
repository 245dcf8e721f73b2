"""The modified Bessel functions of the orders 0 and 1 as plain arithmetic."""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.compiler.codegen.approximation import chebyshev_polynomial
from mlesim.compiler.codegen.elementary import exp, fma, polynomial
from mlesim.compiler.graph import Node, make
from mlesim.compiler.special import smooth_switch

#: Up to this x, so many terms of the power series leave under 1e-17 of its sum.
_LARGEST_IN_SERIES, _TERMS = 12.0, 27
#: Beyond it, the Chebyshev series in 1 / x falls under 1e-17 at this degree.
_DEGREE = 18


@cache
def _far_coefficients(order: int) -> list[float]:
    def levelled(t: Floats) -> Any:
        x = 2 * _LARGEST_IN_SERIES / (1 + t)
        return np.sqrt(x) * (special.i1e(x) if order else special.i0e(x))

    return chebyshev_polynomial(levelled, _DEGREE)


def scaled_i(order: int, x: Node) -> Any:
    """exp(-|x|) I(x)."""
    size = abs(x)
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]
    near = polynomial(0.25 * (x * x), terms) * exp(-size)
    t = fma(1 / size, 2 * _LARGEST_IN_SERIES, -1.0)
    far = polynomial(t, _far_coefficients(order)) * (1 / make("sqrt", size))
    if order:
        near, far = 0.5 * x * near, smooth_switch(x < 0, -far, far)
    return smooth_switch(size < _LARGEST_IN_SERIES, near, far)
