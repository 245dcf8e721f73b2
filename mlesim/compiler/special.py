"""Functions that keep their digits, and those of their derivatives, where the plain forms cancel.

Each works on arrays and on nodes alike.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.graph import Node, deferred, make

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
ROOT_HALF = math.sqrt(0.5)


def smooth_switch(condition: Any, one_way: Any, other_way: Any) -> Any:
    """np.where between two ways to compute the same smooth function: it leaves no kink."""
    if isinstance(condition, Node):
        return make("smooth_switch", condition, one_way, other_way)
    if isinstance(one_way, Node) or isinstance(other_way, Node):
        return one_way if condition else other_way
    return np.where(condition, one_way, other_way)


def snapped_to_zero(x: Any, rounding: float) -> Any:
    """0 where x is within `rounding` of it. Its derivatives stay those of x."""
    return x - smooth_switch(
        abs(x) <= rounding, make("frozen", x) if isinstance(x, Node) else x, 0.0
    )


def univariate(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Differentiate `function` once, in its own argument, rather than once for each parameter."""

    @wraps(function)
    def applied(x: Any) -> Any:
        if isinstance(x, Node):
            variable = make("variable", x)
            return make("apply", variable, function(variable))
        with np.errstate(all="ignore"):  # Both sides of a switch are computed everywhere.
            return function(np.asarray(x, dtype=float))

    return deferred(applied)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Horner's rule, from the constant term up."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


# B(2k) / (2k (2k - 1)), with B the Bernoulli numbers. From x = 10, the next term is 3e-17.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


@univariate
def stirling_error(x: Any) -> Any:
    """log Gamma(x) less Stirling's (x - 1/2) log x - x + log(2 pi) / 2, for x > 0."""
    small = x < 10
    y = smooth_switch(small, x + 10, x)
    inverse = 1 / y
    # Gamma(x + 10) / Gamma(x + 1), with the factors paired from the outside in.
    pair = x * (x + 10)
    rising = (pair + 9) * (pair + 16) * (pair + 21) * (pair + 24) * (x + 5)
    shift = (y - 0.5) * np.log(y) - (x + 0.5) * np.log(x) - 10 - np.log(rising)
    return inverse * polynomial(inverse * inverse, _STIRLING) + smooth_switch(small, shift, 0.0)


@univariate
def _reflected_remainder(x: Any) -> Any:
    error = stirling_error(smooth_switch(x < 0, -x, x)) + HALF_LOG_TWO_PI
    sine = np.sin(math.pi * (x - np.rint(x)))
    return smooth_switch(x < 0, math.log(math.pi) - make("log_abs", sine) - error, error)


def stirling_remainder(x: Node) -> Any:
    """log|Gamma(x)| less (x - 1/2) log|x| - x, for x of either sign."""
    return stirling_error(x) + HALF_LOG_TWO_PI if x.positive else _reflected_remainder(x)


@deferred
def log_nonzero(x: Node) -> Any:
    """log|x|, or 0 at 0."""
    return smooth_switch(x == 0, 0.0, make("log_abs", x))


def power_sign(base: Node, exponent: Node) -> Any:
    """base ** exponent over exp(exponent * log_nonzero(base))."""
    half = exponent / 2
    odd_or_fractional = smooth_switch(
        np.floor(exponent) == exponent, -1.0, smooth_switch(base == -math.inf, 1.0, math.nan)
    )
    sign = smooth_switch(
        base < 0, smooth_switch(np.floor(half) == half, 1.0, odd_or_fractional), 1.0
    )
    return smooth_switch(
        base == 0,
        smooth_switch(exponent > 0, 0.0, smooth_switch(exponent < 0, math.inf, 1.0)),
        sign,
    )


@univariate
def log1p_ratio(z: Any) -> Any:
    """log(1 + z) / z, which is 1 at 0."""
    # At |z| = 0.02 the series' second derivative is off by 1e-16, and the quotient's by 1e-12.
    series = polynomial(z, [(-1) ** k / (k + 1) for k in range(12)])
    return smooth_switch((z < 0.02) & (z > -0.02), series, np.log1p(z) / z)


def tangent_gap(z: Any) -> Any:
    """log z - (z - 1): the part of a log-density that a huge count or shape multiplies."""
    return make("tangent_gap", z) if isinstance(z, Node) else np.log(z) - (z - 1)


def tangent_gap_of_ratio(x: Any, mean: Any) -> Any:
    """`tangent_gap(x / mean)`, even where that ratio underflows."""
    z = x / mean
    return smooth_switch(z > 1e-300, tangent_gap(z), np.log(x) - np.log(mean) + 1)


def poisson_log_mass(x: Any, mean: Any) -> Any:
    """The Poisson log-probability in saddle-point form, exact for counts up to 2**53."""
    normaliser = stirling_error(x) + 0.5 * np.log(x) + HALF_LOG_TWO_PI
    return smooth_switch(x > 0, x * tangent_gap(mean / x) - normaliser, -mean)


@univariate
def log_scaled_bessel(x: Any) -> Any:
    """log(exp(-x) I0(x)), whose derivative I1 / I0 - 1 cancels for large x."""
    # Hankel's expansion has the terms ((2k - 1)!!)**2 / (k! (8x)**k); at 200 the ninth is 2e-18.
    terms = np.cumprod([(2 * k - 1) ** 2 / (8 * k) for k in range(1, 9)]).tolist()
    inverse = 1 / x
    large = np.log1p(inverse * polynomial(inverse, terms)) - 0.5 * np.log(x) - HALF_LOG_TWO_PI
    return smooth_switch(x > 200, large, np.log(special.i0e(x)))


def log_beta_remainder(a: Any, b: Any) -> Any:
    """log B(a, b) less a log(a / (a + b)) + b log(b / (a + b))."""
    errors = stirling_error(a) + stirling_error(b) - stirling_error(a + b)
    return errors + 0.5 * np.log(1 / a + 1 / b) + HALF_LOG_TWO_PI


def log_beta(a: Any, b: Any) -> Any:
    """log B(a, b) for positive a and b, which keeps its digits when one of them is huge."""
    return log_beta_remainder(a, b) - a * np.log1p(b / a) - b * np.log1p(a / b)


def log_one_minus_exp(x: Any) -> Any:
    """log(1 - exp(x)) for x < 0, from whichever form keeps its digits."""
    if isinstance(x, Node):
        return make("log_one_minus_exp", x)
    with np.errstate(all="ignore"):
        return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))
