"""Polynomials that stand for a smooth function on [-1, 1]."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from mlesim.arrays import Floats

#: The function's own rounding errors average out over this many values, to a tenth of their size.
_NODES = 256


def chebyshev_polynomial(function: Callable[[Floats], Floats], degree: int) -> list[float]:
    """The Chebyshev series of `function`, cut at `degree`, as coefficients of powers."""
    odd = 2 * np.arange(_NODES) + 1

    def cosines(order: int) -> Floats:  # Whole turns are taken off before any rounding.
        return np.asarray(np.cos(order * odd % (4 * _NODES) * (math.pi / (2 * _NODES))))

    values = function(cosines(1))
    mean = math.fsum(values) / _NODES
    series = [2 * math.fsum((values - mean) * cosines(k)) / _NODES for k in range(1, degree + 1)]
    return [float(c) for c in chebyshev.cheb2poly([mean, *series])]
