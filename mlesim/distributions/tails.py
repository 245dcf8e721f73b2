"""A family's probabilities at any value, even outside its support, for arrays and for tracing."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.compiler.graph import Node
from mlesim.compiler.special import log_one_minus_exp, smooth_switch
from mlesim.distributions.domains import Domain
from mlesim.distributions.model import Model
from mlesim.distributions.quadrature.tail_probability import on_arrays
from mlesim.distributions.supports import has_atom

Function = Callable[..., Any]
Theta = Mapping[str, Any]

#: Two tails whose logs are nearer than this lose too many digits in their difference.
_NARROW = 3e-3
#: The nodes of the two-point Gauss rule lie this share of an interval's width from its ends.
_GAUSS = (1 - 3**-0.5) / 2


@dataclass(frozen=True)
class Tails:
    """Each method gives a logarithm. Rows that are not `wanted` may be left at any value."""

    logpdf: Function
    logsf: Function
    logcdf: Function
    support: Domain

    @staticmethod
    def of(family: Model) -> Tails:
        return Tails(family.logpdf, *family.log_tails(), family.support)

    def density(self, x: Any, theta: Theta, within: Domain) -> Any:
        """The density at values of a wider support. At an atom of that, it is a probability."""
        own, tests = self.support, []
        if own.values is not None and own != within:
            tests.append(reduce(np.logical_or, [x == value for value in own.values]))
        if own.extremes[0] > within.extremes[0]:
            tests.append(x >= own.low if own.closed_low else x > own.low)
        if own.extremes[1] < within.extremes[1]:
            tests.append(x <= own.high if own.closed_high else x < own.high)
        if has_atom(within) and not has_atom(own):
            tests.append(x != 0)
        if not tests:
            return self.logpdf(x, **theta)
        inside = reduce(np.logical_and, tests)
        return np.where(inside, only_where(inside, self.logpdf, x, theta), -np.inf)

    def above(self, x: Any, theta: Theta, wanted: Any = True) -> Any:
        """P(X > x)."""
        return self._tail(x, wanted, theta, upper=True)

    def up_to(self, x: Any, theta: Theta, wanted: Any = True) -> Any:
        """P(X <= x)."""
        return self._tail(x, wanted, theta, upper=False)

    def before(self, x: Any) -> Any:
        """A point for which X > it means X >= x."""
        if self.support.integer:
            return np.ceil(x) - 1
        if self.support.discrete or has_atom(self.support):
            return x - (abs(x) * sys.float_info.epsilon + sys.float_info.min)
        return x

    def between(self, left: Any, right: Any, theta: Theta) -> Any:
        """P(left < X <= right), or the density where the two are equal."""
        exact, apart = left == right, left < right
        # The probability is a difference of two tails; the smaller pair loses fewer digits.
        beyond = self.above(right, theta, apart)
        low, high = apart & (beyond > -math.log(2)), apart & (beyond <= -math.log(2))
        larger = smooth_switch(low, self.up_to(right, theta, low), self.above(left, theta, high))
        smaller = smooth_switch(low, self.up_to(left, theta, low), beyond)
        gap = smaller - larger
        between = smooth_switch(smaller > -np.inf, larger + log_one_minus_exp(gap), larger)
        if self.support.discrete:
            return smooth_switch(exact, only_where(exact, self.logpdf, left, theta), between)

        narrow, width = apart & (gap > -_NARROW), right - left
        first = only_where(exact | narrow, self.logpdf, left + _GAUSS * width, theta)
        second = only_where(narrow, self.logpdf, right - _GAUSS * width, theta)
        integral = (first + second) / 2 + np.log(np.cosh((first - second) / 2) * width)
        # A wide interval between two modes also has little mass, but the Gauss rule fails there.
        miss = np.exp(integral - larger) + np.expm1(gap)
        agrees = narrow & (miss < 1e-10) & (miss > -1e-10)
        return smooth_switch(exact, first, smooth_switch(agrees, integral, between))

    def _tail(self, x: Any, wanted: Any, theta: Theta, *, upper: bool) -> Any:
        """No formula need hold outside the support, so it is not used there."""
        support = self.support
        low_has_mass = support.discrete or (has_atom(support) and support.low == 0)
        below = x < support.low if low_has_mass else x <= support.low
        above = x >= support.high
        x = np.floor(x) if support.integer else x
        wanted = wanted & np.logical_not(below | above)
        inside = only_where(wanted, self.logsf if upper else self.logcdf, x, theta)
        whole, nothing = (below, above) if upper else (above, below)
        return smooth_switch(whole, 0.0, smooth_switch(nothing, -np.inf, inside))


def constant_like(x: Any, value: float) -> Any:
    """A number in the form that a density expects of x: a node while tracing, or else NumPy's."""
    return x.graph.constant(value) if isinstance(x, Node) else np.float64(value)


def log_weighted_sum(weights: Sequence[Any], logs: Sequence[Any]) -> Any:
    """log(sum(weight * exp(log))), without overflow."""
    pairs = list(zip(weights, logs, strict=True))
    if any(isinstance(log, Node) for log in logs):
        # The compiler's own form of this keeps a slope at a weight of 0.
        return np.log(sum(weight * np.exp(log) for weight, log in pairs))
    with np.errstate(all="ignore"):
        return reduce(np.logaddexp, [np.log(weight) + log for weight, log in pairs])


def only_where(wanted: Any, function: Function, x: Any, theta: Theta) -> Any:
    """`function` where it is wanted. On arrays, other rows and repeated arguments are skipped."""
    if isinstance(x, Node):
        return function(x, **theta)
    shape = np.broadcast_shapes(np.shape(wanted), np.shape(x), *map(np.shape, theta.values()))
    chosen: Bools = np.broadcast_to(wanted, shape)
    values = np.zeros(shape)
    if not chosen.any():
        return values
    points = np.broadcast_to(x, shape)[chosen]
    varying = {k: np.broadcast_to(v, shape)[chosen] for k, v in theta.items() if np.ndim(v)}
    # Repeats are common, since all who outlive a study are censored at one time.
    fresh = np.r_[True, np.any([v[1:] != v[:-1] for v in (points, *varying.values())], axis=0)]
    arguments = {**theta, **{name: column[fresh] for name, column in varying.items()}}
    computed: Floats = np.broadcast_to(on_arrays(function, points[fresh], arguments), fresh.sum())
    values[chosen] = computed[np.cumsum(fresh) - 1]
    return values
