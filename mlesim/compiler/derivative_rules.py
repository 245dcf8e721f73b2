"""The slope of each function that the graph has as one operation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.graph import Node
from mlesim.compiler.special import HALF_LOG_TWO_PI, ROOT_HALF, polynomial, smooth_switch

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def _normal_density(x: Node) -> Any:
    return np.exp(-0.5 * x * x - HALF_LOG_TWO_PI)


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
    return smooth_switch(x > -5, right, math.sqrt(2 / math.pi) / special.erfcx(-(x * ROOT_HALF)))


def _erfcx_slope(y: Node, x: Node) -> Any:
    # The plain form loses 2 x**2 units in the last place. From 30, the series is off by 1e-18.
    inverse = 1 / (x * x)
    series = polynomial(inverse, np.cumprod([1, *(-(k + 0.5) for k in range(1, 8))]).tolist())
    return smooth_switch(
        x > 30, inverse * series * (-_TWO_OVER_ROOT_PI / 2), 2 * x * y - _TWO_OVER_ROOT_PI
    )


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
    "arcsinh": lambda y, x: 1 / np.hypot(1.0, x),
    "arcsin": lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)),
    "arccos": lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)),
    "arccosh": lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    "arctanh": lambda y, x: 1 / ((1 - x) * (1 + x)),
    "arctan2": lambda y, a, b: -a / np.hypot(a, b) / np.hypot(a, b),
    "cbrt": lambda y, x: 1 / (3 * y * y),
    "fmod": lambda y, a, b: np.rint((y - a) / b),
    "owens_t": lambda y, h, a: _normal_density(h) * _normal_density(a * h) / (1 + a * a),
    "k0e": lambda y, x: y - special.k1e(x),
    "k1e": lambda y, x: y - special.k0e(x) - y / x,
    "ive": lambda y, v, x: special.ive(v + 1, x) + v / x * y - smooth_switch(x < 0, -y, y),
    "kve": lambda y, v, x: y - special.kve(v - 1, x) - v / x * y,
    "softplus": lambda y, x: special.expit(x),
    "log_one_minus_exp": lambda y, x: np.exp(x) * (1 / np.expm1(x)),
    "log_cosh": lambda y, x: np.tanh(x),
    "expit": lambda y, x: y * special.expit(-x),
    "erf": lambda y, x: _TWO_OVER_ROOT_PI * np.exp(-x * x),
    "erfc": lambda y, x: -_TWO_OVER_ROOT_PI * np.exp(-x * x),
    "erfcx": _erfcx_slope,
    "ndtr": lambda y, x: _normal_density(x),
    "log_ndtr": _normal_hazard,
    "ndtri": lambda y, x: np.exp(0.5 * y * y + HALF_LOG_TWO_PI),
    "i0e": lambda y, x: special.i1e(x) - smooth_switch(x < 0, -y, y),
    "i1e": lambda y, x: (
        special.i0e(x) - smooth_switch(x == 0, 0.5, y / x) - smooth_switch(x < 0, -y, y)
    ),
    "gammainc": lambda y, a, x: _gamma_density(a, x),
    "gammaincc": lambda y, a, x: -_gamma_density(a, x),
    "betainc": lambda y, a, b, x: _beta_density(a, b, x),
    "betaincc": lambda y, a, b, x: -_beta_density(a, b, x),
    "stdtr": lambda y, df, t: _t_density(df, t),
}

#: The slope in the first of two arguments, where it has a closed form.
FIRST_SLOPES: dict[str, Callable[..., Any]] = {
    "fmod": lambda y, a, b: 1.0,
    "arctan2": lambda y, a, b: b / np.hypot(a, b) / np.hypot(a, b),
    "owens_t": lambda y, h, a: -0.5 * _normal_density(h) * special.erf(a * h / math.sqrt(2)),
}
